/* The KV cache's pages: allocating, sharing, copying on write, and dropping. */
#include "model/kv_cache.h"

#include "base/memory.h"

#include <string.h>

enum {
    FIRST_CAPACITY = 16, /* pages */
    BRANCH_SLACK = 32,   /* tokens */
};

#define FOR_EACH_POOL(pool, cache)                                                                 \
    for (__auto_type pool = (cache)->pools; pool < (cache)->pools + (cache)->pool_count; pool++)

static size_t pages_for(size_t rows)
{
    return tn_divide_up(rows, TN_PAGE_ROWS);
}

static size_t row_bytes(const tn_tensor *layer)
{
    return layer->columns * tn_dtype_size(layer->dtype);
}

/* Gathers the layers that have a window, or those that have none. */
static tn_status add_pool(tn_kv_cache *cache, const tn_model *model, bool has_window)
{
    tn_page_pool *pool = &cache->pools[cache->pool_count];
    for (size_t i = 0; i < cache->layer_count; i++) {
        size_t window = model->blocks[i].attention.window;
        if ((window > 0) != has_window)
            continue;
        if (pool->layer_count == 0) {
            cache->pool_count++;
            TN_TRY(TN_ALLOC(pool->layers, cache->layer_count));
            TN_TRY(TN_ALLOC(pool->table, pages_for(cache->rows)));
            TN_TRY(TN_DEVICE_ALLOC(cache->device, pool->device_table, pages_for(cache->rows) + 1));
        }
        pool->window = tn_max(pool->window, window);
        pool->layers[pool->layer_count++] = &cache->layers[i];
        cache->layers[i].pages = pool->device_table;
    }
    return TN_OK;
}

tn_status tn_kv_cache_create(const tn_model *model, size_t rows, tn_dtype dtype,
                             tn_kv_cache **result)
{
    if (rows > INT32_MAX)
        return tn_fail(TN_ERROR_ARGUMENT, "a KV cache of %zu tokens is past the limit of %d", rows,
                       INT32_MAX);
    TN_OWNED(tn_kv_cache) *cache = NULL;
    TN_TRY(TN_ALLOC(cache, 1));
    TN_TRY(TN_ALLOC(cache->layers, model->config.layers));
    cache->device = model->device;
    cache->rows = rows;
    cache->layer_count = model->config.layers;
    for (size_t i = 0; i < cache->layer_count; i++)
        cache->layers[i] = (tn_tensor){
            .rows = rows, .columns = 2 * tn_config_kv_width(&model->config), .dtype = dtype};
    TN_TRY(add_pool(cache, model, false));
    TN_TRY(add_pool(cache, model, true));
    *result = TN_TAKE(cache);
    return TN_OK;
}

void tn_kv_cache_free(tn_kv_cache *cache)
{
    if (!cache)
        return;
    for (size_t i = 0; i < cache->layer_count; i++)
        cache->device->backend->release(cache->device, cache->layers[i].data);
    FOR_EACH_POOL (pool, cache) {
        cache->device->backend->release(cache->device, pool->device_table);
        free(pool->layers);
        free(pool->table);
        free(pool->users);
        free(pool->spare);
    }
    free(cache->layers);
    free(cache);
}

/* The device's tables have one more entry, which stays at page 0. */
size_t tn_kv_cache_filler_row(const tn_kv_cache *cache)
{
    return tn_round_up(cache->rows, TN_PAGE_ROWS);
}

size_t tn_kv_cache_bytes(const tn_kv_cache *cache)
{
    size_t pages = 0;
    FOR_EACH_POOL (pool, cache)
        pages += (tn_max(pool->capacity, 1) - 1 - pool->spare_count) * pool->layer_count;
    return pages * TN_PAGE_ROWS * row_bytes(cache->layers);
}

size_t tn_kv_cache_bytes_for(const tn_kv_cache *cache, size_t tokens)
{
    size_t pages = 0;
    FOR_EACH_POOL (pool, cache)
        pages +=
            pages_for(tn_min(tokens, pool->window ? pool->window : tokens)) * pool->layer_count;
    return pages * TN_PAGE_ROWS * row_bytes(cache->layers);
}

static tn_status copy_rows(tn_device *device, const tn_tensor *layer, void *to, const void *from,
                           size_t count)
{
    tn_copy_rows_args args = {
        .to = to,
        .from = from,
        .to_type = layer->dtype,
        .from_type = layer->dtype,
        .rows = count,
        .width = layer->columns,
        .to_stride = layer->columns,
        .from_stride = layer->columns,
    };
    return count > 0 ? device->backend->copy_rows(device, &args) : TN_OK;
}

/* Doubles a pool. It moves a layer at a time, so that little is held twice. On the CPU the new
 * pages are not resident until they are written. */
