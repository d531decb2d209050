/* How the learning rate changes over a run. */
#ifndef TRAIN_SCHEDULE_H
#define TRAIN_SCHEDULE_H

#include "train/recipe.h"

/* The share of the peak rates at `step`, counted from 1, which begins `seconds` into the run. */
double tn_rate_share(const tn_plan *plan, uint64_t step, double seconds);

#endif
