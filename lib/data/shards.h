/* Reading a shard directory; lmpipe-shards(5) has the layout.
 *
 * Each data split (training, validation) is one run of tokens, however many files hold it. In plain
 * text the end-of-text id stands between documents, and counts as a token. */
#ifndef DATA_SHARDS_H
#define DATA_SHARDS_H

#include "data/stream.h"

typedef enum tn_split {
    TN_SPLIT_TRAIN,
    TN_SPLIT_VAL,
} tn_split;

/* "train", "val"; ends with NULL. */
extern const char *const tn_split_names[];

/* One thread at a time may use it. */
typedef struct tn_shards tn_shards;

/* Takes no longer for a large directory than a small one: tokens are checked when first read. */
tn_status tn_shards_open(const char *path, tn_shards **shards) TN_CHECKED;
void tn_shards_free(tn_shards *shards);
TN_OWNABLE(tn_shards);

const tn_vocab *tn_shards_vocab(const tn_shards *shards);
tn_content tn_shards_content(const tn_shards *shards);
uint64_t tn_shards_tokens(const tn_shards *shards, tn_split split);
uint64_t tn_shards_documents(const tn_shards *shards, tn_split split);

/* A hash of a split's contents, whatever its path and the size of its files. */
uint64_t tn_shards_fingerprint(const tn_shards *shards, tn_split split);

/* Copies `count` ids from token `first` on, and their tn_role values unless `roles` is NULL. */
tn_status tn_shards_read(tn_shards *shards, tn_split split, uint64_t first, size_t count,
                         uint32_t *ids, uint8_t *roles) TN_CHECKED;

/* Where a document's own tokens lie. */
tn_status tn_shards_document(tn_shards *shards, tn_split split, uint64_t index, uint64_t *first,
                             uint64_t *count) TN_CHECKED;

/* Whether the validation split was chosen by hash, rather than being the end of the input. */
bool tn_shards_split_by_hash(const tn_shards *shards);
uint64_t tn_shards_token_files(const tn_shards *shards);
const char *tn_shards_path(const tn_shards *shards);

/* Called every so often with the tokens done so far. A status other than TN_OK stops the work,
 * which is undone, and is passed up. */
typedef struct tn_shard_progress {
    tn_status (*report)(void *context, uint64_t tokens); /* may be NULL */
    void *context;
} tn_shard_progress;

static inline tn_status tn_shard_report(const tn_shard_progress *progress, uint64_t tokens)
{
    return progress && progress->report ? progress->report(progress->context, tokens) : TN_OK;
}

/* Whatever takes documents, run by run. */
typedef struct tn_run_sink {
    tn_status (*add)(void *state, const tn_run *run);
    void *state;
} tn_run_sink;

/* It does not finish the stream. */
tn_run_sink tn_stream_sink(tn_stream_writer *stream);

/* Passes on the documents of one split, or of both if `split` is NULL; a document that
 * lies across the two is then whole again. */
tn_status tn_shards_copy(tn_shards *shards, const tn_split *split, tn_run_sink sink,
                         const tn_shard_progress *progress) TN_CHECKED;

/* Reads every byte, and fails at the first fault. */
tn_status tn_shards_verify(tn_shards *shards, const tn_shard_progress *progress) TN_CHECKED;

#endif
