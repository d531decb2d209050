/* The fixed tables of RoPE (rotary position embedding) and of sinusoidal positions. */
#include "model/positions.h"

#include <math.h>

static double unscaled_frequency(const tn_position_table *table, size_t pair)
{
    if (table->is_fp64)
        return pow(table->base, -(double)(2 * pair) / (double)table->width);
    return 1 / powf((float)table->base, (float)(2 * pair) / (float)table->width);
}

double tn_llama3_divisor(const tn_position_table *table, size_t pair)
{
    const tn_rope_scaling *scaling = &table->scaling;
    if (scaling->llama3.factor == 0)
        return 1;
    double turns = (double)scaling->llama3.context * unscaled_frequency(table, pair) / (2 * M_PI);
    double kept = (turns - scaling->llama3.low) / (scaling->llama3.high - scaling->llama3.low);
    kept = fmin(fmax(kept, 0), 1);
    return 1 / (kept + (1 - kept) / scaling->llama3.factor);
}

static double frequency_of(const tn_position_table *table, size_t pair)
{
    double frequency = unscaled_frequency(table, pair) / tn_llama3_divisor(table, pair);
    if (table->scaling.linear_factor > 0)
        frequency /= table->scaling.linear_factor;
    return table->is_fp64 ? frequency : (float)frequency;
}

void tn_fill_position_table(const tn_position_table *table, float *values)
{
    size_t width = table->width;
    for (size_t pair = 0; 2 * pair < width; pair++) {
        size_t sine = table->is_sinusoidal ? 2 * pair : width / 2 + pair;
        size_t cosine = table->is_sinusoidal ? 2 * pair + 1 : pair;
        double frequency = frequency_of(table, pair);
        for (size_t i = 0; i < table->rows; i++) {
            float *row = values + i * width;
            double angle = ((double)table->first_position + (double)i) * frequency;
            row[sine] = table->is_fp64 ? (float)sin(angle) : sinf((float)angle);
            if (cosine < width) /* an odd width ends with a sine */
                row[cosine] = table->is_fp64 ? (float)cos(angle) : cosf((float)angle);
        }
    }
}
