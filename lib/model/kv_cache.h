/* The KV cache: for each layer, rows that each hold a past token's keys, then its values.
 * A sequence's rows are consecutive. The caller assigns rows to sequences.
 * An encoder-decoder keeps its sources in rows of the same cache: see tn_run_encoder. */
#ifndef MODEL_KV_CACHE_H
#define MODEL_KV_CACHE_H

#include "graph/tape.h"
#include "model/model.h"

typedef struct tn_kv_cache {
    tn_device *device;
    size_t rows, layer_count;
    tn_tensor *layers;
} tn_kv_cache;

/* The device memory that one row takes, over all layers. */
size_t tn_kv_cache_row_bytes(const tn_model *model);

/* On the CPU, rows take no resident memory until they are written. */
tn_status tn_kv_cache_create(const tn_model *model, size_t rows, tn_kv_cache **cache) TN_CHECKED;
void tn_kv_cache_free(tn_kv_cache *cache);
TN_OWNABLE(tn_kv_cache);

/* Copies rows, so that another sequence can continue from a shared prefix. They must not overlap.
 */
tn_status tn_kv_cache_copy(tn_kv_cache *cache, size_t to, size_t from, size_t count) TN_CHECKED;

#endif
