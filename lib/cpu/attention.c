/* FlashAttention, for training and prefill: a tile of queries against a tile of keys at a time,
 * with an online softmax. Tiles that the causal mask or the sliding window hides are skipped. */
#include "cpu/attention_decode.h"
#include "cpu/gemm.h"
#include "cpu/operations.h"

#include <float.h>
#include <math.h>

enum {
    QUERY_TILE = 64,
    KEY_TILE = 128,
    SCORE_STRIDE =
        KEY_TILE + CPU_CACHE_LINE_FLOATS, /* not a power of two, to spread over the cache */
    SCORE_FLOATS = QUERY_TILE * SCORE_STRIDE,
    PACKED_KEY_FLOATS = KEY_TILE * TN_HEAD_SIZE_LIMIT,
};
_Static_assert(2 * SCORE_FLOATS + 3 * PACKED_KEY_FLOATS <= CPU_SCRATCH_FLOATS,
               "backward's scratch");

/* One head of a few successive queries of one sequence. */
typedef struct query_tile {
    const tn_attention_args *args;
    tn_sequence sequence;
    size_t head, row, rows;
    ptrdiff_t visible; /* where the first one's keys end; each next one has one more, if any */
    size_t first_key;  /* the start of the first tile of keys that any of them sees */
    size_t keys;       /* where the last one's keys end */
    size_t q, y;       /* where they begin in q and in y */
} query_tile;

static query_tile query_tile_at(const tn_attention_args *args, tn_sequence sequence, size_t head,
                                size_t query)
{
    query_tile tile = {args,
                       sequence,
                       head,
                       .row = (size_t)sequence.query_start + query,
                       .rows = tn_min(QUERY_TILE, (size_t)sequence.query_count - query),
                       .visible = sequence.key_count};
    if (args->causal)
        tile.visible += (ptrdiff_t)query + 1 - sequence.query_count;
    cpu_scores all = {.columns = (size_t)sequence.key_count, .visible = tile.visible};
    tile.keys = cpu_visible(&all, tile.rows - 1);
    if (args->window > 0 && tile.visible > (ptrdiff_t)args->window)
        tile.first_key = ((size_t)tile.visible - args->window) / KEY_TILE * KEY_TILE;
    tile.q = tile.row * args->query_stride + head * args->head_size;
    tile.y = (tile.row * args->heads + head) * args->head_size;
    return tile;
}

/* Where a sequence's key begins in k, and its value in v. With GQA, heads share a KV head. */
static size_t key_offset(const tn_attention_args *args, tn_sequence sequence, size_t head,
                         size_t key)
{
    size_t kv_head = head / (args->heads / args->kv_heads);
    return ((size_t)sequence.key_start + key) * args->key_stride + kv_head * args->head_size;
}

/* The tile's scores against the keys from `key` on, not yet computed. */
static cpu_scores scores_at(const query_tile *tile, size_t key, float *data)
{
    return (cpu_scores){data,
                        tile->rows,
                        tn_min(KEY_TILE, tile->keys - key),
                        SCORE_STRIDE,
                        tile->visible - (ptrdiff_t)key,
                        tile->args->scale};
}

/* to = a b^T, in the shape of the scores */
static void multiply_heads(cpu_worker *worker, const cpu_scores *shape, float *to, cpu_view a,
                           cpu_view b, size_t head_size)
{
    cpu_gemm(worker, &(cpu_gemm_args){to, shape->stride, false, a, b, shape->rows, shape->columns,
                                      head_size});
}

/* Sets the scores of the keys before each query's window to -infinity. */
static void mask_window(const cpu_scores *scores, size_t window)
{
    cpu_scores hidden = *scores;
    hidden.visible -= (ptrdiff_t)window;
    for (size_t i = 0; window > 0 && i < scores->rows; i++)
        for (size_t j = 0, end = cpu_visible(&hidden, i); j < end; j++)
            scores->data[i * scores->stride + j] = -INFINITY;
}

static void zero_heads(float *first, size_t stride, size_t rows, size_t floats)
{
    for (size_t row = 0; row < rows; row++)
        memset(first + row * stride, 0, floats * sizeof *first);
}

/* One head of some rows is a few cache lines of each, which the processor does not foresee. */
static void prefetch_head(cpu_worker *worker, const query_tile *tile, const void *matrix,
                          size_t offset, size_t stride)
{
    cpu_tile head = {0, tile->rows, offset, tile->args->head_size};
    cpu_prefetch_later(&worker->prefetcher, cpu_tile_region(matrix, stride, head, false));
}

