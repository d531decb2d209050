/* Running a model on batches. */
#include "model/runner.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/random.h"
#include "model/transformer.h"
#include "model/weights.h"

#include <stdatomic.h>

typedef struct gradient_work {
    const tn_runner *runner;
    bool is_first;
    tn_dpo_args dpo;
} gradient_work;

/* The classifier finds its gradients along with its losses, so here it first runs for the losses
 * alone. Returns the weights, which take their place on the device. */
static const float *weigh_targets(const tn_runner *runner, const tn_tensor *picked, tn_dpo_args dpo)
{
    tn_tape *tape = runner->tape;
    dpo.values = (float *)tn_classify(tape, picked, runner->model->head, runner->batch).losses;
    TN_TAPE_CALL(tape, dpo, &dpo);
    return dpo.values;
}

static tn_status forward_and_backward(void *state)
{
    const gradient_work *work = state;
    const tn_runner *runner = work->runner;
    tn_model *model = runner->model;
    tn_tape *tape = runner->tape;

    tn_tape_begin(tape, true);
    tape->repacks = runner->options.recompute;
    for (size_t i = 0; i < model->parameter_count; i++) {
        model->parameters[i].has_gradient = !work->is_first;
        model->parameters[i].contributions = 0;
    }
    if (work->is_first)
        TN_TAPE_CALL(tape, zero, runner->loss_total, sizeof *runner->loss_total);

    tn_forward forward = {model,
                          tape,
                          runner->batch,
                          .dropout = runner->options.dropout,
                          .recompute = runner->options.recompute,
                          .classifies_all_rows = runner->options.classifies_all_rows,
                          .saves_less = runner->options.saves_less};
    tn_tensor *x = tn_decoder(&forward);
    const float *weights = runner->options.is_dpo ? weigh_targets(runner, x, work->dpo) : NULL;
    tn_classify_and_differentiate(tape, x, model->head, runner->batch, runner->options.smoothing,
                                  weights, runner->loss_total);
    return tn_tape_backward(tape);
}

/* Dry runs of a full batch, which measure its memory and count each gradient's contributions. In
 * one every row has a target. In the other all but one have, and are picked, which takes the most.
 */
static tn_status plan_arena(tn_model *model, tn_device *device, const tn_runner_options *options,
                            size_t *bytes)
{
    TN_OWNED(tn_tape) *tape = NULL;
    TN_TRY(tn_tape_create(device, &tape));
    TN_TRY(tn_tape_plan(tape));
    tn_batch sources = {.rows = options->rows};
    tn_batch batch = {.rows = options->rows, .ngrams = model->config.ngrams, .sources = &sources};
    tn_runner runner = {model, *options, &batch, tape};
    for (size_t untargeted = 0; untargeted < 2; untargeted++) {
        batch.picked_count = batch.rows - untargeted;
        TN_TRY(forward_and_backward(&(gradient_work){&runner, true}));
    }
    for (size_t i = 0; i < model->parameter_count; i++)
        model->parameters[i].contributions_due = model->parameters[i].contributions;
    *bytes = tape->arena.high_water;
    return TN_OK;
}

/* In int8 a frozen output layer is kept packed for forward and for backward, a byte per weight
 * each. So are the blocks' frozen matrices, unless memory is to be saved. */
static size_t packed_bytes(const tn_model *model, bool keeps_blocks)
{
    size_t weights = model->head.weight->trains ? 0 : tn_parameter_size(model->head.weight);
    for (size_t i = 0; keeps_blocks && i < model->parameter_count; i++) {
        const tn_parameter *parameter = &model->parameters[i];
        if (!parameter->trains && parameter->group == TN_GROUP_MATRIX)
            weights = tn_size_sum(weights, tn_parameter_size(parameter));
    }
    return tn_size_product(weights, 2);
}

