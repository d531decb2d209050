/* Building a ragged batch on the host, and uploading it. */
#include "graph/batch.h"

#include "base/hash.h"
#include "base/memory.h"

#include <string.h>

enum {
    SCALAR_BYTES = 16,  /* the dropout key and the loss scale */
    PADDING_GRAIN = 64, /* the rows in a tile of attention on a GPU */
    ROW_ARRAYS = 9,
};

/* Padding adds less than a quarter to the rows, or less than one sequence's worth. */
static size_t with_fillers(size_t sequences)
{
    return tn_size_sum(sequences, sequences / 4 + 1);
}

size_t tn_batch_bytes(size_t rows, size_t sequences, tn_ngrams ngrams)
{
    size_t arrays = ROW_ARRAYS + 2 * tn_ngrams_per_token(ngrams);
    sequences = with_fillers(sequences);
    return tn_size_sum(
        tn_size_sum(SCALAR_BYTES, tn_size_product(sequences, 2 * sizeof(tn_sequence))),
        tn_size_product(rows, arrays * sizeof(int32_t)));
}

static tn_batch_arrays lay_out(void *block, size_t rows, size_t sequence_count, tn_ngrams ngrams)
{
    uint64_t *scalars = block;
    sequence_count = with_fillers(sequence_count);
    tn_sequence *sequences = (tn_sequence *)((char *)block + SCALAR_BYTES);
    int32_t *first = (int32_t *)(sequences + 2 * sequence_count);
    tn_batch_arrays arrays = {
        .dropout_key = scalars,
        .loss_scale = (float *)(scalars + 1),
        .sequences = sequences,
        .cross_sequences = sequences + sequence_count,
        .tokens = first,
        .targets = first + rows,
        .positions = first + 2 * rows,
        .examples = (uint32_t *)first + 3 * rows,
        .token_order = first + 4 * rows,
        .position_order = first + 5 * rows,
        .cache_rows = first + 6 * rows,
        .picked_rows = first + 7 * rows,
        .picked_targets = first + 8 * rows,
    };
    for (size_t i = 0; i < tn_ngrams_per_token(ngrams); i++) {
        arrays.ngrams[i] = first + (ROW_ARRAYS + 2 * i) * rows;
        arrays.ngram_orders[i] = arrays.ngrams[i] + rows;
    }
    return arrays;
}

tn_status tn_batch_create(tn_device *device, size_t rows, size_t sequences, bool uses_cache,
                          tn_ngrams ngrams, tn_batch **result)
{
    if (rows > TN_BATCH_ROW_LIMIT || sequences > TN_BATCH_ROW_LIMIT)
        return tn_fail(TN_ERROR_ARGUMENT, "%zu tokens at once is past the limit of %d",
                       tn_max(rows, sequences), TN_BATCH_ROW_LIMIT);
    TN_OWNED(tn_batch) *batch = NULL;
    TN_TRY(TN_ALLOC(batch, 1));
    *batch = (tn_batch){device, rows, sequences, uses_cache, ngrams};

    size_t words = tn_divide_up(tn_batch_bytes(rows, sequences, ngrams), sizeof(uint64_t));
    TN_TRY(TN_ALLOC(batch->sort_space, rows));
    TN_TRY(TN_ALLOC(batch->host.dropout_key, words));
    TN_TRY(TN_DEVICE_ALLOC(device, batch->on_device.dropout_key, words));
    batch->host = lay_out(batch->host.dropout_key, rows, sequences, ngrams);
    batch->on_device = lay_out(batch->on_device.dropout_key, rows, sequences, ngrams);
    *result = TN_TAKE(batch);
    return TN_OK;
}

tn_status tn_batch_allow_sources(tn_batch *batch)
{
    return tn_batch_create(batch->device, batch->row_capacity, batch->sequence_capacity, false,
                           (tn_ngrams){0}, &batch->sources);
}

void tn_batch_free(tn_batch *batch)
{
    while (batch) {
        tn_batch *sources = batch->sources;
        batch->device->backend->release(batch->device, batch->on_device.dropout_key);
        free(batch->host.dropout_key);
        free(batch->sort_space);
        free(batch);
        batch = sources;
    }
}

void tn_batch_clear(tn_batch *batch)
{
    for (; batch; batch = batch->sources) {
        batch->rows = 0;
        batch->sequence_count = 0;
        batch->picked_count = 0;
        batch->target_count = 0;
        batch->max_queries = 0;
        batch->max_keys = 0;
        batch->max_source = 0;
        batch->is_staged = false;
    }
}

