/* `train -`: the stream on stdin, as a shard directory. */
#ifndef TRAIN_SPOOL_H
#define TRAIN_SPOOL_H

#include "base/error.h"

/* Writes it as shard(1) would, with no options. Signals are deferred from then on. */
tn_status spool_stdin(const char *path) TN_CHECKED;

/* A spool in $TMPDIR, for looking at a stream without making a run. Starts as {0}. */
typedef struct temporary_spool {
    char *path;
} temporary_spool;

tn_status temporary_spool_write(temporary_spool *spool) TN_CHECKED;
void temporary_spool_release(temporary_spool *spool);

#endif
