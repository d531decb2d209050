/* One optimizer step, with gradient accumulation over micro-batches, and one validation. */
#include "train/learner.h"

#include "base/host.h"
#include "base/memory.h"
#include "base/random.h"
#include "train/schedule.h"

#include <inttypes.h>
#include <math.h>

/* The fewest micro-batches that one process runs per step. They are divided among the processes, so
 * none needs more memory than a single process would. */
static size_t accumulation_steps(const tn_plan *plan, tn_world world)
{
    return tn_divide_up(tn_least_micro_batches(&plan->recipe), (size_t)world.size);
}

/* Number `index` of `count` nearly equal slices. */
static tn_range slice_of(tn_range whole, size_t index, size_t count)
{
    size_t start = index * whole.count / count;
    return (tn_range){whole.start + start, (index + 1) * whole.count / count - start};
}

static tn_runner_options runner_options(const tn_plan *plan, tn_world world)
{
    size_t micro_batches = (size_t)world.size * accumulation_steps(plan, world);
    bool is_dpo = TN_IS_CHOSEN(plan->recipe.dpo_beta);
    return (tn_runner_options){.rows = tn_plan_rows(plan, micro_batches),
                               .sequences =
                                   tn_divide_up(plan->batch, micro_batches) * (is_dpo ? 2 : 1),
                               .dropout = (float)plan->recipe.dropout,
                               .smoothing = (float)plan->recipe.label_smoothing,
                               .recompute = plan->recipe.recompute,
                               .classifies_all_rows = !plan->is_lean && !is_dpo,
                               .saves_less = plan->is_lean && plan->is_fine_tuning,
                               .is_dpo = is_dpo};
}

tn_status tn_learner_footprint(const tn_plan *plan, tn_device *device, tn_ranks *ranks,
                               tn_footprint *footprint)
{
    TN_OWNED(tn_model) *model = NULL;
    TN_SCOPED(tn_exchange) exchange = {0};
    TN_TRY(tn_model_create(&plan->config, &model));
    footprint->parameters = model->weight_count;
    TN_TRY(tn_model_adapt(model, &plan->lora));
    footprint->lora_parameters = model->weight_count - footprint->parameters;
    TN_TRY(tn_exchange_open(&exchange, ranks, model, &plan->recipe));
    footprint->optimizer_bytes =
        tn_optimizer_bytes(model, plan->recipe.optimizer, exchange.partition.owned);
    size_t scratch;
    TN_TRY(tn_optimizer_scratch(model, plan->recipe.optimizer, device, &scratch));
    footprint->model_bytes = tn_size_sum(tn_model_training_bytes(model, plan->base, device),
                                         tn_size_sum(footprint->optimizer_bytes, scratch));
    tn_runner_options options = runner_options(plan, ranks->world);
    size_t batch_bytes;
    TN_TRY(tn_runner_training_bytes(model, device, &options, &batch_bytes));
    footprint->total_bytes = tn_size_sum(footprint->model_bytes, batch_bytes);
    return TN_OK;
}

/* Sets the message to the remedy, since settings can be named only in a format. */
static void advise_smaller_batch(const tn_plan *plan, tn_world world)
{
    bool can_split = runner_options(plan, world).rows > plan->recipe.context;
    if (plan->recipe.recompute && can_split)
        tn_set_error("take the batch in more parts with `accumulate`, or use a smaller `batch`");
    else if (plan->recipe.recompute)
        tn_set_error("use a smaller `context` or model");
    else if (can_split)
        tn_set_error(
            "take the batch in parts with `accumulate`, add `recompute`, or use a smaller `batch`");
    else
        tn_set_error("add `recompute`, or use a smaller `context`");
}

/* Linux overcommits: an allocation that is too large succeeds, and the process is killed later. */
tn_status tn_learner_check_memory(const tn_plan *plan, tn_device *device, tn_world world,
                                  const tn_footprint *footprint)
{
    size_t available;
    TN_TRY(device->backend->available(device, &available));
    size_t sharers = device->is_host ? (size_t)world.local_size : 1;
    size_t needed = tn_size_product(sharers, footprint->total_bytes);
    if (needed <= available)
        return TN_OK;
    if (footprint->model_bytes < available / sharers)
        advise_smaller_batch(plan, world);
    else
        tn_set_error("use a smaller model");
    return tn_fail(TN_ERROR_MEMORY,
                   "too little memory: this run needs %zu MB, and %s has %zu MB to spare; %s",
                   tn_divide_up(needed, 1000000), device->description, available / 1000000,
                   tn_error_message());
}

