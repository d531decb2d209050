/* Prefill and decode: keeping slots of a KV cache up to date with their tokens. */
#include "generate/generator.h"

#include "base/memory.h"

#include <string.h>

enum {
    BATCH_ROWS = 512,   /* a longer prefill takes several batches, which bounds its activations */
    WORTH_A_BATCH = 16, /* tokens */
    TYPICAL_TOKENS = 1024,
};

static tn_status find_cache_limit(tn_device *device, size_t *bytes)
{
    TN_TRY(device->backend->available(device, bytes));
    *bytes /= 3; /* the cache grows by doubling, and a step needs memory too */
    return TN_OK;
}

tn_status tn_generator_fitting_slots(const tn_model *model, size_t context, size_t *slots)
{
    const tn_config *config = &model->config;
    size_t limit, tokens = tn_min(context, TYPICAL_TOKENS) * (config->has_encoder ? 2 : 1);
    TN_TRY(find_cache_limit(model->device, &limit));
    size_t token_bytes =
        config->layers * 2 * tn_config_kv_width(config) * tn_dtype_size(model->device->cache_type);
    size_t fitting = limit / (tokens * token_bytes + config->vocabulary * sizeof(float));
    for (*slots = 1; 2 * *slots <= fitting;)
        *slots *= 2;
    return TN_OK;
}

tn_status tn_generator_create(tn_model *model, size_t slot_count, size_t context,
                              tn_generator **result)
{
    bool has_encoder = model->config.has_encoder;
    size_t stride = tn_round_up(context, TN_PAGE_ROWS) * (has_encoder ? 2 : 1);
    size_t rows = tn_size_product(slot_count, stride);
    size_t batch_rows = tn_max(BATCH_ROWS, has_encoder ? context : 0); /* holds any source */
    TN_OWNED(tn_generator) *generator = NULL;
    TN_TRY(TN_ALLOC(generator, 1));
    *generator = (tn_generator){.slot_count = slot_count, .context = context, .stride = stride};
    TN_TRY(tn_kv_cache_create(model, rows, model->device->cache_type, &generator->cache));
    tn_runner_options options = {tn_max(batch_rows, slot_count), slot_count, generator->cache};
    TN_TRY(tn_runner_create(model, &options, &generator->runner));
    TN_TRY(tn_sampler_create(generator->runner, &generator->sampler));
    TN_TRY(TN_ALLOC(generator->tokens, rows));
    TN_TRY(TN_ALLOC(generator->slots, slot_count));
    for (size_t i = 0; i < slot_count; i++)
        generator->slots[i].tokens = generator->tokens + i * stride;
    TN_TRY(find_cache_limit(model->device, &generator->cache_limit));
    *result = TN_TAKE(generator);
    return TN_OK;
}

void tn_generator_free(tn_generator *generator)
{
    if (!generator)
        return;
    tn_sampler_free(generator->sampler);
    tn_runner_free(generator->runner);
    tn_kv_cache_free(generator->cache);
    free(generator->slots);
    free(generator->tokens);
    free(generator);
}

void tn_generator_append(const tn_generator *generator, tn_slot *slot, const uint32_t *ids,
                         size_t count)
{
    if (slot->count + count > generator->context) {
        size_t pinned = tn_min(tn_min(slot->pinned, slot->count), generator->context - 1);
        size_t room = generator->context - pinned;
        if (count > room) {
            ids += count - room;
            count = room;
        }
        size_t kept = tn_max(room / 2, count) - count;
        memmove(slot->tokens + pinned, slot->tokens + slot->count - kept, kept * sizeof *ids);
        slot->count = pinned + kept;
        slot->cached = tn_min(slot->cached, pinned);
        slot->branch = pinned;
    }
    for (size_t i = 0; i < count; i++)
        slot->tokens[slot->count++] = ids[i];
}

void tn_slot_truncate(tn_slot *slot, size_t count)
{
    slot->count = slot->cached = tn_min(slot->cached, count);
}

static size_t first_row(const tn_generator *generator, const tn_slot *slot)
{
    return (size_t)(slot - generator->slots) * generator->stride;
}

static size_t source_row(const tn_generator *generator, const tn_slot *slot)
{
    return first_row(generator, slot) + generator->stride / 2;
}

static void drop_source(const tn_generator *generator, tn_slot *slot)
{
    tn_kv_cache_truncate(generator->cache, source_row(generator, slot), slot->source_count, 0);
    slot->source_count = 0;
    slot->has_new_source = false;
}

