/* Reading windows of text, conversations and pairs. */
#include "train/loader.h"

#include "base/memory.h"
#include "base/random.h"

/* Without weights, an epoch of the mixture is one epoch of each dataset. */
static void weigh(tn_loader *loader)
{
    tn_mixture *mixture = &loader->mixture;
    *mixture = loader->data->weights;
    for (; mixture->count < loader->data->train_count; mixture->count++) {
        const tn_epochs *list = &loader->lists[mixture->count];
        mixture->weights[mixture->count] = loader->is_bucketed ? list->batch_count : list->size;
        mixture->total += mixture->weights[mixture->count];
    }
}

tn_status tn_loader_open(tn_loader *loader, const tn_data *data, size_t context, uint64_t seed)
{
    *loader = (tn_loader){.data = data, .context = context};
    uint64_t key = tn_random(seed, TN_RANDOM_SHUFFLE);
    for (size_t i = 0; i < data->train_count; i++) {
        loader->lists[i] = (tn_epochs){i == 0 ? key : tn_random(key, -i), loader->epoch_size,
                                       tn_dataset_examples(&data->datasets[i], context)};
        loader->epoch_size += loader->lists[i].size;
    }
    weigh(loader);
    if (data->is_pairs)
        return tn_pair_open(&loader->pair, tn_shards_vocab(data->shards), context);
    TN_TRY(TN_ALLOC(loader->ids, context + 1));
    TN_TRY(TN_ALLOC(loader->roles, context + 1));
    return TN_ALLOC(loader->targets, context);
}

void tn_loader_release(tn_loader *loader)
{
    free(loader->ids);
    free(loader->roles);
    free(loader->targets);
    for (size_t i = 0; i < TN_DATASET_LIMIT; i++)
        free(loader->lists[i].batch_starts);
    tn_pair_release(&loader->pair);
    *loader = (tn_loader){0};
}

tn_status tn_loader_bucket(tn_loader *loader, size_t batch_tokens)
{
    tn_budget budget = {batch_tokens, loader->context};
    for (size_t i = 0; i < loader->data->train_count; i++) {
        const tn_buckets *pairs = &loader->data->datasets[i].pairs;
        tn_epochs *list = &loader->lists[i];
        list->batch_count = tn_buckets_split(pairs, budget, NULL);
        TN_TRY(TN_ALLOC(list->batch_starts, list->batch_count + 1));
        tn_buckets_split(pairs, budget, list->batch_starts);
    }
    loader->is_bucketed = true;
    weigh(loader);
    return TN_OK;
}

/* A bucketed example's number gives its dataset's epoch, and its position among all datasets. */
tn_example_range tn_loader_batch(const tn_loader *loader, uint64_t step, size_t size)
{
    if (!loader->is_bucketed)
        return (tn_example_range){step * size, size};
    tn_list_item draw = tn_mixture_draw(&loader->mixture, step);
    const tn_epochs *list = &loader->lists[draw.list];
    uint64_t epoch = draw.number / list->batch_count;
    uint64_t batch = tn_random_permutation(tn_random(~list->key, epoch), list->batch_count,
                                           draw.number % list->batch_count);
    const uint64_t *start = &list->batch_starts[batch];
    return (tn_example_range){epoch * loader->epoch_size + list->start + start[0],
                              start[1] - start[0]};
}

size_t tn_loader_dataset(const tn_loader *loader, uint64_t index)
{
    size_t dataset = 0;
    while (index - loader->lists[dataset].start >= loader->lists[dataset].size)
        dataset++;
    return dataset;
}

static tn_list_item draw_of(const tn_loader *loader, uint64_t number)
{
    if (!loader->is_bucketed)
        return tn_mixture_draw(&loader->mixture, number);
    uint64_t epoch = number / loader->epoch_size, position = number % loader->epoch_size;
    size_t dataset = tn_loader_dataset(loader, position);
    const tn_epochs *list = &loader->lists[dataset];
    return (tn_list_item){dataset, epoch * list->size + position - list->start};
}

