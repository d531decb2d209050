/* The cases for the gradient's norm and for the optimizers. */
#include "ops/trial.h"

typedef struct sum_case {
    case_head head;
    size_t count;
    double last; /* the last of the values */
} sum_case;

static const sum_case sum_cases[] = {
    CASE(0, 1, 3),        CASE(QUICK | REPEAT, 259, 3), CASE(QUICK | MISALIGNED, 64, 3),
    CASE(QUICK, 17, NAN), CASE(0, 4096, NAN),           CASE(0, 4099, -INFINITY),
    CASE(0, 300001, 30),  CASE(LARGE, 124439808, 1000),
};

typedef struct sum_args {
    buffer *total, *values;
} sum_args;

static tn_status sum_squares(void *state)
{
    const call *c = state;
    const sum_args *args = c->args;
    return c->backend->sum_squares(c->device, args->total->device, args->values->device,
                                   args->values->count);
}

static void run_sum_squares(trial *t, const void *a_case)
{
    const sum_case *c = a_case;
    buffer *total = updated(t, "total", AS_DOUBLE, 1, 1);
    buffer *values = input(t, "values", AS_F32, c->count, 1);
    values->values[c->count - 1] = c->last;
    launch(t, sum_squares, &(sum_args){total, values}, NULL);
    total->values[0] += reference_dot(values->values, values->values, c->count);
    judge(t);
}

OPERATION(sum_squares, run_sum_squares, sum_cases);

enum {
    CLIPPED = OWN_FLAG,
    UNDER_CLIP = OWN_FLAG << 1, /* clipping is on, but the norm is below the limit */
    DECAY = OWN_FLAG << 2,
    FIRST_STEP = OWN_FLAG << 3, /* no moments yet, and gradients from 0 to about epsilon */
};

typedef struct update_case {
    case_head head;
    tn_optimizer_kind kind;
    size_t count;
} update_case;

static const update_case update_cases[] = {
    CASE(QUICK | CLIPPED | DECAY | REPEAT, TN_ADAMW, 259),
    CASE(QUICK | UNDER_CLIP | DECAY | MISALIGNED, TN_ADAM, 64),
    CASE(QUICK | CLIPPED | DECAY, TN_SGD, 130),
    CASE(QUICK | FIRST_STEP, TN_ADAMW, 64),
    CASE(DECAY, TN_ADAMW, 1),
    CASE(UNDER_CLIP | DECAY, TN_ADAMW, 70001),
    CASE(CLIPPED | MISALIGNED, TN_ADAMW, 4096),
    CASE(CLIPPED | DECAY, TN_ADAM, 4099),
    CASE(FIRST_STEP | UNDER_CLIP, TN_ADAM, 300),
    CASE(MISALIGNED, TN_SGD, 4099),
    CASE(LARGE | CLIPPED | DECAY, TN_ADAMW, 20000003),
};

static tn_status update(void *state)
{
    const call *c = state;
    return c->backend->update(c->device, c->args);
}

/* Exactly, and from the weights that the device itself computed. */
static void expect_rounded(const buffer *rounded, const buffer *weights)
{
    for (size_t i = 0; i < rounded->count; i++) {
        if (rounded->values[i] != round_to_bf16(weights->values[i])) {
            tap_fail("rounded: [%zu] is %.9g for %.9g", i, rounded->values[i], weights->values[i]);
            return;
        }
    }
}

/* They differ in each round, so that a replay which kept the old ones would show. */
static tn_step_scalars choose_step(trial *t, float rate, int step,
                                   const tn_step_scalars **on_device)
{
    tn_step_scalars scalars = {rate / (float)(1 + t->round), 1 - pow(0.9, step + t->round),
                               1 - pow(0.95, step + t->round)};
    buffer *b = input(t, "step", AS_F32, 3, 0);
    b->values[0] = scalars.rate;
    b->values[1] = scalars.correction1;
    b->values[2] = scalars.correction2;
    *on_device = b->device;
    return scalars;
}

/* The rate and the decay are large, so that an error in a step is not lost in the weights. */
static void run_update(trial *t, const void *a_case)
{
    const update_case *c = a_case;
    bool first_step = has(t, FIRST_STEP);
    buffer *weights = updated(t, "weights", AS_F32, c->count, 0.1);
    buffer *first = updated(t, "first", AS_F32, c->count, first_step ? 0 : 0.03);
    buffer *second = updated(t, "second", AS_F32, c->kind == TN_SGD ? 0 : c->count, 0.001);
    buffer *slope = input(t, "gradient", AS_F32, c->count, first_step ? 1e-8 : 0.1);
    buffer *squared_norm = input(t, "squared norm", AS_DOUBLE, 1, 1);
    buffer *rounded =
        output(t, "rounded", AS_BF16, t->device->weight_type == TN_BF16 ? c->count : 0);
    squared_norm->values[0] += 9;
    for (size_t i = 0; i < second->count; i++)
        second->values[i] = first_step ? 0 : second->values[i] + 0.002;
    if (first_step)
        slope->values[0] = 0;

    tn_update_args args = {
        .weights = weights->device,
        .rounded = rounded->device,
        .first = first->device,
        .second = second->device,
        .gradient = slope->device,
        .squared_norm = squared_norm->device,
        .kind = c->kind,
        .decay = has(t, DECAY) ? 0.3f : 0,
        .clip = has(t, CLIPPED) ? 1.5f : has(t, UNDER_CLIP) * 10.0f,
        .beta1 = 0.9f,
        .beta2 = 0.95f,
        .epsilon = 1e-8f,
        .count = c->count,
    };
    tn_step_scalars step = choose_step(t, 0.05f, first_step ? 1 : 7, &args.step);
    launch(t, update, &args, NULL);
    update_tensors values = {weights->values, first->values, second->values, slope->values, step};
    reference_update(&args, &values, squared_norm->values[0]);
    for (size_t i = 0; i < rounded->count; i++)
        rounded->values[i] = weights->values[i];
    judge(t);
    if (!t->failed)
        expect_rounded(rounded, weights);
}

