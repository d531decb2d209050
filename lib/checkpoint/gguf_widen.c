/* ggml's Q4_1, Q5_0, Q5_1 and K-quants, as floats. All their scales and offsets are f16, but for
 * those of a K-quant's sub-blocks, which are small integers that multiply the block's. */
#include "checkpoint/gguf_widen.h"

#include "base/bytes.h"
#include "base/size.h"

enum {
    GROUP = 32, /* a small block, or a K-quant's sub-block */
    HALF = GROUP / 2,
    K_GROUPS = 8,
    K_BLOCK = K_GROUPS * GROUP,
};

static float half_at(const uint8_t *bytes)
{
    return tn_f16_to_float((uint16_t)(bytes[0] | bytes[1] << 8));
}

/* A small block: q * scale + offset. Byte i has the low four bits of integers i and 16 + i, and bit
 * i of `fifth_bits` is integer i's fifth. */
static void widen_small(float *restrict to, const uint8_t *restrict nibbles, uint32_t fifth_bits,
                        float scale, float offset)
{
    static const uint16_t bits[HALF] = {1,   2,   4,    8,    16,   32,   64,    128,
                                        256, 512, 1024, 2048, 4096, 8192, 16384, 32768};
    uint16_t low = (uint16_t)fifth_bits, high = (uint16_t)(fifth_bits >> HALF);
    for (size_t i = 0; i < HALF; i++) {
        to[i] = (float)((nibbles[i] & 15) | ((low & bits[i]) != 0) << 4) * scale + offset;
        to[HALF + i] = (float)(nibbles[i] >> 4 | ((high & bits[i]) != 0) << 4) * scale + offset;
    }
}

/* Scale, offset, nibbles[16]. */
static void widen_q4_1(float *to, const uint8_t *block)
{
    widen_small(to, block + 4, 0, half_at(block), half_at(block + 2));
}

/* Scale, fifth_bits[4], nibbles[16]. */
static void widen_q5_0(float *to, const uint8_t *block)
{
    float scale = half_at(block);
    widen_small(to, block + 6, tn_load_u32((const char *)block + 2), scale, -16 * scale);
}

/* Scale, offset, fifth_bits[4], nibbles[16]. */
static void widen_q5_1(float *to, const uint8_t *block)
{
    widen_small(to, block + 8, tn_load_u32((const char *)block + 4), half_at(block),
                half_at(block + 2));
}

/* The block starts with a scale, a minimum and 12 bytes, which hold a 6-bit factor of each for each
 * group. Those of groups 0-3 are the low bits of bytes 0-3 and 4-7. Those of groups 4-7 are the
 * nibbles of bytes 8-11, under the spare bits of the same eight.
 *
 * Two groups share 32 bytes of nibbles. A group's fifth bits are one bit of each of 32 bytes. */
static void widen_k(float *restrict to, const uint8_t *block, const uint8_t *restrict fifth_bits,
                    const uint8_t *restrict nibbles)
{
    float block_scale = half_at(block), block_minimum = half_at(block + 2);
    for (size_t group = 0; group < K_GROUPS; group++, to += GROUP) {
        const uint8_t *packed = block + 4 + group % 4;
        int scales = group < 4 ? packed[0] & 63 : (packed[8] & 15) | packed[0] >> 6 << 4;
        int minimums = group < 4 ? packed[4] & 63 : packed[8] >> 4 | packed[4] >> 6 << 4;
        float scale = block_scale * (float)scales, minimum = block_minimum * (float)minimums;
        const uint8_t *low = nibbles + group / 2 * GROUP;
        int shift = (int)(group % 2 * 4), bit = (int)group;
        for (size_t i = 0; i < GROUP; i++)
            to[i] =
                (float)((low[i] >> shift & 15) | (fifth_bits[i] >> bit & 1) << 4) * scale - minimum;
    }
}

/* Factors[16], nibbles[128]. */
static void widen_q4_k(float *to, const uint8_t *block)
{
    static const uint8_t none[GROUP];
    widen_k(to, block, none, block + 16);
}

/* Factors[16], fifth_bits[32], nibbles[128]. */
static void widen_q5_k(float *to, const uint8_t *block)
{
    widen_k(to, block, block + 16, block + 48);
}

/* Nibbles[128], high_bits[64], a signed factor for each 16 weights, scale. Each integer has had 32
 * added. Four groups share 64 bytes of nibbles, the low ones first, and 32 bytes of high bits. */
static void widen_q6_k(float *restrict to, const uint8_t *restrict block)
{
    float block_scale = half_at(block + 208);
    for (size_t first = 0; first < K_BLOCK; first += HALF) {
        size_t side = first / 128, group = first / GROUP % 4;
        const uint8_t *low = block + side * 64 + first % 64;
        const uint8_t *high = block + 128 + side * GROUP + first % GROUP;
        float scale = block_scale * (int8_t)block[192 + first / HALF];
        int low_shift = (int)(group / 2 * 4), high_shift = (int)(group * 2);
        for (size_t i = 0; i < HALF; i++)
            to[first + i] =
                (float)(((low[i] >> low_shift & 15) | (high[i] >> high_shift & 3) << 4) - 32) *
                scale;
    }
}

static const widened_type widened_types[] = {
    {3, GROUP, 20, TN_Q8_0, widen_q4_1},     {6, GROUP, 22, TN_Q8_0, widen_q5_0},
    {7, GROUP, 24, TN_Q8_0, widen_q5_1},     {12, K_BLOCK, 144, TN_Q8_0, widen_q4_k},
    {13, K_BLOCK, 176, TN_Q8_0, widen_q5_k}, {14, K_BLOCK, 210, TN_Q8_0, widen_q6_k},
};

static tn_status refuse_type(uint32_t code)
{
    static const char *const names[] = {
        [10] = "Q2_K",  [11] = "Q3_K",   [16] = "IQ2_XXS", [17] = "IQ2_XS", [18] = "IQ3_XXS",
        [19] = "IQ1_S", [20] = "IQ4_NL", [21] = "IQ3_S",   [22] = "IQ2_S",  [23] = "IQ4_XS",
        [29] = "IQ1_M", [34] = "TQ1_0",  [35] = "TQ2_0",   [39] = "MXFP4",
    };
    const char *name = code < TN_COUNT(names) && names[code] ? names[code] : "unknown";
    return tn_fail(
        TN_ERROR_UNSUPPORTED,
        "its type, %s (%u), is not read; use the model's Q4_0, Q4_K_M, Q8_0 or BF16 file", name,
        code);
}

tn_status gguf_find_type(uint32_t code, tn_dtype *dtype, const widened_type **widened)
{
    *widened = NULL;
    for (*dtype = 0; (int)*dtype < TN_DTYPE_COUNT; ++*dtype)
        if (tn_dtypes[*dtype].gguf_type == code)
            return TN_OK;
    for (size_t i = 0; i < TN_COUNT(widened_types); i++) {
        if (widened_types[i].gguf_type == code) {
            *widened = &widened_types[i];
            *dtype = widened_types[i].dtype;
            return TN_OK;
        }
    }
    return refuse_type(code);
}
