/* Writing a shard directory; lmpipe-shards(5) has the layout. */
#ifndef DATA_SHARD_WRITER_H
#define DATA_SHARD_WRITER_H

#include "data/reorder.h"

#define TN_SHARD_FILE_TOKEN_LIMIT 0x100000000

typedef struct tn_shard_options {
    double val_fraction;  /* from 0 to 1 */
    bool by_hash;         /* hold out documents chosen by their content, not the last ones */
    uint64_t file_tokens; /* tokens per file */
    tn_shard_progress progress;
    tn_reorder_options reorder; /* comes before the split; only tn_shards_write heeds it */
} tn_shard_options;

#define TN_SHARD_DEFAULTS ((tn_shard_options){.val_fraction = 0.1, .file_tokens = 100000000})

/* Writes all of the stream to the directory `path`, reading it once, in constant memory. An earlier
 * shard directory there is replaced whole, once the new one is complete; a folder that holds
 * anything else is refused. A failure leaves `path` as it was. */
tn_status tn_shards_write(tn_stream_reader *reader, const char *path,
                          const tn_shard_options *options) TN_CHECKED;

/* Fails if tn_shards_write would refuse `path`: for asking before any input has been read. */
tn_status tn_shards_check_destination(const char *path) TN_CHECKED;

/* The steps of tn_shards_write, for other sources of tokens. Every run that is not inside a
 * document begins one, even if it is empty. `source` names the input in messages. */
typedef struct shard_writer shard_writer;

tn_status shard_writer_create(const char *path, const tn_vocab *vocab, tn_content content,
                              const tn_shard_options *options, shard_writer **writer) TN_CHECKED;
tn_status shard_writer_add(shard_writer *writer, const tn_run *run) TN_CHECKED;
/* For plain text: the tokens from here on are the validation split, whatever the fraction. */
void shard_writer_start_validation(shard_writer *writer);
tn_status shard_writer_commit(shard_writer *writer, const char *source) TN_CHECKED;
void shard_writer_free(shard_writer *writer);
TN_OWNABLE(shard_writer);

#endif
