/* The reference for Muon, with the numbers of torch.optim.Muon written out. */
#include "reference/reference.h"

#include <math.h>
#include <stdlib.h>

/* x is [side, length]; `room` has side * (side + length) numbers. */
static void orthogonalize(double *x, size_t side, size_t length, double *room)
{
    double norm = fmax(sqrt(reference_dot(x, x, side * length)), 1e-7);
    for (size_t i = 0; i < side * length; i++)
        x[i] /= norm;
    double *gram = room, *old = room + side * side;
    for (int step = 0; step < 5; step++) {
        for (size_t i = 0; i < side; i++)
            for (size_t j = 0; j < side; j++)
                gram[i * side + j] = reference_dot(x + i * length, x + j * length, length);
        for (size_t i = 0; i < side * length; i++) {
            old[i] = x[i];
            x[i] *= 3.4445;
        }
        for (size_t i = 0; i < side; i++)
            for (size_t j = 0; j < side; j++) {
                double square = reference_dot(gram + i * side, gram + j * side, side);
                reference_add_scaled(x + i * length, -4.775 * gram[i * side + j] + 2.0315 * square,
                                     old + j * length, length);
            }
    }
}

/* Where an element lies once a tall matrix has been transposed. */
static size_t wide_index(tn_muon_matrix matrix, size_t i)
{
    return matrix.rows > matrix.columns ? i % matrix.columns * matrix.rows + i / matrix.columns : i;
}

void reference_muon(const tn_muon_args *args, const update_tensors *values, double squared_norm)
{
    double clipping = args->clip == 0 ? 1 : fmin(1, args->clip / (sqrt(squared_norm) + 1e-6));
    double beta = args->beta, rate = values->step.rate;
    for (size_t k = 0; k < args->count; k++) {
        tn_muon_matrix matrix = args->matrices[k];
        size_t count = matrix.rows * matrix.columns;
        size_t side = matrix.rows < matrix.columns ? matrix.rows : matrix.columns;
        double *w = values->weights + matrix.offset, *m = values->first + matrix.momentum_offset;
        double *x = calloc(3 * count, sizeof *x);
        if (!x)
            abort();
        for (size_t i = 0; i < count; i++) {
            double g = values->gradient[matrix.offset + i] * clipping;
            m[i] = beta * m[i] + (1 - beta) * g;
            x[wide_index(matrix, i)] = beta * m[i] + (1 - beta) * g;
        }
        orthogonalize(x, side, count / side, x + count);
        double gain = sqrt(fmax(1, (double)matrix.rows / (double)matrix.columns));
        for (size_t i = 0; i < count; i++)
            w[i] -= rate * (args->decay * w[i] + gain * x[wide_index(matrix, i)]);
        free(x);
    }
}