bool tn_batch_has_room(const tn_batch *batch, size_t count)
{
    return batch->sequence_count < batch->sequence_capacity &&
           count <= batch->row_capacity - batch->rows;
}

/* The hash is part of the checkpoint's format: lmpipe-checkpoint(5) spells it out. */
static void hash_ngrams(tn_batch *batch, size_t row, const uint32_t *token, size_t position)
{
    uint64_t hash = tn_split_mix(*token + 1);
    for (size_t back = 1; back < batch->ngrams.longest; back++) {
        hash = tn_split_mix(hash + (back <= position ? *(token - back) + 1 : 0));
        batch->host.ngrams[back - 1][row] = (int32_t)(hash % batch->ngrams.rows);
    }
}

static void add_row(tn_batch *batch, const tn_example *example, size_t index)
{
    const tn_batch_arrays *arrays = &batch->host;
    size_t row = batch->rows++;
    size_t position = example->first_position + index;
    int32_t target = example->targets ? example->targets[index] : TN_NO_TARGET;
    arrays->tokens[row] = (int32_t)example->tokens[index];
    arrays->targets[row] = target;
    arrays->positions[row] = (int32_t)position;
    arrays->examples[row] = example->number;
    arrays->cache_rows[row] = (int32_t)(example->cache_start + position);
    hash_ngrams(batch, row, &example->tokens[index], position);
    batch->target_count += target != TN_NO_TARGET;
    if (target != TN_NO_TARGET || (example->wants_logits && index + 1 == example->count)) {
        arrays->picked_rows[batch->picked_count] = (int32_t)row;
        arrays->picked_targets[batch->picked_count++] = target;
    }
}

static void add_sequence(tn_batch *batch, const tn_example *example)
{
    size_t keys = example->first_position + example->count;
    batch->host.sequences[batch->sequence_count++] = (tn_sequence){
        .query_start = (int32_t)batch->rows,
        .query_count = (int32_t)example->count,
        .key_start = (int32_t)(batch->uses_cache ? example->cache_start : batch->rows),
        .key_count = (int32_t)keys,
    };
    batch->max_queries = tn_max(batch->max_queries, example->count);
    batch->max_keys = tn_max(batch->max_keys, keys);
    for (size_t i = 0; i < example->count; i++)
        add_row(batch, example, i);
}

/* Records the rows of the next sequence's source. Without a KV cache, it adds the source first. */
static tn_status add_source(tn_batch *batch, const tn_example *example)
{
    size_t count = example->source_count;
    if (count == 0)
        return tn_fail(TN_ERROR_ARGUMENT, "an encoder-decoder needs a source to translate");
    size_t start = batch->uses_cache ? example->source_start : batch->sources->rows;
    if (!batch->uses_cache) {
        if (!tn_batch_has_room(batch->sources, count))
            return tn_fail(TN_ERROR_ARGUMENT, "the batch has no room for a source of %zu tokens",
                           count);
        add_sequence(batch->sources,
                     &(tn_example){example->source, .count = count, .number = example->number});
    }
    batch->host.cross_sequences[batch->sequence_count] = (tn_sequence){
        (int32_t)batch->rows, (int32_t)example->count, (int32_t)start, (int32_t)count};
    batch->max_source = tn_max(batch->max_source, count);
    return TN_OK;
}

tn_status tn_batch_add(tn_batch *batch, const tn_example *example)
{
    if (!tn_batch_has_room(batch, example->count))
        return tn_fail(TN_ERROR_ARGUMENT, "the batch has no room for %zu more tokens",
                       example->count);
    if (example->first_position > 0 && !batch->uses_cache)
        return tn_fail(TN_ERROR_ARGUMENT, "a sequence can only be continued through a KV cache");
    if (batch->sources)
        TN_TRY(add_source(batch, example));
    add_sequence(batch, example);
    return TN_OK;
}

tn_status tn_batch_pad_decoding(tn_batch *batch, size_t count, size_t cache_row)
{
    const uint32_t token = 0;
    tn_example filler = {.tokens = &token,
                         .count = 1,
                         .wants_logits = true,
                         .cache_start = cache_row,
                         .source = &token,
                         .source_count = 1};
    for (size_t i = batch->sequence_count; i < count; i++) {
        TN_TRY(tn_batch_add(batch, &filler));
        batch->host.sequences[i].key_count = batch->host.cross_sequences[i].key_count = 0;
    }
    return TN_OK;
}