static bool is_all_targets(const tn_data *data)
{
    return !data->is_chat && !data->is_pairs && !data->adds_bos;
}

tn_status tn_learner_create(const tn_plan *plan, const tn_data *data, tn_device *device,
                            tn_ranks *ranks, tn_learner **result)
{
    TN_OWNED(tn_learner) *learner = NULL;
    TN_TRY(TN_ALLOC(learner, 1));
    learner->plan = plan;
    learner->data = data;
    learner->ranks = ranks;
    tn_runner_options options = runner_options(plan, ranks->world);
    options.is_ragged = !is_all_targets(data);
    TN_TRY(tn_model_create(&plan->config, &learner->model));
    TN_TRY(tn_model_adapt(learner->model, &plan->lora));
    if (tn_has_unit_variance(&plan->recipe))
        tn_model_use_unit_variance(learner->model);
    if (plan->recipe.weight_init == TN_INIT_ZERO)
        tn_model_zero_outputs(learner->model);
    TN_TRY(tn_model_place(learner->model, device));
    TN_TRY(tn_runner_create(learner->model, &options, &learner->runner));
    TN_TRY(tn_exchange_open(&learner->exchange, ranks, learner->model, &plan->recipe));
    TN_TRY(tn_optimizer_open(&learner->optimizer, learner->model, &plan->recipe,
                             learner->exchange.partition.owned));
    TN_TRY(tn_loader_open(&learner->loader, data, plan->recipe.context, plan->recipe.seed));
    if (plan->is_bucketed)
        TN_TRY(tn_loader_bucket(&learner->loader, plan->recipe.batch_tokens));
    if (data->is_preferences)
        TN_TRY(tn_dpo_create(&plan->recipe, data, learner->runner, &learner->dpo));
    *result = TN_TAKE(learner);
    return TN_OK;
}

void tn_learner_free(tn_learner *learner)
{
    if (!learner)
        return;
    tn_dpo_free(learner->dpo);
    tn_loader_release(&learner->loader);
    tn_optimizer_release(&learner->optimizer);
    tn_exchange_release(&learner->exchange);
    tn_runner_free(learner->runner);
    tn_model_free(learner->model);
    free(learner);
}

static tn_example_range next_batch(const tn_learner *learner)
{
    return tn_loader_batch(&learner->loader, learner->step, learner->plan->batch);
}

tn_status tn_learner_check_data(tn_learner *learner)
{
    const tn_data *data = learner->data;
    tn_example_range examples = next_batch(learner);
    tn_loaded loaded;
    for (size_t i = 0; i < examples.count; i++)
        TN_TRY(tn_loader_read(&learner->loader, examples.first + i, &loaded));
    TN_TRY(tn_loader_expect_targets(&learner->loader));
    for (const tn_dataset *set = data->datasets; set < data->datasets + data->count; set++) {
        uint32_t id;
        TN_TRY(
            tn_shards_read(set->shards, set->val_split, 0, tn_min(set->val_tokens, 1), &id, NULL));
    }
    return TN_OK;
}

/* Every micro-batch's gradient is scaled by the targets of the whole batch, so those are counted
 * first. */
static tn_status count_targets(tn_learner *learner, tn_example_range examples, size_t *targets)
{
    const tn_data *data = learner->data;
    bool all_are_targets = is_all_targets(data);
    *targets = all_are_targets ? examples.count * learner->plan->recipe.context : 0;
    for (size_t i = 0; !all_are_targets && i < examples.count; i++) {
        tn_loaded loaded;
        TN_TRY(tn_loader_read(&learner->loader, examples.first + i, &loaded));
        *targets += loaded.target_count;
        if (!data->adds_bos && examples.first + i < learner->loader.epoch_size)
            tn_count_truncation(&learner->feed.truncation, &loaded);
    }
    return TN_OK;
}