static uint64_t index_in_dataset(const tn_loader *loader, tn_list_item draw)
{
    const tn_epochs *list = &loader->lists[draw.list];
    uint64_t key = tn_random(list->key, draw.number / list->size);
    uint64_t position = draw.number % list->size;
    return loader->is_bucketed
               ? tn_buckets_pair(&loader->data->datasets[draw.list].pairs, key, position)
               : tn_random_permutation(key, list->size, position);
}

uint64_t tn_loader_index(const tn_loader *loader, uint64_t number)
{
    tn_list_item draw = draw_of(loader, number);
    return loader->lists[draw.list].start + index_in_dataset(loader, draw);
}

/* Two epochs' worth of a list, wherever they start, hold every example. */
void tn_loader_mark_read(const tn_loader *loader, uint64_t first, uint64_t end, bool *is_read)
{
    for (size_t i = 0; i < loader->data->train_count; i++) {
        const tn_epochs *list = &loader->lists[i];
        tn_list_item draw = {i, tn_mixture_drawn(&loader->mixture, i, first)};
        uint64_t stop =
            tn_min(tn_mixture_drawn(&loader->mixture, i, end), draw.number + 2 * list->size);
        for (; draw.number < stop; draw.number++)
            is_read[list->start + index_in_dataset(loader, draw)] = true;
    }
}

double tn_loader_epochs(const tn_loader *loader, size_t dataset, uint64_t steps, size_t size)
{
    const tn_epochs *list = &loader->lists[dataset];
    uint64_t draws = loader->is_bucketed ? steps : steps * size;
    return (double)tn_mixture_drawn(&loader->mixture, dataset, draws) /
           (double)(loader->is_bucketed ? list->batch_count : list->size);
}

/* Makes an example of `count` tokens: all but the last are inputs, and each is the target of the
 * one before. Fewer than two make one input with no target. */
static tn_status read_tokens(tn_loader *loader, tn_shards *shards, tn_split split, uint64_t first,
                             size_t count, tn_loaded *loaded)
{
    bool has_roles = loader->data->is_chat;
    loader->ids[0] = 0;
    loader->targets[0] = TN_NO_TARGET;
    TN_TRY(
        tn_shards_read(shards, split, first, count, loader->ids, has_roles ? loader->roles : NULL));
    *loaded = (tn_loaded){.example = {loader->ids, loader->targets, tn_max(count, 2) - 1}};
    for (size_t i = 1; i < count; i++) {
        bool is_target = !has_roles || loader->roles[i] == TN_ROLE_TARGET;
        loader->targets[i - 1] = is_target ? (int32_t)loader->ids[i] : TN_NO_TARGET;
        loaded->target_count += is_target;
    }
    return TN_OK;
}

tn_status tn_loader_read_conversation(tn_loader *loader, const tn_dataset *dataset, tn_split split,
                                      uint64_t index, tn_loaded *loaded)
{
    tn_shards *shards = dataset->shards;
    uint64_t first;
    uint64_t count;
    TN_TRY(tn_shards_document(shards, split, index, &first, &count));
    TN_TRY(read_tokens(loader, shards, split, first, tn_min(count, loader->context + 1), loaded));
    loaded->was_truncated = count > loader->context + 1;
    return TN_OK;
}

/* BOS takes the place of an input, so that windows keep their size: of each end of text, which is
 * still a target, and of the first, since generation pins BOS there. What follows the first is a
 * target only if it begins a document. */
static void put_bos(tn_loader *loader, tn_loaded *loaded)
{
    const tn_data *data = loader->data;
    uint32_t bos = tn_vocab_special(data->vocab, TN_BEGIN_TEXT), *ids = loader->ids;
    uint32_t separator = tn_vocab_special(tn_shards_vocab(data->shards), TN_END_OF_TEXT);
    for (size_t i = 0; i < loader->context; i++)
        if (ids[i] == separator && ids[i + 1] != bos)
            ids[i] = bos;
    if (ids[0] != bos && loader->context > 1) {
        ids[0] = bos;
        loader->targets[0] = TN_NO_TARGET;
        loaded->target_count--;
    }
}

