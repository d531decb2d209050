/* The cases for the classifier and its loss. */
#include "ops/trial.h"

enum {
    SMOOTHED = OWN_FLAG,
    SOME_TARGETS = OWN_FLAG << 1,
    NO_TARGETS = OWN_FLAG << 2,
    NO_TOTAL = OWN_FLAG << 3,
    BEST = OWN_FLAG << 4,
    TIES = OWN_FLAG << 5,         /* small integers, so that many logits are exactly equal */
    LOW_LOGITS = OWN_FLAG << 6,   /* near -100, as GPT-2's are */
    NOT_A_NUMBER = OWN_FLAG << 7, /* in the first row of x */
    PERIODIC = OWN_FLAG << 8,     /* the rows repeat, so that the reference can afford very many */
    MANY_LEVELS = OWN_FLAG << 9,  /* rows' logits, and parts of a row's, lie far apart */
    LIKELY = OWN_FLAG << 10,      /* the bias gives each target a probability near 0.999 */
    ROW_WEIGHTS = OWN_FLAG << 11,
};

enum {
    PERIOD = 31
};

typedef struct classifier_case {
    case_head head;
    size_t rows, width, vocabulary;
} classifier_case;

static const classifier_case cases[] = {
    CASE(QUICK | SOME_TARGETS | BIAS | SMOOTHED, 5, 30, 259),
    CASE(QUICK | ADD_WEIGHT | REPEAT | SOME_TARGETS, 8, 16, 64),
    CASE(QUICK | BIAS | ADD_BIAS | NO_TOTAL | MISALIGNED, 3, 8, 32),
    CASE(QUICK | BIAS | ROW_WEIGHTS, 5, 8, 17),
    CASE(QUICK | BIAS | NO_TARGETS, 3, 8, 17),
    CASE(QUICK | BIAS | FROZEN_BIAS | NOT_A_NUMBER, 3, 8, 17),
    CASE(QUICK | BIAS | FROZEN_WEIGHT, 3, 8, 17),
    CASE(QUICK | BIAS | FROZEN_X, 3, 8, 17),
    CASE(QUICK | FROZEN_WEIGHT | Q8_WEIGHTS, 3, 32, 17),
    CASE(QUICK | FORWARD | BEST | LOW_LOGITS | SOME_TARGETS, 5, 32, 259),
    CASE(QUICK | FORWARD | BEST | TIES | NO_TOTAL, 5, 3, 259),
    CASE(QUICK | FORWARD | LOW_LOGITS, 2, 3, 2100), /* a row takes several warps on a GPU */
    CASE(QUICK | FORWARD | F16_WEIGHTS | BIAS, 3, 30, 65),
    CASE(QUICK | FORWARD | BF16_WEIGHTS | SMOOTHED, 3, 30, 65),

    CASE(BIAS, 1, 1, 2),
    CASE(0, 1, 200, 259),
    CASE(BIAS | ADD_ALL | SOME_TARGETS, 300, 30, 259),
    CASE(SMOOTHED | MISALIGNED, 130, 96, 65),
    CASE(BIAS | SMOOTHED | SOME_TARGETS, 65, 30, 3001),
    CASE(ADD_WEIGHT, 128, 64, 512),
    CASE(BIAS, 17, 531, 130),
    CASE(BIAS | SOME_TARGETS | PERIODIC, 2100, 16, 65),
    CASE(SOME_TARGETS | PERIODIC | ADD_WEIGHT, 300, 8, 5000),
    CASE(BIAS, 3, 3, 70001),
    CASE(BIAS | NO_TARGETS | ADD_ALL, 130, 30, 259),
    CASE(NO_TARGETS, 130, 32, 256),
    CASE(LOW_LOGITS | SMOOTHED, 17, 30, 259),
    CASE(NOT_A_NUMBER, 17, 32, 1100),
    CASE(BIAS | SOME_TARGETS | ADD_ALL, 200, 96, 259),
    CASE(BIAS | LOW_LOGITS, 33, 128, 500),
    CASE(TIES, 40, 104, 130),
    CASE(MANY_LEVELS | BIAS | SOME_TARGETS, 256, 8, 770),
    CASE(MANY_LEVELS | SMOOTHED, 256, 8, 770),
    CASE(LIKELY | BIAS, 17, 30, 259),
    CASE(ROW_WEIGHTS | BIAS | SOME_TARGETS | PERIODIC, 2100, 16, 65),
    CASE(ROW_WEIGHTS | FROZEN_WEIGHT, 130, 96, 600),

    CASE(FROZEN_X | SOME_TARGETS | PERIODIC | ADD_WEIGHT, 300, 8, 5000),
    CASE(BIAS | FROZEN_X | SMOOTHED, 130, 96, 259),
    CASE(BIAS | FROZEN_X | FROZEN_WEIGHT, 130, 30, 259),
    CASE(BIAS | FROZEN_ALL, 17, 30, 259),
    CASE(FROZEN_WEIGHT | SOME_TARGETS, 130, 96, 600),
    CASE(FROZEN_WEIGHT | F16_WEIGHTS, 65, 70, 259),
    CASE(FROZEN_WEIGHT | BF16_WEIGHTS | BIAS, 5, 70, 259),
    CASE(FROZEN_WEIGHT | Q8_WEIGHTS | BIAS | SOME_TARGETS, 130, 160, 601),

    CASE(FORWARD | BEST | BIAS | SMOOTHED, 300, 30, 259),
    CASE(FORWARD | BEST | SOME_TARGETS | REPEAT, 17, 64, 512),
    CASE(FORWARD | BEST | TIES, 17, 6, 5000),
    CASE(FORWARD | BEST | BIAS, 3, 3, 70001),
    CASE(FORWARD | LOW_LOGITS | BIAS | MISALIGNED, 17, 32, 3001),
    CASE(FORWARD | NO_TARGETS | BEST, 17, 30, 259),
    CASE(FORWARD | NOT_A_NUMBER, 17, 30, 259),
    CASE(FORWARD | PERIODIC | BEST | SOME_TARGETS, 2100, 16, 65),
    CASE(FORWARD | F16_WEIGHTS | BEST, 65, 200, 259),
    CASE(FORWARD | BF16_WEIGHTS | BEST | LOW_LOGITS, 1, 531, 259),
    CASE(QUICK | FORWARD | Q8_WEIGHTS | BIAS, 3, 32, 65),
    CASE(FORWARD | Q8_WEIGHTS, 130, 32, 259),
    CASE(FROZEN_WEIGHT | Q4_WEIGHTS, 30, 64, 259),
    CASE(FORWARD | Q8_WEIGHTS, 60, 2080, 5),

    CASE(INT8 | QUICK | FROZEN_WEIGHT | BIAS | SOME_TARGETS, 9, 130, 280),
    CASE(INT8 | FROZEN_WEIGHT | BF16_WEIGHTS | PERIODIC | REPEAT, 260, 128, 150),
    CASE(INT8 | FROZEN_WEIGHT | Q8_WEIGHTS | SMOOTHED, 10, 672, 310),
    CASE(INT8 | FROZEN_WEIGHT | NOT_A_NUMBER, 10, 128, 130),

    CASE(LARGE | PERIODIC | SOME_TARGETS, 48 * 1024, 768, 50257),
    CASE(LARGE | PERIODIC | FORWARD | BEST, 48 * 1024, 64, 50257),
    CASE(LARGE | PERIODIC | BIAS | ADD_ALL | SMOOTHED | REPEAT, 12288, 96, 50257),
    CASE(LARGE | PERIODIC | BIAS | SOME_TARGETS | REPEAT, 12288, 96, 50257),
};

