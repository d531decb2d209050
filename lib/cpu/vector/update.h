/* The gradient's norm and the optimizers, over a range of the parameters. */
#ifndef CPU_VECTOR_UPDATE_H
#define CPU_VECTOR_UPDATE_H

#include "cpu/vector/rows.h"

#include <math.h>

/* Short runs are summed in fp32, and the runs in double precision. A run whose sum leaves the
 * range of fp32 is taken again. */
static double sum_squares(const float *values, size_t count)
{
    enum {
        RUN = 16 * LANES
    };
    double total = 0;
    for (size_t first = 0; first < count; first += RUN) {
        size_t n = tn_min(RUN, count - first);
        float run = dot(values + first, values + first, n);
        if (run > 1e-25f && run < INFINITY)
            total += run;
        else if (run != 0)
            for (size_t i = first; i < first + n; i++)
                total += (double)values[i] * values[i];
    }
    return total;
}

/* The formulas of tn_update_args; `clipping` is the factor on the gradient. */
static void update(const tn_update_args *arguments, float clipping, size_t first, size_t count)
{
    tn_update_args args = *arguments;
    tn_step_scalars now = *args.step;
    float coupled = args.kind == TN_ADAMW ? 0 : args.decay;
    float shrink = args.kind == TN_ADAMW ? now.rate * args.decay : 0;
    float step = args.kind == TN_SGD ? now.rate : now.rate / now.correction1;
    float unbias = args.kind == TN_SGD ? 1 : 1 / sqrtf(now.correction2);
    for (size_t i = first; i < first + count; i += LANES) {
        size_t n = first + count - i;
        vector w = load(args.weights + i, n), m = load(args.first + i, n), direction;
        vector g = fused(w, splat(coupled), load(args.gradient + i, n) * clipping);
        if (args.kind == TN_SGD) {
            m = fused(m, splat(args.beta1), g);
            direction = m;
        } else {
            vector v = load(args.second + i, n);
            m = fused(m, splat(args.beta1), (1 - args.beta1) * g);
            v = fused(v, splat(args.beta2), (1 - args.beta2) * g * g);
            store(args.second + i, v, n);
            direction = m / fused(square_root(v), splat(unbias), splat(args.epsilon));
        }
        store(args.first + i, m, n);
        store(args.weights + i, w - fused(direction, splat(step), w * shrink), n);
    }
}

#endif
