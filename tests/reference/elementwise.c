/* The references for the operations that have no backward: copying, adding and the optimizers. */
#include "reference/reference.h"

#include <math.h>

void reference_copy_rows(const tn_copy_rows_args *args, double *to, const double *from)
{
    for (size_t r = 0; r < args->rows; r++) {
        size_t to_row = args->to_rows ? (size_t)args->to_rows[r] : r;
        size_t from_row = args->from_rows ? (size_t)args->from_rows[r] : r;
        if (args->to_pages)
            to_row = (size_t)args->to_pages[to_row / TN_PAGE_ROWS] * TN_PAGE_ROWS +
                     to_row % TN_PAGE_ROWS;
        for (size_t i = 0; i < args->width; i++) {
            double x = from[from_row * args->from_stride + i];
            if (args->to_type == TN_F16 && !isnan(x))
                x = tn_f16_to_float(tn_float_to_f16((float)fmax(-65504, fmin(x, 65504))));
            if (args->to_type == TN_BF16)
                x = tn_bf16_to_float(tn_float_to_bf16((float)x));
            to[to_row * args->to_stride + i] = x;
        }
    }
}

void reference_add(double *to, const double *from, size_t count)
{
    reference_add_scaled(to, 1, from, count);
}

void reference_update(const tn_update_args *args, const update_tensors *values, double squared_norm)
{
    double clipping = args->clip == 0 ? 1 : fmin(1, args->clip / (sqrt(squared_norm) + 1e-6));
    double rate = values->step.rate, beta1 = args->beta1, beta2 = args->beta2;
    double *w = values->weights, *m = values->first, *v = values->second;
    for (size_t i = 0; i < args->count; i++) {
        double g = values->gradient[i] * clipping;
        if (args->kind == TN_ADAMW)
            w[i] -= rate * args->decay * w[i];
        else
            g += args->decay * w[i];
        if (args->kind == TN_SGD) {
            m[i] = beta1 * m[i] + g;
            w[i] -= rate * m[i];
        } else {
            m[i] = beta1 * m[i] + (1 - beta1) * g;
            v[i] = beta2 * v[i] + (1 - beta2) * g * g;
            w[i] -= rate * (m[i] / values->step.correction1) /
                    (sqrt(v[i] / values->step.correction2) + args->epsilon);
        }
    }
}