/* The online softmax. Over the keys so far, each query has
 *
 *     maximum = max s,    sum = sum exp(s - maximum),    y = sum dropout(exp(s - maximum)) v
 *
 * When more keys raise the maximum, the sum and y shrink by exp(old maximum - new maximum). */
typedef struct softmax_state {
    float maxima[QUERY_TILE], sums[QUERY_TILE];
} softmax_state;

/* One head of a tile's keys, or of its values, as floats. From a KV cache they are gathered into
 * `space`, with zeros for those before every query's window, which may have no page. */
static cpu_view key_rows(cpu_worker *worker, const query_tile *tile, const void *matrix, size_t key,
                         float *space)
{
    const tn_attention_args *args = tile->args;
    if (!args->key_pages)
        return (cpu_view){(const float *)matrix + key_offset(args, tile->sequence, tile->head, key),
                          .stride = args->key_stride};
    size_t size = args->head_size, column = tile->head / (args->heads / args->kv_heads) * size;
    for (size_t i = 0; i < tn_min(KEY_TILE, tile->keys - key); i++) {
        if (args->window > 0 && (ptrdiff_t)(key + i + args->window) < tile->visible) {
            memset(space + i * size, 0, size * sizeof *space);
            continue;
        }
        size_t row = tn_paged_row(args->key_pages, (size_t)tile->sequence.key_start + key + i);
        size_t offset = (row * args->key_stride + column) * tn_dtype_size(args->key_type);
        worker->kernels->widen(space + i * size, (const char *)matrix + offset, args->key_type,
                               size);
    }
    return (cpu_view){space, .stride = size};
}

static void attend_to_keys(cpu_worker *worker, const query_tile *tile, size_t key,
                           softmax_state *state)
{
    const tn_attention_args *args = tile->args;
    size_t size = args->head_size, width = args->heads * size;
    float *y = (float *)args->y + tile->y, *space = worker->scratch + SCORE_FLOATS;
    cpu_view q = {(const float *)args->q + tile->q, CPU_K_MAJOR, args->query_stride};
    cpu_view k = key_rows(worker, tile, args->k, key, space);
    k.layout = CPU_K_MAJOR;

    cpu_scores scores = scores_at(tile, key, worker->scratch);
    softmax_state before = *state;
    bool continues = key > tile->first_key;
    multiply_heads(worker, &scores, scores.data, q, k, size);
    mask_window(&scores, args->window);
    worker->kernels->raise_maxima(&scores, state->maxima);
    worker->kernels->exponentiate(&scores, state->maxima, state->sums);
    for (size_t i = 0; continues && i < tile->rows; i++) {
        float shrink = 1;
        if (state->maxima[i] != before.maxima[i]) {
            shrink = expf(scores.scale * (before.maxima[i] - state->maxima[i]));
            worker->kernels->scale(y + i * width, y + i * width, shrink, 0, size);
        }
        state->sums[i] += shrink * before.sums[i];
    }
    for (size_t i = 0; args->dropout.rate != 0 && i < tile->rows; i++) {
        cpu_mask mask = cpu_mask_of(&args->dropout, tile->row + i, tile->head, key);
        worker->kernels->drop(scores.data + i * scores.stride, &mask, cpu_visible(&scores, i));
    }
    cpu_view p = {scores.data, CPU_K_MAJOR, scores.stride};
    cpu_view v = key_rows(worker, tile, args->v, key, space);
    v.layout = CPU_MN_MAJOR;
    cpu_gemm(worker, &(cpu_gemm_args){y, width, continues, p, v, tile->rows, size, scores.columns});
}

