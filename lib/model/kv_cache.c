/* The KV cache's memory. */
#include "model/kv_cache.h"

#include "base/memory.h"

size_t tn_kv_cache_row_bytes(const tn_model *model)
{
    return model->config.layers * 2 * tn_config_kv_width(&model->config) *
           tn_dtype_size(model->device->activation_type);
}

tn_status tn_kv_cache_create(const tn_model *model, size_t rows, tn_kv_cache **result)
{
    if (rows > INT32_MAX)
        return tn_fail(TN_ERROR_ARGUMENT, "a KV cache of %zu tokens is past the limit of %d", rows,
                       INT32_MAX);
    tn_device *device = model->device;
    TN_OWNED(tn_kv_cache) *cache = NULL;
    TN_TRY(TN_ALLOC(cache, 1));
    TN_TRY(TN_ALLOC(cache->layers, model->config.layers));
    cache->device = device;
    cache->rows = rows;
    cache->layer_count = model->config.layers;
    size_t layer_bytes = tn_size_product(rows, tn_kv_cache_row_bytes(model) / cache->layer_count);
    for (size_t i = 0; i < cache->layer_count; i++) {
        tn_tensor *layer = &cache->layers[i];
        *layer = (tn_tensor){.rows = rows,
                             .columns = 2 * tn_config_kv_width(&model->config),
                             .dtype = device->activation_type};
        TN_TRY(device->backend->allocate(device, layer_bytes, &layer->data));
    }
    *result = TN_TAKE(cache);
    return TN_OK;
}

void tn_kv_cache_free(tn_kv_cache *cache)
{
    if (!cache)
        return;
    for (size_t i = 0; i < cache->layer_count; i++)
        cache->device->backend->release(cache->device, cache->layers[i].data);
    free(cache->layers);
    free(cache);
}

tn_status tn_kv_cache_copy(tn_kv_cache *cache, size_t to, size_t from, size_t count)
{
    for (size_t i = 0; i < cache->layer_count && count > 0; i++) {
        const tn_tensor *layer = &cache->layers[i];
        size_t row_bytes = layer->columns * tn_dtype_size(layer->dtype);
        tn_copy_rows_args args = {
            .to = (char *)layer->data + to * row_bytes,
            .from = (char *)layer->data + from * row_bytes,
            .rows = count,
            .width = layer->columns,
            .to_stride = layer->columns,
            .from_stride = layer->columns,
        };
        TN_TRY(cache->device->backend->copy_rows(cache->device, &args));
    }
    return TN_OK;
}
