/* Choosing the scale of a q8_0 block.
 *
 * The usual scale makes the largest magnitude 127. But a few channels of GPT-2's last layer are
 * hundreds of times the rest, so that rounding their weights in the head adds 1% to the perplexity.
 * Among a few slightly coarser scales, one nearly always holds those almost exactly. */
#include "checkpoint/quantize.h"

#include "base/dtype.h"

#include <math.h>
#include <stdbool.h>

enum {
    BLOCK_BYTES = sizeof(uint16_t) + TN_Q8_BLOCK,
    UNEVEN = 4, /* a block is searched if a column has this many times the mean importance */
    /* The largest magnitude is tried at 126.5, 126, ... 119. Every whole number that it can round
     * to is among them, so a block that is widened and quantized again stays as it was. */
    TRIALS = 16,
};

static bool is_uneven(const float *importance)
{
    float sum = 0, largest = 0;
    for (size_t i = 0; i < TN_Q8_BLOCK; i++) {
        sum += importance[i];
        largest = importance[i] > largest ? importance[i] : largest;
    }
    return largest * TN_Q8_BLOCK > UNEVEN * sum;
}

static float weighted_error(const char *block, const float *values, const float *importance)
{
    uint16_t bits;
    memcpy(&bits, block, sizeof bits);
    float scale = tn_f16_to_float(bits), sum = 0;
    for (size_t i = 0; i < TN_Q8_BLOCK; i++) {
        float error = scale * (int8_t)block[sizeof bits + i] - values[i];
        sum += importance[i] * error * error;
    }
    return sum;
}

/* False if, with the scale as f16 can hold it, some value is no signed byte. */
static bool quantize_with(char *block, const float *values, float scale)
{
    uint16_t bits = tn_float_to_f16(scale);
    memcpy(block, &bits, sizeof bits);
    float inverse = 1 / tn_f16_to_float(bits);
    for (size_t i = 0; i < TN_Q8_BLOCK; i++) {
        float steps = values[i] * inverse;
        if (!(fabsf(steps) < 127.5f))
            return false;
        block[sizeof bits + i] = (char)(int)(steps + copysignf(0.5f, steps));
    }
    return true;
}

static void improve_block(char *block, const float *values, const float *importance)
{
    float least = weighted_error(block, values, importance), largest = 0;
    for (size_t i = 0; i < TN_Q8_BLOCK; i++)
        largest = fmaxf(largest, fabsf(values[i]));
    for (int i = 1; i <= TRIALS; i++) {
        char trial[BLOCK_BYTES];
        if (!quantize_with(trial, values, largest / (127 - 0.5f * (float)i)))
            continue;
        float error = weighted_error(trial, values, importance);
        if (error < least) {
            least = error;
            memcpy(block, trial, sizeof trial);
        }
    }
}

void quantize_row(char *blocks, const float *values, const float *importance, size_t count)
{
    tn_convert(blocks, TN_Q8_0, values, TN_F32, count);
    for (size_t i = 0; i < count; i += TN_Q8_BLOCK, blocks += BLOCK_BYTES)
        if (is_uneven(importance + i))
            improve_block(blocks, values + i, importance + i);
}
