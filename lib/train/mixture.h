/* Interleaving several lists in fixed proportions, with no state and no randomness.
 *
 * The first list takes its share of the draws, evenly spaced as by Bresenham's line algorithm, and
 * the others divide the rest in the same way. With weights 3 and 1:
 *
 *     list       0 0 1 0 0 0 1 0
 *     number     0 1 0 2 3 4 1 5
 *
 * So however many draws have been made, list i is within (i + 1) / 2 of its share of them. */
#ifndef TRAIN_MIXTURE_H
#define TRAIN_MIXTURE_H

#include "base/bytes.h"

enum {
    TN_DATASET_LIMIT = 64 /* directories that a run trains on, with those of `also-val` */
};

#define TN_WEIGHTS_BY_SIZE "size"

typedef struct tn_mixture {
    size_t count;
    uint64_t weights[TN_DATASET_LIMIT], total; /* none is 0 */
} tn_mixture;

typedef struct tn_list_item {
    size_t list;
    uint64_t number; /* of the earlier draws from that list */
} tn_list_item;

tn_list_item tn_mixture_draw(const tn_mixture *mixture, uint64_t number);

/* How many of the first `draws` come from a list. */
uint64_t tn_mixture_drawn(const tn_mixture *mixture, size_t list, uint64_t draws);

static inline double tn_mixture_share(const tn_mixture *mixture, size_t list)
{
    return list < mixture->count ? (double)mixture->weights[list] / (double)mixture->total : 0;
}

/* Reads the setting `weights`. TN_WEIGHTS_BY_SIZE gives a count of 0. Unless `spelling` is NULL,
 * it gets the one way in which a run's files write those weights. */
tn_status tn_parse_weights(const char *text, tn_mixture *mixture, tn_buffer *spelling) TN_CHECKED;

#endif
