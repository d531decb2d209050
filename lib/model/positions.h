/* The fixed table behind sinusoidal and rotary positions. */
#ifndef MODEL_POSITIONS_H
#define MODEL_POSITIONS_H

#include "model/config.h"

/* The table is [context, this]; 0 if positions are learned. */
size_t tn_position_table_width(const tn_config *config);

/* With w = that width, pair i of position p has the angle p / position_base^(2i/w).
 * A sinusoidal row is sin, cos, sin, cos, ...; a rotary row is the cosines, then the sines. */
void tn_fill_position_table(const tn_config *config, float *table);

#endif