typedef struct classifier_buffers {
    buffer *losses, *total, *best, *x, *weight, *bias, *targets;
    buffer *scale, *row_weights, *dx, *d_weight, *d_bias;
} classifier_buffers;

static tn_status work(void *state)
{
    const call *c = state;
    tn_classifier_args args = *(const tn_classifier_args *)c->args;
    tn_packed_weight packed = {0};
    args.packed = &packed;
    tn_status status = c->backend->classifier(c->device, &args, c->gradients);
    if (c->device->is_host) {
        c->backend->release(c->device, packed.forward.cells);
        c->backend->release(c->device, packed.backward.cells);
    }
    return status;
}

/* Copies the first `period` elements over the rest. */
static void tile(buffer *b, size_t period)
{
    for (size_t i = period; i < b->count; i++) {
        if (b->integers)
            b->integers[i] = b->integers[i - period];
        else
            b->values[i] = b->values[i - period];
    }
}

static void round_to_integers(buffer *b)
{
    for (size_t i = 0; i < b->count; i++)
        b->values[i] = round(b->values[i]);
}

static void make_inputs(trial *t, const classifier_case *c, classifier_buffers *b)
{
    b->x = input(t, "x", AS_ACTIVATION, c->rows * c->width, 1);
    b->weight = input(t, "weight", AS_MATRIX, c->vocabulary * c->width,
                      has(t, TIES) ? 0.6 : 1 / sqrt(c->width));
    b->bias = input(t, "bias", AS_F32, has(t, BIAS) ? c->vocabulary : 0, 0.5);
    b->targets = indices(t, "targets", c->rows, c->vocabulary);
    b->targets->integers[0] = c->vocabulary - 1;
    for (size_t r = 0; r < c->rows; r++)
        if (has(t, NO_TARGETS) || (has(t, SOME_TARGETS) && r > 0 && (r == 1 || draw(t, 3) == 0)))
            b->targets->integers[r] = TN_NO_TARGET;

    if (has(t, TIES)) {
        round_to_integers(b->x);
        round_to_integers(b->weight);
    }
    if (has(t, LOW_LOGITS)) {
        for (size_t r = 0; r < c->rows; r++)
            b->x->values[r * c->width + c->width - 1] = 100;
        for (size_t token = 0; token < c->vocabulary; token++)
            b->weight->values[token * c->width + c->width - 1] = -1;
    }
    if (has(t, MANY_LEVELS)) {
        for (size_t r = 0; r < c->rows; r++)
            b->x->values[r * c->width] = (double)r - (double)c->rows / 2;
        for (size_t token = 0; token < c->vocabulary; token++)
            b->weight->values[token * c->width] = 3 * token < 2 * c->vocabulary ? 1 : 0.5;
    }
    if (has(t, LIKELY)) {
        b->bias->values[c->vocabulary - 1] = 14;
        for (size_t r = 0; r < c->rows; r++)
            b->targets->integers[r] = c->vocabulary - 1;
    }
    if (has(t, NOT_A_NUMBER))
        b->x->values[c->width / 2] = NAN;
    if (has(t, PERIODIC)) {
        tile(b->x, PERIOD * c->width);
        tile(b->targets, PERIOD);
    }
}

