/* The transformer itself. */
#ifndef MODEL_TRANSFORMER_H
#define MODEL_TRANSFORMER_H

#include "graph/layers.h"
#include "model/kv_cache.h"

/* What one forward pass works with. */
typedef struct tn_forward {
    const tn_model *model;
    tn_tape *tape;
    const tn_batch *batch;
    const tn_kv_cache *cache; /* or NULL */
    float dropout;
    bool recompute;         /* in backward, to save memory */
    bool only_picked;       /* the other rows' outputs are not wanted, nor any gradient */
    uint32_t dropout_sites; /* how many it has passed */
    bool is_encoding;       /* the batch is of sources, whose tokens see later ones too */
    tn_tensor *encoded;     /* the encoder's output, for the decoder; NULL if the cache serves */
} tn_forward;

/* From the batch's tokens to what the head reads: [rows, width]. With only_picked, the rows are
 * those, and it is NULL if there are none. With an encoder and no cache, the encoder runs first. */
tn_tensor *tn_decoder(tn_forward *forward);

/* Encodes the batch's sources, and keeps in the cache what each decoder block reads of them. */
void tn_cache_sources(tn_forward *forward);

#endif
