/* Widening and quantizing q4_0, with a search for the scale of each block.
 *
 * The usual scale makes the weight of the largest magnitude -8. Here it is tried at several places
 * near that. Each gives integers q, whose best scale is by weighted least squares
 *
 *     scale = sum(w x q) / sum(w q q),  with an error of  sum(w x x) - scale * sum(w x q).
 *
 * A number's w is its column's importance, times a factor that grows with its magnitude. Without
 * that factor the search clips the largest weights, and the model does worse than with none. */
#include "base/q4_0.h"

#include "base/dtype.h"

#include <math.h>

enum {
    HALF = TN_Q4_BLOCK / 2,
    TRIALS = 9, /* -7, -7.25, ... -9 */
};

/* So that a block still has a best scale if a norm has weights of 0. */
static const float LEAST_IMPORTANCE = 1e-12f;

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

/* The nearest integer from -8 to 7, for a number that is not far outside them. */
static int nearest(float steps)
{
    int whole = (int)(steps + 64.5f) - 64;
    return whole < -8 ? -8 : whole > 7 ? 7 : whole;
}

/* `values` have been divided by the one of the largest magnitude. */
static float best_scale(const float *values, const float *weights, int *integers)
{
    float best = 0, best_place = -8, best_gain = -1;
    for (int trial = 0; trial < TRIALS; trial++) {
        float place = -7 - 0.25f * (float)trial, xq = 0, qq = 0;
        for (size_t i = 0; i < TN_Q4_BLOCK; i++) {
            float q = (float)nearest(values[i] * place);
            xq += weights[i] * values[i] * q;
            qq += weights[i] * q * q;
        }
        if (xq * xq / qq > best_gain) {
            best_gain = xq * xq / qq;
            best = xq / qq;
            best_place = place;
        }
    }
    for (size_t i = 0; i < TN_Q4_BLOCK; i++)
        integers[i] = nearest(values[i] * best_place);
    return best;
}

static void quantize_block(uint8_t *block, const float *from, const float *importance)
{
    float largest = 0, values[TN_Q4_BLOCK], weights[TN_Q4_BLOCK];
    int integers[TN_Q4_BLOCK] = {0};
    for (size_t i = 0; i < TN_Q4_BLOCK; i++)
        if (fabsf(from[i]) > fabsf(largest) || isnan(from[i]))
            largest = from[i];
    float scale = largest;
    if (isnormal(largest)) {
        for (size_t i = 0; i < TN_Q4_BLOCK; i++) {
            values[i] = from[i] / largest;
            weights[i] = (importance ? importance[i] + LEAST_IMPORTANCE : 1) *
                         sqrtf(0.25f + values[i] * values[i]);
        }
        scale *= best_scale(values, weights, integers);
    }
    uint16_t bits = tn_float_to_f16(scale);
    memcpy(block, &bits, sizeof bits);
    for (size_t i = 0; i < HALF; i++)
        block[2 + i] = (uint8_t)((integers[i] + 8) | (integers[HALF + i] + 8) << 4);
}

void q4_0_quantize(void *to, const float *from, const float *importance, size_t count)
{
    uint8_t *block = to;
    for (size_t i = 0; i < count; i += TN_Q4_BLOCK, block += TN_Q4_BLOCK_BYTES)
        quantize_block(block, from + i, importance ? importance + i : NULL);
}
