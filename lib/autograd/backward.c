/* The backward pass from a user's loss. */
#include "autograd/graph.h"

#include <string.h>

/* Gives x a zeroed gradient, unless it has one to accumulate into. */
static tn_status ensure_gradient(tn_tape *tape, api_tensor *x)
{
    if (!x->node) {
        x->has_gradient = true;
        return TN_OK;
    }
    tn_gradient gradient = tn_tensor_gradient(tape, &x->node->output);
    if (!gradient.accumulate)
        TN_TAPE_CALL(tape, zero, gradient.data, api_count(x) * sizeof(float));
    return tape->status;
}

static tn_status differentiate(const api_tensor *y)
{
    for (size_t i = 0; i < y->input_count; i++)
        if (y->inputs[i].tensor->requires_grad || y->rule->fills_all_gradients)
            TN_TRY(ensure_gradient(y->graph->tape, y->inputs[i].tensor));
    return y->rule->backward(y->graph, y);
}

void api_backward_node(tn_tape *tape, tn_node *node)
{
    tape->status = differentiate(node->owner);
}

static tn_status check_inputs(const api_tensor *y)
{
    for (size_t i = 0; i < y->input_count && y->rule->reads_inputs; i++) {
        const api_tensor *base = y->inputs[i].tensor->base;
        if (base->version != y->inputs[i].version)
            return api_refuse("a %s of shape %s was changed after %s used it, and the gradient "
                              "needs the old values; compute the loss again",
                              base->node ? "constant" : "variable", API_SHAPE(base), y->operation);
    }
    return TN_OK;
}

/* Checks the version counters along the backward pass, before any gradient is accumulated. It
 * walks the whole tape even after a failure, to clear every is_reached. */
static tn_status check_unchanged(const tn_tape *tape, api_tensor *loss)
{
    tn_status status = TN_OK;
    loss->is_reached = true;
    for (const tn_node *node = tape->last; node; node = node->previous) {
        api_tensor *y = node->owner;
        if (y->is_reached && y->requires_grad) {
            if (status == TN_OK)
                status = check_inputs(y);
            for (size_t i = 0; i < y->input_count; i++)
                y->inputs[i].tensor->is_reached = true;
        }
        y->is_reached = false;
    }
    return status;
}

static tn_status check_loss(tn_graph *graph, tn_tensor *handle, api_tensor **loss)
{
    TN_TRY(api_unwrap(graph, handle, loss));
    if (api_count(*loss) != 1)
        return api_refuse("the loss must have one element, but is %s; take its sum or its mean",
                          API_SHAPE(*loss));
    if (!(*loss)->requires_grad)
        return api_refuse("the loss depends on no variable");
    return check_unchanged(graph->tape, *loss);
}

static tn_status backpropagate(tn_tape *tape, api_tensor *loss)
{
    TN_TRY(ensure_gradient(tape, loss));
    *api_gradient(loss) += 1;
    return tn_tape_backward_and_keep(tape);
}

tn_status tn_backward(tn_graph *graph, tn_tensor *handle)
{
    api_tensor *loss;
    if (!api_begin(graph, __func__))
        return tn_graph_status(graph);
    TN_TRY_AT(check_loss(graph, handle, &loss), "%s", __func__);
    api_record_failure(graph, backpropagate(graph->tape, loss));
    if (graph->status != TN_OK) /* half a gradient must not reach an optimizer */
        tn_graph_zero_gradients(graph);
    return graph->status;
}

void api_zero_gradient(api_tensor *variable)
{
    if (variable->has_gradient)
        memset(variable->handle.gradient, 0, api_count(variable) * sizeof(float));
    variable->has_gradient = false;
}

void tn_graph_zero_gradients(tn_graph *graph)
{
    for (api_tensor *x = graph ? graph->variables : NULL; x; x = x->next)
        api_zero_gradient(x);
}