static void make_outputs(trial *t, const classifier_case *c, classifier_buffers *b)
{
    size_t wanted = !has(t, FORWARD);
    b->losses = output(t, "losses", AS_F32, c->rows);
    b->total = updated(t, "total", AS_DOUBLE, !has(t, NO_TOTAL), 1);
    b->best = output(t, "best", AS_INTEGER, has(t, BEST) ? c->rows : 0);
    b->scale = input(t, "scale", AS_F32, wanted, 0.1);
    b->row_weights = input(t, "row_weights", AS_F32, has(t, ROW_WEIGHTS) ? c->rows : 0, 1);
    if (has(t, PERIODIC))
        tile(b->row_weights, PERIOD);
    b->dx = output(t, "dx", AS_ACTIVATION, has(t, FROZEN_X) ? 0 : wanted * b->x->count);
    b->d_weight =
        gradient(t, "dweight", AS_F32, wanted * b->weight->count, ADD_WEIGHT, FROZEN_WEIGHT);
    b->d_bias = gradient(t, "dbias", AS_F32, wanted * b->bias->count, ADD_BIAS, FROZEN_BIAS);
    if (wanted)
        b->scale->values[0] += 0.5;

    buffer *results[] = {b->losses, b->total, b->dx, b->d_weight, b->d_bias};
    for (size_t i = 0; i < TN_COUNT(results); i++) {
        if (wanted)
            allow_rounded_operands(t, results[i]);
        /* Floats near 100 are 8e-6 apart; and the errors of equal terms in a sum do not cancel. */
        if (has(t, LOW_LOGITS | MANY_LEVELS | PERIODIC) && i >= 2)
            allow_fp32_error(results[i], has(t, LARGE) ? 1e-3 : 1e-4);
        /* These results are a thousandth of the numbers that they are differences of. */
        if (has(t, LIKELY))
            allow_fp32_error(results[i], 2e-3);
        /* The contract lets training round its logits, which here would leave steps of up to 0.5.
         */
        if (has(t, LOW_LOGITS | MANY_LEVELS | LIKELY) && wanted &&
            t->device->precision == TN_PRECISION_BF16)
            results[i]->tolerance = 0.3;
        if (has(t, NOT_A_NUMBER) && i >= 2)
            results[i]->role = SCRATCH;
    }
}

