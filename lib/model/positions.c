/* The fixed table behind sinusoidal and rotary positions. */
#include "model/positions.h"

#include <math.h>

size_t tn_position_table_width(const tn_config *config)
{
    if (config->positions == TN_POSITIONS_LEARNED)
        return 0;
    return config->positions == TN_POSITIONS_ROPE ? config->head_size : config->width;
}

/* The angles are rounded to fp32 because other programs' models were trained with them so. */
void tn_fill_position_table(const tn_config *config, float *table)
{
    size_t width = tn_position_table_width(config);
    for (size_t pair = 0; 2 * pair < width; pair++) {
        float frequency = 1 / powf((float)config->position_base, (float)(2 * pair) / (float)width);
        for (size_t position = 0; position < config->context; position++) {
            float angle = (float)position * frequency;
            float *row = table + position * width;
            if (config->positions == TN_POSITIONS_ROPE) {
                row[pair] = cosf(angle);
                row[width / 2 + pair] = sinf(angle);
                continue;
            }
            row[2 * pair] = sinf(angle);
            if (2 * pair + 1 < width)
                row[2 * pair + 1] = cosf(angle);
        }
    }
}