/* Adds example `number` of the step's batch to the runner's, unless that has no room left. */
static tn_status add_example(tn_learner *learner, tn_example_range examples, size_t number,
                             bool *is_added)
{
    tn_batch *batch = learner->runner->batch;
    if (learner->dpo)
        return tn_dpo_add(learner->dpo, tn_loader_index(&learner->loader, examples.first + number),
                          (uint32_t)number, is_added);
    tn_loaded loaded;
    TN_TRY(tn_loader_read(&learner->loader, examples.first + number, &loaded));
    loaded.example.number = (uint32_t)number;
    bool source_fits =
        !batch->sources || tn_batch_has_room(batch->sources, loaded.example.source_count);
    *is_added = batch->rows == 0 || (source_fits && tn_batch_has_room(batch, loaded.example.count));
    return *is_added ? tn_batch_add(batch, &loaded.example) : TN_OK;
}

/* Loads and stages the feed's next slice, or as much of it as fits, which is at least one example.
 * A process that gets no example has one empty micro-batch, which zeroes its gradient. */
static tn_status load_micro_batch(tn_learner *learner)
{
    const tn_plan *plan = learner->plan;
    tn_feed *feed = &learner->feed;
    size_t slices =
        tn_max(tn_min(accumulation_steps(plan, learner->ranks->world), feed->own.count), 1);
    tn_range slice = slice_of(feed->own, tn_min(feed->micro_batches++, slices - 1), slices);
    if (learner->dpo)
        tn_dpo_clear(learner->dpo);
    else
        tn_batch_clear(learner->runner->batch);
    size_t end = slice.start + slice.count;
    for (bool is_added = true; is_added && feed->next < end; feed->next += is_added)
        TN_TRY(add_example(learner, feed->examples, feed->next, &is_added));
    feed->tokens += learner->runner->batch->rows;
    if (learner->dpo)
        TN_TRY(tn_dpo_upload(learner->dpo));
    uint64_t dropout_key =
        tn_random(tn_random(plan->recipe.seed, TN_RANDOM_DROPOUT), learner->step);
    return tn_runner_stage(learner->runner, dropout_key, (float)feed->loss_scale);
}

/* Begins the next step's feed, with its first micro-batch. */
static tn_status begin_feed(tn_learner *learner)
{
    tn_world world = learner->ranks->world;
    tn_example_range examples = next_batch(learner);
    tn_range own = slice_of((tn_range){0, examples.count}, (size_t)world.rank, (size_t)world.size);
    learner->feed = (tn_feed){examples, own, own.start, .truncation = learner->truncation};
    size_t targets = examples.count;
    if (!learner->dpo)
        TN_TRY(count_targets(learner, examples, &targets));
    learner->feed.loss_scale = 1 / (double)tn_max(targets, 1);
    return load_micro_batch(learner);
}

/* Does that while a GPU still works on the last step. After a failure, or a validation that takes
 * the runner's batch, nothing is left staged, and the step begins its feed again. */
static void prefetch(tn_learner *learner)
{
    if (!learner->model->device->is_host && begin_feed(learner) != TN_OK)
        tn_batch_clear(learner->runner->batch);
}

/* What a process adds to a step, and then the sums over all of them. */
typedef struct step_totals {
    double tokens, loss, squared_norm;
} step_totals;

/* The sync before the gradients are sent. Up to here a process can fail or stop and leave nobody
 * waiting for it, so all can still save. */
static tn_status agree_to_send(tn_ranks *ranks, bool *is_stopped)
{
    double stops = *is_stopped;
    TN_TRY(tn_ranks_max(ranks, &stops));
    *is_stopped = stops > 0;
    ranks->is_busy = ranks->link && !*is_stopped;
    return TN_OK;
}

/* Leaves the gradient of the next batch's mean loss in the owned ranges, unless it is stopped. */
static tn_status find_gradient(tn_learner *learner, tn_stop_check stop, bool *is_stopped)
{
    const tn_feed *feed = &learner->feed;
    if (!learner->runner->batch->is_staged || feed->micro_batches != 1)
        TN_TRY(begin_feed(learner));
    learner->truncation = feed->truncation;
    if (learner->dpo)
        TN_TRY(tn_dpo_begin(learner->dpo));
    for (;;) {
        tn_micro_batch micro_batch = {.is_first = feed->micro_batches == 1};
        if (learner->dpo)
            micro_batch.dpo = learner->dpo->on_device;
        bool is_last = feed->next == feed->own.start + feed->own.count;
        *is_stopped = !micro_batch.is_first && stop.is_asked(stop.state);
        if (*is_stopped || is_last) {
            TN_TRY(agree_to_send(learner->ranks, is_stopped));
            micro_batch.watcher = tn_exchange_watcher(&learner->exchange);
        }
        if (*is_stopped)
            return TN_OK;
        TN_TRY(tn_run_gradients(learner->runner, micro_batch));
        if (is_last)
            return tn_exchange_sum(&learner->exchange);
        TN_TRY(load_micro_batch(learner));
    }
}

