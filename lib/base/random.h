/* Counter-based random numbers: each is a function of a key and an index. Nothing has to be saved
 * to resume, and no result depends on which thread asked first. */
#ifndef BASE_RANDOM_H
#define BASE_RANDOM_H

#include <stdint.h>

/* What the numbers are for. tn_random(seed, purpose) is the key to that purpose's numbers. */
enum {
    TN_RANDOM_WEIGHTS = 1,
    TN_RANDOM_SHUFFLE,
    TN_RANDOM_DROPOUT,
    TN_RANDOM_SAMPLING,
};

/* 64 random bits, which can serve as a key in their turn. */
uint64_t tn_random(uint64_t key, uint64_t index);

/* Uniform in [0, 1). */
double tn_random_uniform(uint64_t key, uint64_t index);

/* Normal, with mean 0 and variance 1. */
float tn_random_normal(uint64_t key, uint64_t index);

/* Element `index` of a random permutation of 0 .. count-1, computed without storing it. */
uint64_t tn_random_permutation(uint64_t key, uint64_t count, uint64_t index);

#endif
