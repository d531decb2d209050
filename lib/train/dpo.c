/* Direct preference optimization (Rafailov and others, 2023). A pair's ratio is
 *
 *     log p(chosen) - log p(rejected)
 *
 * and each log p is minus the sum of a reply's cross-entropies. So the gradient is that of the
 * usual loss with a weight on each token, which the backend's `dpo` finds. A tie has a margin of 0
 * and no gradient, so it is never run. */
#include "train/dpo.h"

#include "base/memory.h"

#include <math.h>

enum {
    CHOSEN,
    REJECTED,
    SIDES
};

static uint64_t validation_pairs(const tn_dataset *dataset)
{
    return dataset->val_tokens ? tn_shards_documents(dataset->shards, dataset->val_split) / SIDES
                               : 0;
}

static uint64_t validated_pairs(const tn_dataset *dataset, uint64_t eval_tokens)
{
    uint64_t pairs = validation_pairs(dataset);
    if (eval_tokens == 0 || eval_tokens >= dataset->val_tokens)
        return pairs;
    return (uint64_t)ceil((double)pairs * (double)eval_tokens / (double)dataset->val_tokens);
}

tn_status tn_dpo_create(const tn_recipe *recipe, const tn_data *data, tn_runner *runner,
                        tn_dpo **result)
{
    TN_OWNED(tn_dpo) *dpo = NULL;
    TN_TRY(TN_ALLOC(dpo, 1));
    uint64_t train_count = data->conversations / SIDES;
    *dpo = (tn_dpo){data, runner, recipe->dpo_beta, train_count, train_count, {train_count}};
    for (size_t i = 0; i < data->count; i++) {
        dpo->count += validated_pairs(&data->datasets[i], recipe->eval_tokens);
        dpo->val_starts[i + 1] = dpo->count;
    }
    TN_TRY(TN_ALLOC(dpo->references, dpo->count));
    for (uint64_t i = 0; i < dpo->count; i++)
        dpo->references[i] = NAN;
    for (size_t side = 0; side < SIDES; side++)
        TN_TRY(tn_loader_open(&dpo->sides[side], data, recipe->context, recipe->seed));
    size_t capacity = runner->options.sequences / SIDES;
    TN_TRY(TN_ALLOC(dpo->held, capacity));
    TN_TRY(TN_ALLOC(dpo->held_indices, capacity));
    TN_TRY(TN_ALLOC(dpo->losses, runner->options.rows));
    TN_TRY(TN_DEVICE_ALLOC(runner->model->device, dpo->on_device.sums, 1));
    tn_preference *pairs;
    TN_TRY(TN_DEVICE_ALLOC(runner->model->device, pairs, capacity));
    dpo->on_device = (tn_dpo_args){NULL, dpo->on_device.sums, pairs, dpo->beta, capacity};
    *result = TN_TAKE(dpo);
    return TN_OK;
}

void tn_dpo_free(tn_dpo *dpo)
{
    if (!dpo)
        return;
    for (size_t side = 0; side < SIDES; side++)
        tn_loader_release(&dpo->sides[side]);
    free(dpo->references);
    free(dpo->held);
    free(dpo->held_indices);
    free(dpo->losses);
    tn_device *device = dpo->runner->model->device;
    device->backend->release(device, dpo->on_device.sums);
    device->backend->release(device, (void *)dpo->on_device.pairs);
    free(dpo);
}

typedef struct pair_place {
    const tn_dataset *dataset;
    tn_split split;
    uint64_t index;
} pair_place;

/* If a validation reads only some pairs, they are evenly spaced. */
static pair_place place_of(const tn_dpo *dpo, uint64_t index)
{
    const tn_dataset *datasets = dpo->data->datasets;
    if (index < dpo->train_count) {
        size_t i = tn_loader_dataset(dpo->sides, index);
        return (pair_place){&datasets[i], TN_SPLIT_TRAIN, index - dpo->sides->lists[i].start};
    }
    size_t i = 0;
    while (index >= dpo->val_starts[i + 1])
        i++;
    uint64_t start = dpo->val_starts[i], validated = dpo->val_starts[i + 1] - start;
    unsigned __int128 spread = (unsigned __int128)(index - start) * validation_pairs(&datasets[i]);
    return (pair_place){&datasets[i], datasets[i].val_split, (uint64_t)(spread / validated)};
}