/* This is where a step waits for the device. */
static tn_status fetch_totals(tn_learner *learner, step_totals *totals)
{
    tn_device *device = learner->model->device;
    prefetch(learner);
    TN_TRY(tn_runner_loss(learner->runner, &totals->loss));
    return device->backend->download(device, &totals->squared_norm, learner->optimizer.squared_norm,
                                     sizeof totals->squared_norm);
}

/* Clipping goes by the norm of the whole gradient, of which each process has measured a slice. */
static tn_status all_reduce_totals(tn_learner *learner, step_totals *totals)
{
    tn_device *device = learner->model->device;
    TN_TRY(fetch_totals(learner, totals));
    double sums[] = {totals->tokens, totals->loss, totals->squared_norm};
    TN_TRY(tn_ranks_sum(learner->ranks, sums, TN_COUNT(sums)));
    *totals = (step_totals){sums[0], sums[1], sums[2]};
    return device->backend->upload(device, learner->optimizer.squared_norm, &totals->squared_norm,
                                   sizeof totals->squared_norm);
}

/* A single process fetches the totals after the update, so that its device is not kept waiting. */
static tn_status update_weights(tn_learner *learner, double lr_scale, step_totals *totals)
{
    tn_optimizer *optimizer = &learner->optimizer;
    const tn_partition *partition = &learner->exchange.partition;
    bool is_alone = learner->ranks->world.size == 1;
    TN_TRY(tn_optimizer_measure(optimizer, learner->model->gradients, partition->counted));
    if (!is_alone)
        TN_TRY(all_reduce_totals(learner, totals));
    TN_TRY(tn_optimizer_update(optimizer, partition->owned, learner->step, lr_scale));
    TN_TRY(tn_exchange_weights(&learner->exchange));
    return is_alone ? fetch_totals(learner, totals) : TN_OK;
}

tn_status tn_learner_check_finite(tn_learner *learner, const char *what, double value)
{
    if (isfinite(value))
        return TN_OK;
    learner->is_unsound = true;
    return tn_fail(TN_ERROR_DATA,
                   "training diverged at step %" PRIu64 ": %s not finite; try a lower `lr`",
                   learner->step, what);
}

tn_status tn_learner_step(tn_learner *learner, double seconds, tn_stop_check stop, tn_log_row *row)
{
    double started = tn_seconds();
    bool is_stopped = false;
    TN_TRY(find_gradient(learner, stop, &is_stopped));
    TN_TRY(tn_background_wait(&learner->saving));
    if (is_stopped)
        return TN_OK;
    /* Of a frozen base. What has been learnt so far can still be saved. */
    TN_TRY(tn_check_mapped_files(learner->model->files, learner->model->file_count));
    tn_feed fed = learner->feed;
    step_totals totals = {(double)fed.tokens};
    learner->is_unsound = true;
    learner->step++;
    double lr_scale = tn_lr_scale(learner->plan, learner->step, seconds);
    TN_TRY(update_weights(learner, lr_scale, &totals));
    learner->is_unsound = false;
    learner->tokens += (uint64_t)totals.tokens;

    *row = tn_blank_row(learner->step, learner->tokens);
    row->loss = totals.loss * fed.loss_scale;
    row->grad_norm = sqrt(totals.squared_norm);
    row->lr = lr_scale * learner->plan->recipe.lr;
    row->step_ms = 1000 * (tn_seconds() - started);
    if (learner->dpo)
        TN_TRY(tn_dpo_end(learner->dpo, learner->ranks, fed.examples.count, row));
    TN_TRY(tn_learner_check_finite(learner, "the loss is", row->loss));
    return tn_learner_check_finite(learner, "the gradient is", row->grad_norm);
}

tn_status tn_learner_check_weights(tn_learner *learner)
{
    tn_ranges everything = {&(tn_range){0, learner->model->flat_size}, 1};
    double norm;
    TN_TRY(tn_exchange_masters(&learner->exchange));
    TN_TRY(tn_optimizer_measure(&learner->optimizer, learner->model->weights, everything));
    TN_TRY(tn_optimizer_norm(&learner->optimizer, &norm));
    return tn_learner_check_finite(learner, "the weights are", norm);
}