void tn_generator_trim(const tn_generator *generator, tn_slot *slot)
{
    size_t first = first_row(generator, slot);
    if (slot->cached < slot->mapped) {
        slot->cached = tn_kv_cache_resumable(generator->cache, first, slot->cached);
        tn_kv_cache_truncate(generator->cache, first, slot->mapped, slot->cached);
    }
    slot->mapped = slot->cached;
    if (slot->count == 0)
        drop_source(generator, slot);
}

static size_t common_prefix(const uint32_t *a, const uint32_t *b, size_t limit)
{
    size_t count = 0;
    while (count < limit && a[count] == b[count])
        count++;
    return count;
}

static bool is_donor(const tn_slot *slot, const tn_slot *except)
{
    return slot->shares && !slot->is_preempted && slot != except;
}

size_t tn_generator_longest_match(const tn_generator *generator, const uint32_t *ids, size_t count,
                                  const tn_slot *except)
{
    size_t longest = 0;
    for (const tn_slot *s = generator->slots; s < generator->slots + generator->slot_count; s++)
        if (is_donor(s, except))
            longest = tn_max(longest, common_prefix(s->tokens, ids, tn_min(s->count, count)));
    return longest;
}

size_t tn_slot_shared_prefix(const tn_slot *slot, const uint32_t *ids, size_t count)
{
    return common_prefix(slot->tokens, ids, tn_min(slot->cached, count));
}

void tn_generator_set_prompt(const tn_generator *generator, tn_slot *slot, const uint32_t *ids,
                             size_t count)
{
    size_t head = tn_min(slot->pinned, generator->context - 1);
    size_t dropped = count - tn_min(count, generator->context);
    slot->count = count - dropped;
    slot->branch = head;
    slot->cached = tn_min(slot->cached, slot->count - 1); /* the last token gives the logits */
    for (size_t i = 0; i < slot->count; i++) {
        uint32_t id = ids[i < head ? i : i + dropped];
        if (i < slot->cached && slot->tokens[i] != id)
            slot->cached = i;
        slot->tokens[i] = id;
    }
}

void tn_generator_set_source(const tn_generator *generator, tn_slot *slot, const uint32_t *ids,
                             size_t count)
{
    drop_source(generator, slot);
    slot->source_count = count;
    slot->has_new_source = true;
    memcpy(generator->tokens + source_row(generator, slot), ids, count * sizeof *ids);
    tn_generator_set_prompt(generator, slot, &ids[count - 1], 1);
}

/* Replaces a slot's cache by the first `count` rows of another's. */
static void share_rows(const tn_generator *generator, tn_slot *to, const tn_slot *from,
                       size_t count)
{
    size_t first = first_row(generator, to);
    tn_kv_cache_truncate(generator->cache, first, to->mapped, count);
    tn_kv_cache_share(generator->cache, first, first_row(generator, from), count);
    to->mapped = to->cached = count;
}

tn_status tn_generator_fork(const tn_generator *generator, tn_slot *to, const tn_slot *from)
{
    uint32_t *tokens = to->tokens;
    size_t source = source_row(generator, to), original = source_row(generator, from);
    drop_source(generator, to);
    tn_kv_cache_share(generator->cache, source, original, from->source_count);
    memcpy(generator->tokens + source, generator->tokens + original,
           from->source_count * sizeof *tokens);
    share_rows(generator, to, from,
               tn_kv_cache_resumable(generator->cache, first_row(generator, from), from->cached));
    memcpy(tokens, from->tokens, from->count * sizeof *tokens);
    size_t cached = to->cached;
    *to = *from;
    to->tokens = tokens;
    to->mapped = to->cached = cached;
    return TN_OK;
}

static tn_status encode_sources(tn_generator *generator)
{
    tn_runner *runner = generator->runner;
    tn_batch *sources = runner->batch->sources;
    tn_batch_clear(runner->batch);
    for (size_t i = 0; i < generator->slot_count; i++) {
        tn_slot *slot = &generator->slots[i];
        if (!slot->has_new_source)
            continue;
        if (!tn_batch_has_room(sources, slot->source_count)) {
            TN_TRY(tn_run_encoder(runner));
            tn_batch_clear(runner->batch);
        }
        size_t row = source_row(generator, slot);
        tn_example source = {generator->tokens + row, .count = slot->source_count,
                             .cache_start = row};
        TN_TRY(tn_batch_add(sources, &source));
        slot->has_new_source = false;
    }
    return sources->rows > 0 ? tn_run_encoder(runner) : TN_OK;
}