static void forward_tile(cpu_worker *worker, const void *job, size_t index)
{
    const tn_attention_args *args = job;
    size_t tiles = tn_divide_up(args->max_queries, QUERY_TILE);
    tn_sequence sequence = args->sequences[index / tiles / args->heads];
    size_t head = index / tiles % args->heads, query = index % tiles * QUERY_TILE;
    if (query >= (size_t)sequence.query_count || cpu_is_decoding(args, sequence))
        return;
    query_tile tile = query_tile_at(args, sequence, head, query);
    size_t size = args->head_size, width = args->heads * size;
    float *y = (float *)args->y + tile.y, scale = args->scale;

    if (!args->key_pages && tile.keys >= tile.rows)
        prefetch_head(worker, &tile, args->v,
                      key_offset(args, sequence, head, tile.keys - tile.rows), args->key_stride);
    prefetch_head(worker, &tile, args->y, tile.y, width);
    if (query + QUERY_TILE < (size_t)sequence.query_count)
        prefetch_head(worker, &tile, args->q, tile.q + QUERY_TILE * args->query_stride,
                      args->query_stride);

    softmax_state state = {0};
    for (size_t i = 0; i < tile.rows; i++)
        state.maxima[i] = -FLT_MAX;
    for (size_t key = tile.first_key; key < tile.keys; key += KEY_TILE)
        attend_to_keys(worker, &tile, key, &state);

    for (size_t i = 0; i < tile.rows; i++) {
        bool sees_no_key = tile.keys == 0 || tile.visible + (ptrdiff_t)i <= 0;
        if (sees_no_key)
            zero_heads(y + i * width, width, 1, size);
        else
            worker->kernels->scale(y + i * width, y + i * width, 1 / state.sums[i], 0, size);
        if (args->log_sums)
            args->log_sums[(tile.row + i) * args->heads + head] =
                sees_no_key ? -INFINITY : scale * state.maxima[i] + logf(state.sums[i]);
    }
}

tn_status cpu_attention(tn_device *device, const tn_attention_args *args)
{
    size_t tiles = tn_divide_up(args->max_queries, QUERY_TILE);
    if (!cpu_is_all_decoding(args))
        cpu_run(cpu_of(device), forward_tile, args, args->sequence_count * args->heads * tiles);
    return cpu_attention_decode(cpu_of(device), args);
}

typedef struct backward {
    const tn_attention_args *args;
    const tn_attention_gradients *gradients;
} backward;

/* A tile of keys and values, packed once for all the queries that see it. */
typedef struct key_tile {
    size_t key, offset;
    cpu_view k, v, k_for_dq;
} key_tile;

static key_tile pack_keys(cpu_worker *worker, const tn_attention_args *args, tn_sequence sequence,
                          size_t head, size_t key)
{
    key_tile tile = {key, key_offset(args, sequence, head, key)};
    size_t count = tn_min(KEY_TILE, (size_t)sequence.key_count - key), size = args->head_size;
    const float *k = (const float *)args->k + tile.offset,
                *v = (const float *)args->v + tile.offset;
    cpu_operand keys = {{k, CPU_K_MAJOR, args->key_stride}, count, size};
    cpu_operand values = {{v, CPU_K_MAJOR, args->key_stride}, count, size};
    cpu_operand keys_for_dq = {{k, CPU_MN_MAJOR, args->key_stride}, size, count};
    float *cells = worker->scratch + 2 * SCORE_FLOATS;
    tile.k = cpu_pack(worker->device, &keys, cells);
    tile.v = cpu_pack(worker->device, &values, cells + PACKED_KEY_FLOATS);
    tile.k_for_dq = cpu_pack(worker->device, &keys_for_dq, cells + 2 * PACKED_KEY_FLOATS);
    return tile;
}

/* With s = q k^T, p = softmax(scale s), m the factors of dropout, and y = (m p) v:
 *
 *     dv = (m p)^T dy,    dp = dy v^T
 *     ds = scale p (m dp - expected),    expected = sum over keys of m p dp = dy . y
 *     dq = ds k,    dk = ds^T q
 *
 * The last form of `expected` needs no other tile, and p comes back from s and the log sum. */
