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
    TN_Q8_0, /* for stored matrices only: blocks of an f16 scale and 32 signed bytes */
} tn_dtype;

/* In the order of the enum; ends with NULL. */
extern const char *const tn_dtype_names[];

enum {
    TN_Q8_BLOCK = 32
};

/* Of one number, in a type that is not made of blocks. */
static inline size_t tn_dtype_size(tn_dtype dtype)
{
    return dtype == TN_F32 ? 4 : 2;
}

/* Here and in tn_convert, a count of q8_0 numbers is a multiple of TN_Q8_BLOCK. */
static inline size_t tn_dtype_bytes(tn_dtype dtype, size_t count)
{
    return dtype == TN_Q8_0 ? count / TN_Q8_BLOCK * (2 + TN_Q8_BLOCK)
                            : count * tn_dtype_size(dtype);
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