static tn_status run_batch(tn_generator *generator)
{
    tn_runner *runner = generator->runner;
    if (runner->batch->rows == 0)
        return TN_OK;
    TN_TRY(tn_sampler_run(generator->sampler));
    tn_batch_clear(runner->batch);
    for (tn_slot *slot = generator->slots; slot < generator->slots + generator->slot_count;
         slot++) {
        if (slot->queued == 0)
            continue;
        slot->cached += slot->queued;
        slot->queued = 0;
        tn_kv_cache_slide(generator->cache, first_row(generator, slot), slot->cached, slot->branch);
    }
    return TN_OK;
}

/* A slot's last token is always computed, since it gives the logits. */
static bool seeks_prefix(const tn_slot *slot)
{
    return slot->shares && !slot->is_preempted && slot->cached + 1 < slot->count;
}

/* The longest prefix that the slot can take from another, with or without what is in the batch. */
static size_t find_donor(const tn_generator *generator, const tn_slot *slot, bool with_queued,
                         const tn_slot **donor)
{
    size_t longest = slot->cached;
    for (const tn_slot *s = generator->slots; s < generator->slots + generator->slot_count; s++) {
        size_t limit = tn_min(s->cached + (with_queued ? s->queued : 0), slot->count - 1);
        if (!is_donor(s, slot) || limit <= longest)
            continue;
        size_t count = common_prefix(s->tokens, slot->tokens, limit);
        if (count <= s->cached)
            count = tn_kv_cache_resumable(generator->cache, first_row(generator, s), count);
        if (count > longest) {
            longest = count;
            *donor = s;
        }
    }
    return longest;
}

/* Prefix caching. What a slot has in common with those in the batch is worth running that early
 * for, unless it is so little that reading the weights again would cost more. */
static tn_status take_prefix(tn_generator *generator, tn_slot *slot)
{
    const tn_slot *donor = NULL, *queued_donor;
    size_t count = find_donor(generator, slot, false, &donor);
    if (find_donor(generator, slot, true, &queued_donor) >= count + WORTH_A_BATCH) {
        TN_TRY(run_batch(generator));
        donor = NULL;
        count = find_donor(generator, slot, false, &donor);
    }
    if (donor)
        share_rows(generator, slot, donor, count);
    return TN_OK;
}

static tn_status queue_slot(tn_generator *generator, tn_slot *slot, size_t chunk)
{
    tn_batch *batch = generator->runner->batch;
    if (seeks_prefix(slot))
        TN_TRY(take_prefix(generator, slot));
    slot->computed = tn_min(slot->count - slot->cached, chunk ? chunk : SIZE_MAX);
    for (size_t at = slot->cached, end = at + slot->computed; at < end; at += slot->queued) {
        size_t count = tn_min(end - at, batch->row_capacity);
        if (!tn_batch_has_room(batch, count))
            TN_TRY(run_batch(generator));
        tn_example example = {
            .tokens = slot->tokens + at,
            .count = count,
            .wants_logits = at + count == slot->count,
            .first_position = at,
            .cache_start = first_row(generator, slot),
            .source_start = source_row(generator, slot),
            .source_count = slot->source_count,
        };
        if (example.wants_logits)
            tn_sampler_add(generator->sampler, slot->draw, slot->tokens, slot->count, &slot->next);
        slot->queued = count;
        slot->mapped = at + count;
        slot->last_run = generator->runs;
        TN_TRY(tn_batch_add(batch, &example));
    }
    return TN_OK;
}

tn_status tn_generator_run(tn_generator *generator, size_t chunk)
{
    tn_slot *end = generator->slots + generator->slot_count;
    generator->runs++;
    for (tn_slot *slot = generator->slots; slot < end; slot++) {
        slot->next = (tn_prediction){0};
        slot->computed = slot->queued = 0;
        tn_generator_trim(generator, slot);
        if (seeks_prefix(slot))
            slot->branch = tn_max(slot->branch, tn_generator_longest_match(generator, slot->tokens,
                                                                           slot->count - 1, slot));
    }
    if (generator->runner->batch->sources)
        TN_TRY(encode_sources(generator));
    tn_batch_clear(generator->runner->batch);
    tn_sampler_begin(generator->sampler);
    for (tn_slot *slot = generator->slots; slot < end; slot++)
        if (!slot->is_preempted)
            TN_TRY(queue_slot(generator, slot, chunk));
    return run_batch(generator);
}