OPERATION(update, run_update, update_cases);

enum {
    NO_GRADIENT = OWN_FLAG << 4, /* nor momentum */
    MOST_SHAPES = 4,
    MOST_MATRICES = 67,
};

typedef struct muon_case {
    case_head head;
    size_t sides[2 * MOST_SHAPES]; /* rows and columns by turns */
    size_t copies;                 /* of each, if more than one */
} muon_case;

static const muon_case muon_cases[] = {
    CASE(QUICK | CLIPPED | DECAY | REPEAT, {24, 8, 8, 8, 5, 19}),
    CASE(QUICK | MISALIGNED | UNDER_CLIP, {35, 33}),
    CASE(QUICK | CLIPPED | REPEAT, {19, 5, 5, 19}, .copies = 3),
    CASE(DECAY, {3, 2}, .copies = 67),
    CASE(DECAY, {150, 70, 70, 129}, .copies = 3),
    CASE(DECAY, {1, 1, 1, 7, 7, 1, 2, 3}),
    CASE(NO_GRADIENT | DECAY, {6, 9}),
    CASE(FIRST_STEP, {32, 96, 96, 32}),
    CASE(CLIPPED, {67, 130, 131, 66}),
    CASE(DECAY, {9, 700, 600, 10}),
    CASE(LARGE | DECAY, {290, 600, 768, 256}, .copies = 2),
};

static tn_status muon(void *state)
{
    const call *c = state;
    return c->backend->muon(c->device, c->args);
}

/* The weights are small beside the step. Five steps multiply an error along a small singular value
 * by up to 3.4445^5, and one along a large value by about 3 each, hence the tolerances. */
static void run_muon(trial *t, const void *a_case)
{
    const muon_case *c = a_case;
    tn_muon_matrix matrices[MOST_MATRICES];
    size_t count = 0, size = 0;
    for (size_t i = 0; i < MOST_SHAPES && c->sides[2 * i]; i++) {
        for (size_t copy = 0; copy == 0 || copy < c->copies; copy++) {
            matrices[count++] =
                (tn_muon_matrix){size, size + 3, c->sides[2 * i], c->sides[2 * i + 1]};
            size += c->sides[2 * i] * c->sides[2 * i + 1];
        }
    }
    bool is_still = has(t, NO_GRADIENT);
    buffer *weights = updated(t, "weights", AS_F32, size, 0.02);
    buffer *momentum =
        updated(t, "momentum", AS_F32, size + 3, is_still || has(t, FIRST_STEP) ? 0 : 0.03);
    buffer *slope = input(t, "gradient", AS_F32, size, is_still ? 0 : 0.1);
    buffer *squared_norm = input(t, "squared norm", AS_DOUBLE, 1, 1);
    buffer *rounded = output(t, "rounded", AS_BF16, t->device->weight_type == TN_BF16 ? size : 0);
    squared_norm->values[0] += 9;
    tn_muon_args args = {
        .weights = weights->device,
        .rounded = rounded->device,
        .momentum = momentum->device,
        .gradient = slope->device,
        .squared_norm = squared_norm->device,
        .decay = has(t, DECAY) ? 0.9f : 0,
        .clip = has(t, CLIPPED) ? 1.5f : has(t, UNDER_CLIP) * 10.0f,
        .beta = 0.9f,
        .matrices = matrices,
        .count = count,
    };
    tn_step_scalars step = choose_step(t, 0.5f, 1, &args.step);
    launch(t, muon, &args, NULL);
    update_tensors values = {weights->values, momentum->values, NULL, slope->values, step};
    if (t->checking)
        reference_muon(&args, &values, squared_norm->values[0]);
    for (size_t i = 0; i < rounded->count; i++)
        rounded->values[i] = ANY_VALUE;
    weights->tolerance = t->device->precision == TN_PRECISION_BF16 ? 0.1 : 1e-4;
    judge(t);
    if (!t->failed)
        expect_rounded(rounded, weights);
}

OPERATION(muon, run_muon, muon_cases);
