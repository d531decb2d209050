/* What a trainer warns of: truncated examples, and idle processes. Each warning is a line that is
 * added to its `warnings`. */
#ifndef TRAIN_WARNINGS_H
#define TRAIN_WARNINGS_H

#include "train/trainer.h"

tn_status tn_warn_before_run(tn_trainer *trainer) TN_CHECKED;
tn_status tn_warn_after_run(tn_trainer *trainer) TN_CHECKED;

/* Warns, through the program's handler, if best.safetensors is older than the run's latest weights
 * for a reason that its user may not expect. `is_validated` is about those latest weights. */
tn_status tn_warn_of_stale_best(const tn_trainer *trainer, bool is_validated) TN_CHECKED;

#endif
