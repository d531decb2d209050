/* The training loop: steps, validations and saves, in an order that a kill cannot harm. */
#ifndef TRAIN_LOOP_H
#define TRAIN_LOOP_H

#include "train/trainer.h"

/* Whether a run that has come so far has nothing left to do. */
bool tn_is_over(const tn_plan *plan, uint64_t step, double seconds);

/* Takes over the run folder, and trains from the learner's step on. */
tn_status tn_train(tn_trainer *trainer) TN_CHECKED;

#endif