tn_status tn_runner_training_bytes(tn_model *model, tn_device *device,
                                   const tn_runner_options *options, size_t *bytes)
{
    const tn_block *block = model->blocks;
    tn_workload workload = {
        .rows = options->rows,
        .width = model->config.width,
        .columns = tn_max(block->qkv.weight->rows, block->mlp_in.weight->rows),
        .vocabulary = model->config.vocabulary,
        .heads = model->config.heads,
        .rank = model->lora.rank,
    };
    size_t arena;
    TN_TRY(plan_arena(model, device, options, &arena));
    size_t batch = tn_batch_bytes(options->rows, options->sequences, model->config.ngrams);
    *bytes =
        tn_size_sum(tn_size_sum(arena, tn_size_product(batch, model->config.has_encoder ? 2 : 1)),
                    device->backend->scratch_bytes(device, &workload));
    *bytes = tn_size_sum(*bytes, tn_model_position_bytes(model, options->rows));
    if (device->precision == TN_PRECISION_INT8)
        *bytes = tn_size_sum(*bytes, packed_bytes(model, !options->recompute));
    return TN_OK;
}

tn_status tn_runner_create(tn_model *model, const tn_runner_options *options, tn_runner **result)
{
    static atomic_uint_least64_t runners_made;
    tn_device *device = model->device;
    TN_OWNED(tn_runner) *runner = NULL;
    TN_TRY(TN_ALLOC(runner, 1));
    *runner = (tn_runner){model, *options, .serial = runners_made++};
    TN_TRY(tn_batch_create(device, options->rows, options->sequences, options->cache != NULL,
                           model->config.ngrams, &runner->batch));
    if (model->config.has_encoder)
        TN_TRY(tn_batch_allow_sources(runner->batch));
    TN_TRY(tn_tape_create(device, &runner->tape));
    if (model->gradients && !options->cache) {
        size_t arena;
        TN_TRY(plan_arena(model, device, options, &arena));
        TN_TRY(tn_tape_reserve(runner->tape, arena));
        TN_TRY(TN_DEVICE_ALLOC(device, runner->loss_total, 1));
    }
    *result = TN_TAKE(runner);
    return TN_OK;
}

void tn_runner_free(tn_runner *runner)
{
    if (!runner)
        return;
    tn_device *device = runner->model->device;
    device->backend->release(device, runner->loss_total);
    tn_tape_free(runner->tape);
    tn_batch_free(runner->batch);
    free(runner);
}

/* The kernels trust their indices, so they are checked here. */
static tn_status check_rows(const tn_runner *runner, const tn_batch *batch)
{
    const tn_config *config = &runner->model->config;
    const tn_kv_cache *cache = runner->options.cache;
    if (batch->rows == 0)
        return tn_fail(TN_ERROR_ARGUMENT, "the batch is empty");
    if (batch->max_keys > config->context)
        return tn_fail(TN_ERROR_ARGUMENT, "%zu tokens do not fit the model's context of %zu",
                       batch->max_keys, config->context);
    for (size_t row = 0; row < batch->rows; row++) {
        int32_t target = batch->host.targets[row];
        size_t id = tn_max((uint32_t)batch->host.tokens[row],
                           target == TN_NO_TARGET ? 0 : (uint32_t)target);
        if (id >= config->vocabulary)
            return tn_fail(TN_ERROR_DATA, "token %zu is not among the model's %zu", id,
                           config->vocabulary);
        if (cache && (uint32_t)batch->host.cache_rows[row] >= cache->rows)
            return tn_fail(TN_ERROR_ARGUMENT, "a sequence runs past the end of the KV cache");
    }
    return TN_OK;
}

static tn_status check_sources(const tn_runner *runner)
{
    const tn_batch *batch = runner->batch;
    const tn_kv_cache *cache = runner->options.cache;
    if (!cache)
        return check_rows(runner, batch->sources);
    for (size_t i = 0; i < batch->sequence_count; i++) {
        tn_sequence source = batch->host.cross_sequences[i];
        if ((size_t)(uint32_t)source.key_start + (uint32_t)source.key_count > cache->rows)
            return tn_fail(TN_ERROR_ARGUMENT, "a source runs past the end of the KV cache");
    }
    return TN_OK;
}

static tn_status check_and_prepare(const tn_runner *runner)
{
    TN_TRY(check_rows(runner, runner->batch));
    if (runner->batch->sources)
        TN_TRY(check_sources(runner));
    TN_TRY(
        tn_model_reach(runner->model, tn_max(runner->batch->max_keys, runner->batch->max_source)));
    tn_kv_cache *cache = runner->options.cache;
    return cache ? tn_kv_cache_prepare(cache, runner->batch) : TN_OK;
}