static tn_status grow(tn_device *device, tn_page_pool *pool)
{
    size_t old = pool->capacity, capacity = tn_max(2 * old, FIRST_CAPACITY);
    TN_TRY(tn_grow(&pool->users, &(size_t){0}, capacity, sizeof *pool->users));
    TN_TRY(tn_grow(&pool->spare, &(size_t){0}, capacity, sizeof *pool->spare));
    for (size_t i = 0; i < pool->layer_count; i++) {
        tn_tensor *layer = pool->layers[i];
        void *larger;
        TN_TRY_AT(
            device->backend->allocate(device, capacity * TN_PAGE_ROWS * row_bytes(layer), &larger),
            "a KV cache of %zu tokens", capacity * TN_PAGE_ROWS);
        tn_status status = copy_rows(device, layer, larger, layer->data, old * TN_PAGE_ROWS);
        device->backend->release(device, layer->data);
        layer->data = larger;
        TN_TRY(status);
    }
    for (size_t page = capacity - 1; page >= tn_max(old, 1); page--) {
        pool->users[page] = 0;
        pool->spare[pool->spare_count++] = (int32_t)page;
    }
    pool->capacity = capacity;
    return TN_OK;
}

static void map_page(tn_page_pool *pool, size_t entry, int32_t page)
{
    int32_t old = pool->table[entry];
    if (old == page)
        return;
    if (old && --pool->users[old] == 0)
        pool->spare[pool->spare_count++] = old;
    pool->table[entry] = page;
    if (!page)
        return;
    pool->users[page]++;
    pool->stale_start = pool->stale_end ? tn_min(pool->stale_start, entry) : entry;
    pool->stale_end = tn_max(pool->stale_end, entry + 1);
}

/* Makes a page writable from `row` on. A shared one is copied, as far as that row. */
static tn_status own_page(tn_device *device, tn_page_pool *pool, size_t row)
{
    size_t entry = row / TN_PAGE_ROWS, shared = (size_t)pool->table[entry];
    if (shared && pool->users[shared] == 1)
        return TN_OK;
    if (pool->spare_count == 0)
        TN_TRY(grow(device, pool));
    int32_t page = pool->spare[--pool->spare_count];
    map_page(pool, entry, page);
    for (size_t i = 0; shared && i < pool->layer_count; i++) {
        const tn_tensor *layer = pool->layers[i];
        char *pages = layer->data;
        size_t bytes = TN_PAGE_ROWS * row_bytes(layer);
        TN_TRY(copy_rows(device, layer, pages + (size_t)page * bytes, pages + shared * bytes,
                         row % TN_PAGE_ROWS));
    }
    return TN_OK;
}

tn_status tn_kv_cache_prepare(tn_kv_cache *cache, const tn_batch *batch)
{
    tn_device *device = cache->device;
    FOR_EACH_POOL (pool, cache) {
        for (size_t i = 0; i < batch->rows; i++)
            TN_TRY(own_page(device, pool, (size_t)batch->host.cache_rows[i]));
        size_t start = pool->stale_start, end = pool->stale_end;
        if (end > 0)
            TN_TRY(device->backend->upload(device, pool->device_table + start, pool->table + start,
                                           (end - start) * sizeof *pool->table));
        pool->stale_end = 0;
    }
    return TN_OK;
}

void tn_kv_cache_share(tn_kv_cache *cache, size_t to, size_t from, size_t count)
{
    FOR_EACH_POOL (pool, cache)
        for (size_t i = 0; i < pages_for(count); i++)
            map_page(pool, to / TN_PAGE_ROWS + i, pool->table[from / TN_PAGE_ROWS + i]);
}

void tn_kv_cache_truncate(tn_kv_cache *cache, size_t sequence, size_t length, size_t count)
{
    FOR_EACH_POOL (pool, cache)
        for (size_t i = pages_for(count); i < pages_for(length); i++)
            map_page(pool, sequence / TN_PAGE_ROWS + i, 0);
}

/* The first of a sequence's pages that the token at `position` attends to. */
static size_t first_page_seen(const tn_page_pool *pool, size_t position)
{
    return (position + 1 - tn_min(position + 1, pool->window)) / TN_PAGE_ROWS;
}

/* The last token can be computed again too, which a prompt that is wholly cached needs. */
void tn_kv_cache_slide(tn_kv_cache *cache, size_t sequence, size_t count, size_t branch)
{
    tn_page_pool *pool = &cache->pools[cache->pool_count - 1];
    if (pool->window == 0 || count == 0)
        return;
    size_t kept = first_page_seen(pool, branch - tn_min(branch, BRANCH_SLACK));
    for (size_t i = 0; i < first_page_seen(pool, count - 1); i++)
        if (i < kept || i >= pages_for(branch))
            map_page(pool, sequence / TN_PAGE_ROWS + i, 0);
}

size_t tn_kv_cache_resumable(const tn_kv_cache *cache, size_t sequence, size_t count)
{
    const tn_page_pool *pool = &cache->pools[cache->pool_count - 1];
    for (size_t i = pages_for(count); pool->window > 0 && i > first_page_seen(pool, count); i--)
        if (!pool->table[sequence / TN_PAGE_ROWS + i - 1])
            count = (i - 1) * TN_PAGE_ROWS;
    return count;
}
