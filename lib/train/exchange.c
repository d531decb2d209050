/* Data-parallel communication, with the gradient reduction overlapping the backward pass. */
#include "train/exchange.h"

#include "base/memory.h"

enum {
    CHUNK = 1 << 18 /* numbers copied by way of the host at a time */
};

tn_status tn_exchange_open(tn_exchange *exchange, tn_ranks *ranks, tn_model *model,
                           const tn_recipe *recipe)
{
    *exchange = (tn_exchange){ranks, model, .is_sharded = ranks->launcher && recipe->zero > 0};
    tn_partitioning method =
        recipe->optimizer == TN_MUON ? TN_PARTITION_WHOLE_MATRICES : TN_PARTITION_SLICES;
    return tn_partition_make(&exchange->partition, model, ranks->world,
                             exchange->is_sharded ? method : TN_PARTITION_NONE);
}

void tn_exchange_release(tn_exchange *exchange)
{
    tn_partition_release(&exchange->partition);
}

static bool is_final(const tn_model *model, const tn_gradient_bucket *bucket)
{
    tn_group group = model->parameters[bucket->first].group;
    for (size_t i = bucket->first; i <= bucket->last; i++) {
        const tn_parameter *parameter = &model->parameters[i];
        if (parameter->group == group && parameter->contributions != parameter->contributions_due)
            return false;
    }
    return true;
}

static tn_status send_next(tn_exchange *exchange)
{
    tn_ranks *ranks = exchange->ranks;
    const tn_gradient_bucket *bucket = &exchange->partition.buckets[exchange->sent++];
    ranks->is_busy = true;
    return ranks->collectives->sum(ranks->link, exchange->model->gradients + bucket->range.start,
                                   bucket->range.count, bucket->owner);
}

static tn_status send_final_buckets(void *state)
{
    tn_exchange *exchange = state;
    const tn_partition *partition = &exchange->partition;
    while (exchange->sent < partition->count &&
           is_final(exchange->model, &partition->buckets[exchange->sent]))
        TN_TRY(send_next(exchange));
    exchange->ranks->collectives->advance(exchange->ranks->link);
    return TN_OK;
}

tn_watcher tn_exchange_watcher(tn_exchange *exchange)
{
    return (tn_watcher){exchange->ranks->link ? send_final_buckets : NULL, exchange};
}

/* The host waits too, by an empty download, so that no transfer is under way at a sync. */
static tn_status finish_transfers(const tn_exchange *exchange)
{
    tn_ranks *ranks = exchange->ranks;
    tn_device *device = exchange->model->device;
    float nothing;
    TN_TRY(ranks->collectives->wait(ranks->link));
    TN_TRY(device->backend->download(device, &nothing, exchange->model->gradients, 0));
    ranks->is_busy = false;
    return TN_OK;
}

tn_status tn_exchange_sum(tn_exchange *exchange)
{
    if (!exchange->ranks->link)
        return TN_OK;
    while (exchange->sent < exchange->partition.count)
        TN_TRY(send_next(exchange));
    exchange->sent = 0;
    return finish_transfers(exchange);
}

/* Fills a flat buffer in every process from the owners' slices. Those lie in `packed`, or if that
 * is NULL in the buffer itself. */
static tn_status all_gather(const tn_exchange *exchange, void *flat, size_t size,
                            const tn_state *packed)
{
    tn_ranks *ranks = exchange->ranks;
    const tn_partition *partition = &exchange->partition;
    ranks->is_busy = true;
    for (size_t i = 0; i < partition->count; i++) {
        const tn_gradient_bucket *bucket = &partition->buckets[i];
        if (bucket->owner == TN_EVERY_RANK && !packed)
            continue;
        if (packed && tn_intersection(bucket->range, packed->gap).count > 0)
            continue;
        size_t start = tn_owned_range(bucket, ranks->world).start;
        const void *owned = (const char *)flat + start * size;
        if (packed)
            owned = packed->values + tn_packed_offset(partition->owned, packed->gap, start);
        TN_TRY(ranks->collectives->all_gather(
            ranks->link, (char *)flat + bucket->range.start * size, owned,
            bucket->range.count * size, bucket->owner == TN_EVERY_RANK ? 0 : bucket->owner));
    }
    return finish_transfers(exchange);
}

tn_status tn_exchange_weights(tn_exchange *exchange)
{
    tn_model *model = exchange->model;
    if (!exchange->is_sharded)
        return TN_OK;
    exchange->has_stale_masters = model->rounded != NULL;
    return model->rounded ? all_gather(exchange, model->rounded, sizeof *model->rounded, NULL)
                          : all_gather(exchange, model->weights, sizeof *model->weights, NULL);
}

tn_status tn_exchange_masters(tn_exchange *exchange)
{
    tn_model *model = exchange->model;
    if (!exchange->has_stale_masters)
        return TN_OK;
    TN_TRY(tn_ranks_barrier(exchange->ranks));
    exchange->has_stale_masters = false;
    return all_gather(exchange, model->weights, sizeof *model->weights, NULL);
}

tn_status tn_exchange_gather_state(tn_exchange *exchange, const tn_state *packed)
{
    TN_TRY(tn_ranks_barrier(exchange->ranks));
    return all_gather(exchange, exchange->model->gradients, sizeof(float), packed);
}

tn_status tn_exchange_take_owned_state(tn_exchange *exchange, const tn_state *packed)
{
    tn_device *device = exchange->model->device;
    tn_ranges owned = exchange->partition.owned;
    TN_FREED float *chunk = NULL;
    TN_TRY(TN_ALLOC(chunk, CHUNK));
    for (size_t i = 0; i < owned.count; i++) {
        if (tn_intersection(owned.items[i], packed->gap).count > 0)
            continue;
        float *to = packed->values + tn_packed_offset(owned, packed->gap, owned.items[i].start);
        const float *from = exchange->model->gradients + owned.items[i].start;
        for (size_t done = 0; done < owned.items[i].count; done += CHUNK) {
            size_t bytes = tn_min(owned.items[i].count - done, CHUNK) * sizeof *chunk;
            TN_TRY(device->backend->download(device, chunk, from + done, bytes));
            TN_TRY(device->backend->upload(device, to + done, chunk, bytes));
        }
    }
    return TN_OK;
}
