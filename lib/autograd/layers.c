/* The public embedding, linear, LayerNorm and RMSNorm layers. Linear and norm are the backend's, as
 * in the models, but with nothing fused: a fused backward writes over what it saved. */
#include "autograd/graph.h"

#include "base/size.h"

#include <string.h>
#include <tensor/nn.h>

/* An entry's gradient is the sum over the rows that used it. */
static tn_status embedding_backward(tn_graph *graph, const api_tensor *y)
{
    (void)graph;
    const int32_t *ids = api_saved(y);
    size_t width = api_width(y), rows = api_count(y) / width;
    for (size_t row = 0; row < rows; row++) {
        float *entry = api_gradient(y->inputs[0].tensor) + (size_t)ids[row] * width;
        const float *dy = api_gradient(y) + row * width;
        for (size_t i = 0; i < width; i++)
            entry[i] += dy[i];
    }
    return TN_OK;
}

static tn_status embedding(tn_graph *graph, tn_tensor *handle, size_t rank, const size_t *lengths,
                           const int32_t *ids)
{
    static const api_rule rule = {embedding_backward};
    api_tensor *table, *y;
    tn_strided shape;
    TN_TRY(api_unwrap_dense(graph, handle, &table));
    TN_TRY(api_check_shape(rank, lengths, &shape));
    if (table->array.rank != 2)
        return api_refuse("expected a table of [entries, width], not %s", API_SHAPE(table));
    if (rank == TN_AXIS_LIMIT)
        return api_refuse("%zu axes is past the limit of %d", rank + 1, TN_AXIS_LIMIT);
    if (!ids)
        return api_refuse("the array of ids is NULL");
    size_t rows = tn_strided_count(&shape), width = api_width(table);
    shape.lengths[shape.rank++] = width;
    size_t bytes = tn_size_product(rows, sizeof *ids);
    TN_TRY(api_append(graph, (api_request){&rule, &shape, {table}, .saved_bytes = bytes}, &y));
    memcpy(api_saved(y), ids, bytes);
    for (size_t row = 0; row < rows; row++) {
        if ((size_t)ids[row] >= table->array.lengths[0])
            return api_refuse("id %zu is %d, but the table is %s", row, ids[row], API_SHAPE(table));
        memcpy(y->array.data + row * width, table->array.data + (size_t)ids[row] * width,
               width * sizeof(float));
    }
    return TN_OK;
}

tn_tensor *tn_nn_embedding(tn_graph *graph, tn_tensor *table, size_t rank, const size_t *shape,
                           const int32_t *ids)
{
    return API_OPERATION(graph, embedding(graph, table, rank, shape, ids));
}

/* A layer's x, weight and bias. */
typedef struct operands {
    api_tensor *x, *weight, *bias;
} operands;

/* The weight has `weight_rank` axes. Its last is that of x, and its first is the bias's one. */
static tn_status unwrap_operands(tn_graph *graph, tn_tensor *const handles[3], size_t weight_rank,
                                 operands *in)
{
    *in = (operands){0};
    TN_TRY(api_unwrap_dense(graph, handles[0], &in->x));
    TN_TRY(api_unwrap_dense(graph, handles[1], &in->weight));
    if (in->x->array.rank == 0 || in->weight->array.rank != weight_rank ||
        api_width(in->weight) != api_width(in->x))
        return api_refuse("an x of %s does not fit a weight of %s; expected [..., n] and %s",
                          API_SHAPE(in->x), API_SHAPE(in->weight),
                          weight_rank == 2 ? "[outputs, n]" : "[n]");
    if (!handles[2])
        return TN_OK;
    TN_TRY(api_unwrap_dense(graph, handles[2], &in->bias));
    if (in->bias->array.rank != 1 || api_width(in->bias) != in->weight->array.lengths[0])
        return api_refuse("a weight of %s takes a bias of [%zu], not %s", API_SHAPE(in->weight),
                          in->weight->array.lengths[0], API_SHAPE(in->bias));
    return TN_OK;
}

