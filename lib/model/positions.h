/* The fixed tables of RoPE (rotary position embedding) and of sinusoidal positions. */
#ifndef MODEL_POSITIONS_H
#define MODEL_POSITIONS_H

#include <stdbool.h>
#include <stddef.h>

/* Pair i of position p has the angle p / base^(2i/width). */
typedef struct tn_position_table {
    size_t first_position, rows, width; /* for RoPE the width is the head size */
    double base;
    /* A row is sin, cos, sin, cos, ...; otherwise it is RoPE's: the cosines, then the sines. */
    bool is_sinusoidal;
    /* Angles are computed in fp64. Models use fp32, because other programs trained them so. */
    bool is_fp64;
} tn_position_table;

/* Fills [rows, width]. */
void tn_fill_position_table(const tn_position_table *table, float *values);

#endif
