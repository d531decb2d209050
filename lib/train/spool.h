/* Training on stdin: its token stream is first spooled into a shard directory. */
#ifndef TRAIN_SPOOL_H
#define TRAIN_SPOOL_H

#include "train/trainer.h"

/* Writes the shards as shard(1) would with no options, and gives their path. That is the folder's
 * new spool, or one in $TMPDIR if the trainer only plans. */
tn_status tn_spool_stdin(tn_trainer *trainer, const char **path) TN_CHECKED;

#endif
