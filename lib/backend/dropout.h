/* The dropout mask, which every backend must compute alike.
 *
 * Whether an element is dropped is a hash of its logical place alone: step, site, example,
 * position, head and channel. So backward computes the mask again, and it is the same however a
 * batch is split. */
#ifndef BACKEND_DROPOUT_H
#define BACKEND_DROPOUT_H

#include "backend/operations.h"

/* Named for the vector kernels, which hash a register of channels at a time. */
#define TN_DROPOUT_STEP 0x9e3779b9u
#define TN_DROPOUT_MIX1 0x7feb352du
#define TN_DROPOUT_MIX2 0x846ca68bu

/* Wellons's "lowbias32" integer hash. */
TN_PORTABLE uint32_t tn_dropout_mix(uint32_t x)
{
    x = (x ^ (x >> 16)) * TN_DROPOUT_MIX1;
    x = (x ^ (x >> 15)) * TN_DROPOUT_MIX2;
    return x ^ (x >> 16);
}

/* The key to one row's mask. `head` is 0 outside attention. */
TN_PORTABLE uint32_t tn_dropout_row_key(const tn_dropout *dropout, size_t row, uint32_t head)
{
    uint32_t key = tn_dropout_mix((uint32_t)*dropout->key + dropout->site * TN_DROPOUT_STEP);
    key = tn_dropout_mix(key ^ (uint32_t)(*dropout->key >> 32) ^ head);
    key = tn_dropout_mix(key + dropout->examples[row] * TN_DROPOUT_STEP);
    return tn_dropout_mix(key ^ (uint32_t)dropout->positions[row]);
}

TN_PORTABLE uint32_t tn_dropout_threshold(float rate)
{
    return (uint32_t)(rate * 4294967296.0f);
}

/* What is kept is multiplied by 1 / (1 - rate). */
TN_PORTABLE bool tn_dropout_keeps(uint32_t row_key, uint32_t channel, uint32_t threshold)
{
    return tn_dropout_mix(row_key ^ (channel * TN_DROPOUT_STEP)) >= threshold;
}

#endif
