/* The public cross-entropy loss. Its gradient is computed with it and saved, since both need the
 * same exponentials. */
#include "autograd/graph.h"

#include "base/size.h"

#include <math.h>
#include <tensor/nn.h>

static tn_status backward(tn_graph *graph, const api_tensor *y)
{
    (void)graph;
    tn_strided dx = api_gradient_array(api_input_of(y, 0));
    tn_strided dlogits = tn_strided_dense(&dx, api_saved(y));
    tn_strided_add(&dx, &dlogits, *api_gradient(y));
    return TN_OK;
}

typedef struct loss_weights {
    size_t classes;
    double scale;     /* 1 / the rows that have a target */
    double smoothing; /* label smoothing */
} loss_weights;

/* With p = softmax(x), and q[i] = smoothing / classes + (i == target ? 1 - smoothing : 0):
 *
 *     loss = -scale sum_i q[i] log p[i],    dlogits[i] = scale (p[i] - q[i]) */
static double row_loss(loss_weights weights, const float *x, int32_t target, float *dlogits)
{
    float largest = -INFINITY;
    for (size_t i = 0; i < weights.classes; i++)
        largest = x[i] > largest ? x[i] : largest;
    double sum = 0, total = 0;
    for (size_t i = 0; i < weights.classes; i++) {
        dlogits[i] = expf(x[i] - largest);
        sum += dlogits[i];
        total += x[i] - largest;
    }
    double on_each = weights.smoothing / (double)weights.classes, on_target = 1 - weights.smoothing;
    for (size_t i = 0; i < weights.classes; i++) {
        double wanted = i == (size_t)target ? on_each + on_target : on_each;
        dlogits[i] = (float)(weights.scale * (dlogits[i] / sum - wanted));
    }
    /* A class that is masked out makes the total -infinity, which must not be multiplied by 0. */
    double spread = on_each > 0 ? on_each * total : 0;
    return weights.scale * (log(sum) - on_target * (x[target] - largest) - spread);
}

static tn_status count_targets(const api_tensor *x, const int32_t *targets, size_t count,
                               size_t *used)
{
    if (x->array.rank == 0)
        return api_refuse("expected logits of [..., classes], not []");
    size_t classes = api_width(x), rows = api_count(x) / classes;
    if (!targets)
        return api_refuse("the array of targets is NULL");
    if (count != rows)
        return api_refuse("logits of %s take %zu targets, not %zu", API_SHAPE(x), rows, count);
    for (size_t row = 0; row < rows; row++) {
        if (targets[row] == TN_NO_TARGET)
            continue;
        if ((size_t)targets[row] >= classes)
            return api_refuse("target %zu is %d, but there are %zu classes", row, targets[row],
                              classes);
        ++*used;
    }
    return TN_OK;
}

/* A row without a target is never read, so it may hold anything. */
static tn_status cross_entropy(tn_graph *graph, tn_tensor *logits, const int32_t *targets,
                               size_t count, float smoothing)
{
    static const api_rule rule = {backward};
    api_tensor *x, *y;
    size_t used = 0;
    TN_TRY(api_check_share("the smoothing", smoothing));
    TN_TRY(api_unwrap_dense(graph, logits, &x));
    TN_TRY(count_targets(x, targets, count, &used));
    size_t classes = api_width(x), bytes = api_count(x) * sizeof(float);
    TN_TRY(
        api_append(graph, (api_request){&rule, &(tn_strided){0}, {x}, .saved_bytes = bytes}, &y));

    loss_weights weights = {classes, 1 / (double)tn_max(used, 1), smoothing};
    double loss = 0;
    for (size_t row = 0; row < count; row++) {
        float *dlogits = (float *)api_saved(y) + row * classes;
        if (targets[row] == TN_NO_TARGET)
            memset(dlogits, 0, classes * sizeof *dlogits);
        else
            loss += row_loss(weights, x->array.data + row * classes, targets[row], dlogits);
    }
    *y->array.data = (float)loss;
    return TN_OK;
}

tn_tensor *tn_nn_cross_entropy(tn_graph *graph, tn_tensor *logits, const int32_t *targets,
                               size_t count, float smoothing)
{
    return API_OPERATION(graph, cross_entropy(graph, logits, targets, count, smoothing));
}
