/* Widening and quantizing q4_0.
 *
 * The scale makes the weight of the largest magnitude -8, as llama.cpp's does. A search for the
 * scale of least squared error gives up that weight's exactness, and was measured to be no gain:
 * weighted by importance, it lowered SmolLM2-135M's perplexity by 2% and raised SmolLM2-360M's by
 * 1%. */
#include "base/q4_0.h"

#include "base/dtype.h"

#include <math.h>

enum {
    HALF = TN_Q4_BLOCK / 2,
};

void q4_0_widen(float *to, const void *from, size_t count)
{
    const uint8_t *block = from;
    for (size_t first = 0; first < count; first += TN_Q4_BLOCK, block += TN_Q4_BLOCK_BYTES) {
        float scale = tn_f16_to_float((uint16_t)(block[0] | block[1] << 8));
        for (size_t i = 0; i < HALF; i++) {
            to[first + i] = scale * (float)((block[2 + i] & 15) - 8);
            to[first + HALF + i] = scale * (float)((block[2 + i] >> 4) - 8);
        }
    }
}

/* The nearest integer plus 8. Only the opposite of the largest weight can be out of range. */
static int nibble_of(float steps)
{
    int nibble = (int)(steps + 8.5f);
    return nibble > 15 ? 15 : nibble;
}

/* A NaN spoils the scale, and so the whole block. */
static void quantize_block(uint8_t *block, const float *values)
{
    float largest = 0;
    for (size_t i = 0; i < TN_Q4_BLOCK; i++)
        if (fabsf(values[i]) > fabsf(largest) || isnan(values[i]))
            largest = values[i];
    float scale = largest / -8, inverse = 1 / scale;
    uint16_t bits = tn_float_to_f16(scale);
    memcpy(block, &bits, sizeof bits);
    for (size_t i = 0; i < HALF; i++)
        block[2 + i] = (uint8_t)(isnormal(scale) ? nibble_of(values[i] * inverse) |
                                                       nibble_of(values[HALF + i] * inverse) << 4
                                                 : 0x88);
}

void q4_0_quantize(void *to, const float *from, const float *importance, size_t count)
{
    (void)importance;
    uint8_t *block = to;
    for (size_t i = 0; i < count; i += TN_Q4_BLOCK, block += TN_Q4_BLOCK_BYTES)
        quantize_block(block, from + i);
}