static size_t power_of_two_from(size_t least)
{
    size_t power = 1;
    while (power < least)
        power *= 2;
    return power;
}

/* Adds sequences up to `count`, some of them empty, whose rows have no target. */
static void add_fillers(tn_batch *batch, size_t count)
{
    size_t grain = tn_max(power_of_two_from(batch->rows) / 8, PADDING_GRAIN);
    size_t rows = tn_min(tn_round_up(batch->rows, grain), batch->row_capacity);
    size_t longest = power_of_two_from(tn_max(batch->max_queries, PADDING_GRAIN));
    while (batch->sequence_count < count) {
        int32_t start = (int32_t)batch->rows, length = (int32_t)tn_min(rows - batch->rows, longest);
        batch->host.sequences[batch->sequence_count++] =
            (tn_sequence){start, length, start, length};
        for (int32_t i = 0; i < length; i++)
            add_row(batch, &(tn_example){&(uint32_t){0}, .count = 1}, 0);
    }
    batch->max_queries = batch->max_keys = longest;
}

/* Picks rows that have no target, up to a number of quarters of the batch. */
static void pick_fillers(tn_batch *batch, bool keeps_picks)
{
    const tn_batch_arrays *arrays = &batch->host;
    size_t count = tn_round_up(batch->picked_count, tn_divide_up(batch->rows, 4));
    if (count >= batch->rows && !keeps_picks)
        batch->picked_count = batch->rows;
    for (size_t row = 0; batch->picked_count < tn_min(count, batch->rows - 1); row++) {
        if (arrays->targets[row] == TN_NO_TARGET) {
            arrays->picked_rows[batch->picked_count] = (int32_t)row;
            arrays->picked_targets[batch->picked_count++] = TN_NO_TARGET;
        }
    }
}

void tn_batch_pad_training(tn_batch *batch, bool keeps_picks)
{
    size_t first = batch->sequence_count;
    size_t count = with_fillers(tn_min(power_of_two_from(first), batch->sequence_capacity));
    add_fillers(batch, count);
    pick_fillers(batch, keeps_picks);
    if (!batch->sources)
        return;
    add_fillers(batch->sources, count);
    batch->max_source = batch->sources->max_keys;
    for (size_t i = first; i < count; i++) {
        tn_sequence queries = batch->host.sequences[i], keys = batch->sources->host.sequences[i];
        batch->host.cross_sequences[i] =
            (tn_sequence){queries.query_start, queries.query_count, keys.key_start, keys.key_count};
    }
}

/* Puts the row numbers in order of their keys: a radix sort, which keeps equal keys in order. */
static void sort_rows(int32_t *order, int32_t *space, const int32_t *keys, size_t rows)
{
    uint64_t used_bits = 0;
    for (size_t row = 0; row < rows; row++) {
        order[row] = (int32_t)row;
        used_bits |= (uint32_t)keys[row];
    }
    for (int shift = 0; used_bits >> shift; shift += 8) {
        size_t starts[257] = {0};
        for (size_t row = 0; row < rows; row++)
            starts[(keys[row] >> shift & 255) + 1]++;
        for (size_t digit = 1; digit < 256; digit++)
            starts[digit] += starts[digit - 1];
        for (size_t i = 0; i < rows; i++)
            space[starts[keys[order[i]] >> shift & 255]++] = order[i];
        memcpy(order, space, rows * sizeof *order);
    }
}

void tn_batch_prepare_training(tn_batch *batch, uint64_t dropout_key, float loss_scale)
{
    for (; batch; batch = batch->sources) {
        const tn_batch_arrays *arrays = &batch->host;
        *arrays->dropout_key = dropout_key;
        *arrays->loss_scale = loss_scale;
        sort_rows(arrays->token_order, batch->sort_space, arrays->tokens, batch->rows);
        sort_rows(arrays->position_order, batch->sort_space, arrays->positions, batch->rows);
        for (size_t i = 0; i < tn_ngrams_per_token(batch->ngrams); i++)
            sort_rows(arrays->ngram_orders[i], batch->sort_space, arrays->ngrams[i], batch->rows);
    }
}

tn_status tn_batch_upload(const tn_batch *batch)
{
    for (; batch && batch->rows > 0; batch = batch->sources) {
        tn_device *device = batch->device;
        size_t bytes = tn_batch_bytes(batch->row_capacity, batch->sequence_capacity, batch->ngrams);
        TN_TRY(device->backend->upload(device, batch->on_device.dropout_key,
                                       batch->host.dropout_key, bytes));
    }
    return TN_OK;
}
