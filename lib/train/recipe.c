/* From a recipe to a plan, and the rules that a plan must meet. */
#include "train/recipe.h"

#include "base/size.h"
#include "graph/batch.h"
#include "score/windows.h"
#include "train/block.h"
#include "train/defaults.h"

#include <inttypes.h>
#include <math.h>

const char *const tn_schedule_names[] = {"constant", "cosine",       "linear",
                                         "wsd",      "inverse-sqrt", NULL};
const char *const tn_optimizer_names[] = {"adamw", "adam", "sgd", "muon", NULL};
const char *const tn_weight_init_names[] = {"classic", "unit", "zero", NULL};

static tn_status plan_new_model(tn_plan *plan, const tn_data *data)
{
    tn_recipe *recipe = &plan->recipe;
    defaults_for_shape(recipe, data);
    defaults_for_batch(recipe, data, NULL);

    tn_config *config = &plan->config;
    TN_TRY(tn_block_of(recipe, config));
    TN_DEFAULT(recipe->tied, config->tied);
    config->vocabulary = tn_data_vocabulary(data);
    config->context = recipe->context;
    config->layers = recipe->layers;
    config->width = recipe->width;
    config->heads = recipe->heads;
    config->kv_heads = TN_IS_CHOSEN(recipe->kv_heads) ? recipe->kv_heads : 0;
    config->ffn = TN_IS_CHOSEN(recipe->ffn) ? recipe->ffn : 0;
    config->tied = recipe->tied;
    defaults_for_ngrams(recipe, data, config);
    TN_TRY(tn_complete_block(recipe, config));
    recipe->kv_heads = config->kv_heads;
    recipe->ffn = config->ffn;
    return TN_OK;
}

static tn_status keep_size(const char *name, size_t *chosen, size_t actual)
{
    TN_DEFAULT(*chosen, actual);
    if (*chosen != actual)
        return tn_fail(TN_ERROR_ARGUMENT, "`%s` is %zu, but the checkpoint's model has %zu", name,
                       *chosen, actual);
    return TN_OK;
}

static tn_status plan_from_model(tn_plan *plan, const tn_data *data, const tn_config *base)
{
    tn_recipe *recipe = &plan->recipe;
    plan->config = *base;
    TN_DEFAULT(recipe->architecture, base->architecture);
    TN_TRY(tn_check_same_block(recipe, base));
    TN_TRY(keep_size("layers", &recipe->layers, base->layers));
    TN_TRY(keep_size("width", &recipe->width, base->width));
    TN_TRY(keep_size("heads", &recipe->heads, base->heads));
    TN_TRY(keep_size("kv-heads", &recipe->kv_heads, base->kv_heads));
    TN_TRY(keep_size("ffn", &recipe->ffn, base->ffn));
    TN_DEFAULT(recipe->tied, base->tied);
    if (recipe->tied != base->tied)
        return tn_fail(TN_ERROR_ARGUMENT, "`%s` was given, but the checkpoint's head is %s",
                       recipe->tied ? "tie" : "no-tie", base->tied ? "tied" : "not tied");
    defaults_for_batch(recipe, data, base);
    if (recipe->context > base->context)
        return tn_fail(TN_ERROR_ARGUMENT,
                       "`context` is %zu, but the checkpoint's model takes at most %zu",
                       recipe->context, base->context);
    return TN_OK;
}

/* A micro-batch's pairs are rounded up, so it may have one more than its share of the budget holds.
 */
size_t tn_plan_rows(const tn_plan *plan, size_t micro_batches)
{
    size_t rows = tn_divide_up(plan->batch, micro_batches) * plan->longest;
    size_t budget = plan->recipe.batch_tokens;
    if (plan->is_bucketed)
        rows = tn_min(rows, tn_min(budget / micro_batches + plan->longest, budget));
    if (plan->recipe.accumulate == 0)
        rows = tn_min(rows, tn_max(TN_MICRO_BATCH_TOKENS, plan->longest));
    return tn_max(rows, plan->recipe.context);
}

