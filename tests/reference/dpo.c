/* The reference for DPO's loss. */
#include "reference/reference.h"

#include <math.h>

void reference_dpo(tn_preference pair, double beta, double *values, double *sums)
{
    double chosen = 0, rejected = 0; /* log-probabilities */
    for (int32_t i = pair.start; i < pair.end; i++)
        *(i < pair.middle ? &chosen : &rejected) -= values[i];
    double margin = beta * ((float)(chosen - rejected) - (double)pair.reference);
    double sigmoid = 1 / (1 + exp(-margin));
    reference_add(sums, (double[]){1, margin > 0, -log(sigmoid), margin}, 4);
    for (int32_t i = pair.start; i < pair.end; i++)
        values[i] = (i < pair.middle ? beta : -beta) * (1 - sigmoid);
}
