/* The KV cache: for each layer, rows that each hold a past token's keys, then its values.
 *
 * It is paged, as in vLLM. The caller gives each sequence a range of consecutive rows, which costs
 * nothing: a page of TN_PAGE_ROWS rows gets memory when it is first written. Sequences may share
 * pages, which are copied on write. Layers with a sliding window have a page table of their own, so
 * that they can drop what the others still need.
 *
 * An encoder-decoder keeps its sources in rows of the same cache: see tn_run_encoder. */
#ifndef MODEL_KV_CACHE_H
#define MODEL_KV_CACHE_H

#include "graph/tape.h"
#include "model/model.h"

/* The layers that have one page table. Page 0 is never read: it stands for none. */
typedef struct tn_page_pool {
    tn_tensor **layers;
    size_t layer_count;
    size_t window;                 /* 0 for none */
    int32_t *table, *device_table; /* [rows / TN_PAGE_ROWS] */
    size_t stale_start, stale_end; /* the entries that the device has yet to be given */
    int32_t *users;                /* [capacity] how many entries name each page */
    int32_t *spare;                /* [spare_count] the pages that none does */
    size_t capacity, spare_count;
} tn_page_pool;

typedef struct tn_kv_cache {
    tn_device *device;
    size_t rows, layer_count;
    tn_tensor *layers;
    tn_page_pool pools[2];
    size_t pool_count;
} tn_kv_cache;

/* `dtype` is the device's cache_type or its activation_type. */
tn_status tn_kv_cache_create(const tn_model *model, size_t rows, tn_dtype dtype,
                             tn_kv_cache **cache) TN_CHECKED;
void tn_kv_cache_free(tn_kv_cache *cache);
TN_OWNABLE(tn_kv_cache);

/* A row that may be written after any tn_kv_cache_prepare, and that no sequence reads. */
size_t tn_kv_cache_filler_row(const tn_kv_cache *cache);

/* The memory of the pages in use, and about what so many more tokens of one sequence would add. */
size_t tn_kv_cache_bytes(const tn_kv_cache *cache);
size_t tn_kv_cache_bytes_for(const tn_kv_cache *cache, size_t tokens);

/* Before a forward pass: gives each row that it will write a page that nothing shares. */
tn_status tn_kv_cache_prepare(tn_kv_cache *cache, const tn_batch *batch) TN_CHECKED;

/* Below, a sequence is named by its first row, which is a multiple of TN_PAGE_ROWS. */

/* Makes the first `count` rows of one sequence those of another. No numbers are copied. */
void tn_kv_cache_share(tn_kv_cache *cache, size_t to, size_t from, size_t count);

/* Shortens a sequence of `length` rows to `count`. */
void tn_kv_cache_truncate(tn_kv_cache *cache, size_t sequence, size_t length, size_t count);

/* In layers with a window, drops the rows that are needed neither to continue the sequence from
 * `count` tokens, nor from `branch` tokens or a few less. */
void tn_kv_cache_slide(tn_kv_cache *cache, size_t sequence, size_t count, size_t branch);

/* The longest prefix, of at most `count` tokens, from which a sequence can be continued. That is
 * less than `count` only if a window has dropped rows. */
size_t tn_kv_cache_resumable(const tn_kv_cache *cache, size_t sequence, size_t count);

#endif
