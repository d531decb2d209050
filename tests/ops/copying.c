/* The cases for the operations that move numbers: zero, add and copy_rows. */
#include "ops/trial.h"

#include "base/random.h"

typedef struct array_case {
    case_head head;
    size_t count;
} array_case;

static const array_case array_cases[] = {
    CASE(0, 1),     CASE(QUICK | REPEAT, 259), CASE(QUICK | MISALIGNED, 64), CASE(0, 4096),
    CASE(0, 70001), CASE(LARGE, 30000001),
};

typedef struct array_args {
    buffer *to, *from;
} array_args;

static tn_status zero(void *state)
{
    const call *c = state;
    const buffer *to = c->args;
    return c->backend->zero(c->device, to->device, to->bytes);
}

static void run_memory(trial *t, const void *a_case)
{
    const array_case *c = a_case;
    buffer *zeros = output(t, "zeros", AS_BF16, c->count);
    launch(t, zero, zeros, NULL);
    judge(t);

    size_t available = 0;
    tap_require(t->device->backend->available(t->device, &available));
    if (available < zeros->bytes)
        tap_fail("only %zu bytes are said to be available", available);
}

OPERATION(memory, run_memory, array_cases);

static tn_status add(void *state)
{
    const call *c = state;
    const array_args *args = c->args;
    return c->backend->add(c->device, args->to->device, args->from->device, args->to->count);
}

static void run_add(trial *t, const void *a_case)
{
    const array_case *c = a_case;
    buffer *to = updated(t, "to", AS_ACTIVATION, c->count, 1);
    buffer *from = input(t, "from", AS_ACTIVATION, c->count, 1);
    launch(t, add, &(array_args){to, from}, NULL);
    reference_add(to->values, from->values, c->count);
    judge(t);
}

OPERATION(add, run_add, array_cases);

enum {
    SCATTER = OWN_FLAG,
    GATHER = OWN_FLAG << 1,
    IN_PLACE = OWN_FLAG << 2, /* one buffer, from its odd rows to its even rows */
    PAGED = OWN_FLAG << 3,    /* the pages of `to` are in reverse order */
    /* On a device that is the host, these sides are f16, or with IN_BF16 bf16. */
    TO_F16 = OWN_FLAG << 4,
    FROM_F16 = OWN_FLAG << 5,
    IN_BF16 = OWN_FLAG << 6,
};

typedef struct copy_case {
    case_head head;
    size_t rows, width, to_stride, from_stride;
} copy_case;

static const copy_case copy_cases[] = {
    CASE(QUICK, 3, 30, 31, 90),
    CASE(QUICK | SCATTER | REPEAT, 5, 64, 64, 96),
    CASE(QUICK | GATHER | MISALIGNED, 5, 32, 32, 32),
    CASE(QUICK | SCATTER | GATHER | IN_PLACE, 3, 24, 24, 24),
    CASE(QUICK | SCATTER | PAGED | TO_F16, 21, 30, 30, 45),
    CASE(QUICK | TO_F16 | FROM_F16, 5, 32, 32, 32),
    CASE(QUICK | TO_F16 | IN_BF16, 5, 45, 45, 45),
    CASE(QUICK | FROM_F16 | IN_BF16 | MISALIGNED, 5, 45, 45, 45),
    CASE(SCATTER | PAGED | REPEAT, 70, 64, 64, 96),
    CASE(SCATTER | PAGED | TO_F16 | MISALIGNED, 130, 640, 640, 1600),
    CASE(0, 1, 1, 1, 1),
    CASE(GATHER, 300, 200, 200, 200),
    CASE(SCATTER, 130, 96, 100, 289),
    CASE(SCATTER | GATHER, 17, 1100, 1104, 1112),
    CASE(SCATTER | GATHER | IN_PLACE, 65, 30, 33, 33),
    CASE(LARGE | SCATTER, 70000, 64, 64, 96),
};

static tn_status copy_rows(void *state)
{
    const call *c = state;
    return c->backend->copy_rows(c->device, c->args);
}

static storage type_of(const trial *t, unsigned flag)
{
    if (!has(t, flag) || !t->device->is_host)
        return AS_ACTIVATION;
    return has(t, IN_BF16) ? AS_BF16 : AS_F16;
}

/* Numbers of all sizes, from below f16's subnormals to above its largest, and ties. */
static void spread_over_f16(trial *t, buffer *b)
{
    const double edges[] = {NAN,       INFINITY, -65520,     65519,      0x1.002p0,
                            0x1.006p0, 0x1p-25,  -0x1.8p-24, 0x1.fffp-15};
    for (size_t i = 0; i < b->count; i++)
        b->values[i] = i < TN_COUNT(edges) ? edges[i] : ldexp(b->values[i], (int)draw(t, 48) - 28);
    b->rounds_to_bf16 = false;
}

static void run_copy_rows(trial *t, const void *a_case)
{
    const copy_case *c = a_case;
    size_t page_count = tn_divide_up(2 * c->rows, TN_PAGE_ROWS);
    buffer *to = updated(t, "to", type_of(t, TO_F16), page_count * TN_PAGE_ROWS * c->to_stride, 1);
    buffer *from = has(t, IN_PLACE)
                       ? to
                       : input(t, "from", type_of(t, FROM_F16), 2 * c->rows * c->from_stride, 1);
    if (to->storage != from->storage)
        spread_over_f16(t, from);
    buffer *pages = indices(t, "to_pages", has(t, PAGED) ? page_count : 0, 1);
    for (size_t i = 0; i < pages->count; i++)
        pages->integers[i] = page_count - 1 - i;
    buffer *to_rows = indices(t, "to_rows", has(t, SCATTER) ? c->rows : 0, 1);
    buffer *from_rows = indices(t, "from_rows", has(t, GATHER) ? c->rows : 0, c->rows);
    uint64_t shuffle = draw(t, SIZE_MAX);
    for (size_t r = 0; r < to_rows->count; r++)
        to_rows->integers[r] = 2 * tn_random_permutation(shuffle, c->rows, r);
    for (size_t r = 0; r < from_rows->count; r++)
        from_rows->integers[r] = 2 * from_rows->integers[r] + 1;
    to->tolerance = 0;
    tn_copy_rows_args args = {
        .to = to->device,
        .from = from->device,
        .to_rows = to_rows->device,
        .from_rows = from_rows->device,
        .to_pages = pages->device,
        .to_type = (tn_dtype)to->storage,
        .from_type = (tn_dtype)from->storage,
        .rows = c->rows,
        .width = c->width,
        .to_stride = c->to_stride,
        .from_stride = c->from_stride,
    };
    launch(t, copy_rows, &args, NULL);
    args.to_pages = pages->integers;
    args.to_rows = to_rows->integers;
    args.from_rows = from_rows->integers;
    reference_copy_rows(&args, to->values, from->values);
    judge(t);
}

OPERATION(copy_rows, run_copy_rows, copy_cases);
