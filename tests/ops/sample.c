/* The cases for sampling. Each row of a case has settings of its own. */
#include "base/random.h"
#include "ops/trial.h"

enum {
    TIES = OWN_FLAG,          /* the logits take a few values */
    MASKED = OWN_FLAG << 1,   /* most rows have a penalty, a mask or both */
    ODD_ROWS = OWN_FLAG << 2, /* of each four: one unwanted, one with a logit that is not finite */
    LOW_LOGITS = OWN_FLAG << 3, /* near -100, as GPT-2's are */
    FLAT = OWN_FLAG << 4, /* close together, so that weights differ only in their last digits */
};

/* A draw closer than this to an edge may fall either way in fp32, so it is moved. */
static const double MARGIN = 1e-6;

typedef struct sample_case {
    case_head head;
    size_t rows, tokens, vocabulary, stride;
} sample_case;

static const sample_case cases[] = {
    CASE(QUICK | MASKED, 11, 259, 320, 320),
    CASE(QUICK | TIES | MISALIGNED | ODD_ROWS, 7, 70, 70, 71),
    CASE(QUICK | REPEAT | LOW_LOGITS, 2, 40, 40, 40),

    CASE(0, 11, 1, 1, 1),
    CASE(MASKED, 44, 2, 3, 8),
    CASE(TIES, 44, 300, 300, 304),
    CASE(TIES | MASKED, 22, 3001, 3001, 3001),
    CASE(FLAT, 22, 1000, 1000, 1000),
    CASE(MASKED | ODD_ROWS | LOW_LOGITS, 44, 515, 520, 576),
    CASE(MASKED, 4, 50257, 50257, 50304),

    CASE(LARGE | MASKED | REPEAT | LOW_LOGITS, 256, 50257, 50257, 50304),
    CASE(LARGE | TIES | ODD_ROWS, 44, 151669, 151936, 151936),
};

/* The penalty, temperature, top-k, top-p and min-p. */
static const tn_sampling settings[] = {
    {1.5, 0.8, 20, 0.9, 0.02}, {1.25, 0, 0, 1, 0},       {0.5, 1, 0, 1, 0},   {1, 0.7, 7, 1, 0},
    {2, 1.5, 0, 0.61, 0},      {1, 1, 0, 1, 0.1},        {1, 3, 33, 0.47, 0}, {1, 1, 0, 0, 0},
    {2, 1e-30, 0, 1, 0},       {1, 1000, 1 << 30, 1, 0}, {1, 2, 1, 1, 0},
};

static tn_status work(void *state)
{
    const call *c = state;
    return c->backend->sample(c->device, c->args);
}

/* The model's padding is likelier than any token, and what lies between rows is NaN. */
static void fill_row(trial *t, const sample_case *c, size_t row, double *logits)
{
    static const double bad[] = {NAN, INFINITY, -INFINITY};
    for (size_t i = 0; i < c->stride; i++) {
        double logit = has(t, TIES) ? round(logits[i] / 2) : logits[i];
        logit = has(t, FLAT) ? round(logit * 256) / (1 << 18) : logit;
        logit = i < c->tokens ? logit : i < c->vocabulary ? 7 : NAN;
        logits[i] = (float)(logit - (has(t, LOW_LOGITS) ? 100 : 0));
    }
    if (has(t, ODD_ROWS) && row % 4 == 3)
        logits[draw(t, c->tokens)] = bad[row / 4 % TN_COUNT(bad)];
}

/* A buffer of raw bytes, with room to align them to 8. */
static buffer *raw(trial *t, const char *name, size_t bytes)
{
    return indices(t, name, bytes / sizeof(int32_t) + 1, 1);
}

static size_t misalignment(const buffer *b)
{
    return (uintptr_t)b->device % 8;
}

static void *put_raw(buffer *b, const void *data, size_t offset, size_t bytes)
{
    memcpy((char *)b->integers + misalignment(b) + offset, data, bytes);
    return (char *)b->device + misalignment(b) + offset;
}

/* A third of the tokens, and at least one. */
static const uint64_t *fill_mask(trial *t, uint64_t *mask, size_t tokens)
{
    size_t certain = draw(t, tokens);
    for (size_t id = 0; id < tokens; id++)
        mask[id / 64] |= (uint64_t)(id == certain || draw(t, 3) == 0) << id % 64;
    return mask;
}

/* Gives the draw a random number, and moves its thresholds, until it has only one right answer. */
static int32_t settle(trial *t, const tn_sample_args *args, tn_draw *d, const double *logits,
                      double *logprob)
{
    for (;;) {
        double margin;
        d->uniform = tn_random_uniform(t->seed, t->draws++);
        int32_t id = reference_sample(args, d, logits, logprob, &margin);
        if (margin > MARGIN)
            return id;
        d->sampling.top_p *= d->sampling.top_p < 1 ? 0.99 : 1;
        d->sampling.min_p *= 0.99;
    }
}

static void run(trial *t, const void *a_case)
{
    const sample_case *c = a_case;
    size_t words = tn_divide_up(c->tokens, 64), mask_bytes = words * sizeof(uint64_t);
    buffer *ids = output(t, "ids", AS_INTEGER, c->rows);
    buffer *logprobs = output(t, "logprobs", AS_DOUBLE, c->rows);
    buffer *logits = input(t, "logits", AS_F32, c->rows * c->stride, 3);
    buffer *draws = raw(t, "draws", c->rows * sizeof(tn_draw));
    buffer *masks = raw(t, "masks", 2 * c->rows * mask_bytes);
    tn_sample_args args = {
        ids->device,    logprobs->device,
        logits->device, (const tn_draw *)((char *)draws->device + misalignment(draws)),
        c->rows,        c->vocabulary,
        c->stride,      c->tokens};

    for (size_t r = 0; r < c->rows; r++) {
        TN_FREED uint64_t *bits = tap_allocate(2, mask_bytes);
        double *row = logits->values + r * c->stride;
        fill_row(t, c, r, row);
        tn_draw d = {settings[(r + t->round) % TN_COUNT(settings)],
                     .seen = has(t, MASKED) && r % 4 < 3 ? fill_mask(t, bits, c->tokens) : NULL,
                     .allowed =
                         has(t, MASKED) && r % 3 ? fill_mask(t, bits + words, c->tokens) : NULL,
                     .is_wanted = !(has(t, ODD_ROWS) && r % 4 == 2), .wants_logprob = r % 2 == 0};
        ids->values[r] = settle(t, &args, &d, row, &logprobs->values[r]);
        d.seen = d.seen ? put_raw(masks, d.seen, 2 * r * mask_bytes, mask_bytes) : NULL;
        d.allowed =
            d.allowed ? put_raw(masks, d.allowed, (2 * r + 1) * mask_bytes, mask_bytes) : NULL;
        put_raw(draws, &d, r * sizeof d, sizeof d);
    }
    launch(t, work, &args, NULL);
    judge(t);
}

OPERATION(sample, run, cases);
