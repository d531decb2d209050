/* The public attention (with GQA) and RoPE. The backend's kernels overwrite their gradients, so
 * here they are given scratch memory, which is then added to the inputs' gradients. */
#include "autograd/graph.h"

#include "base/size.h"
#include "model/positions.h"

#include <math.h>
#include <tensor/nn.h>

/* A tensor of [..., length, width], as sequences laid end to end. */
typedef struct sequences {
    size_t count, length, rows;
} sequences;

static tn_status unwrap_sequences(tn_graph *graph, tn_tensor *handle, api_tensor **x,
                                  sequences *all)
{
    TN_TRY(api_unwrap_dense(graph, handle, x));
    if ((*x)->array.rank < 2)
        return api_refuse("expected [..., positions, width], not %s", API_SHAPE(*x));
    size_t length = (*x)->array.lengths[(*x)->array.rank - 2];
    size_t rows = api_count(*x) / api_width(*x);
    if (rows > TN_BATCH_ROW_LIMIT)
        return api_refuse("%s has more than the limit of %d positions in all", API_SHAPE(*x),
                          TN_BATCH_ROW_LIMIT);
    *all = (sequences){rows / length, length, rows};
    return TN_OK;
}

static tn_status check_heads(const api_tensor *x, size_t heads)
{
    if (heads == 0 || api_width(x) % heads != 0)
        return api_refuse("the last axis of %s does not divide into %zu heads", API_SHAPE(x),
                          heads);
    return TN_OK;
}

static tn_status attention_backward(tn_graph *graph, const api_tensor *y)
{
    tn_device *device = graph->device;
    size_t queries = api_count(y), keys = api_count(y->inputs[1].tensor);
    TN_SCOPED(api_scratch) scratch = {0};
    TN_TRY(api_scratch_allocate(graph, (queries + 2 * keys) * sizeof(float), &scratch));
    float *start = scratch.memory.data;
    float *qkv[] = {start, start + queries, start + queries + keys};
    tn_attention_gradients gradients = {
        .y = api_gradient(y), .q = qkv[0], .k = qkv[1], .v = qkv[2]};
    TN_TRY(device->backend->attention_backward(device, &y->node->args.attention, &gradients));
    for (size_t i = 0; i < TN_COUNT(qkv); i++) {
        const api_tensor *x = y->inputs[i].tensor;
        if (x->requires_grad)
            TN_TRY(device->backend->add(device, api_gradient(x), qkv[i], api_count(x)));
    }
    return TN_OK;
}

typedef struct attention_call {
    api_tensor *q, *k, *v;
    sequences queries, keys;
    tn_nn_attention_options options;
} attention_call;

static tn_status check_shapes(const attention_call *call)
{
    const api_tensor *q = call->q, *k = call->k;
    size_t heads = call->options.heads;
    TN_TRY(check_heads(q, heads));
    size_t head_size = api_width(q) / heads;
    if (head_size > TN_HEAD_SIZE_LIMIT)
        return api_refuse("a head of %zu is past the limit of %d", head_size, TN_HEAD_SIZE_LIMIT);
    if (!tn_strided_same_shape(&k->array, &call->v->array))
        return api_refuse("keys of %s and values of %s must have one shape", API_SHAPE(k),
                          API_SHAPE(call->v));
    if (q->array.rank != k->array.rank ||
        memcmp(q->array.lengths, k->array.lengths, (q->array.rank - 2) * sizeof(size_t)) != 0)
        return api_refuse("queries of %s and keys of %s must agree in all but the last two axes",
                          API_SHAPE(q), API_SHAPE(k));
    if (api_width(k) % head_size != 0 || api_width(q) % api_width(k) != 0)
        return api_refuse("queries of %s have %zu heads, which cannot share keys of %s",
                          API_SHAPE(q), heads, API_SHAPE(k));
    return TN_OK;
}

static tn_status check_options(const attention_call *call)
{
    const size_t *counts = call->options.key_counts;
    if (counts && call->options.causal)
        return api_refuse("causal attention takes no key_counts: no position sees the padding "
                          "after it anyway");
    for (size_t i = 0; counts && i < call->keys.count; i++)
        if (counts[i] > call->keys.length)
            return api_refuse("key_counts[%zu] is %zu, but the keys are %s", i, counts[i],
                              API_SHAPE(call->k));
    return api_check_share("the dropout", call->options.dropout);
}

/* Backward needs every key in some sequence, so padding becomes a sequence with no queries. */
static size_t list_sequences(const attention_call *call, tn_sequence *list)
{
    size_t listed = 0;
    int32_t queries = (int32_t)call->queries.length, keys = (int32_t)call->keys.length;
    for (int32_t i = 0; i < (int32_t)call->queries.count; i++) {
        int32_t real = call->options.key_counts ? (int32_t)call->options.key_counts[i] : keys;
        list[listed++] = (tn_sequence){i * queries, queries, i * keys, real};
        if (real < keys)
            list[listed++] = (tn_sequence){(i + 1) * queries, 0, i * keys + real, keys - real};
    }
    return listed;
}

/* Each row's position in its sequence. */
static void list_positions(sequences all, int32_t *positions)
{
    for (size_t row = 0; row < all.rows; row++)
        positions[row] = (int32_t)(row % all.length);
}