/* Any will do where the runner-up is within rounding of the largest, but not equal to it. */
static double first_largest(const double *logits, size_t count)
{
    size_t best = 0;
    for (size_t i = 0; i < count; i++)
        if (logits[i] > logits[best])
            best = i;
    for (size_t i = 0; i < count; i++)
        if (logits[i] != logits[best] && logits[best] - logits[i] < 1e-4)
            return ANY_VALUE;
    return best;
}

/* Takes the first `rows` rows as if there were `copies` of each. */
static void expect_rows(const trial *t, tn_classifier_args host, const classifier_buffers *b,
                        size_t rows, size_t copies)
{
    host.rows = rows;
    host.targets = b->targets->integers;
    TN_FREED double *logits = tap_allocate(rows * host.vocabulary + 1, sizeof *logits);
    classifier_tensors values = {b->x->values, b->weight->values, b->bias->values,
                                 logits,       b->losses->values, b->row_weights->values};
    double total = reference_classifier(&host, &values);
    if (b->total->values)
        b->total->values[0] += copies * total;
    for (size_t r = 0; r < rows && has(t, BEST); r++)
        b->best->values[r] = host.targets[r] == TN_NO_TARGET
                                 ? ANY_VALUE
                                 : first_largest(logits + r * host.vocabulary, host.vocabulary);
    if (has(t, FORWARD))
        return;

    size_t dx_count = b->dx->count ? rows * host.width : 0;
    for (size_t i = 0; i < dx_count; i++)
        b->dx->values[i] = 0;
    classifier_tensors gradients = {b->dx->values, b->d_weight->values, b->d_bias->values};
    reference_classifier_backward(&host, &values, copies * b->scale->values[0], &gradients);
    for (size_t i = 0; i < dx_count; i++)
        b->dx->values[i] /= copies;
}

static void run(trial *t, const void *a_case)
{
    const classifier_case *c = a_case;
    classifier_buffers b;
    make_inputs(t, c, &b);
    make_outputs(t, c, &b);
    tn_classifier_args args = {
        .losses = b.losses->device,
        .total = b.total->device,
        .best = b.best->device,
        .x = b.x->device,
        .weight = matrix_of(b.weight),
        .bias = b.bias->device,
        .targets = b.targets->device,
        .smoothing = has(t, SMOOTHED) ? 0.2f : 0,
        .rows = c->rows,
        .width = c->width,
        .vocabulary = c->vocabulary,
    };
    tn_classifier_gradients gradients = {b.scale->device, b.dx->device, gradient_of(b.d_weight),
                                         gradient_of(b.d_bias), b.row_weights->device};
    launch(t, work, &args, has(t, FORWARD) ? NULL : &gradients);
    if (t->checking) {
        size_t period = has(t, PERIODIC) ? PERIOD : c->rows;
        expect_rows(t, args, &b, period, c->rows / period);
        expect_rows(t, args, &b, c->rows % period, 1);
        tile(b.losses, period);
        tile(b.best, period);
        tile(b.dx, period * c->width);
    }
    judge(t);
}

OPERATION(classifier, run, cases);