static tn_status read_pair(tn_dpo *dpo, uint64_t index, tn_loaded sides[SIDES])
{
    pair_place place = place_of(dpo, index);
    for (size_t side = 0; side < SIDES; side++)
        TN_TRY(tn_loader_read_conversation(&dpo->sides[side], place.dataset, place.split,
                                           SIDES * place.index + side, &sides[side]));
    return TN_OK;
}

static bool is_tie(const tn_loaded sides[SIDES])
{
    const tn_example *a = &sides[CHOSEN].example, *b = &sides[REJECTED].example;
    return sides[CHOSEN].target_count + sides[REJECTED].target_count == 0 ||
           (a->count == b->count &&
            memcmp(a->tokens, b->tokens, a->count * sizeof *a->tokens) == 0 &&
            memcmp(a->targets, b->targets, a->count * sizeof *a->targets) == 0);
}

static tn_status hold(tn_dpo *dpo, uint64_t index, uint32_t number, tn_loaded sides[SIDES])
{
    tn_batch *batch = dpo->runner->batch;
    int32_t edges[SIDES + 1] = {(int32_t)batch->picked_count};
    for (uint32_t side = 0; side < SIDES; side++) {
        sides[side].example.number = SIDES * number + side;
        TN_TRY(tn_batch_add(batch, &sides[side].example));
        edges[side + 1] = (int32_t)batch->picked_count;
    }
    dpo->held[dpo->held_count] = (tn_preference){edges[0], edges[1], edges[2]};
    dpo->held_indices[dpo->held_count++] = index;
    return TN_OK;
}

tn_status tn_dpo_begin(tn_dpo *dpo)
{
    tn_device *device = dpo->runner->model->device;
    return device->backend->zero(device, dpo->on_device.sums, sizeof(tn_dpo_sums));
}

void tn_dpo_clear(tn_dpo *dpo)
{
    tn_batch_clear(dpo->runner->batch);
    memset(dpo->held, 0, dpo->held_count * sizeof *dpo->held);
    dpo->held_count = 0;
}

static bool has_room(const tn_dpo *dpo, const tn_loaded *sides)
{
    return dpo->held_count == 0 ||
           tn_batch_has_room(dpo->runner->batch,
                             sides[CHOSEN].example.count + sides[REJECTED].example.count);
}

tn_status tn_dpo_add(tn_dpo *dpo, uint64_t index, uint32_t number, bool *is_added)
{
    tn_loaded sides[SIDES];
    TN_TRY(read_pair(dpo, index, sides));
    *is_added = is_tie(sides) || has_room(dpo, sides);
    return *is_added && !is_tie(sides) ? hold(dpo, index, number, sides) : TN_OK;
}

tn_status tn_dpo_upload(const tn_dpo *dpo)
{
    tn_device *device = dpo->runner->model->device;
    for (size_t i = 0; i < dpo->held_count; i++)
        dpo->held[i].reference = dpo->references[dpo->held_indices[i]];
    return device->backend->upload(device, (void *)dpo->on_device.pairs, dpo->held,
                                   dpo->on_device.count * sizeof *dpo->held);
}

/* Rounded as in training, so that an unchanged model has a margin of exactly 0. */
static float ratio_of(tn_preference pair, const float *losses)
{
    double ratio = 0;
    for (int32_t i = pair.start; i < pair.end; i++)
        ratio += i < pair.middle ? -losses[i] : losses[i];
    return (float)ratio;
}

