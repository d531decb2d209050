/* Decode attention, split over the keys as in Flash-Decoding. A sequence has one query, which sees
 * all its keys, or the last of them in a sliding window.
 *
 * Its time goes in reading the KV cache, so a task takes a span of whole rows, with all their
 * heads, rather than one head of every row. The arithmetic is fp32. For each head, a span yields
 *
 *     maximum = max s,    sum = sum exp(s - maximum),    y = sum exp(s - maximum) v
 *
 * and the spans are then added in order, each times exp(its maximum - the largest). */
#include "cpu/attention_decode.h"

#include <float.h>
#include <math.h>

enum {
    PASS_FLOATS = 1 << 19, /* of span results, about; more sequences take further passes */
};

typedef struct decode_job {
    const tn_attention_args *args;
    const tn_sequence *sequences;
    size_t count;   /* of those */
    size_t spans;   /* that each sequence has room for */
    float *results; /* [sequences, spans, result_floats] */
} decode_job;

typedef struct span_result {
    float *y, *maxima, *sums; /* [heads, head_size], [heads], [heads] */
} span_result;

static size_t result_floats(const tn_attention_args *args)
{
    return tn_round_up(args->heads * (args->head_size + 2), CPU_CACHE_LINE_FLOATS);
}

static span_result result_of(const decode_job *job, size_t sequence, size_t span)
{
    const tn_attention_args *args = job->args;
    float *y = job->results + (sequence * job->spans + span) * result_floats(args);
    float *maxima = y + args->heads * args->head_size;
    return (span_result){y, maxima, maxima + args->heads};
}

/* The sequence, with only the keys that its query sees. */
static tn_sequence within_window(const tn_attention_args *args, tn_sequence sequence)
{
    if (args->window > 0 && (size_t)sequence.key_count > args->window) {
        sequence.key_start += sequence.key_count - (int32_t)args->window;
        sequence.key_count = (int32_t)args->window;
    }
    return sequence;
}

bool cpu_is_decoding(const tn_attention_args *args, tn_sequence sequence)
{
    return sequence.query_count == 1 && sequence.key_count > 0 && !args->log_sums &&
           args->dropout.rate == 0 && args->heads <= CPU_SCRATCH_FLOATS / CPU_SPAN_KEYS;
}

bool cpu_is_all_decoding(const tn_attention_args *args)
{
    for (size_t i = 0; i < args->sequence_count; i++)
        if (!cpu_is_decoding(args, args->sequences[i]))
            return false;
    return true;
}

/* The sequences take turns, so a prefix that they share is read from memory once. */
static void attend_to_span(cpu_worker *worker, const void *state, size_t index)
{
    const decode_job *job = state;
    const tn_attention_args *args = job->args;
    tn_sequence sequence = within_window(args, job->sequences[index % job->count]);
    size_t key = index / job->count * CPU_SPAN_KEYS;
    if (!cpu_is_decoding(args, sequence) || key >= (size_t)sequence.key_count)
        return;
    span_result result = result_of(job, index % job->count, index / job->count);
    cpu_key_span span = {
        .y = result.y,
        .weights = worker->scratch,
        .q = (const float *)args->q + (size_t)sequence.query_start * args->query_stride,
        .k = args->k,
        .v = args->v,
        .dtype = args->key_type,
        .keys = tn_min(CPU_SPAN_KEYS, (size_t)sequence.key_count - key),
        .kv_heads = args->kv_heads,
        .group = args->heads / args->kv_heads,
        .head_size = args->head_size,
    };
    for (size_t i = 0; i < TN_COUNT(span.offsets); i++) {
        size_t row = (size_t)sequence.key_start + tn_min(key + i, (size_t)sequence.key_count - 1);
        span.offsets[i] = tn_paged_row(args->key_pages, row) * args->key_stride;
    }
    cpu_scores scores = {span.weights,
                         args->heads,
                         span.keys,
                         .stride = CPU_SPAN_KEYS,
                         .visible = CPU_SPAN_KEYS,
                         .scale = args->scale};
    for (size_t head = 0; head < args->heads; head++)
        result.maxima[head] = -FLT_MAX;
    worker->kernels->score_keys(&span);
    worker->kernels->raise_maxima(&scores, result.maxima);
    worker->kernels->exponentiate(&scores, result.maxima, result.sums);
    worker->kernels->weigh_values(&span);
}

static void add_spans_of_head(cpu_worker *worker, const decode_job *job, size_t number, size_t head)
{
    const tn_attention_args *args = job->args;
    tn_sequence sequence = within_window(args, job->sequences[number]);
    size_t size = args->head_size;
    size_t spans = tn_divide_up((size_t)sequence.key_count, CPU_SPAN_KEYS);
    float largest = -FLT_MAX, sum = 0;
    for (size_t span = 0; span < spans; span++)
        largest = fmaxf(largest, result_of(job, number, span).maxima[head]);

    float *y = (float *)args->y + ((size_t)sequence.query_start * args->heads + head) * size;
    memset(y, 0, size * sizeof *y);
    for (size_t span = 0; span < spans; span++) {
        span_result part = result_of(job, number, span);
        float factor = expf(args->scale * (part.maxima[head] - largest));
        sum += factor * part.sums[head];
        worker->kernels->add_dropped(y, part.y + head * size, factor, &(cpu_mask){0}, size);
    }
    worker->kernels->scale(y, y, 1 / sum, 0, size);
}

/* The items are the heads of all the sequences. */
static void add_spans(cpu_worker *worker, const void *state, size_t first, size_t end)
{
    const decode_job *job = state;
    size_t heads = job->args->heads;
    for (size_t i = first; i < end; i++)
        if (cpu_is_decoding(job->args, job->sequences[i / heads]))
            add_spans_of_head(worker, job, i / heads, i % heads);
}

tn_status cpu_attention_decode(cpu_device *device, const tn_attention_args *args)
{
    size_t max_keys = 0;
    for (size_t i = 0; i < args->sequence_count; i++)
        if (cpu_is_decoding(args, args->sequences[i]))
            max_keys = tn_max(max_keys, (size_t)within_window(args, args->sequences[i]).key_count);
    if (max_keys == 0)
        return TN_OK;

    decode_job job = {args, .spans = tn_divide_up(max_keys, CPU_SPAN_KEYS)};
    size_t each = job.spans * result_floats(args);
    size_t step = tn_min(tn_divide_up(PASS_FLOATS, each), args->sequence_count);
    TN_TRY(cpu_reserve(device, CPU_PARTIAL_SUMS, step * each, &job.results));
    for (size_t first = 0; first < args->sequence_count; first += step) {
        job.count = tn_min(step, args->sequence_count - first);
        job.sequences = args->sequences + first;
        cpu_run(device, attend_to_span, &job, job.count * job.spans);
        size_t heads = job.count * args->heads;
        cpu_run_ranges(device, add_spans, &job, heads,
                       cpu_row_step(heads, job.spans * args->head_size));
    }
    return TN_OK;
}