static tn_status check_and_upload(const tn_runner *runner)
{
    TN_TRY(check_and_prepare(runner));
    return tn_batch_upload(runner->batch);
}

/* A hash of all that a pass's backend calls depend on, so that they can be replayed (as a CUDA
 * graph). The rest is data on the device. */
static uint64_t replay_key(const tn_runner *runner, bool is_first)
{
    const tn_batch *batch = runner->batch;
    uint64_t shape[] = {
        is_first,
        batch->rows,
        batch->picked_count,
        batch->sequence_count,
        batch->max_queries,
        batch->sources ? batch->sources->rows : 0,
        batch->max_source,
        runner->model->position_tables[TN_MAIN_POSITIONS].rows}; /* they move when they grow */
    uint64_t key = runner->serial;
    for (size_t i = 0; i < TN_COUNT(shape); i++)
        key = tn_random(key, shape[i]);
    return key;
}

static tn_status zero_gradients(const tn_runner *runner)
{
    const tn_model *model = runner->model;
    tn_device *device = model->device;
    TN_TRY(device->backend->zero(device, runner->loss_total, sizeof *runner->loss_total));
    return device->backend->zero(device, model->gradients, model->flat_size * sizeof(float));
}

tn_status tn_runner_stage(tn_runner *runner, uint64_t dropout_key, float loss_scale)
{
    tn_batch *batch = runner->batch;
    if (batch->rows > 0) {
        TN_TRY(check_and_prepare(runner));
        if (runner->options.is_ragged && !batch->device->is_host)
            tn_batch_pad_training(batch, runner->options.is_dpo);
        tn_batch_prepare_training(batch, dropout_key, loss_scale);
        TN_TRY(tn_batch_upload(batch));
    }
    batch->is_staged = true;
    return TN_OK;
}

tn_status tn_run_gradients(tn_runner *runner, tn_micro_batch micro_batch)
{
    if (!runner->loss_total)
        return tn_fail(TN_ERROR_ARGUMENT, "gradients need a trainable parameter, and no KV cache");
    if (!runner->batch->is_staged)
        TN_TRY(tn_runner_stage(runner, micro_batch.dropout_key, micro_batch.loss_scale));
    runner->batch->is_staged = false;
    if (runner->batch->rows == 0)
        return micro_batch.is_first ? zero_gradients(runner) : TN_OK;
    tn_device *device = runner->model->device;
    runner->tape->watcher = micro_batch.watcher;
    gradient_work work = {runner, micro_batch.is_first, micro_batch.dpo};
    if (micro_batch.watcher.notify) /* a replay would not call it */
        return forward_and_backward(&work);
    return device->backend->repeat(device, replay_key(runner, micro_batch.is_first),
                                   forward_and_backward, &work);
}

tn_status tn_runner_loss(tn_runner *runner, double *sum)
{
    tn_device *device = runner->model->device;
    return device->backend->download(device, sum, runner->loss_total, sizeof *sum);
}

/* Before a pass, this spares us a file that was cut short; after it, results from other weights. */
static tn_status check_file(const tn_model *model)
{
    return tn_check_mapped_files(model->files, model->file_count);
}

/* The forward pass up to the head, for the picked rows alone: NULL if there are none. */
static tn_tensor *forward_to_head(const tn_runner *runner)
{
    tn_tape_begin(runner->tape, false);
    return tn_decoder(&(tn_forward){runner->model, runner->tape, runner->batch,
                                    runner->options.cache, .only_picked = true});
}

static tn_status infer(tn_runner *runner, tn_tensor **picked)
{
    TN_TRY(check_file(runner->model));
    TN_TRY(check_and_upload(runner));
    *picked = forward_to_head(runner);
    return runner->tape->status;
}

