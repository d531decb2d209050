/* Conversions between number types, for loading and saving. Kernels have their own. */
#include "base/dtype.h"

#include <math.h>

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

void tn_convert(void *to, tn_dtype to_type, const void *from, tn_dtype from_type, size_t count)
{
    if (to_type == from_type) {
        memcpy(to, from, count * tn_dtype_size(to_type));
        return;
    }
    for (size_t i = 0; i < count; i++) {
        float value = load((const char *)from + i * tn_dtype_size(from_type), from_type);
        store((char *)to + i * tn_dtype_size(to_type), to_type, value);
    }
}