static void plan_buckets(tn_plan *plan, const tn_data *data)
{
    tn_budget budget = {plan->recipe.batch_tokens, plan->recipe.context};
    plan->batch = 0;
    plan->epoch_steps = 0;
    for (size_t i = 0; i < data->train_count; i++) {
        const tn_buckets *pairs = &data->datasets[i].pairs;
        size_t shortest = tn_min(tn_buckets_length(pairs, pairs->count - 1), budget.context);
        plan->batch = tn_max(plan->batch, tn_min(budget.tokens / shortest, pairs->count));
        plan->epoch_steps += (double)tn_buckets_split(pairs, budget, NULL);
    }
}

static tn_status plan_batch(tn_plan *plan, const tn_data *data)
{
    tn_recipe *recipe = &plan->recipe;
    TN_TRY(tn_data_expect_examples(data, recipe->context));
    size_t room = tn_data_sequences(data) * recipe->context;
    plan->batch = TN_IS_CHOSEN(recipe->batch) ? recipe->batch : recipe->batch_tokens / room;
    if (plan->batch == 0)
        return tn_fail(TN_ERROR_ARGUMENT, "`batch-tokens` %zu is less than %sthe context of %zu",
                       recipe->batch_tokens, data->is_preferences ? "twice " : "", recipe->context);
    plan->longest = data->is_pairs ? tn_min(data->longest, recipe->context) : room;
    plan->epoch_steps = (double)tn_data_examples(data, recipe->context) / (double)plan->batch;
    plan->is_bucketed = data->is_pairs && TN_IS_CHOSEN(recipe->batch_tokens);
    if (plan->is_bucketed)
        plan_buckets(plan, data);
    /* Most conversations are far shorter than the context, so room for a full batch is wasted. */
    bool may_overflow =
        data->is_chat && tn_size_product(plan->batch, plan->longest) > TN_MICRO_BATCH_TOKENS;
    TN_DEFAULT(recipe->accumulate, may_overflow ? 0 : 1);
    if (recipe->accumulate > plan->batch)
        return tn_fail(TN_ERROR_ARGUMENT, "`accumulate` %zu is more parts than a batch of %zu has",
                       recipe->accumulate, plan->batch);
    size_t rows = tn_plan_rows(plan, tn_least_micro_batches(recipe));
    if (rows > TN_BATCH_ROW_LIMIT)
        return tn_fail(TN_ERROR_ARGUMENT,
                       "%zu tokens at once is past the limit of %d; use `accumulate`", rows,
                       TN_BATCH_ROW_LIMIT);
    return TN_OK;
}

static uint64_t count_steps(const tn_plan *plan, const tn_data *data)
{
    const tn_recipe *recipe = &plan->recipe;
    if (TN_IS_CHOSEN(recipe->time))
        return 0;
    if (TN_IS_CHOSEN(recipe->steps))
        return recipe->steps;
    if (plan->is_bucketed)
        return (uint64_t)fmin(fmax(round(recipe->epochs * plan->epoch_steps), 1), 1e18);
    double examples = round(recipe->epochs * (double)tn_data_examples(data, recipe->context));
    return tn_divide_up((uint64_t)fmin(fmax(examples, 1), 1e18), plan->batch);
}

tn_status tn_plan_make(const tn_recipe *recipe, const tn_data *data, const tn_config *base,
                       tn_plan *plan)
{
    plan->recipe = *recipe;
    TN_TRY(tn_choose_architecture(&plan->recipe));
    TN_TRY(base ? plan_from_model(plan, data, base) : plan_new_model(plan, data));
    TN_DEFAULT(plan->recipe.arch, tn_architecture_names[plan->recipe.architecture]);
    TN_TRY(tn_check_content(&plan->config, tn_shards_content(data->shards), data->name));
    TN_TRY(plan_batch(plan, data));
    defaults_for_training(plan, data, base != NULL);
    plan->steps = count_steps(plan, data);
    if (plan->recipe.min_lr > plan->recipe.lr)
        return tn_fail(TN_ERROR_ARGUMENT, "`min-lr` %g is above `lr` %g", plan->recipe.min_lr,
                       plan->recipe.lr);
    return TN_OK;
}