/* No end of text comes before the first document, so its window moves up to make room for BOS. */
static void begin_with_bos(tn_loader *loader)
{
    uint32_t bos = tn_vocab_special(loader->data->vocab, TN_BEGIN_TEXT);
    if (loader->ids[0] == bos)
        return;
    memmove(loader->ids + 1, loader->ids, loader->context * sizeof *loader->ids);
    loader->ids[0] = bos;
    for (size_t i = 0; i < loader->context; i++)
        loader->targets[i] = (int32_t)loader->ids[i + 1];
}

/* Each epoch after the first shifts the windows, so that a token is not always seen after the same
 * few others. A window shifted past the end takes the gap left at the start. */
static tn_status read_window(tn_loader *loader, tn_list_item draw, uint64_t index,
                             tn_loaded *loaded)
{
    const tn_dataset *dataset = &loader->data->datasets[draw.list];
    const tn_epochs *list = &loader->lists[draw.list];
    uint64_t epoch = draw.number / list->size;
    uint64_t shift = epoch == 0 ? 0 : tn_random(~list->key, epoch) % loader->context;
    uint64_t first = index * loader->context + shift;
    if (first + loader->context >= dataset->tokens)
        first = 0;
    TN_TRY(
        read_tokens(loader, dataset->shards, TN_SPLIT_TRAIN, first, loader->context + 1, loaded));
    if (loader->data->adds_bos && first == 0)
        begin_with_bos(loader);
    if (loader->data->adds_bos)
        put_bos(loader, loaded);
    return TN_OK;
}

static tn_status read_pair(tn_loader *loader, tn_shards *shards, uint64_t index, tn_loaded *loaded)
{
    TN_TRY(tn_pair_read(&loader->pair, shards, TN_SPLIT_TRAIN, index));
    tn_example example = tn_pair_example(&loader->pair);
    *loaded = (tn_loaded){example, example.count, tn_pair_length(&loader->pair) > loader->context};
    return TN_OK;
}

tn_status tn_loader_read(tn_loader *loader, uint64_t number, tn_loaded *loaded)
{
    const tn_data *data = loader->data;
    tn_list_item draw = draw_of(loader, number);
    const tn_dataset *dataset = &data->datasets[draw.list];
    uint64_t index = index_in_dataset(loader, draw);
    if (data->is_pairs)
        return read_pair(loader, dataset->shards, index, loaded);
    if (data->is_chat)
        return tn_loader_read_conversation(loader, dataset, TN_SPLIT_TRAIN,
                                           index * tn_data_sequences(data), loaded);
    return read_window(loader, draw, index, loaded);
}

void tn_count_truncation(tn_truncation_count *count, const tn_loaded *loaded)
{
    count->conversations++;
    count->truncated += loaded->was_truncated;
    count->without_targets += loaded->target_count == 0;
}

tn_status tn_loader_survey(tn_loader *loader, tn_truncation_count *count)
{
    const tn_data *data = loader->data;
    *count = (tn_truncation_count){0};
    for (const tn_dataset *set = data->datasets; set < data->datasets + data->train_count; set++) {
        for (uint64_t i = 0; i < tn_min(set->conversations, TN_SURVEY_LIMIT); i++) {
            tn_loaded loaded;
            TN_TRY(tn_loader_read_conversation(loader, set, TN_SPLIT_TRAIN, i, &loaded));
            tn_count_truncation(count, &loaded);
        }
    }
    return TN_OK;
}

tn_status tn_loader_expect_targets(tn_loader *loader)
{
    const tn_data *data = loader->data;
    for (const tn_dataset *set = data->datasets; set < data->datasets + data->train_count; set++) {
        tn_loaded loaded = {0};
        for (uint64_t i = 0; i < set->conversations && loaded.target_count == 0; i++)
            TN_TRY(tn_loader_read_conversation(loader, set, TN_SPLIT_TRAIN, i, &loaded));
        if (data->is_chat && loaded.target_count == 0)
            return tn_fail(TN_ERROR_DATA,
                           "%s: no conversation has a reply within the context of %zu, so there is "
                           "nothing to learn; use a longer `context`",
                           set->name, loader->context);
    }
    return TN_OK;
}