static void backward_tile(cpu_worker *worker, const tn_attention_gradients *gradients,
                          const query_tile *tile, const key_tile *keys)
{
    const tn_attention_args *args = tile->args;
    size_t size = args->head_size, width = args->heads * size, stride = args->key_stride;
    const float *q = (const float *)args->q + tile->q, *y = (const float *)args->y + tile->y;
    const float *dy = (const float *)gradients->y + tile->y;
    cpu_scores scores = scores_at(tile, keys->key, worker->scratch);
    float *p = scores.data, *ds = p + SCORE_FLOATS;

    multiply_heads(worker, &scores, p, (cpu_view){q, CPU_K_MAJOR, args->query_stride}, keys->k,
                   size);
    mask_window(&scores, args->window);
    multiply_heads(worker, &scores, ds, (cpu_view){dy, CPU_K_MAJOR, width}, keys->v, size);
    for (size_t i = 0; i < tile->rows; i++) {
        cpu_score_gradients row = {
            .scores = p + i * SCORE_STRIDE,
            .gradients = ds + i * SCORE_STRIDE,
            .visible = cpu_visible(&scores, i),
            .columns = scores.columns,
            .scale = scores.scale,
            .log_sum = args->log_sums[(tile->row + i) * args->heads + tile->head],
            .expected = worker->kernels->dot(dy + i * width, y + i * width, size),
            .mask = cpu_mask_of(&args->dropout, tile->row + i, tile->head, keys->key),
        };
        worker->kernels->score_gradients(&row);
    }

    cpu_gemm_args dv = {
        (float *)gradients->v + keys->offset,
        stride,
        .accumulate = true,
        .a = {p, CPU_MN_MAJOR, SCORE_STRIDE},
        .b = {dy, CPU_MN_MAJOR, width},
        .m = scores.columns,
        .n = size,
        .k = tile->rows,
    };
    cpu_gemm_args dk = dv;
    dk.c = (float *)gradients->k + keys->offset;
    dk.a.data = ds;
    dk.b = (cpu_view){q, CPU_MN_MAJOR, args->query_stride};
    cpu_gemm_args dq = {
        (float *)gradients->q + tile->q,
        args->query_stride,
        .accumulate = true,
        .a = {ds, CPU_K_MAJOR, SCORE_STRIDE},
        .b = keys->k_for_dq,
        .m = tile->rows,
        .n = size,
        .k = scores.columns,
    };
    cpu_gemm(worker, &dv);
    cpu_gemm(worker, &dk);
    cpu_gemm(worker, &dq);
}

static void prefetch_queries(cpu_worker *worker, const tn_attention_gradients *gradients,
                             const query_tile *tile)
{
    const tn_attention_args *args = tile->args;
    size_t width = args->heads * args->head_size;
    cpu_prefetch_clear(&worker->prefetcher);
    prefetch_head(worker, tile, args->q, tile->q, args->query_stride);
    prefetch_head(worker, tile, args->y, tile->y, width);
    prefetch_head(worker, tile, gradients->y, tile->y, width);
}

/* A task is one sequence's KV head with the query heads that share it. It alone adds to their
 * gradients, so nothing is left to be summed across threads. */
static void backward_group(cpu_worker *worker, const void *state, size_t index)
{
    const backward *job = state;
    const tn_attention_args *args = job->args;
    tn_sequence sequence = args->sequences[index / args->kv_heads];
    size_t group = args->heads / args->kv_heads, first_head = index % args->kv_heads * group;
    size_t size = args->head_size, offset = key_offset(args, sequence, first_head, 0);
    size_t query_count = (size_t)sequence.query_count, key_count = (size_t)sequence.key_count;

    float *dq = (float *)job->gradients->q + (size_t)sequence.query_start * args->query_stride;
    zero_heads(dq + first_head * size, args->query_stride, query_count, group * size);
    zero_heads((float *)job->gradients->k + offset, args->key_stride, key_count, size);
    zero_heads((float *)job->gradients->v + offset, args->key_stride, key_count, size);

    for (size_t key = 0; key < key_count; key += KEY_TILE) {
        key_tile keys = pack_keys(worker, args, sequence, first_head, key);
        query_tile waiting = {0}; /* runs while the next is prefetched */
        for (size_t head = first_head; head < first_head + group; head++) {
            for (size_t query = 0; query < query_count; query += QUERY_TILE) {
                query_tile tile = query_tile_at(args, sequence, head, query);
                if (key < tile.first_key || key >= tile.keys)
                    continue;
                prefetch_queries(worker, job->gradients, &tile);
                if (waiting.rows > 0)
                    backward_tile(worker, job->gradients, &waiting, &keys);
                waiting = tile;
            }
        }
        if (waiting.rows > 0)
            backward_tile(worker, job->gradients, &waiting, &keys);
    }
}

tn_status cpu_attention_backward(tn_device *device, const tn_attention_args *args,
                                 const tn_attention_gradients *gradients)
{
    cpu_run(cpu_of(device), backward_group, &(backward){args, gradients},
            args->sequence_count * args->kv_heads);
    return TN_OK;
}
