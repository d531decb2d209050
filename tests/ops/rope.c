/* The cases for RoPE. */
#include "ops/trial.h"

enum {
    INVERSE = OWN_FLAG,
    INTERLEAVED = OWN_FLAG << 1,
    CONTEXT = 70,
};

typedef struct rope_case {
    case_head head;
    size_t rows, stride, heads, head_size;
} rope_case;

static const rope_case cases[] = {
    CASE(QUICK, 3, 96, 3, 24),
    CASE(QUICK | INVERSE | REPEAT, 5, 192, 2, 64),
    CASE(QUICK | MISALIGNED, 3, 64, 2, 32),
    CASE(QUICK | INTERLEAVED, 3, 96, 3, 24),
    CASE(INTERLEAVED | INVERSE | MISALIGNED, 17, 91, 2, 30),
    CASE(INTERLEAVED, 65, 512, 2, 256),
    CASE(INTERLEAVED, 1, 2, 1, 2),
    CASE(0, 1, 2, 1, 2),
    CASE(INVERSE, 17, 91, 2, 30),
    CASE(0, 300, 64, 6, 8),
    CASE(INVERSE | MISALIGNED, 65, 240, 2, 80),
    CASE(0, 130, 384, 2, 128),
    CASE(INVERSE, 17, 256, 1, 256),
    CASE(LARGE, 4096, 3072, 20, 128),
    CASE(LARGE | INVERSE, 70000, 96, 2, 32),
};

static tn_status work(void *state)
{
    const call *c = state;
    return c->backend->rope(c->device, c->args);
}

static void run(trial *t, const void *a_case)
{
    const rope_case *c = a_case;
    buffer *x = updated(t, "x", AS_ACTIVATION, c->rows * c->stride, 1);
    buffer *positions = indices(t, "positions", c->rows, CONTEXT);
    buffer *angles = input(t, "angles", AS_F32, CONTEXT * c->head_size, 2);
    size_t half = c->head_size / 2;
    for (size_t position = 0; position < CONTEXT; position++) {
        double *row = angles->values + position * c->head_size;
        for (size_t i = 0; i < half; i++) {
            row[half + i] = sin(row[i]);
            row[i] = cos(row[i]);
        }
    }
    tn_rope_args args = {
        .x = x->device,
        .positions = positions->device,
        .angles = angles->device,
        .pairing = has(t, INTERLEAVED) ? TN_ROPE_INTERLEAVED : TN_ROPE_HALVES,
        .inverse = has(t, INVERSE),
        .rows = c->rows,
        .stride = c->stride,
        .heads = c->heads,
        .head_size = c->head_size,
    };
    launch(t, work, &args, NULL);
    args.positions = positions->integers;
    reference_rope(&args, x->values, angles->values);
    judge(t);
}

OPERATION(rope, run, cases);
