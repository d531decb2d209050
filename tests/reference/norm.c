/* The reference for LayerNorm and RMSNorm. */
#include "reference/reference.h"

#include <math.h>

static size_t row_start(const tn_norm_args *args, size_t row)
{
    size_t token = args->heads ? row / args->heads : 0;
    return token * args->stride + (row - token * args->heads) * args->width;
}

static double row_mean(const tn_norm_args *args, const double *x)
{
    double sum = 0;
    for (size_t i = 0; i < args->width; i++)
        sum += x[i];
    return args->kind == TN_RMS_NORM ? 0 : sum / args->width;
}

static double row_scale(const tn_norm_args *args, const double *x, double mean)
{
    double sum = 0;
    for (size_t i = 0; i < args->width; i++)
        sum += (x[i] - mean) * (x[i] - mean);
    return 1 / sqrt(sum / args->width + args->epsilon);
}

void reference_norm(const tn_norm_args *args, const norm_tensors *values)
{
    for (size_t r = 0; r < args->rows; r++) {
        const double *x = values->x + row_start(args, r);
        double *y = values->y + row_start(args, r);
        double mean = row_mean(args, x), scale = row_scale(args, x, mean);
        for (size_t i = 0; i < args->width; i++)
            y[i] = (x[i] - mean) * scale * (args->weight_offset + values->weight[i]) +
                   (values->bias ? values->bias[i] : 0);
        if (values->statistics) {
            values->statistics[2 * r] = mean;
            values->statistics[2 * r + 1] = scale;
        }
    }
}

/* With n = (x - mean) * scale and dn = dy * (weight_offset + weight):
 *
 *     dx = scale * (dn - mean(dn) - n * mean(dn * n))
 *
 * RMSNorm subtracts no mean, so it lacks the term mean(dn). */
void reference_norm_backward(const tn_norm_args *args, const norm_tensors *values,
                             const norm_tensors *gradients)
{
    size_t width = args->width;
    for (size_t r = 0; r < args->rows; r++) {
        const double *x = values->x + row_start(args, r), *dy = gradients->y + row_start(args, r);
        double mean = row_mean(args, x), scale = row_scale(args, x, mean);
        double mean_dn = 0, mean_dn_n = 0;
        for (size_t i = 0; i < width; i++) {
            double n = (x[i] - mean) * scale,
                   dn = dy[i] * (args->weight_offset + values->weight[i]);
            mean_dn += args->kind == TN_RMS_NORM ? 0 : dn / width;
            mean_dn_n += dn * n / width;
        }
        for (size_t i = 0; i < width; i++) {
            double n = (x[i] - mean) * scale,
                   dn = dy[i] * (args->weight_offset + values->weight[i]);
            if (gradients->x)
                gradients->x[row_start(args, r) + i] += scale * (dn - mean_dn - n * mean_dn_n);
            if (gradients->weight)
                gradients->weight[i] += dy[i] * n;
            if (gradients->bias)
                gradients->bias[i] += dy[i];
        }
    }
}
