/* The token files of llm.c and nanoGPT, to and from shard directories. */
#ifndef DATA_TOKEN_FILE_H
#define DATA_TOKEN_FILE_H

#include "data/shard_writer.h"

typedef enum tn_token_format {
    TN_TOKENS_LLMC,
    TN_TOKENS_NANOGPT,
} tn_token_format;

typedef struct tn_token_files {
    tn_token_format format;
    const tn_vocab *vocab;    /* the files do not say what their ids mean */
    const char *const *paths; /* "-" is standard input */
    size_t count;
    /* If not 0, this many last files are the validation split. Not with by_hash. */
    size_t val_count;
} tn_token_files;

/* As tn_shards_write. The files are one run of tokens, with end-of-text ids between documents. */
tn_status tn_token_files_import(const tn_token_files *files, const char *path,
                                const tn_shard_options *options) TN_CHECKED;

/* Writes one token file: of one split, or of both if `split` is NULL. */
tn_status tn_token_file_write(tn_shards *shards, const tn_split *split, tn_token_format format,
                              int fd, const char *name,
                              const tn_shard_progress *progress) TN_CHECKED;

/* Writes both splits into a folder, under the names that the other program's own scripts use. A
 * file of llm.c's has at most `file_tokens`. No file is replaced, and a failure leaves none. */
tn_status tn_token_files_export(tn_shards *shards, tn_token_format format, const char *folder,
                                uint64_t file_tokens, const tn_shard_progress *progress) TN_CHECKED;

#endif
