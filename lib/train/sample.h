/* What the model in training makes of a prompt. */
#ifndef TRAIN_SAMPLE_H
#define TRAIN_SAMPLE_H

#include "train/trainer.h"

/* If `sample` is set, the leader generates `sample-text` and tells the observer. The run does not
 * depend on it, so a failure is only a warning. */
void tn_show_sample(tn_trainer *trainer);

#endif
