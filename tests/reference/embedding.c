/* The reference for the embedding. */
#include "reference/reference.h"

void reference_embedding(const tn_embedding_args *args, const embedding_tensors *values)
{
    size_t width = args->width, stride = args->stride ? args->stride : width;
    for (size_t r = 0; r < args->rows; r++) {
        for (size_t i = 0; i < width; i++) {
            double sum = args->scale * values->token_table[args->tokens[r] * width + i];
            if (values->position_table)
                sum += values->position_table[args->positions[r] * width + i];
            double *y = &values->y[r * stride + i];
            *y = (args->stride ? *y : 0) + sum * reference_mask(&args->dropout, r, 0, i);
        }
    }
}

void reference_embedding_backward(const tn_embedding_args *args, const embedding_tensors *gradients)
{
    size_t width = args->width, stride = args->stride ? args->stride : width;
    for (size_t r = 0; r < args->rows; r++) {
        for (size_t i = 0; i < width; i++) {
            double d_sum = gradients->y[r * stride + i] * reference_mask(&args->dropout, r, 0, i);
            if (gradients->token_table)
                gradients->token_table[args->tokens[r] * width + i] += args->scale * d_sum;
            if (gradients->position_table)
                gradients->position_table[args->positions[r] * width + i] += d_sum;
        }
    }
}
