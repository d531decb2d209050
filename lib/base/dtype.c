/* The table of number types, and conversions for loading and saving. Kernels have their own. */
#include "base/dtype.h"

#include "base/q4_0.h"
#include "base/q8_0.h"
#include "base/size.h"

#include <math.h>

#define LARGEST_F16 65504.0f

/* f16 has a sign, 5 bits of exponent biased by 15, and 10 of fraction. Moved into a float's
 * fields, its value is 2^-112 of what it should be, subnormals included. */
float tn_f16_to_float(uint16_t half)
{
    uint32_t bits = (uint32_t)(half & 0x7fff) << 13;
    if ((half & 0x7c00) == 0x7c00)
        bits |= 0x7f800000;
    float value;
    memcpy(&value, &bits, sizeof value);
    value *= 0x1p112f;
    return half & 0x8000 ? -value : value;
}

uint16_t tn_float_to_f16(float value)
{
    uint16_t sign = signbit(value) ? 0x8000 : 0;
    float magnitude = fabsf(value);
    if (isnan(value))
        return sign | 0x7e00;
    if (magnitude >= 65520) /* half way from the largest f16 to 2^16 */
        return sign | 0x7c00;
    if (magnitude < 0x1p-14f)
        return sign | (uint16_t)rintf(magnitude * 0x1p24f);
    uint32_t bits;
    memcpy(&bits, &magnitude, sizeof bits);
    bits += 0xfff + (bits >> 13 & 1);
    return sign | (uint16_t)((bits >> 13) - (112 << 10));
}

/* Defines NAME_widen and NAME_quantize for a float type. */
#define FLOAT_CONVERSIONS(name, stored, to_float, from_float)                                      \
    static void name##_widen(float *to, const void *from, size_t count)                            \
    {                                                                                              \
        for (size_t i = 0; i < count; i++) {                                                       \
            stored number;                                                                         \
            memcpy(&number, (const char *)from + i * sizeof number, sizeof number);                \
            to[i] = to_float(number);                                                              \
        }                                                                                          \
    }                                                                                              \
    static void name##_quantize(void *to, const float *from, const float *importance,              \
                                size_t count)                                                      \
    {                                                                                              \
        (void)importance;                                                                          \
        for (size_t i = 0; i < count; i++) {                                                       \
            stored number = from_float(from[i]);                                                   \
            memcpy((char *)to + i * sizeof number, &number, sizeof number);                        \
        }                                                                                          \
    }

FLOAT_CONVERSIONS(f32, float, (float), (float))
FLOAT_CONVERSIONS(bf16, uint16_t, tn_bf16_to_float, tn_float_to_bf16)
FLOAT_CONVERSIONS(f16, uint16_t, tn_f16_to_float, tn_float_to_f16)

/* Type, name, block size, block bytes, largest magnitude, the head's type, and the two GGUF codes.
 */
#define DTYPES(ROW)                                                                                \
    ROW(TN_F32, f32, 1, 4, INFINITY, TN_F32, 0, 0)                                                 \
    ROW(TN_BF16, bf16, 1, 2, INFINITY, TN_BF16, 30, 32)                                            \
    ROW(TN_F16, f16, 1, 2, LARGEST_F16, TN_F16, 1, 1)                                              \
    ROW(TN_Q8_0, q8_0, TN_Q8_BLOCK, TN_Q8_BLOCK_BYTES, 127 * LARGEST_F16, TN_Q8_0, 8, 7)           \
    ROW(TN_Q4_0, q4_0, TN_Q4_BLOCK, TN_Q4_BLOCK_BYTES, 8 * LARGEST_F16, TN_Q8_0, 2, 2)

#define TRAITS(dtype, name, ...) [dtype] = {#name, __VA_ARGS__, name##_widen, name##_quantize},
#define NAME(dtype, name, ...) [dtype] = #name,

const tn_dtype_traits tn_dtypes[TN_DTYPE_COUNT] = {DTYPES(TRAITS)};
const char *const tn_dtype_names[TN_DTYPE_COUNT + 1] = {DTYPES(NAME)};

void tn_convert(void *to, tn_dtype to_type, const void *from, tn_dtype from_type, size_t count)
{
    if (to_type == from_type) {
        memcpy(to, from, tn_dtype_bytes(to_type, count));
        return;
    }
    float wide[TN_BLOCK_LIMIT];
    for (size_t done = 0; done < count; done += TN_BLOCK_LIMIT) {
        size_t n = tn_min(TN_BLOCK_LIMIT, count - done);
        tn_dtypes[from_type].widen(wide, (const char *)from + tn_dtype_bytes(from_type, done), n);
        tn_dtypes[to_type].quantize((char *)to + tn_dtype_bytes(to_type, done), wide, NULL, n);
    }
}
