/* The references for attention, one query and head at a time, and for RoPE. */
#include "reference/reference.h"

#include <math.h>

/* One head of one query, with the offsets of its vectors. */
typedef struct query {
    size_t row, head, first_key, key_end;
    size_t q, y, key_start, key_column;
} query;

static query find_query(const tn_attention_args *args, const tn_sequence *sequence, int i,
                        size_t head)
{
    int visible = sequence->key_count;
    if (args->causal)
        visible = i + 1 + sequence->key_count - sequence->query_count;
    size_t row = sequence->query_start + i, kv_head = head / (args->heads / args->kv_heads);
    return (query){
        .row = row,
        .head = head,
        .first_key = args->window && visible > (int)args->window ? visible - args->window : 0,
        .key_end = visible > 0 ? visible : 0,
        .q = row * args->query_stride + head * args->head_size,
        .y = (row * args->heads + head) * args->head_size,
        .key_start = sequence->key_start,
        .key_column = kv_head * args->head_size,
    };
}

static size_t key_offset(const tn_attention_args *args, const query *at, size_t j)
{
    size_t row = at->key_start + j;
    if (args->key_pages)
        row = (size_t)args->key_pages[row / TN_PAGE_ROWS] * TN_PAGE_ROWS + row % TN_PAGE_ROWS;
    return row * args->key_stride + at->key_column;
}

static double score(const tn_attention_args *args, const attention_tensors *values, const query *at,
                    size_t j)
{
    const double *k = values->k + key_offset(args, at, j);
    return reference_dot(values->q + at->q, k, args->head_size) * args->scale;
}

/* No test's scores come near 709, where exp overflows a double. */
static double denominator(const tn_attention_args *args, const attention_tensors *values,
                          const query *at)
{
    double sum = 0;
    for (size_t j = at->first_key; j < at->key_end; j++)
        sum += exp(score(args, values, at, j));
    return sum;
}

/* Returns the softmax's denominator. */
static double attend(const tn_attention_args *args, const attention_tensors *values,
                     const query *at, double *y)
{
    double sum = denominator(args, values, at);
    memset(y, 0, args->head_size * sizeof *y);
    for (size_t j = at->first_key; j < at->key_end; j++) {
        double p = exp(score(args, values, at, j)) / sum;
        reference_add_scaled(y, p * reference_mask(&args->dropout, at->row, at->head, j),
                             values->v + key_offset(args, at, j), args->head_size);
    }
    return sum;
}

void reference_attention(const tn_attention_args *args, const attention_tensors *values)
{
    for (size_t s = 0; s < args->sequence_count; s++) {
        for (size_t head = 0; head < args->heads; head++) {
            for (int i = 0; i < args->sequences[s].query_count; i++) {
                query at = find_query(args, &args->sequences[s], i, head);
                double sum = attend(args, values, &at, values->y + at.y);
                if (values->log_sums)
                    values->log_sums[at.row * args->heads + head] = log(sum);
            }
        }
    }
}

/*     dp[j] = mask[j] * dy . v[j]
 *     ds[j] = p[j] * (dp[j] - sum_l p[l] dp[l]),    where that sum is dy . y */
static void attend_backward(const tn_attention_args *args, const attention_tensors *values,
                            const attention_tensors *gradients, const query *at)
{
    size_t size = args->head_size;
    const double *dy = gradients->y + at->y;
    double y[TN_HEAD_SIZE_LIMIT];
    double sum = attend(args, values, at, y), expected = reference_dot(dy, y, size);
    for (size_t j = at->first_key; j < at->key_end; j++) {
        size_t key = key_offset(args, at, j);
        double p = exp(score(args, values, at, j)) / sum;
        double mask = reference_mask(&args->dropout, at->row, at->head, j);
        double ds = p * (mask * reference_dot(dy, values->v + key, size) - expected);
        reference_add_scaled(gradients->v + key, p * mask, dy, size);
        reference_add_scaled(gradients->q + at->q, ds * args->scale, values->k + key, size);
        reference_add_scaled(gradients->k + key, ds * args->scale, values->q + at->q, size);
    }
}

void reference_attention_backward(const tn_attention_args *args, const attention_tensors *values,
                                  const attention_tensors *gradients)
{
    for (size_t s = 0; s < args->sequence_count; s++) {
        for (size_t head = 0; head < args->heads; head++) {
            for (int i = 0; i < args->sequences[s].query_count; i++) {
                query at = find_query(args, &args->sequences[s], i, head);
                attend_backward(args, values, gradients, &at);
            }
        }
    }
}

void reference_rope(const tn_rope_args *args, double *x, const double *angles)
{
    size_t half = args->head_size / 2;
    bool interleaved = args->pairing == TN_ROPE_INTERLEAVED;
    for (size_t r = 0; r < args->rows; r++) {
        const double *cosines = angles + args->positions[r] * args->head_size;
        const double *sines = cosines + half;
        for (size_t head = 0; head < args->heads; head++) {
            double *channels = x + r * args->stride + head * args->head_size;
            for (size_t i = 0; i < half; i++) {
                size_t first = interleaved ? 2 * i : i, second = interleaved ? 2 * i + 1 : half + i;
                double a = channels[first], b = channels[second];
                double sine = args->inverse ? -sines[i] : sines[i];
                channels[first] = a * cosines[i] - b * sine;
                channels[second] = b * cosines[i] + a * sine;
            }
        }
    }
}
