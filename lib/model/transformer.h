/* The transformer's forward pass: training, prefill and decode. */
#ifndef MODEL_TRANSFORMER_H
#define MODEL_TRANSFORMER_H

#include "graph/layers.h"
#include "model/kv_cache.h"

/* What one forward pass works with. */
typedef struct tn_forward {
    const tn_model *model;
    tn_tape *tape;
    const tn_batch *batch;
    const tn_kv_cache *cache; /* the KV cache, or NULL */
    float dropout;
    bool recompute;           /* activation checkpointing, to save memory */
    bool classifies_all_rows; /* in training, the output layer skips none */
    bool saves_less;          /* each block's activations shrink once it is done */
    bool only_picked;         /* only the batch's picked rows are wanted, and no gradient */
    uint32_t dropout_sites;   /* the number passed so far */
    bool is_encoding;         /* the batch holds an encoder's sources: no causal mask */
    tn_tensor *encoded;       /* the encoder's output, for the decoder; NULL with a KV cache */
} tn_forward;

/* From the batch's tokens to what the head reads: [rows, width]. The rows are the picked ones.
 * If there are none, it is NULL under only_picked, and otherwise has all the rows. With an encoder
 * and no cache, the encoder runs first. */
tn_tensor *tn_decoder(tn_forward *forward);

/* Encodes the batch's sources, and stores each layer's cross-attention keys and values in the KV
 * cache. */
void tn_cache_sources(tn_forward *forward);

#endif
