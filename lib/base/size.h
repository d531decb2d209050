/* Arithmetic on sizes. Sums and products saturate at SIZE_MAX, which no allocation or file can
 * satisfy, so a whole expression needs one check at its end. */
#ifndef BASE_SIZE_H
#define BASE_SIZE_H

#include <stddef.h>
#include <stdint.h>

static inline size_t tn_min(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t tn_max(size_t a, size_t b)
{
    return a > b ? a : b;
}

static inline size_t tn_size_sum(size_t a, size_t b)
{
    size_t sum;
    return __builtin_add_overflow(a, b, &sum) ? SIZE_MAX : sum;
}

static inline size_t tn_size_product(size_t a, size_t b)
{
    size_t product;
    return __builtin_mul_overflow(a, b, &product) ? SIZE_MAX : product;
}

static inline size_t tn_divide_up(size_t count, size_t step)
{
    return count / step + (count % step != 0);
}

static inline size_t tn_round_up(size_t count, size_t step)
{
    return tn_size_product(tn_divide_up(count, step), step);
}

#endif
