/* Conversions between number types, for loading and saving. Kernels have their own. */
#include "base/dtype.h"

#include <math.h>

const char *const tn_dtype_names[] = {"f32", "bf16", "f16", "q8_0", NULL};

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

static float load(const char *from, tn_dtype type)
{
    if (type == TN_F32) {
        float value;
        memcpy(&value, from, sizeof value);
        return value;
    }
    uint16_t half;
    memcpy(&half, from, sizeof half);
    return type == TN_BF16 ? tn_bf16_to_float(half) : tn_f16_to_float(half);
}

static void store(char *to, tn_dtype type, float value)
{
    if (type == TN_F32) {
        memcpy(to, &value, sizeof value);
        return;
    }
    uint16_t half = type == TN_BF16 ? tn_float_to_bf16(value) : tn_float_to_f16(value);
    memcpy(to, &half, sizeof half);
}

static void widen_block(float *to, const char *from, tn_dtype type, size_t count)
{
    for (size_t i = 0; i < count; i++)
        to[i] = type == TN_Q8_0 ? load(from, TN_F16) * (int8_t)from[2 + i]
                                : load(from + i * tn_dtype_size(type), type);
}

/* The scale makes the largest magnitude 127. A NaN spoils the scale, and so the whole block. */
static void quantize_block(char *to, const float *from)
{
    float largest = 0;
    for (size_t i = 0; i < TN_Q8_BLOCK; i++)
        if (fabsf(from[i]) > largest || isnan(from[i]))
            largest = fabsf(from[i]);
    float scale = largest / 127;
    store(to, TN_F16, scale);
    for (size_t i = 0; i < TN_Q8_BLOCK; i++)
        to[2 + i] = (char)(isnormal(scale) ? (int)roundf(from[i] * (1 / scale)) : 0);
}

static void narrow_block(char *to, tn_dtype type, const float *from, size_t count)
{
    if (type == TN_Q8_0) {
        quantize_block(to, from);
        return;
    }
    for (size_t i = 0; i < count; i++)
        store(to + i * tn_dtype_size(type), type, from[i]);
}

void tn_convert(void *to, tn_dtype to_type, const void *from, tn_dtype from_type, size_t count)
{
    if (to_type == from_type) {
        memcpy(to, from, tn_dtype_bytes(to_type, count));
        return;
    }
    float block[TN_Q8_BLOCK] = {0};
    for (size_t done = 0; done < count; done += TN_Q8_BLOCK) {
        size_t part = count - done < TN_Q8_BLOCK ? count - done : TN_Q8_BLOCK;
        widen_block(block, (const char *)from + tn_dtype_bytes(from_type, done), from_type, part);
        narrow_block((char *)to + tn_dtype_bytes(to_type, done), to_type, block, part);
    }
}
