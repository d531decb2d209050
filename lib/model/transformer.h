/* The transformer itself. */
#ifndef MODEL_TRANSFORMER_H
#define MODEL_TRANSFORMER_H

#include "graph/layers.h"
#include "model/cache.h"

/* What one forward pass works with. */
typedef struct tn_forward {
    const tn_model *model;
    tn_tape *tape;
    const tn_batch *batch;
    const tn_cache *cache; /* or NULL */
    float dropout;
    uint32_t dropout_sites; /* how many it has passed */
} tn_forward;

/* From the batch's tokens to what the head reads: [rows, width]. */
tn_tensor *tn_decoder(tn_forward *forward);

#endif
