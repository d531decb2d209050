/* Random numbers without state. */
#include "base/random.h"

#include "base/hash.h"

#include <math.h>

uint64_t tn_random(uint64_t key, uint64_t index)
{
    return tn_split_mix(tn_split_mix(key) + (index + 1) * 0x9e3779b97f4a7c15);
}

double tn_random_uniform(uint64_t key, uint64_t index)
{
    return (double)(tn_random(key, index) >> 11) * 0x1p-53;
}

/* Box and Muller: sqrt(-2 ln u) cos(2 pi v), with u in (0, 1] and v in [0, 1). */
float tn_random_normal(uint64_t key, uint64_t index)
{
    uint64_t bits = tn_random(key, index);
    float u = (float)((bits >> 40) + 1) * 0x1p-24f;
    float v = (float)(bits & 0xffffff) * 0x1p-24f;
    return sqrtf(-2 * logf(u)) * cosf(2 * (float)M_PI * v);
}

/* A Feistel network permutes the numbers below the next power of four. Applying it again until
 * the result is below `count` (under four times, on average) permutes those alone. */
uint64_t tn_random_permutation(uint64_t key, uint64_t count, uint64_t index)
{
    enum {
        ROUNDS = 8
    };
    int half = 1;
    while (half < 32 && count > (uint64_t)1 << (2 * half))
        half++;
    uint64_t mask = ((uint64_t)1 << half) - 1;
    do {
        uint64_t left = index >> half;
        uint64_t right = index & mask;
        for (uint64_t round = 0; round < ROUNDS; round++) {
            uint64_t mixed = left ^ (tn_random(key, right * ROUNDS + round) & mask);
            left = right;
            right = mixed;
        }
        index = left << half | right;
    } while (index >= count);
    return index;
}
