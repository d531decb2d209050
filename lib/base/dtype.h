/* The number types that tensors are stored in. */
#ifndef BASE_DTYPE_H
#define BASE_DTYPE_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef enum tn_dtype {
    TN_F32,
    TN_BF16,
    TN_F16,
} tn_dtype;

static inline size_t tn_dtype_size(tn_dtype dtype)
{
    return dtype == TN_F32 ? 4 : 2;
}

/* bf16 is the upper half of a float. */
static inline float tn_bf16_to_float(uint16_t half)
{
    uint32_t bits = (uint32_t)half << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Rounds to the nearest, ties to even. A NaN stays a NaN. */
static inline uint16_t tn_float_to_bf16(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    if ((bits & 0x7fffffff) > 0x7f800000)
        return (uint16_t)(bits >> 16 | 0x40);
    return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

float tn_f16_to_float(uint16_t half);
uint16_t tn_float_to_f16(float value);

/* Converts `count` numbers in host memory. Neither side need be aligned. */
void tn_convert(void *to, tn_dtype to_type, const void *from, tn_dtype from_type, size_t count);

#endif
