/* The reference for the output layer and its loss, with all the logits in memory. */
#include "reference/reference.h"

#include <math.h>

static double log_sum_exp(const double *logits, size_t count)
{
    double largest = -INFINITY, sum = 0;
    for (size_t i = 0; i < count; i++)
        largest = fmax(largest, logits[i]);
    for (size_t i = 0; i < count; i++)
        sum += exp(logits[i] - largest);
    return largest + log(sum);
}

/* The loss is the cross-entropy against this distribution. */
static double wanted(const tn_classifier_args *args, size_t row, size_t token)
{
    double smoothing = args->smoothing;
    return smoothing / args->vocabulary + (token == (size_t)args->targets[row] ? 1 - smoothing : 0);
}

double reference_classifier(const tn_classifier_args *args, const classifier_tensors *values)
{
    size_t width = args->width, vocabulary = args->vocabulary;
    double total = 0;
    for (size_t r = 0; r < args->rows; r++) {
        double *logits = values->logits + r * vocabulary;
        for (size_t t = 0; t < vocabulary; t++)
            logits[t] = reference_dot(values->x + r * width, values->weight + t * width, width) +
                        (values->bias ? values->bias[t] : 0);
        double log_sum = log_sum_exp(logits, vocabulary), loss = 0;
        if (args->targets[r] != TN_NO_TARGET)
            for (size_t t = 0; t < vocabulary; t++)
                loss -= wanted(args, r, t) * (logits[t] - log_sum);
        if (values->losses)
            values->losses[r] = loss;
        total += loss;
    }
    return total;
}

/*     dlogits = scale * row_weight * (p - wanted) */
void reference_classifier_backward(const tn_classifier_args *args, const classifier_tensors *values,
                                   double scale, const classifier_tensors *gradients)
{
    size_t width = args->width, vocabulary = args->vocabulary;
    for (size_t r = 0; r < args->rows; r++) {
        if (args->targets[r] == TN_NO_TARGET)
            continue;
        const double *logits = values->logits + r * vocabulary;
        double log_sum = log_sum_exp(logits, vocabulary);
        double row_weight = values->row_weights ? values->row_weights[r] : 1;
        for (size_t t = 0; t < vocabulary; t++) {
            double d = scale * row_weight * (exp(logits[t] - log_sum) - wanted(args, r, t));
            if (gradients->x)
                reference_add_scaled(gradients->x + r * width, d, values->weight + t * width,
                                     width);
            if (gradients->weight)
                reference_add_scaled(gradients->weight + t * width, d, values->x + r * width,
                                     width);
            if (gradients->bias)
                gradients->bias[t] += d;
        }
    }
}
