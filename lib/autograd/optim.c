/* The public optimizers (AdamW, Adam, SGD with momentum): the backend's update, per variable. */
#include "autograd/graph.h"

#include "base/memory.h"

#include <math.h>
#include <tensor/optim.h>

typedef struct variable_state {
    api_tensor *variable;
    float *first, *second; /* its moments; SGD has no second */
    uint64_t steps;        /* in which it had a gradient */
} variable_state;

struct tn_optim {
    tn_graph *graph;
    tn_optim_options options;
    variable_state *states;
    size_t count;
};

void tn_optim_free(tn_optim *optim)
{
    if (!optim)
        return;
    for (size_t i = 0; i < optim->count; i++) {
        free(optim->states[i].first);
        free(optim->states[i].second);
    }
    free(optim->states);
    free(optim);
}
TN_OWNABLE(tn_optim);

static tn_status check_options(const tn_optim_options *options)
{
    if (options->kind < TN_OPTIM_ADAMW || options->kind > TN_OPTIM_SGD)
        return api_refuse("there is no optimizer of kind %d", options->kind);
    TN_TRY(api_check_share("beta1", options->beta1));
    TN_TRY(api_check_share("beta2", options->beta2));
    TN_TRY(api_check_share("the momentum", options->momentum));
    if (!isnormal((float)options->epsilon) || options->epsilon < 0)
        return api_refuse("epsilon must be a float above 0, not %g", options->epsilon);
    TN_TRY(api_check_amount("the weight decay", options->weight_decay));
    return api_check_amount("the clip", options->clip);
}

static tn_status add_state(tn_optim *optim, const tn_tensor *handle)
{
    variable_state *added = &optim->states[optim->count++];
    TN_TRY(api_unwrap_variable(optim->graph, handle, &added->variable));
    for (const variable_state *earlier = optim->states; earlier < added; earlier++)
        if (earlier->variable == added->variable)
            return api_refuse("the same as variables[%td]", earlier - optim->states);
    size_t count = api_count(added->variable);
    TN_TRY(TN_ALLOC(added->first, count));
    return optim->options.kind == TN_OPTIM_SGD ? TN_OK : TN_ALLOC(added->second, count);
}

static tn_status create(tn_graph *graph, tn_tensor *const *variables, size_t count,
                        const tn_optim_options *options, tn_optim **result)
{
    if (!result)
        return api_refuse("the place for the optimizer is NULL");
    if (!variables || count == 0)
        return api_refuse("there are no variables");
    TN_OWNED(tn_optim) *optim = NULL;
    TN_TRY(TN_ALLOC(optim, 1));
    *optim = (tn_optim){graph, TN_OPTIM_OPTIONS_INIT};
    TN_TRY(API_READ_OPTIONS(optim->options, options, clip));
    TN_TRY(check_options(&optim->options));
    TN_TRY(TN_ALLOC(optim->states, count));
    for (size_t i = 0; i < count; i++)
        TN_TRY_AT(add_state(optim, variables[i]), "variables[%zu]", i);
    *result = TN_TAKE(optim);
    return TN_OK;
}

tn_status tn_optim_create(tn_graph *graph, tn_tensor *const *variables, size_t count,
                          const tn_optim_options *options, tn_optim **optim)
{
    if (optim)
        *optim = NULL;
    API_CALL(graph, create(graph, variables, count, options, optim));
}

static tn_status squared_gradient_norm(const tn_optim *optim, double *squared_norm)
{
    tn_device *device = optim->graph->device;
    bool has_any = false;
    for (size_t i = 0; i < optim->count; i++) {
        const api_tensor *x = optim->states[i].variable;
        if (!x->has_gradient)
            continue;
        has_any = true;
        TN_TRY(device->backend->sum_squares(device, squared_norm, api_gradient(x), api_count(x)));
        if (!isfinite(*squared_norm))
            return tn_fail(TN_ERROR_DATA,
                           "the gradient of variables[%zu], of shape %s, is not finite", i,
                           API_SHAPE(x));
    }
    return has_any ? TN_OK : api_refuse("no variable has a gradient; call tn_backward first");
}

static tn_status update(const tn_optim *optim, variable_state *state, double rate,
                        const double *squared_norm)
{
    static const tn_optimizer_kind kinds[] = {
        [TN_OPTIM_ADAMW] = TN_ADAMW, [TN_OPTIM_ADAM] = TN_ADAM, [TN_OPTIM_SGD] = TN_SGD};
    const tn_optim_options *options = &optim->options;
    double step = (double)++state->steps;
    state->variable->version++;
    tn_step_scalars scalars = {(float)rate, (float)(1 - pow((float)options->beta1, step)),
                               (float)(1 - pow((float)options->beta2, step))};
    tn_update_args args = {
        .weights = state->variable->array.data,
        .first = state->first,
        .second = state->second,
        .gradient = api_gradient(state->variable),
        .squared_norm = squared_norm,
        .step = &scalars,
        .kind = kinds[options->kind],
        .decay = (float)options->weight_decay,
        .clip = (float)options->clip,
        .beta1 = (float)(options->kind == TN_OPTIM_SGD ? options->momentum : options->beta1),
        .beta2 = (float)options->beta2,
        .epsilon = (float)options->epsilon,
        .count = api_count(state->variable),
    };
    return optim->graph->device->backend->update(optim->graph->device, &args);
}

/* The gradients are zeroed even if they could not be used, so the next batch starts clean. */
static tn_status step(tn_optim *optim, double rate)
{
    TN_TRY(api_check_amount("the rate", rate));
    double squared_norm = 0;
    tn_status status = squared_gradient_norm(optim, &squared_norm);
    for (size_t i = 0; i < optim->count; i++) {
        variable_state *state = &optim->states[i];
        if (status == TN_OK && state->variable->has_gradient)
            status = update(optim, state, rate, &squared_norm);
        api_zero_gradient(state->variable);
    }
    return status;
}

tn_status tn_optim_step(tn_optim *optim, double rate)
{
    if (!optim)
        return api_refuse("%s: the optimizer is NULL", __func__);
    API_CALL(optim->graph, step(optim, rate));
}
