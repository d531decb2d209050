/* Prefill and decode: keeping slots of a KV cache up to date with their tokens. */
#include "generate/generator.h"

#include "base/memory.h"

#include <string.h>

/* A longer prefill takes several batches, which bounds the memory for activations. */
enum {
    BATCH_ROWS = 512
};

tn_status tn_generator_create(tn_model *model, size_t slot_count, size_t context,
                              tn_generator **result)
{
    bool has_encoder = model->config.has_encoder;
    size_t rows = tn_size_product(slot_count, has_encoder ? 2 * context : context);
    size_t batch_rows = tn_max(BATCH_ROWS, has_encoder ? context : 0); /* holds any source */
    TN_OWNED(tn_generator) *generator = NULL;
    TN_TRY(TN_ALLOC(generator, 1));
    *generator = (tn_generator){.slot_count = slot_count, .context = context};
    TN_TRY(tn_kv_cache_create(model, rows, &generator->cache));
    tn_runner_options options = {tn_max(batch_rows, slot_count), slot_count, generator->cache};
    TN_TRY(tn_runner_create(model, &options, &generator->runner));
    TN_TRY(TN_ALLOC(generator->logits, tn_size_product(slot_count, model->config.vocabulary)));
    TN_TRY(TN_ALLOC(generator->tokens, rows));
    TN_TRY(TN_ALLOC(generator->slots, slot_count));
    for (size_t i = 0; i < slot_count; i++)
        generator->slots[i].tokens = generator->tokens + i * context;
    *result = TN_TAKE(generator);
    return TN_OK;
}

void tn_generator_free(tn_generator *generator)
{
    if (!generator)
        return;
    tn_runner_free(generator->runner);
    tn_kv_cache_free(generator->cache);
    free(generator->slots);
    free(generator->tokens);
    free(generator->logits);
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
    return (size_t)(slot - generator->slots) * generator->context;
}

size_t tn_slot_shared_prefix(const tn_slot *slot, const uint32_t *ids, size_t count)
{
    size_t shared = 0;
    while (shared < tn_min(slot->cached, count) && slot->tokens[shared] == ids[shared])
        shared++;
    return shared;
}

void tn_generator_set_prompt(const tn_generator *generator, tn_slot *slot, const uint32_t *ids,
                             size_t count)
{
    size_t head = tn_min(slot->pinned, generator->context - 1);
    size_t dropped = count - tn_min(count, generator->context);
    slot->count = count - dropped;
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
    slot->source_start = generator->slot_count * generator->context + first_row(generator, slot);
    slot->source_count = count;
    slot->has_new_source = true;
    memcpy(generator->tokens + slot->source_start, ids, count * sizeof *ids);
    tn_generator_set_prompt(generator, slot, &ids[count - 1], 1);
}

tn_status tn_generator_fork(const tn_generator *generator, tn_slot *to, const tn_slot *from)
{
    uint32_t *tokens = to->tokens;
    size_t shared = tn_slot_shared_prefix(to, from->tokens, from->cached);
    memcpy(tokens + shared, from->tokens + shared, (from->count - shared) * sizeof *tokens);
    *to = *from;
    to->tokens = tokens;
    return tn_kv_cache_copy(generator->cache, first_row(generator, to) + shared,
                            first_row(generator, from) + shared, from->cached - shared);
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
        tn_example source = {generator->tokens + slot->source_start, .count = slot->source_count,
                             .cache_start = slot->source_start};
        TN_TRY(tn_batch_add(sources, &source));
        slot->has_new_source = false;
    }
    return sources->rows > 0 ? tn_run_encoder(runner) : TN_OK;
}

/* Runs the batch, whose logits go to *next. */
static tn_status run_batch(tn_runner *runner, float **next)
{
    if (runner->batch->rows == 0)
        return TN_OK;
    TN_TRY(tn_run_logits(runner, *next));
    *next += runner->batch->picked_count * runner->model->config.vocabulary;
    tn_batch_clear(runner->batch);
    return TN_OK;
}

tn_status tn_generator_run(tn_generator *generator, size_t chunk)
{
    tn_runner *runner = generator->runner;
    tn_batch *batch = runner->batch;
    float *logits = generator->logits;
    if (batch->sources)
        TN_TRY(encode_sources(generator));
    tn_batch_clear(batch);
    for (size_t i = 0; i < generator->slot_count; i++) {
        tn_slot *slot = &generator->slots[i];
        slot->logits = NULL;
        size_t end = slot->cached + tn_slot_next_chunk(slot, chunk);
        while (slot->cached < end) {
            size_t count = tn_min(end - slot->cached, batch->row_capacity);
            if (!tn_batch_has_room(batch, count))
                TN_TRY(run_batch(runner, &logits));
            tn_example example = {
                .tokens = slot->tokens + slot->cached,
                .count = count,
                .wants_logits = slot->cached + count == slot->count,
                .first_position = slot->cached,
                .cache_start = first_row(generator, slot),
                .source_start = slot->source_start,
                .source_count = slot->source_count,
            };
            if (example.wants_logits)
                slot->logits = logits + batch->picked_count * runner->model->config.vocabulary;
            slot->cached += count;
            TN_TRY(tn_batch_add(batch, &example));
        }
    }
    return run_batch(runner, &logits);
}
