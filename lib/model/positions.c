/* The fixed tables of RoPE (rotary position embedding) and of sinusoidal positions. */
#include "model/positions.h"

#include <math.h>

void tn_fill_position_table(const tn_position_table *table, float *values)
{
    size_t width = table->width;
    for (size_t pair = 0; 2 * pair < width; pair++) {
        size_t sine = table->is_sinusoidal ? 2 * pair : width / 2 + pair;
        size_t cosine = table->is_sinusoidal ? 2 * pair + 1 : pair;
        double frequency = table->is_fp64
                               ? pow(table->base, -(double)(2 * pair) / (double)width)
                               : 1 / powf((float)table->base, (float)(2 * pair) / (float)width);
        for (size_t i = 0; i < table->rows; i++) {
            float *row = values + i * width;
            double angle = ((double)table->first_position + (double)i) * frequency;
            row[sine] = table->is_fp64 ? (float)sin(angle) : sinf((float)angle);
            if (cosine < width) /* an odd width ends with a sine */
                row[cosine] = table->is_fp64 ? (float)cos(angle) : cosf((float)angle);
        }
    }
}
