/* How the classifier's work is split, and the memory that it takes.
 *
 * The rows go a chunk at a time, so that only one chunk's logits exist. A chunk is one block of
 * rows, or several if the vocabulary is small, and the vocabulary is split into spans of tiles. A
 * task is one block and one span. */
#ifndef CPU_CLASSIFIER_PLAN_H
#define CPU_CLASSIFIER_PLAN_H

#include "cpu/device.h"

enum {
    CPU_MAX_TILE_TOKENS = 256,
    CPU_MAX_BLOCK_ROWS = 256,
};

/* What is known about one row of one tile. */
typedef struct cpu_tile_summary {
    float shift, sum; /* sum of exp(logit - shift) */
    float logit_sum;  /* only with smoothing */
    int32_t best;     /* only if asked for */
} cpu_tile_summary;

/* The same about a whole row. */
typedef struct cpu_row_summary {
    float shift, sum, target_logit;
} cpu_row_summary;

typedef struct cpu_classifier_plan {
    size_t tile_tokens, tiles, spans;
    size_t block_rows, blocks, chunk_rows; /* chunk_rows = blocks * block_rows */
    size_t stride;                         /* of a tile's logits */
    size_t cells;                          /* the same of its exponentials; equal in fp32 */

    cpu_tile_summary *tile_summaries; /* [tiles, chunk_rows] */
    cpu_row_summary *row_summaries;   /* [chunk_rows] */

    /* With gradients only. The first span adds to dx itself, and the first block to dweight and
     * dbias; the others have partial sums. */
    float *exponentials;     /* [blocks, tiles, block_rows, cells] */
    float *factors;          /* [chunk_rows] */
    float *dx_partials;      /* [spans - 1, rows, width] */
    float *dweight_partials; /* [blocks - 1, vocabulary * (width + 1)] dweight, then dbias */
} cpu_classifier_plan;

tn_status cpu_plan_classifier(cpu_device *cpu, const tn_classifier_args *args, bool has_gradients,
                              cpu_classifier_plan *plan) TN_CHECKED;

/* Raises floats[b] to a bound on what a plan reserves of buffer b. */
void cpu_classifier_needs(const cpu_device *cpu, const tn_workload *workload,
                          size_t floats[CPU_BUFFER_COUNT]);

#endif
