/* The cases for attention. */
#include "ops/trial.h"

#include "base/random.h"

enum {
    CAUSAL = OWN_FLAG,
    PACKED = OWN_FLAG << 1, /* q, k and v side by side in one buffer; otherwise k and v only */
    /* With FORWARD: the keys lie in the shuffled pages of a cache, with NaN in the rows that no
     * query sees, and no page where all are so. */
    CACHED = OWN_FLAG << 2,
    SHARED = OWN_FLAG << 3,   /* with FORWARD: all key ranges start at row 0 */
    LOOSE = OWN_FLAG << 4,    /* max_queries and max_keys are more than any sequence has */
    SHARP = OWN_FLAG << 5,    /* scores beyond 88, where exp overflows a float */
    SCALED = OWN_FLAG << 6,   /* by 1 / head_size, not by its root */
    F16_KEYS = OWN_FLAG << 7, /* with CACHED, on a device that is the host */
};

enum {
    SEQUENCE_LIMIT = 6
};

typedef struct attention_case {
    case_head head;
    size_t heads, kv_heads, head_size, sequence_count;
    int32_t queries[SEQUENCE_LIMIT];
    int32_t keys[SEQUENCE_LIMIT]; /* when PACKED, as many as the queries */
    size_t window;
} attention_case;

