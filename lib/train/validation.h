/* Validating a model in training: a loss for each dataset, and from those the run's. */
#ifndef TRAIN_VALIDATION_H
#define TRAIN_VALIDATION_H

#include "train/learner.h"

/* Fills in the row's validation, unless there is nothing to validate on. Checks `stop`
 * as it goes, and if that stops any process, fills in nothing. */
tn_status tn_learner_validate(tn_learner *learner, tn_stop_check stop, tn_log_row *row) TN_CHECKED;

#endif
