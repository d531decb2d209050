/* The reference for LayerNorm and RMSNorm. */
#include "reference/reference.h"

#include <math.h>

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
        const double *x = values->x + r * args->width;
        double *y = values->y + r * args->width;
        double mean = row_mean(args, x), scale = row_scale(args, x, mean);
        for (size_t i = 0; i < args->width; i++)
            y[i] = (x[i] - mean) * scale * values->weight[i] + (values->bias ? values->bias[i] : 0);
        if (values->statistics) {
            values->statistics[2 * r] = mean;
            values->statistics[2 * r + 1] = scale;
        }
    }
}

/* With n = (x - mean) * scale and dn = dy * weight:
 *
 *     dx = scale * (dn - mean(dn) - n * mean(dn * n))
 *
 * RMSNorm subtracts no mean, so it lacks the term mean(dn). */
void reference_norm_backward(const tn_norm_args *args, const norm_tensors *values,
                             const norm_tensors *gradients)
{
    size_t width = args->width;
    for (size_t r = 0; r < args->rows; r++) {
        const double *x = values->x + r * width, *dy = gradients->y + r * width;
        double mean = row_mean(args, x), scale = row_scale(args, x, mean);
        double mean_dn = 0, mean_dn_n = 0;
        for (size_t i = 0; i < width; i++) {
            double n = (x[i] - mean) * scale, dn = dy[i] * values->weight[i];
            mean_dn += args->kind == TN_RMS_NORM ? 0 : dn / width;
            mean_dn_n += dn * n / width;
        }
        for (size_t i = 0; i < width; i++) {
            double n = (x[i] - mean) * scale, dn = dy[i] * values->weight[i];
            if (gradients->x)
                gradients->x[r * width + i] += scale * (dn - mean_dn - n * mean_dn_n);
            if (gradients->weight)
                gradients->weight[i] += dy[i] * n;
            if (gradients->bias)
                gradients->bias[i] += dy[i];
        }
    }
}