static const attention_case cases[] = {
    CASE(QUICK | PACKED | CAUSAL, 2, 2, 24, 3, {17, 0, 3}),
    CASE(QUICK | PACKED | CAUSAL | DROPOUT, 2, 1, 64, 1, {67}),
    CASE(QUICK | PACKED | CAUSAL | REPEAT | LOOSE, 1, 1, 32, 3, {5, 1, 9}),
    CASE(QUICK | DROPOUT | MISALIGNED, 4, 2, 8, 3, {3, 2, 0}, {17, 0, 4}),
    CASE(QUICK | CAUSAL | SHARP, 1, 1, 7, 2, {19, 3}, {12, 9}),
    CASE(QUICK | FORWARD | CAUSAL | CACHED | LOOSE, 4, 2, 32, 2, {1, 1}, {70, 1}),
    CASE(QUICK | FORWARD | SHARED, 1, 1, 16, 2, {2, 3}, {9, 9}),
    CASE(QUICK | PACKED | CAUSAL | SCALED, 2, 1, 8, 1, {17}),
    CASE(QUICK | PACKED | CAUSAL, 2, 1, 8, 2, {37, 3}, .window = 5),
    CASE(QUICK | FORWARD | CAUSAL | CACHED, 2, 1, 8, 2, {1, 1}, {70, 3}, 9),
    CASE(QUICK | FORWARD | CAUSAL | CACHED | F16_KEYS, 5, 1, 40, 2, {1, 5}, {37, 70}, 33),

    CASE(FORWARD | CAUSAL | CACHED | F16_KEYS, 15, 5, 64, 3, {1, 70, 1}, {130, 200, 2}),
    CASE(FORWARD | CAUSAL | CACHED | F16_KEYS | MISALIGNED, 8, 2, 7, 2, {1, 3}, {67, 300}, 40),
    CASE(FORWARD | CACHED | F16_KEYS | SHARP, 2, 2, 256, 2, {1, 9}, {35, 129}),

    CASE(PACKED | CAUSAL, 1, 1, 8, 1, {140}, .window = 1),
    CASE(PACKED | CAUSAL | DROPOUT, 2, 1, 64, 2, {330, 17}, .window = 70),
    CASE(PACKED | CAUSAL | SHARP, 1, 1, 32, 1, {300}, .window = 64),
    CASE(PACKED | CAUSAL | LOOSE, 1, 1, 128, 1, {200}, .window = 33),
    CASE(PACKED | CAUSAL, 2, 1, 256, 1, {70}, .window = 17),
    CASE(PACKED | CAUSAL | MISALIGNED, 1, 1, 7, 1, {270}, .window = 129),
    CASE(PACKED | CAUSAL, 1, 1, 16, 1, {65}, .window = 1000),
    CASE(CAUSAL, 2, 1, 16, 3, {17, 140, 1}, {400, 30, 200}, 20),
    CASE(FORWARD | CAUSAL | CACHED, 4, 2, 32, 3, {65, 1, 3}, {300, 170, 3}, 100),
    CASE(FORWARD | CAUSAL | CACHED, 4, 1, 256, 3, {1, 1, 1}, {300, 65, 66}, 65),
    CASE(FORWARD | CAUSAL | CACHED | MISALIGNED, 2, 2, 7, 2, {1, 1}, {300, 3}, 40),

    CASE(PACKED | CAUSAL | SCALED, 2, 1, 64, 2, {130, 3}),
    CASE(FORWARD | CAUSAL | CACHED | SCALED, 2, 1, 32, 2, {1, 1}, {300, 3}),
    CASE(PACKED | CAUSAL, 1, 1, 1, 1, {1}),
    CASE(PACKED | CAUSAL, 2, 2, 64, 3, {1, 1, 1}),
    CASE(PACKED | CAUSAL, 4, 4, 32, 2, {64, 64}),
    CASE(PACKED | CAUSAL, 1, 1, 64, 1, {256}),
    CASE(PACKED | CAUSAL | DROPOUT, 1, 1, 8, 2, {300, 17}),
    CASE(PACKED | CAUSAL | DROPOUT, 4, 2, 24, 5, {65, 1, 0, 33, 3}),
    CASE(PACKED | CAUSAL | DROPOUT | REPEAT, 2, 1, 16, 3, {65, 3, 17}),
    CASE(PACKED | CAUSAL | LOOSE, 3, 1, 30, 2, {17, 65}),
    CASE(PACKED | CAUSAL, 2, 1, 80, 2, {65, 17}),
    CASE(PACKED | CAUSAL | DROPOUT, 1, 1, 128, 1, {130}),
    CASE(PACKED | CAUSAL, 2, 1, 256, 2, {3, 65}),
    CASE(PACKED | CAUSAL | MISALIGNED, 2, 2, 64, 1, {65}),
    CASE(PACKED | CAUSAL | SHARP, 1, 1, 32, 1, {130}),
    CASE(PACKED, 2, 2, 33, 2, {65, 17}),
    CASE(PACKED | DROPOUT, 1, 1, 64, 2, {128, 31}),
    CASE(0, 2, 1, 32, 4, {17, 130, 5, 0}, {130, 3, 0, 70}),
    CASE(DROPOUT | LOOSE, 2, 2, 48, 2, {65, 1}, {17, 300}),
    CASE(SHARP, 2, 2, 8, 1, {17}, {600}),
    CASE(0, 1, 1, 96, 2, {0, 3}, {5, 0}),
    CASE(CAUSAL, 2, 2, 64, 2, {17, 65}, {130, 70}),
    CASE(CAUSAL | DROPOUT, 2, 1, 56, 2, {170, 33}, {135, 0}),
    CASE(CAUSAL | DROPOUT, 2, 1, 16, 2, {130, 3}, {33, 1}),
    CASE(CAUSAL | DROPOUT, 2, 1, 32, 2, {1, 1}, {130, 17}),

    CASE(FORWARD | PACKED | CAUSAL, 2, 2, 64, 2, {130, 3}),
    CASE(FORWARD | CAUSAL | CACHED, 12, 12, 64, 1, {1}, {65}),
    CASE(FORWARD | CAUSAL | CACHED, 2, 1, 8, 1, {1}, {2100}),
    CASE(FORWARD | CAUSAL | CACHED, 6, 2, 24, 6, {1, 1, 0, 1, 1, 1}, {1, 17, 5, 130, 64, 0}),
    CASE(FORWARD | CAUSAL | CACHED | MISALIGNED, 2, 2, 7, 2, {1, 1}, {300, 3}),
    CASE(FORWARD | CAUSAL | CACHED | SHARP, 2, 1, 128, 1, {1}, {300}),
    CASE(FORWARD | CAUSAL | CACHED, 1, 1, 256, 2, {1, 1}, {65, 3}),
    CASE(FORWARD | CAUSAL | CACHED | REPEAT, 2, 2, 80, 3, {1, 1, 1}, {65, 3, 17}),
    CASE(FORWARD | CAUSAL | CACHED, 4, 2, 32, 3, {65, 1, 3}, {130, 17, 3}),
    CASE(FORWARD | SHARED, 64, 1, 256, 5, {1, 0, 1, 1, 1}, {3, 0, 260, 33, 2}),
    CASE(FORWARD | CACHED, 2, 2, 64, 2, {17, 3}, {3, 65}),
    CASE(FORWARD | SHARED | CAUSAL, 2, 1, 24, 3, {1, 17, 1}, {65, 30, 64}),

    CASE(LARGE | PACKED | CAUSAL, 12, 12, 64, 1, {1024}),
    CASE(LARGE | PACKED | CAUSAL | DROPOUT, 4, 4, 24, 6, {256, 256, 256, 256, 256, 256}),
    CASE(LARGE | PACKED | CAUSAL, 4, 1, 64, 1, {2048}, .window = 512),
    CASE(LARGE | PACKED | CAUSAL, 2, 1, 128, 2, {2048, 333}),
    CASE(LARGE | FORWARD | CAUSAL | CACHED, 32, 8, 128, 3, {1, 1, 1}, {4096, 1000, 1}),
};

