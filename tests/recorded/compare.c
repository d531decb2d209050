/* usage: compare CHECKPOINT ANSWERS [DEVICE]
 *
 * Holds a model's logits and gradients, in fp32, to those that PyTorch found. ANSWERS
 * is a safetensors file of
 *
 *     ids              I32 [sequences, tokens + 1]: inputs, each the target of the one before
 *     sources          I32 [sequences, tokens], for an encoder-decoder
 *     logits           F32 [inputs, vocabulary]
 *     gradient.NAME    F32, of the mean loss, for each parameter
 *
 * A row of ids or sources may end early, with -1. The metadata may give the loss's "smoothing".
 * Prints a line for each of those that is off, and fails if any is. */
#include "base/memory.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/safetensors.h"
#include "model/runner.h"

#include <math.h>
#include <stdio.h>

static const double TOLERANCE = 1e-4; /* of the tensor's largest magnitude */

static tn_status compare(const tn_safetensors *answers, const char *name, const float *ours,
                         size_t count, bool *agrees)
{
    const tn_stored_tensor *stored = tn_safetensors_find(answers, name);
    if (!stored || strcmp(stored->type, "F32") != 0 || stored->bytes.size != count * sizeof *ours)
        return tn_fail(TN_ERROR_DATA, "%s: no %s of %zu floats", answers->path, name, count);
    const float *theirs = (const float *)stored->bytes.data;
    double largest = 0, error = 0;
    for (size_t i = 0; i < count; i++) {
        largest = fmax(largest, fabsf(theirs[i]));
        error = isnan(ours[i]) ? INFINITY : fmax(error, fabsf(ours[i] - theirs[i]));
    }
    if (error > TOLERANCE * largest) {
        (void)fprintf(stderr, "%s: off by %.3g, where the largest is %.3g\n", name, error, largest);
        *agrees = false;
    }
    return TN_OK;
}

static tn_status find_ids(const tn_safetensors *answers, const char *name,
                          const tn_stored_tensor **ids)
{
    *ids = tn_safetensors_find(answers, name);
    if (!*ids || strcmp((*ids)->type, "I32") != 0 || (*ids)->shape.rank != 2)
        return tn_fail(TN_ERROR_DATA, "%s: no matrix of %s", answers->path, name);
    return TN_OK;
}

static const int32_t *row_of(const tn_stored_tensor *ids, size_t index, size_t *length)
{
    const int32_t *row = (const int32_t *)ids->bytes.data + index * ids->shape.sizes[1];
    *length = 0;
    while (*length < ids->shape.sizes[1] && row[*length] >= 0)
        ++*length;
    return row;
}

static tn_status fill_batch(tn_batch *batch, const tn_stored_tensor *ids,
                            const tn_stored_tensor *sources)
{
    tn_batch_clear(batch);
    for (size_t i = 0; i < ids->shape.sizes[0]; i++) {
        size_t length;
        const int32_t *row = row_of(ids, i, &length);
        tn_example example = {(const uint32_t *)row, row + 1, length - 1};
        if (sources)
            example.source = (const uint32_t *)row_of(sources, i, &example.source_count);
        TN_TRY(tn_batch_add(batch, &example));
    }
    return TN_OK;
}

static tn_status compare_model(tn_model *model, const tn_safetensors *answers, bool *agrees)
{
    const tn_stored_tensor *ids, *sources = NULL;
    TN_TRY(find_ids(answers, "ids", &ids));
    if (model->config.has_encoder)
        TN_TRY(find_ids(answers, "sources", &sources));
    const char *smoothing = tn_safetensors_text(answers, "smoothing");
    size_t sequences = ids->shape.sizes[0];
    tn_runner_options options = {sequences * model->config.context, sequences,
                                 .smoothing = smoothing ? strtof(smoothing, NULL) : 0};
    TN_OWNED(tn_runner) *runner = NULL;
    TN_TRY(tn_runner_create(model, &options, &runner));
    TN_TRY(fill_batch(runner->batch, ids, sources));

    size_t rows = runner->batch->rows;
    size_t logit_count = rows * model->config.vocabulary;
    TN_FREED float *logits = NULL;
    TN_TRY(TN_ALLOC(logits, logit_count));
    TN_TRY(tn_run_logits(runner, logits));
    TN_TRY(compare(answers, "logits", logits, logit_count, agrees));

    TN_TRY(tn_run_gradients(runner, (tn_micro_batch){0, 1 / (float)rows, true}));
    tn_device *device = model->device;
    for (size_t i = 0; i < model->parameter_count; i++) {
        const tn_parameter *parameter = &model->parameters[i];
        char name[sizeof "gradient." + sizeof parameter->name];
        (void)snprintf(name, sizeof name, "gradient.%s", parameter->name);
        size_t count = tn_parameter_size(parameter);
        TN_FREED float *gradient = NULL;
        TN_TRY(TN_ALLOC(gradient, count));
        TN_TRY(device->backend->download(device, gradient, parameter->gradient,
                                         count * sizeof *gradient));
        TN_TRY(compare(answers, name, gradient, count, agrees));
    }
    return TN_OK;
}

static tn_status compare_files(const char *checkpoint_path, const char *answers_path,
                               const char *device_name, bool *agrees)
{
    TN_OWNED(tn_checkpoint) *checkpoint = NULL;
    TN_OWNED(tn_safetensors) *answers = NULL;
    TN_OWNED(tn_device) *device = NULL;
    TN_OWNED(tn_model) *model = NULL;
    TN_TRY(tn_checkpoint_open(checkpoint_path, &checkpoint));
    TN_TRY(tn_checkpoint_verify(checkpoint));
    TN_TRY(tn_safetensors_open(answers_path, &answers));
    TN_TRY(tn_device_open(&(tn_device_request){device_name, TN_PRECISION_FP32}, &device));
    TN_TRY(tn_model_create(tn_checkpoint_config(checkpoint), &model));
    TN_TRY(tn_model_place(model, device));
    TN_TRY(tn_checkpoint_load_weights(checkpoint, model));
    return compare_model(model, answers, agrees);
}

int main(int argc, char **argv)
{
    if (argc != 3 && argc != 4) {
        (void)fputs("usage: compare CHECKPOINT ANSWERS [DEVICE]\n", stderr);
        return 2;
    }
    bool agrees = true;
    if (compare_files(argv[1], argv[2], argc == 4 ? argv[3] : "cpu", &agrees) == TN_OK)
        return !agrees;
    (void)fprintf(stderr, "compare: %s\n", tn_error_message());
    return 1;
}
