/* Optimizer state, and each parameter group's learning rate and weight decay. */
#include "train/optimizer.h"

#include "base/memory.h"
#include "base/random.h"
#include "base/size.h"

#include <math.h>
#include <stdatomic.h>

static const float ADAM_EPSILON = 1e-8f;

static size_t count_moments(tn_optimizer_kind kind)
{
    return kind == TN_SGD ? 1 : 2;
}

static const tn_range NO_GAP = {0};

/* The part of the flat layout that does without moment `index`. */
static tn_range moment_gap(const tn_model *model, tn_optimizer_kind kind, size_t index)
{
    return kind == TN_MUON && index == 1 ? model->groups[TN_GROUP_MATRIX] : NO_GAP;
}

size_t tn_optimizer_bytes(const tn_model *model, tn_optimizer_kind kind, tn_ranges owned)
{
    size_t count = 0;
    for (size_t i = 0; i < count_moments(kind); i++)
        count = tn_size_sum(count, tn_packed_size(owned, moment_gap(model, kind, i)));
    return tn_size_product(count, sizeof(float));
}

static int compare_shapes(const void *left, const void *right)
{
    const tn_muon_matrix *a = left, *b = right;
    if (a->rows != b->rows)
        return a->rows < b->rows ? -1 : 1;
    if (a->columns != b->columns)
        return a->columns < b->columns ? -1 : 1;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

/* Lists by shape the blocks' matrices that begin in `ranges`, and counts them. */
static size_t list_matrices(const tn_model *model, tn_ranges ranges, tn_ranges owned,
                            tn_muon_matrix *matrices)
{
    size_t count = 0, size = tn_packed_size(ranges, NO_GAP);
    for (size_t i = 0; i < model->parameter_count; i++) {
        const tn_parameter *parameter = &model->parameters[i];
        if (parameter->trains && parameter->group == TN_GROUP_MATRIX &&
            tn_packed_offset(ranges, NO_GAP, parameter->offset) < size)
            matrices[count++] = (tn_muon_matrix){parameter->offset,
                                                 tn_packed_offset(owned, NO_GAP, parameter->offset),
                                                 parameter->rows, parameter->columns};
    }
    qsort(matrices, count, sizeof *matrices, compare_shapes);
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
    static atomic_uint_least64_t optimizers_made;
    *optimizer = (tn_optimizer){.model = model,
                                .recipe = recipe,
                                .owned = owned,
                                .moments = {{"first_moment"}, {"second_moment"}},
                                .moment_count = count_moments(recipe->optimizer),
                                .serial = ~optimizers_made++}; /* runners count up */
    for (size_t i = 0; i < optimizer->moment_count; i++) {
        tn_state *moment = &optimizer->moments[i];
        moment->gap = moment_gap(model, recipe->optimizer, i);
        moment->is_closed_up = true;
        TN_TRY(TN_DEVICE_ALLOC(model->device, moment->values, tn_packed_size(owned, moment->gap)));
    }
    TN_TRY(TN_DEVICE_ALLOC(model->device, optimizer->scalars, TN_GROUP_COUNT));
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
    device->backend->release(device, optimizer->scalars);
    free(optimizer->matrices);
    *optimizer = (tn_optimizer){0};
}

/* What the backend may replay, as a CUDA graph. */
typedef struct optimizer_work {
    const tn_optimizer *optimizer;
    tn_ranges ranges;
    const float *measured; /* NULL for an update */
} optimizer_work;

static tn_status repeat(tn_status (*run)(void *), optimizer_work work)
{
    uint64_t key = tn_random(work.optimizer->serial, (uintptr_t)work.measured);
    for (size_t i = 0; i < work.ranges.count; i++)
        key = tn_random(tn_random(key, work.ranges.items[i].start), work.ranges.items[i].count);
    tn_device *device = work.optimizer->model->device;
    return device->backend->repeat(device, key, run, &work);
}

static tn_status measure(void *state)
{
    const optimizer_work *work = state;
    tn_device *device = work->optimizer->model->device;
    double *total = work->optimizer->squared_norm;
    TN_TRY(device->backend->zero(device, total, sizeof *total));
    for (size_t i = 0; i < work->ranges.count; i++) {
        tn_range range = work->ranges.items[i];
        TN_TRY(
            device->backend->sum_squares(device, total, work->measured + range.start, range.count));
    }
    return TN_OK;
}

tn_status tn_optimizer_measure(tn_optimizer *optimizer, const float *values, tn_ranges ranges)
{
    return repeat(measure, (optimizer_work){optimizer, ranges, values});
}

tn_status tn_optimizer_norm(const tn_optimizer *optimizer, double *norm)
{
    tn_device *device = optimizer->model->device;
    TN_TRY(device->backend->download(device, norm, optimizer->squared_norm, sizeof *norm));
    *norm = sqrt(*norm);
    return TN_OK;
}

static tn_status update_by_muon(const tn_optimizer *optimizer, tn_ranges ranges)
{
    const tn_recipe *recipe = optimizer->recipe;
    tn_model *model = optimizer->model;
    tn_muon_args args = {
        .weights = model->weights,
        .momentum = optimizer->moments[0].values,
        .rounded = model->rounded,
        .gradient = model->gradients,
        .squared_norm = optimizer->squared_norm,
        .step = &optimizer->scalars[TN_GROUP_MATRIX],
        .decay = (float)recipe->weight_decay,
        .clip = (float)recipe->clip,
        .beta = (float)recipe->momentum,
        .matrices = optimizer->matrices,
        .count = list_matrices(model, ranges, optimizer->owned, optimizer->matrices),
    };
    return args.count ? model->device->backend->muon(model->device, &args) : TN_OK;
}

static bool is_muons(const tn_recipe *recipe, tn_group group)
{
    return recipe->optimizer == TN_MUON && group == TN_GROUP_MATRIX;
}

static float *moment_at(const tn_optimizer *optimizer, size_t index, size_t offset)
{
    const tn_state *moment = &optimizer->moments[index];
    return moment->values + tn_packed_offset(optimizer->owned, moment->gap, offset);
}

/* Updates the intersection of `range` and `group`. */
static tn_status update_group(const tn_optimizer *optimizer, tn_group group, tn_range range)
{
    const tn_recipe *recipe = optimizer->recipe;
    tn_model *model = optimizer->model;
    range = tn_intersection(range, model->groups[group]);
    if (range.count == 0 || is_muons(recipe, group))
        return TN_OK;

    bool is_sgd = recipe->optimizer == TN_SGD;
    tn_update_args args = {
        .weights = model->weights + range.start,
        .rounded = model->rounded ? model->rounded + range.start : NULL,
        .first = moment_at(optimizer, 0, range.start),
        .second = is_sgd ? NULL : moment_at(optimizer, 1, range.start),
        .gradient = model->gradients + range.start,
        .squared_norm = optimizer->squared_norm,
        .step = &optimizer->scalars[group],
        .kind = recipe->optimizer == TN_MUON ? TN_ADAMW : recipe->optimizer,
        .decay = group == TN_GROUP_VECTOR ? 0 : (float)recipe->weight_decay,
        .clip = (float)recipe->clip,
        .beta1 = (float)(is_sgd ? recipe->momentum : recipe->beta1),
        .beta2 = (float)recipe->beta2,
        .epsilon = ADAM_EPSILON,
        .count = range.count,
    };
    return model->device->backend->update(model->device, &args);
}

static tn_status update(void *state)
{
    const optimizer_work *work = state;
    const tn_optimizer *optimizer = work->optimizer;
    for (size_t i = 0; i < work->ranges.count; i++)
        for (tn_group group = 0; group < TN_GROUP_COUNT; group++)
            TN_TRY(update_group(optimizer, group, work->ranges.items[i]));
    return optimizer->recipe->optimizer == TN_MUON ? update_by_muon(optimizer, work->ranges)
                                                   : TN_OK;
}

static double peak_rate(const tn_recipe *recipe, tn_group group)
{
    if (is_muons(recipe, group))
        return recipe->muon_lr;
    return group == TN_GROUP_EMBEDDING ? recipe->embed_lr : recipe->lr;
}

tn_status tn_optimizer_update(tn_optimizer *optimizer, tn_ranges ranges, uint64_t step,
                              double lr_scale)
{
    const tn_recipe *recipe = optimizer->recipe;
    tn_device *device = optimizer->model->device;
    tn_step_scalars scalars[TN_GROUP_COUNT];
    for (tn_group group = 0; group < TN_GROUP_COUNT; group++)
        scalars[group] = (tn_step_scalars){(float)(lr_scale * peak_rate(recipe, group)),
                                           (float)(1 - pow(recipe->beta1, (double)step)),
                                           (float)(1 - pow(recipe->beta2, (double)step))};
    TN_TRY(device->backend->upload(device, optimizer->scalars, scalars, sizeof scalars));
    return repeat(update, (optimizer_work){optimizer, ranges});
}
