/* The public graph: its steps, the failure that it keeps, and appending to its tape. */
#include "autograd/graph.h"

#include "base/host.h"
#include "base/memory.h"
#include "base/random.h"

#include <stdio.h>

TN_OWNABLE(tn_graph);

static tn_status create(const tn_graph_options *given, tn_graph **result)
{
    if (!result)
        return api_refuse("the place for the graph is NULL");
    *result = NULL;
    tn_graph_options options = TN_GRAPH_OPTIONS_INIT;
    TN_TRY(API_READ_OPTIONS(options, given, threads));
    TN_TRY(api_check_range("threads", (double)options.threads, 0, TN_THREAD_LIMIT));

    TN_OWNED(tn_graph) *graph = NULL;
    TN_TRY(TN_ALLOC(graph, 1));
    tn_device_request request = {"cpu", TN_PRECISION_FP32, options.threads};
    TN_TRY(tn_device_open(&request, &graph->device));
    TN_TRY(tn_tape_create(graph->device, &graph->tape));
    tn_graph_clear(graph);
    *result = TN_TAKE(graph);
    return TN_OK;
}

tn_status tn_graph_create(const tn_graph_options *options, tn_graph **graph)
{
    TN_TRY_AT(create(options, graph), "%s", __func__);
    return TN_OK;
}

static void free_tensors(api_tensor *next)
{
    while (next) {
        api_tensor *x = next;
        next = x->next;
        free(x->handle.data);
        free(x->handle.gradient);
        free(x);
    }
}

void tn_graph_free(tn_graph *graph)
{
    if (!graph)
        return;
    tn_tape_free(graph->tape);
    tn_device_free(graph->device);
    free_tensors(graph->variables);
    free_tensors(graph->pools[0]);
    free_tensors(graph->pools[1]);
    free(graph);
}

void tn_graph_clear(tn_graph *graph)
{
    if (!graph)
        return;
    graph->operation = __func__;
    graph->status = TN_OK;
    graph->next_handle = &graph->pools[++graph->step % 2];
    tn_tape_begin(graph->tape, true);
    api_record_failure(graph, tn_tape_join_blocks(graph->tape));
}

tn_status tn_graph_status(const tn_graph *graph)
{
    if (!graph)
        return api_refuse("the graph is NULL");
    return graph->status == TN_OK ? TN_OK : tn_fail(graph->status, "%s", graph->message);
}

void tn_graph_seed(tn_graph *graph, uint64_t seed)
{
    if (!graph)
        return;
    graph->seed = seed;
    graph->draws = 0;
}

uint64_t api_next_random_key(tn_graph *graph)
{
    return tn_random(graph->seed, graph->draws++);
}

bool api_begin(tn_graph *graph, const char *operation)
{
    if (tn_graph_status(graph) != TN_OK)
        return false;
    graph->operation = operation;
    return true;
}

void api_record_failure(tn_graph *graph, tn_status status)
{
    if (status == TN_OK)
        return;
    tn_prefix_error("%s", graph->operation);
    graph->status = status;
    snprintf(graph->message, sizeof graph->message, "%s", tn_error_message());
}

tn_tensor *api_end(tn_graph *graph, tn_status status)
{
    api_record_failure(graph, status);
    if (status != TN_OK)
        return NULL;
    api_tensor *result = graph->tape->last->owner;
    return &result->handle;
}

void api_add_input(api_tensor *y, api_tensor *x)
{
    y->inputs[y->input_count++] = (api_input){x, x->base->version};
    y->requires_grad |= x->requires_grad && y->rule->backward;
    y->node->backward = y->requires_grad ? api_backward_node : NULL;
}

static void *allocate_bytes(tn_tape *tape, tn_tensor *memory, size_t bytes)
{
    return tn_tape_allocate(tape, memory, tn_divide_up(bytes, sizeof(float)), 1, TN_F32);
}

tn_status api_append(tn_graph *graph, api_request request, api_tensor **result)
{
    tn_tape *tape = graph->tape;
    tn_node *node = tn_tape_append(tape);
    size_t count = tn_strided_count(request.shape);
    if (request.is_view) /* it has a gradient of its own, but no values */
        node->output = (tn_tensor){.rows = count, .columns = 1, .dtype = TN_F32};
    else
        tn_tape_allocate(tape, &node->output, count, 1, TN_F32);
    if (request.saved_bytes > 0)
        allocate_bytes(tape, &node->saved, request.saved_bytes);
    TN_TRY_AT(tape->status, "a result of %s", tn_strided_describe(request.shape).text);

    if (!*graph->next_handle)
        TN_TRY(TN_ALLOC(*graph->next_handle, 1));
    api_tensor *y = *graph->next_handle;
    graph->next_handle = &y->next;
    *y = (api_tensor){
        .graph = graph,
        .next = y->next,
        .array =
            request.is_view ? *request.shape : tn_strided_dense(request.shape, node->output.data),
        .base = request.is_view ? request.inputs[0]->base : y,
        .node = node,
        .step = graph->step,
        .operation = graph->operation,
        .rule = request.rule,
        .inputs = y->inline_inputs,
    };
    node->owner = y;
    for (size_t i = 0; i < TN_COUNT(request.inputs) && request.inputs[i]; i++)
        api_add_input(y, request.inputs[i]);
    *result = y;
    return TN_OK;
}

tn_status api_scratch_allocate(tn_graph *graph, size_t bytes, api_scratch *scratch)
{
    scratch->tape = graph->tape;
    allocate_bytes(graph->tape, &scratch->memory, bytes);
    return graph->tape->status;
}

void api_scratch_release(api_scratch *scratch)
{
    if (scratch->tape)
        tn_tape_give_back(scratch->tape, &scratch->memory);
}
