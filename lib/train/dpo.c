/* Direct preference optimization (Rafailov and others, 2023). For one pair:
 *
 *     ratio  = log p(chosen) - log p(rejected)
 *     margin = beta * (ratio - the reference model's ratio)
 *     loss   = -log sigmoid(margin)
 *
 * Each log p is minus the sum of a reply's cross-entropies. So the gradient is that of the usual
 * loss, with a weight of beta * sigmoid(-margin) on each chosen token, and minus that on each
 * rejected one. A tie has a margin of 0 and no gradient, so it is never run. */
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
    TN_TRY(TN_ALLOC(dpo->held, runner->options.sequences / SIDES));
    TN_TRY(TN_ALLOC(dpo->values, runner->options.rows));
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
    free(dpo->values);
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
    for (uint32_t side = 0; side < SIDES; side++) {
        sides[side].example.number = SIDES * number + side;
        TN_TRY(tn_batch_add(dpo->runner->batch, &sides[side].example));
    }
    dpo->held[dpo->held_count++] =
        (tn_dpo_pair){index, {sides[CHOSEN].target_count, sides[REJECTED].target_count}};
    return TN_OK;
}

/* Adds a pair to the totals, and returns its margin. */
static double tally(tn_dpo *dpo, uint64_t index, double ratio)
{
    double margin = ratio == TN_DPO_TIE ? 0 : dpo->beta * (ratio - dpo->references[index]);
    dpo->totals.pairs++;
    dpo->totals.ties += ratio == TN_DPO_TIE;
    dpo->totals.wins += margin > 0;
    dpo->totals.loss += fmax(-margin, 0) + log1p(exp(-fabs(margin)));
    dpo->totals.margin += margin;
    return margin;
}

void tn_dpo_clear(tn_dpo *dpo)
{
    tn_batch_clear(dpo->runner->batch);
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
    if (!is_tie(sides))
        return *is_added ? hold(dpo, index, number, sides) : TN_OK;
    tally(dpo, index, TN_DPO_TIE);
    return TN_OK;
}

static size_t target_count(const tn_dpo_pair *pair)
{
    return pair->targets[CHOSEN] + pair->targets[REJECTED];
}

/* Rounded as the references are, so that an unchanged model has a margin of exactly 0. */
static float ratio_of(const tn_dpo_pair *pair, const float *losses)
{
    double ratio = 0;
    for (size_t i = 0; i < target_count(pair); i++)
        ratio += i < pair->targets[CHOSEN] ? -losses[i] : losses[i];
    return (float)ratio;
}

static void weigh_targets(void *state, float *values)
{
    tn_dpo *dpo = state;
    for (const tn_dpo_pair *pair = dpo->held; pair < dpo->held + dpo->held_count; pair++) {
        double margin = tally(dpo, pair->index, ratio_of(pair, values));
        float weight = (float)(dpo->beta / (1 + exp(margin)));
        for (size_t i = 0; i < target_count(pair); i++)
            *values++ = i < pair->targets[CHOSEN] ? weight : -weight;
    }
}

tn_weigher tn_dpo_weigher(tn_dpo *dpo)
{
    return (tn_weigher){weigh_targets, dpo, dpo->values};
}

/* Here a held pair's index is its place among the ratios. */
static tn_status score_held(tn_dpo *dpo, double *ratios)
{
    const float *losses = dpo->values;
    if (dpo->held_count > 0)
        TN_TRY(tn_run_scores(dpo->runner, dpo->values, NULL));
    for (const tn_dpo_pair *pair = dpo->held; pair < dpo->held + dpo->held_count; pair++) {
        ratios[pair->index] = ratio_of(pair, losses);
        losses += target_count(pair);
    }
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

tn_status tn_dpo_average(const tn_dpo *dpo, tn_ranks *ranks, tn_log_row *row)
{
    tn_dpo_totals all = dpo->totals;
    double sums[] = {all.pairs, all.ties, all.wins, all.loss, all.margin};
    TN_TRY(tn_ranks_sum(ranks, sums, TN_COUNT(sums)));
    all = (tn_dpo_totals){sums[0], sums[1], sums[2], sums[3], sums[4]};
    row->loss = all.loss / all.pairs;
    row->margin = all.margin / all.pairs;
    row->accuracy = all.pairs > all.ties ? all.wins / (all.pairs - all.ties) : NAN;
    return TN_OK;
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

    dpo->totals = (tn_dpo_totals){0};
    for (size_t i = (size_t)ranks->world.rank; i < scoring.count; i += (size_t)ranks->world.size)
        tally(dpo, indices[i], ratios[i]);
    tn_log_row means;
    TN_TRY(tn_dpo_average(dpo, ranks, &means));
    row->val_loss = isnan(means.loss) ? INFINITY : means.loss; /* a NaN would say "not measured" */
    row->val_margin = means.margin;
    row->val_accuracy = means.accuracy;
    return TN_OK;
}
