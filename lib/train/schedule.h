/* Learning rate schedules. */
#ifndef TRAIN_SCHEDULE_H
#define TRAIN_SCHEDULE_H

#include "train/recipe.h"

/* The factor on the peak learning rates at `step`, counted from 1, which begins `seconds` into the
 * run. */
double tn_lr_scale(const tn_plan *plan, uint64_t step, double seconds);

#endif