static tn_status forward(void *state)
{
    const call *c = state;
    return c->backend->attention(c->device, c->args);
}

static tn_status backward(void *state)
{
    const call *c = state;
    return c->backend->attention_backward(c->device, c->args, c->gradients);
}

/* Sets the sizes in `args`. Under REPEAT the sequences come in another order each time. */
static buffer *make_sequences(trial *t, const attention_case *c, tn_attention_args *args)
{
    size_t count = c->sequence_count;
    const int32_t *keys = has(t, PACKED) ? c->queries : c->keys;
    for (size_t s = 0; s < count; s++) {
        args->max_queries = tn_max(args->max_queries, c->queries[s] + (has(t, LOOSE) ? 70 : 0));
        args->max_keys = tn_max(args->max_keys, keys[s] + (has(t, LOOSE) ? 70 : 0));
    }

    buffer *list = indices(t, "sequences", count * sizeof(tn_sequence) / sizeof(int32_t), 1);
    tn_sequence *sequences = (tn_sequence *)list->integers;
    size_t slot = args->max_keys + 3;
    for (size_t s = 0; s < count; s++) {
        size_t which = (s + t->round) % count, key_start = has(t, SHARED) ? 0 : args->key_rows;
        if (has(t, CACHED))
            key_start = 1 + (count - 1 - s) * slot;
        sequences[s] = (tn_sequence){args->rows, c->queries[which], key_start, keys[which]};
        args->rows += c->queries[which];
        args->key_rows = tn_max(args->key_rows, key_start + keys[which]);
    }
    if (has(t, CACHED))
        args->key_rows = tn_round_up(count * slot, TN_PAGE_ROWS);
    return list;
}

static bool is_seen(const tn_attention_args *host, int32_t row)
{
    for (const tn_sequence *s = host->sequences; s < host->sequences + host->sequence_count; s++) {
        int32_t key = row - s->key_start,
                hidden = s->key_count - s->query_count + 1 - (int32_t)host->window;
        if (key >= 0 && key < s->key_count && !(host->key_pages && host->window && key < hidden))
            return true;
    }
    return false;
}

static void poison_unused_rows(const tn_attention_args *host, buffer *cache)
{
    for (int32_t row = 0; row < (int32_t)host->key_rows; row++)
        for (size_t i = 0; i < host->key_stride && !is_seen(host, row); i++)
            cache->values[tn_paged_row(host->key_pages, row) * host->key_stride + i] = NAN;
}

static buffer *make_pages(trial *t, size_t rows)
{
    buffer *pages = indices(t, "key_pages", has(t, CACHED) ? rows / TN_PAGE_ROWS : 0, 1);
    uint64_t shuffle = draw(t, SIZE_MAX);
    for (size_t i = 0; i < pages->count; i++)
        pages->integers[i] = tn_random_permutation(shuffle, pages->count, i);
    return pages;
}

/* To follow such an entry would be to read far outside the buffer. */
static void unmap_unused_pages(const tn_attention_args *host, buffer *pages)
{
    for (size_t i = 0; i < pages->count; i++) {
        bool is_used = false;
        for (size_t row = 0; row < TN_PAGE_ROWS; row++)
            is_used |= is_seen(host, i * TN_PAGE_ROWS + row);
        pages->integers[i] = is_used ? pages->integers[i] : INT32_MAX;
    }
}

/* Where q, k and v, or their gradients, lie. When PACKED, the two buffers are one. */
typedef struct layout {
    buffer *q, *kv;
    size_t k, v; /* columns */
} layout;

static void *column(const buffer *b, size_t index)
{
    return (char *)b->device + index * (b->bytes / b->count);
}

static attention_tensors tensors_of(const layout *at, const buffer *y, double *log_sums)
{
    return (attention_tensors){y->values, at->q->values, at->kv->values + at->k,
                               at->kv->values + at->v, log_sums};
}

