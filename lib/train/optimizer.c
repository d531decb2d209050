/* Optimizer state, and each parameter group's learning rate and weight decay. */
#include "train/optimizer.h"

#include "base/memory.h"
#include "base/size.h"

#include <math.h>

static const float ADAM_EPSILON = 1e-8f;

static size_t count_moments(tn_optimizer_kind kind)
{
    return kind == TN_SGD ? 1 : 2;
}

size_t tn_optimizer_bytes(tn_optimizer_kind kind, tn_ranges owned)
{
    return tn_size_product(tn_packed_size(owned), count_moments(kind) * sizeof(float));
}

/* Lists the blocks' matrices that begin in `ranges`, and counts them. */
static size_t list_matrices(const tn_model *model, tn_ranges ranges, tn_ranges owned,
                            tn_muon_matrix *matrices)
{
    size_t count = 0;
    for (size_t i = 0; i < model->parameter_count; i++) {
        const tn_parameter *parameter = &model->parameters[i];
        if (parameter->trains && parameter->group == TN_GROUP_MATRIX &&
            tn_packed_offset(ranges, parameter->offset) < tn_packed_size(ranges))
            matrices[count++] =
                (tn_muon_matrix){parameter->offset, tn_packed_offset(owned, parameter->offset),
                                 parameter->rows, parameter->columns};
    }
    return count;
}

tn_status tn_optimizer_scratch(const tn_model *model, tn_optimizer_kind kind, tn_device *device,
                               size_t *bytes)
{
    *bytes = 0;
    if (kind != TN_MUON)
        return TN_OK;
    TN_FREED tn_muon_matrix *matrices = NULL;
    TN_TRY(TN_ALLOC(matrices, model->parameter_count));
    tn_ranges all = {&model->groups[TN_GROUP_MATRIX], 1};
    tn_muon_args args = {.matrices = matrices, .count = list_matrices(model, all, all, matrices)};
    *bytes = device->backend->muon_bytes(device, &args);
    return TN_OK;
}

tn_status tn_optimizer_open(tn_optimizer *optimizer, tn_model *model, const tn_recipe *recipe,
                            tn_ranges owned)
{
    *optimizer = (tn_optimizer){.model = model,
                                .recipe = recipe,
                                .owned = owned,
                                .moments = {{"first_moment"}, {"second_moment"}},
                                .moment_count = count_moments(recipe->optimizer)};
    for (size_t i = 0; i < optimizer->moment_count; i++)
        TN_TRY(TN_DEVICE_ALLOC(model->device, optimizer->moments[i].values, tn_packed_size(owned)));
    TN_TRY(TN_ALLOC(optimizer->matrices, model->parameter_count));
    return TN_DEVICE_ALLOC(model->device, optimizer->squared_norm, 1);
}

void tn_optimizer_release(tn_optimizer *optimizer)
{
    if (!optimizer->model)
        return;
    tn_device *device = optimizer->model->device;
    for (size_t i = 0; i < optimizer->moment_count; i++)
        device->backend->release(device, optimizer->moments[i].values);
    device->backend->release(device, optimizer->squared_norm);
    free(optimizer->matrices);
    *optimizer = (tn_optimizer){0};
}

tn_status tn_optimizer_measure(tn_optimizer *optimizer, const float *values, tn_ranges ranges)
{
    tn_device *device = optimizer->model->device;
    TN_TRY(device->backend->zero(device, optimizer->squared_norm, sizeof(double)));
    for (size_t i = 0; i < ranges.count; i++)
        TN_TRY(device->backend->sum_squares(device, optimizer->squared_norm,
                                            values + ranges.items[i].start, ranges.items[i].count));
    return TN_OK;
}

tn_status tn_optimizer_norm(const tn_optimizer *optimizer, double *norm)
{
    tn_device *device = optimizer->model->device;
    TN_TRY(device->backend->download(device, norm, optimizer->squared_norm, sizeof *norm));
    *norm = sqrt(*norm);
    return TN_OK;
}

static tn_status update_by_muon(const tn_optimizer *optimizer, tn_ranges ranges, double lr_scale)
{
    const tn_recipe *recipe = optimizer->recipe;
    tn_model *model = optimizer->model;
    tn_muon_args args = {
        .weights = model->weights,
        .momentum = optimizer->moments[0].values,
        .rounded = model->rounded,
        .gradient = model->gradients,
        .squared_norm = optimizer->squared_norm,
        .rate = (float)(lr_scale * recipe->muon_lr),
        .decay = (float)recipe->weight_decay,
        .clip = (float)recipe->clip,
        .beta = (float)recipe->momentum,
        .matrices = optimizer->matrices,
        .count = list_matrices(model, ranges, optimizer->owned, optimizer->matrices),
    };
    return args.count ? model->device->backend->muon(model->device, &args) : TN_OK;
}

/* Updates the intersection of `range` and `group`. */
static tn_status update_group(const tn_optimizer *optimizer, tn_group group, tn_range range,
                              uint64_t step, double lr_scale)
{
    const tn_recipe *recipe = optimizer->recipe;
    tn_model *model = optimizer->model;
    tn_range whole = model->groups[group];
    size_t start = tn_max(range.start, whole.start);
    size_t end = tn_min(range.start + range.count, whole.start + whole.count);
    if (start >= end || (recipe->optimizer == TN_MUON && group == TN_GROUP_MATRIX))
        return TN_OK;

    size_t packed = tn_packed_offset(optimizer->owned, start);
    bool is_sgd = recipe->optimizer == TN_SGD;
    tn_update_args args = {
        .weights = model->weights + start,
        .rounded = model->rounded ? model->rounded + start : NULL,
        .first = optimizer->moments[0].values + packed,
        .second = is_sgd ? NULL : optimizer->moments[1].values + packed,
        .gradient = model->gradients + start,
        .squared_norm = optimizer->squared_norm,
        .kind = recipe->optimizer == TN_MUON ? TN_ADAMW : recipe->optimizer,
        .rate = (float)(lr_scale * (group == TN_GROUP_EMBEDDING ? recipe->embed_lr : recipe->lr)),
        .decay = group == TN_GROUP_VECTOR ? 0 : (float)recipe->weight_decay,
        .clip = (float)recipe->clip,
        .beta1 = (float)(is_sgd ? recipe->momentum : recipe->beta1),
        .beta2 = (float)recipe->beta2,
        .epsilon = ADAM_EPSILON,
        .correction1 = (float)(1 - pow(recipe->beta1, (double)step)),
        .correction2 = (float)(1 - pow(recipe->beta2, (double)step)),
        .count = end - start,
    };
    return model->device->backend->update(model->device, &args);
}

tn_status tn_optimizer_update(tn_optimizer *optimizer, tn_ranges ranges, uint64_t step,
                              double lr_scale)
{
    for (size_t i = 0; i < ranges.count; i++)
        for (tn_group group = 0; group < TN_GROUP_COUNT; group++)
            TN_TRY(update_group(optimizer, group, ranges.items[i], step, lr_scale));
    return optimizer->recipe->optimizer == TN_MUON ? update_by_muon(optimizer, ranges, lr_scale)
                                                   : TN_OK;
}