/* Here a held pair's index is its place among the ratios. */
static tn_status score_held(tn_dpo *dpo, double *ratios)
{
    if (dpo->held_count > 0)
        TN_TRY(tn_run_scores(dpo->runner, dpo->losses, NULL));
    for (size_t i = 0; i < dpo->held_count; i++)
        ratios[dpo->held_indices[i]] = ratio_of(dpo->held[i], dpo->losses);
    tn_dpo_clear(dpo);
    return TN_OK;
}

tn_status tn_dpo_score(tn_dpo *dpo, tn_world world, tn_dpo_scoring *scoring)
{
    tn_dpo_clear(dpo);
    for (size_t i = (size_t)world.rank; i < scoring->count; i += (size_t)world.size) {
        tn_loaded sides[SIDES];
        TN_TRY(read_pair(dpo, scoring->indices[i], sides));
        scoring->ratios[i] = TN_DPO_TIE;
        if (is_tie(sides))
            continue;
        if (!has_room(dpo, sides)) {
            TN_TRY(score_held(dpo, scoring->ratios));
            scoring->was_stopped = !scoring->goes_on(scoring->state, i);
            if (scoring->was_stopped)
                return TN_OK;
        }
        TN_TRY(hold(dpo, i, 0, sides));
    }
    return score_held(dpo, scoring->ratios);
}

/* Those of the `pairs` that are in no process's sums are ties. */
static tn_status average(tn_dpo_sums own, tn_ranks *ranks, size_t pairs, tn_log_row *row)
{
    double sums[] = {own.pairs, own.wins, own.loss, own.margin};
    TN_TRY(tn_ranks_sum(ranks, sums, TN_COUNT(sums)));
    tn_dpo_sums all = {sums[0], sums[1], sums[2], sums[3]};
    row->loss = (all.loss + ((double)pairs - all.pairs) * M_LN2) / (double)pairs;
    row->margin = all.margin / (double)pairs;
    row->accuracy = all.pairs > 0 ? all.wins / all.pairs : NAN;
    return TN_OK;
}

tn_status tn_dpo_end(const tn_dpo *dpo, tn_ranks *ranks, size_t pairs, tn_log_row *row)
{
    tn_device *device = dpo->runner->model->device;
    tn_dpo_sums sums;
    TN_TRY(device->backend->download(device, &sums, dpo->on_device.sums, sizeof sums));
    return average(sums, ranks, pairs, row);
}

tn_status tn_dpo_validate(tn_dpo *dpo, tn_ranks *ranks, size_t dataset, tn_dpo_scoring scoring,
                          bool is_reference, tn_log_row *row)
{
    TN_FREED uint64_t *indices = NULL;
    TN_FREED double *ratios = NULL;
    scoring.count = dpo->val_starts[dataset + 1] - dpo->val_starts[dataset];
    TN_TRY(TN_ALLOC(indices, scoring.count));
    TN_TRY(TN_ALLOC(ratios, scoring.count));
    for (size_t i = 0; i < scoring.count; i++) {
        indices[i] = dpo->val_starts[dataset] + i;
        ratios[i] = dpo->references[indices[i]];
    }
    scoring.indices = indices;
    scoring.ratios = ratios;
    if (!is_reference)
        TN_TRY(tn_dpo_score(dpo, ranks->world, &scoring));
    double stops = scoring.was_stopped;
    TN_TRY(tn_ranks_max(ranks, &stops));
    if (stops > 0)
        return TN_OK;

    tn_dpo_sums sums = {0};
    for (size_t i = (size_t)ranks->world.rank; i < scoring.count; i += (size_t)ranks->world.size)
        if (ratios[i] != TN_DPO_TIE)
            tn_dpo_tally(&sums, dpo->beta, ratios[i], dpo->references[indices[i]]);
    tn_log_row means;
    TN_TRY(average(sums, ranks, scoring.count, &means));
    row->val_loss = isnan(means.loss) ? INFINITY : means.loss; /* a NaN would say "not measured" */
    row->val_margin = means.margin;
    row->val_accuracy = means.accuracy;
    return TN_OK;
}