tn_status tn_run_scores(tn_runner *runner, float *losses, int32_t *best)
{
    tn_tape *tape = runner->tape;
    tn_tensor *picked;
    TN_TRY(infer(runner, &picked));
    if (!picked)
        return TN_OK;
    tn_scores scores = tn_classify(tape, picked, runner->model->head, runner->batch);
    TN_TAPE_CALL(tape, download, losses, scores.losses, picked->rows * sizeof *losses);
    if (best)
        TN_TAPE_CALL(tape, download, best, scores.best, picked->rows * sizeof *best);
    TN_TRY(tape->status);
    return check_file(runner->model);
}

tn_status tn_run_logits(tn_runner *runner, float *logits)
{
    tn_tape *tape = runner->tape;
    tn_tensor *picked;
    TN_TRY(infer(runner, &picked));
    if (!picked)
        return TN_OK;
    tn_tensor *y =
        tn_linear(tape, picked, runner->model->head, (tn_epilogue){.float_output = true});
    TN_TAPE_CALL(tape, download, logits, y->data, y->rows * y->columns * sizeof *logits);
    TN_TRY(tape->status);
    return check_file(runner->model);
}

typedef struct sampling_work {
    const tn_runner *runner;
    float *logits;
    tn_sample_args sample;
} sampling_work;

static tn_status forward_and_sample(void *state)
{
    sampling_work *work = state;
    tn_tape *tape = work->runner->tape;
    tn_tensor *picked = forward_to_head(work->runner);
    if (!picked)
        return tape->status;
    size_t stride = work->sample.stride > work->sample.vocabulary ? work->sample.stride : 0;
    tn_linear(tape, picked, work->runner->model->head,
              (tn_epilogue){.float_output = true, .logits = work->logits, .logits_stride = stride});
    work->sample.rows = picked->rows;
    TN_TAPE_CALL(tape, sample, &work->sample);
    return tape->status;
}

/* 1, 2, 4, ... 32, 64, 96, ... */
static size_t padded_size(size_t sequences)
{
    size_t step = 1;
    while (step < tn_min(sequences, 32))
        step *= 2;
    return tn_round_up(sequences, step);
}

/* Tokens, positions, lengths, page tables and draws are all data on the device. What is left to
 * differ between decode steps is the batch's size, and where the cache lies as it grows. */
static tn_status replay_decoding(sampling_work *work)
{
    const tn_runner *runner = work->runner;
    const tn_kv_cache *cache = runner->options.cache;
    tn_batch *batch = runner->batch;
    size_t size = tn_min(padded_size(batch->rows), batch->sequence_capacity);
    TN_TRY(tn_batch_pad_decoding(batch, size, tn_kv_cache_filler_row(cache)));
    batch->max_keys = batch->max_source = runner->model->config.context;
    TN_TRY(tn_batch_upload(batch));
    uint64_t key = replay_key(runner, false);
    for (size_t i = 0; i < cache->pool_count; i++)
        key = tn_random(key, cache->pools[i].capacity);
    return batch->device->backend->repeat(batch->device, key, forward_and_sample, work);
}

tn_status tn_run_sampling(tn_runner *runner, float *logits, tn_sample_args sample)
{
    const tn_batch *batch = runner->batch;
    sampling_work work = {runner, logits, sample};
    TN_TRY(check_file(runner->model));
    TN_TRY(check_and_prepare(runner));
    if (!batch->device->is_host && batch->picked_count == batch->rows) {
        TN_TRY(replay_decoding(&work));
    } else {
        TN_TRY(tn_batch_upload(batch));
        TN_TRY(forward_and_sample(&work));
    }
    return check_file(runner->model);
}

tn_status tn_run_encoder(tn_runner *runner)
{
    const tn_batch *sources = runner->batch->sources;
    if (!sources || !runner->options.cache)
        return tn_fail(TN_ERROR_ARGUMENT, "encoding needs a model with an encoder, and a cache");
    TN_TRY(check_rows(runner, sources));
    TN_TRY(tn_model_reach(runner->model, sources->max_keys));
    TN_TRY(tn_kv_cache_prepare(runner->options.cache, sources));
    TN_TRY(tn_batch_upload(sources));
    tn_tape_begin(runner->tape, false);
    tn_cache_sources(
        &(tn_forward){runner->model, runner->tape, runner->batch, runner->options.cache});
    return runner->tape->status;
}
