/* Writing a shard directory; lmpipe-shards(5) has the layout. */
#ifndef FORMAT_SHARD_WRITER_H
#define FORMAT_SHARD_WRITER_H

#include "format/stream.h"

/* Called every so often with the tokens done so far. A status other than TN_OK stops the work,
 * which is undone, and is passed up. */
typedef struct tn_progress {
    tn_status (*report)(void *context, uint64_t tokens); /* may be NULL */
    void *context;
} tn_progress;

typedef struct tn_shard_options {
    double val_fraction;  /* from 0 to 1 */
    bool by_hash;         /* hold out documents chosen by their content, not the last ones */
    uint64_t file_tokens; /* tokens a file */
    tn_progress progress;
} tn_shard_options;

#define TN_SHARD_DEFAULTS ((tn_shard_options){.val_fraction = 0.1, .file_tokens = 100000000})

/* Writes all of the stream to the directory `path`, in one pass and constant memory. An earlier
 * shard directory there is replaced whole, once the new one is complete; a folder that holds
 * anything else is refused. A failure leaves `path` as it was. */
tn_status tn_shards_write(tn_stream_reader *reader, const char *path,
                          const tn_shard_options *options) TN_CHECKED;

#endif
