/* Optimizers, which move variables against their gradients. See tn_optim_create(3). */
#ifndef TENSOR_OPTIM_H
#define TENSOR_OPTIM_H

#include <tensor/tensor.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tn_optim tn_optim;

enum {
    TN_OPTIM_ADAMW = 0,
    TN_OPTIM_ADAM = 1,
    TN_OPTIM_SGD = 2
};

typedef struct tn_optim_options {
    size_t size;
    int kind;
    double beta1, beta2, epsilon; /* Adam's and AdamW's */
    double momentum;              /* SGD's */
    double weight_decay;
    double clip; /* the largest norm of all its gradients together; 0 for any */
} tn_optim_options;
/* clang-format off */
#define TN_OPTIM_OPTIONS_INIT {sizeof(tn_optim_options), TN_OPTIM_ADAMW, 0.9, 0.999, 1e-8, 0, 0, 0}
/* clang-format on */

/* Options may be NULL. */
tn_status tn_optim_create(tn_graph *graph, tn_tensor *const *variables, size_t count,
                          const tn_optim_options *options, tn_optim **optim);
void tn_optim_free(tn_optim *optim);

/* Updates the variables at this learning rate, and zeroes their gradients. */
tn_status tn_optim_step(tn_optim *optim, double rate);

#ifdef __cplusplus
}
#endif

#endif
