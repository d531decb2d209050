/* Widening and quantizing q8_0, with an importance-weighted search for the scale of a block.
 *
 * The usual scale makes the largest magnitude 127. But a few channels of GPT-2's last layer are
 * hundreds of times the rest, so that rounding their weights in the head adds 1% to the perplexity.
 * Among a few slightly coarser scales, one nearly always holds those almost exactly. */
#include "base/q8_0.h"

#include "base/dtype.h"

#include <math.h>

enum {
    UNEVEN = 4, /* a block is searched if a column has this many times the mean importance */
    /* The largest magnitude is tried at 126.5, 126, ... 119. Every whole number that it can round
     * to is among them, so a block that is widened and quantized again stays as it was. */
    TRIALS = 16,
};

static float scale_of(const char *block)
{
    uint16_t bits;
    memcpy(&bits, block, sizeof bits);
    return tn_f16_to_float(bits);
}

void q8_0_widen(float *to, const void *from, size_t count)
{
    const char *block = from;
    for (size_t first = 0; first < count; first += TN_Q8_BLOCK, block += TN_Q8_BLOCK_BYTES) {
        float scale = scale_of(block);
        for (size_t i = 0; i < TN_Q8_BLOCK; i++)
            to[first + i] = scale * (int8_t)block[sizeof(uint16_t) + i];
    }
}

/* With the usual scale. Magnitudes are ordered as their bits are, with NaN last, so a NaN spoils
 * the scale, and so the whole block. Both loops vectorize, since this is on the way to loading a
 * model. */
static void quantize_block(char *restrict block, const float *restrict values)
{
    int32_t most = 0;
    for (size_t i = 0; i < TN_Q8_BLOCK; i++) {
        int32_t magnitude;
        memcpy(&magnitude, values + i, sizeof magnitude);
        magnitude &= INT32_MAX;
        most = magnitude > most ? magnitude : most;
    }
    float largest;
    memcpy(&largest, &most, sizeof largest);
    float scale = largest / 127;
    uint16_t bits = tn_float_to_f16(scale);
    memcpy(block, &bits, sizeof bits);
    if (!isnormal(scale)) {
        memset(block + sizeof bits, 0, TN_Q8_BLOCK);
        return;
    }
    for (size_t i = 0; i < TN_Q8_BLOCK; i++) {
        float steps = values[i] * (1 / scale);
        /* roundf: adding a whole half would round up the float just below one. */
        block[sizeof bits + i] = (char)(int)(steps + copysignf(0x1.fffffep-2f, steps));
    }
}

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
    float scale = scale_of(block), sum = 0;
    for (size_t i = 0; i < TN_Q8_BLOCK; i++) {
        float error = scale * (int8_t)block[sizeof(uint16_t) + i] - values[i];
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
        char trial[TN_Q8_BLOCK_BYTES];
        if (!quantize_with(trial, values, largest / (127 - 0.5f * (float)i)))
            continue;
        float error = weighted_error(trial, values, importance);
        if (error < least) {
            least = error;
            memcpy(block, trial, sizeof trial);
        }
    }
}

void q8_0_quantize(void *to, const float *from, const float *importance, size_t count)
{
    char *block = to;
    for (size_t i = 0; i < count; i += TN_Q8_BLOCK, block += TN_Q8_BLOCK_BYTES) {
        quantize_block(block, from + i);
        if (importance && is_uneven(importance + i))
            improve_block(block, from + i, importance + i);
    }
}