static tn_gradient adding_to(const api_tensor *y, size_t input)
{
    return (tn_gradient){api_gradient(api_input_of(y, input)), .accumulate = true};
}

static tn_status linear_backward(tn_graph *graph, const api_tensor *y)
{
    tn_linear_gradients gradients = {.y = api_gradient(y),
                                     .x = adding_to(y, 0),
                                     .weight = adding_to(y, 1),
                                     .bias = adding_to(y, 2)};
    return graph->device->backend->linear_backward(graph->device, &y->node->args.linear,
                                                   &gradients);
}

static tn_status linear(tn_graph *graph, tn_tensor *const handles[3])
{
    static const api_rule rule = {linear_backward, .reads_inputs = true,
                                  .fills_all_gradients = true};
    operands in;
    api_tensor *y;
    TN_TRY(unwrap_operands(graph, handles, 2, &in));
    tn_strided shape = in.x->array;
    shape.lengths[shape.rank - 1] = in.weight->array.lengths[0];
    TN_TRY(api_append(graph, (api_request){&rule, &shape, {in.x, in.weight, in.bias}}, &y));
    y->node->args.linear = (tn_linear_args){
        .y = y->array.data,
        .x = in.x->array.data,
        .weight = {{{in.weight->array.data, TN_F32}, api_width(y)}},
        .bias = in.bias ? in.bias->array.data : NULL,
        .rows = api_count(y) / api_width(y),
        .inputs = api_width(in.x),
        .outputs = api_width(y),
    };
    return graph->device->backend->linear(graph->device, &y->node->args.linear);
}

tn_tensor *tn_nn_linear(tn_graph *graph, tn_tensor *x, tn_tensor *weight, tn_tensor *bias)
{
    return API_OPERATION(graph, linear(graph, (tn_tensor *[]){x, weight, bias}));
}

static tn_status norm_backward(tn_graph *graph, const api_tensor *y)
{
    tn_norm_gradients gradients = {.y = api_gradient(y),
                                   .x = adding_to(y, 0),
                                   .weight = adding_to(y, 1),
                                   .bias = adding_to(y, 2)};
    return graph->device->backend->norm_backward(graph->device, &y->node->args.norm, &gradients);
}

static tn_status norm(tn_graph *graph, tn_norm_kind kind, tn_tensor *const handles[3],
                      float epsilon)
{
    static const api_rule rule = {norm_backward, .reads_inputs = true, .fills_all_gradients = true};
    operands in;
    api_tensor *y;
    TN_TRY(unwrap_operands(graph, handles, 1, &in));
    TN_TRY(api_check_amount("epsilon", epsilon));
    size_t rows = api_count(in.x) / api_width(in.x);
    api_request request = {
        &rule, &in.x->array, {in.x, in.weight, in.bias}, .saved_bytes = 2 * rows * sizeof(float)};
    TN_TRY(api_append(graph, request, &y));
    y->node->args.norm = (tn_norm_args){
        .y = y->array.data,
        .statistics = api_saved(y),
        .x = in.x->array.data,
        .weight = in.weight->array.data,
        .bias = in.bias ? in.bias->array.data : NULL,
        .kind = kind,
        .epsilon = epsilon,
        .rows = rows,
        .width = api_width(y),
    };
    return graph->device->backend->norm(graph->device, &y->node->args.norm);
}

tn_tensor *tn_nn_layer_norm(tn_graph *graph, tn_tensor *x, tn_tensor *weight, tn_tensor *bias,
                            float epsilon)
{
    tn_tensor *handles[] = {x, weight, bias};
    return API_OPERATION(graph, norm(graph, TN_LAYER_NORM, handles, epsilon));
}

tn_tensor *tn_nn_rms_norm(tn_graph *graph, tn_tensor *x, tn_tensor *weight, float epsilon)
{
    tn_tensor *handles[] = {x, weight, NULL};
    return API_OPERATION(graph, norm(graph, TN_RMS_NORM, handles, epsilon));
}