static tn_status attend(tn_graph *graph, const attention_call *call)
{
    static const api_rule rule = {attention_backward, .reads_inputs = true};
    size_t rows = call->queries.rows, heads = call->options.heads;
    size_t head_size = api_width(call->q) / heads, most_sequences = 2 * call->queries.count;
    size_t bytes = most_sequences * sizeof(tn_sequence) + rows * (heads + 2) * sizeof(float);
    api_tensor *y;
    api_request request = {
        &rule, &call->q->array, {call->q, call->k, call->v}, .saved_bytes = bytes};
    TN_TRY(api_append(graph, request, &y));

    tn_sequence *list = api_saved(y);
    int32_t *positions = (int32_t *)(list + most_sequences);
    uint32_t *examples = (uint32_t *)positions + rows;
    list_positions(call->queries, positions);
    for (size_t row = 0; row < rows; row++)
        examples[row] = (uint32_t)(row / call->queries.length);
    y->settings.key = call->options.dropout > 0 ? api_next_random_key(graph) : 0;
    y->node->args.attention = (tn_attention_args){
        .y = y->array.data,
        .log_sums = (float *)(examples + rows),
        .q = call->q->array.data,
        .k = call->k->array.data,
        .v = call->v->array.data,
        .sequences = list,
        .scale = tn_attention_scale(head_size),
        .causal = call->options.causal,
        .dropout = {call->options.dropout, 0, &y->settings.key, examples, positions},
        .rows = rows,
        .key_rows = call->keys.rows,
        .query_stride = api_width(call->q),
        .key_stride = api_width(call->k),
        .heads = heads,
        .kv_heads = api_width(call->k) / head_size,
        .head_size = head_size,
        .sequence_count = list_sequences(call, list),
        .max_queries = call->queries.length,
        .max_keys = call->keys.length,
    };
    return graph->device->backend->attention(graph->device, &y->node->args.attention);
}

static tn_status attention(tn_graph *graph, tn_tensor *q, tn_tensor *k, tn_tensor *v,
                           const tn_nn_attention_options *options)
{
    attention_call call = {.options = TN_NN_ATTENTION_OPTIONS_INIT};
    TN_TRY(API_READ_OPTIONS(call.options, options, dropout));
    TN_TRY(unwrap_sequences(graph, q, &call.q, &call.queries));
    TN_TRY(unwrap_sequences(graph, k, &call.k, &call.keys));
    TN_TRY(api_unwrap_dense(graph, v, &call.v));
    TN_TRY(check_shapes(&call));
    TN_TRY(check_options(&call));
    return attend(graph, &call);
}

tn_tensor *tn_nn_attention(tn_graph *graph, tn_tensor *q, tn_tensor *k, tn_tensor *v,
                           const tn_nn_attention_options *options)
{
    return API_OPERATION(graph, attention(graph, q, k, v, options));
}

static tn_status rope_backward(tn_graph *graph, const api_tensor *y)
{
    tn_device *device = graph->device;
    size_t count = api_count(y);
    TN_SCOPED(api_scratch) scratch = {0};
    TN_TRY(api_scratch_allocate(graph, count * sizeof(float), &scratch));
    tn_rope_args args = y->node->args.rope;
    args.x = memcpy(scratch.memory.data, api_gradient(y), count * sizeof(float));
    args.inverse = true;
    TN_TRY(device->backend->rope(device, &args));
    return device->backend->add(device, api_gradient(y->inputs[0].tensor), args.x, count);
}

static tn_status rotary(tn_graph *graph, tn_tensor *handle, size_t heads, size_t first_position,
                        float base)
{
    static const api_rule rule = {rope_backward};
    api_tensor *x, *y;
    sequences all;
    TN_TRY(unwrap_sequences(graph, handle, &x, &all));
    TN_TRY(check_heads(x, heads));
    size_t head_size = api_width(x) / heads;
    if (head_size % 2 != 0)
        return api_refuse("channels turn in pairs, but a head of %s has %zu", API_SHAPE(x),
                          head_size);
    if (!isfinite(base) || base <= 0)
        return api_refuse("the base must be above 0, not %g", base);
    size_t bytes = (all.rows + all.length * head_size) * sizeof(float);
    TN_TRY(api_append(graph, (api_request){&rule, &x->array, {x}, .saved_bytes = bytes}, &y));

    int32_t *positions = api_saved(y);
    float *angles = (float *)(positions + all.rows);
    list_positions(all, positions);
    tn_position_table table = {first_position, all.length, head_size, base, .is_fp64 = true};
    tn_fill_position_table(&table, angles);
    y->node->args.rope = (tn_rope_args){
        .x = memcpy(y->array.data, x->array.data, api_count(x) * sizeof(float)),
        .positions = positions,
        .angles = angles,
        .rows = all.rows,
        .stride = api_width(x),
        .heads = heads,
        .head_size = head_size,
    };
    return graph->device->backend->rope(graph->device, &y->node->args.rope);
}

tn_tensor *tn_nn_rotary(tn_graph *graph, tn_tensor *x, size_t heads, size_t first_position,
                        float base)
{
    return API_OPERATION(graph, rotary(graph, x, heads, first_position, base));
}