/* Sets the strides and the type in `args`. */
static layout make_inputs(trial *t, tn_attention_args *args)
{
    size_t width = args->heads * args->head_size, kv_width = args->kv_heads * args->head_size;
    layout at = {.k = has(t, PACKED) ? width : 0};
    at.v = at.k + kv_width;
    args->key_stride = at.v + kv_width;
    args->query_stride = has(t, PACKED) ? args->key_stride : width;
    storage type = has(t, F16_KEYS) && t->device->is_host ? AS_F16 : AS_ACTIVATION;
    at.kv = input(t, "k, v", type, args->key_rows * args->key_stride, 1);
    at.kv->rounds_to_bf16 = t->device->precision == TN_PRECISION_BF16;
    args->key_type = (tn_dtype)at.kv->storage;
    at.q = has(t, PACKED) ? at.kv : input(t, "q", AS_ACTIVATION, args->rows * width, 1);
    for (size_t r = 0; r < args->rows; r++)
        for (size_t i = 0; i < width; i++)
            at.q->values[r * args->query_stride + i] *= has(t, SHARP) ? 50 : 2;
    return at;
}

/* In bf16 the probabilities and the scores' gradients are rounded too, and y is read back. */
static void set_tolerance(const trial *t, buffer *b)
{
    if (t->device->precision == TN_PRECISION_BF16)
        b->tolerance = 2 * BF16_TOLERANCE;
    if (has(t, SHARP))
        allow_fp32_error(b, 2e-4); /* floats near 150 are 1.5e-5 apart, and go through exp */
}

static void run_backward(trial *t, const tn_attention_args *args, const tn_attention_args *host,
                         const layout *at, const buffer *y)
{
    buffer *dy = input(t, "dy", AS_ACTIVATION, y->count, 1);
    layout d = *at;
    d.kv = output(t, has(t, PACKED) ? "dq, dk, dv" : "dk, dv", AS_ACTIVATION, at->kv->count);
    d.q = has(t, PACKED) ? d.kv : output(t, "dq", AS_ACTIVATION, at->q->count);
    d.kv->stride = args->key_stride;
    d.kv->edges[0] = d.k;
    d.kv->edges[1] = d.v;
    if (args->max_keys == 1 ||
        args->window == 1) /* the softmax is constant, so dq and dk cancel to zero */
        d.q->least_magnitude = d.kv->least_magnitude = 1;
    set_tolerance(t, d.q);
    set_tolerance(t, d.kv);

    tn_attention_gradients gradients = {dy->device, d.q->device, column(d.kv, d.k),
                                        column(d.kv, d.v)};
    launch(t, backward, args, &gradients);
    attention_tensors values = tensors_of(at, y, NULL), expected = tensors_of(&d, dy, NULL);
    if (t->checking)
        reference_attention_backward(host, &values, &expected);
    judge(t);
}

static void run(trial *t, const void *a_case)
{
    const attention_case *c = a_case;
    tn_attention_args args = {.scale = has(t, SCALED) ? 1.0f / c->head_size
                                                      : tn_attention_scale(c->head_size),
                              .causal = has(t, CAUSAL),
                              .window = c->window,
                              .heads = c->heads,
                              .kv_heads = c->kv_heads,
                              .head_size = c->head_size,
                              .sequence_count = c->sequence_count};
    buffer *sequences = make_sequences(t, c, &args);
    layout at = make_inputs(t, &args);
    buffer *y = output(t, "y", AS_ACTIVATION, args.rows * c->heads * c->head_size);
    buffer *log_sums = output(t, "log_sums", AS_F32, has(t, FORWARD) ? 0 : args.rows * c->heads);
    set_tolerance(t, y);
    allow_rounded_operands(t, log_sums);
    dropout_pair dropout = make_dropout(t, args.rows);
    buffer *pages = make_pages(t, args.key_rows);
    args.key_pages = pages->device;
    args.y = y->device;
    args.log_sums = log_sums->device;
    args.q = at.q->device;
    args.k = column(at.kv, at.k);
    args.v = column(at.kv, at.v);
    args.sequences = sequences->device;
    args.dropout = dropout.device;
    tn_attention_args host = args;
    host.sequences = (const tn_sequence *)sequences->integers;
    host.dropout = dropout.host;
    host.key_pages = pages->integers;
    poison_unused_rows(&host, at.kv);
    unmap_unused_pages(&host, pages);

    launch(t, forward, &args, NULL);
    attention_tensors values = tensors_of(&at, y, log_sums->values);
    if (t->checking)
        reference_attention(&host, &values);
    for (size_t i = 0; i < log_sums->count; i++)
        if (isinf(log_sums->values[i])) /* the query saw no key */
            log_sums->values[i] = ANY_VALUE;
    judge(t);
    if (!has(t, FORWARD))
        run_backward(t, &args, &host, &at, y);
}

OPERATION(attention, run, cases);
