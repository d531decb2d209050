/* The number types that tensors are stored in, and a table of their traits.
 *
 * A new weight type is a name in the enum, a row in dtype.c and a row of CPU kernels in
 * cpu/vector/quantized_table.h, with their functions. Other code names no quantized type. */
#ifndef BASE_DTYPE_H
#define BASE_DTYPE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef enum tn_dtype {
    TN_F32,
    TN_BF16,
    TN_F16,
    TN_Q8_0,
    TN_Q4_0,
} tn_dtype;

enum {
    TN_DTYPE_COUNT = TN_Q4_0 + 1,
    TN_BLOCK_LIMIT = 256, /* every block size divides this */
};

/* Numbers are stored in blocks: of one in a float type, of more in a quantized one. Only weight
 * matrices are quantized, and their rows are whole blocks. So is every `count` below. */
typedef struct tn_dtype_traits {
    const char *name;
    size_t block_size, block_bytes;
    float largest;      /* magnitude that it can hold */
    tn_dtype head_type; /* for the head in a file of this type: the logits feel its errors most */
    uint32_t gguf_type,
        gguf_file_type; /* GGUF's codes for a tensor of it, and a file of mostly it */
    /* The stored side of these two need not be aligned. `importance` is NULL, or holds the mean
     * square of what each number will multiply; a quantized type then chooses its scales to lessen
     * sum_i importance[i] error[i]^2. */
    void (*widen)(float *to, const void *from, size_t count);
    void (*quantize)(void *to, const float *from, const float *importance, size_t count);
} tn_dtype_traits;

extern const tn_dtype_traits tn_dtypes[TN_DTYPE_COUNT];
extern const char *const tn_dtype_names[]; /* the table's names, then NULL */

static inline bool tn_dtype_is_quantized(tn_dtype dtype)
{
    return tn_dtypes[dtype].block_size > 1;
}

static inline size_t tn_dtype_bytes(tn_dtype dtype, size_t count)
{
    const tn_dtype_traits *type = &tn_dtypes[dtype];
    return (type->block_size > 1 ? count / type->block_size : count) * type->block_bytes;
}

/* Converts `count` numbers in host memory. Neither side need be aligned. */
void tn_convert(void *to, tn_dtype to_type, const void *from, tn_dtype from_type, size_t count);

float tn_f16_to_float(uint16_t half);
uint16_t tn_float_to_f16(float value);

/* A plug-in does not link the library, so it may use only what follows. */

/* The bytes of one number of a float type. */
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

#endif
