/* The fixed tables of RoPE (rotary position embedding) and of sinusoidal positions. */
#ifndef MODEL_POSITIONS_H
#define MODEL_POSITIONS_H

#include "model/config.h"

/* Pair i of position p has the angle p / base^(2i/width), before scaling. */
typedef struct tn_position_table {
    size_t first_position, rows, width; /* for RoPE the width is the head size */
    double base;
    /* A row is sin, cos, sin, cos, ...; otherwise it is RoPE's: the cosines, then the sines. */
    bool is_sinusoidal;
    /* Angles are computed in fp64. Models use fp32, because other programs trained them so. */
    bool is_fp64;
    tn_rope_scaling scaling;
} tn_position_table;

/* What Llama 3's scaling divides a pair's frequency by: from 1 to its factor. */
double tn_llama3_divisor(const tn_position_table *table, size_t pair);

/* Fills [rows, width]. */
void tn_fill_position_table(const tn_position_table *table, float *values);

#endif
