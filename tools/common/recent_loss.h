/* The mean loss of the last training batches, which train's progress line and train-plot's table
 * both show. */
#ifndef COMMON_RECENT_LOSS_H
#define COMMON_RECENT_LOSS_H

#include "base/size.h"

#include <math.h>

enum {
    RECENT_BATCHES = 20
};

/* A ring buffer. Starts as {0}. */
typedef struct recent_loss {
    double losses[RECENT_BATCHES];
    size_t added;
} recent_loss;

static inline void recent_loss_add(recent_loss *recent, double loss)
{
    recent->losses[recent->added++ % RECENT_BATCHES] = loss;
}

static inline size_t recent_loss_count(const recent_loss *recent)
{
    return tn_min(recent->added, RECENT_BATCHES);
}

/* NaN before the first batch. */
static inline double recent_loss_mean(const recent_loss *recent)
{
    size_t count = recent_loss_count(recent);
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += recent->losses[i];
    return count > 0 ? sum / (double)count : NAN;
}

#endif
