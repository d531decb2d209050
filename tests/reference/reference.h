/* Each operation of backend/operations.h again: plain, slow, and in double precision.
 *
 * A reference takes the operation's own struct for sizes, flags and integers (tokens, positions,
 * sequences, targets, the dropout key), all in host memory. It ignores that struct's real numbers,
 * and takes its own as doubles. One struct of those serves for the values and a second for their
 * gradients. Backward always adds to a gradient, and passes over an unwanted one, which is NULL. */
#ifndef REFERENCE_REFERENCE_H
#define REFERENCE_REFERENCE_H

#include "backend/dropout.h"
#include "backend/sampling.h"

typedef struct embedding_tensors {
    double *y, *token_table, *position_table;
} embedding_tensors;

void reference_embedding(const tn_embedding_args *args, const embedding_tensors *values);
void reference_embedding_backward(const tn_embedding_args *args,
                                  const embedding_tensors *gradients);

typedef struct norm_tensors {
    double *y, *x, *weight, *bias, *statistics;
} norm_tensors;

void reference_norm(const tn_norm_args *args, const norm_tensors *values);
void reference_norm_backward(const tn_norm_args *args, const norm_tensors *values,
                             const norm_tensors *gradients);

typedef struct linear_tensors {
    double *y, *x, *weight, *bias, *residual, *z;
    double *lora_a[TN_ROW_BLOCKS], *lora_b[TN_ROW_BLOCKS];
} linear_tensors;

/* The weight is one matrix, however `args` splits it. Backward reads z if tn_linear_needs_z.
 * LoRA's u is never formed. */
void reference_linear(const tn_linear_args *args, const linear_tensors *values);
void reference_linear_backward(const tn_linear_args *args, const linear_tensors *values,
                               const linear_tensors *gradients);

void reference_rope(const tn_rope_args *args, double *x, const double *angles);

typedef struct attention_tensors {
    double *y, *q, *k, *v, *log_sums;
} attention_tensors;

void reference_attention(const tn_attention_args *args, const attention_tensors *values);
void reference_attention_backward(const tn_attention_args *args, const attention_tensors *values,
                                  const attention_tensors *gradients);

typedef struct classifier_tensors {
    double *x, *weight, *bias;
    double *logits; /* [rows, vocabulary] forward writes them and backward reads them */
    double *losses;
    const double *row_weights; /* for backward; or NULL */
} classifier_tensors;

/* Returns the sum of the losses. */
double reference_classifier(const tn_classifier_args *args, const classifier_tensors *values);
void reference_classifier_backward(const tn_classifier_args *args, const classifier_tensors *values,
                                   double scale, const classifier_tensors *gradients);

/* One row. Returns its id, and puts in `margin` how far the draw was from choosing another: the
 * least share of the probability by which `uniform`, top-p or min-p missed an edge. */
int32_t reference_sample(const tn_sample_args *args, const tn_draw *draw, const double *logits,
                         double *logprob, double *margin);

void reference_copy_rows(const tn_copy_rows_args *args, double *to, const double *from);
void reference_add(double *to, const double *from, size_t count);

/* One pair. `sums` are the members of tn_dpo_sums. */
void reference_dpo(tn_preference pair, double beta, double *values, double *sums);

typedef struct update_tensors {
    double *weights, *first, *second, *gradient;
    tn_step_scalars step;
} update_tensors;

void reference_update(const tn_update_args *args, const update_tensors *values,
                      double squared_norm);
void reference_muon(const tn_muon_args *args, const update_tensors *values, double squared_norm);

/* Also the reference for sum_squares, with one array as both a and b. */
static inline double reference_dot(const double *a, const double *b, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

static inline void reference_add_scaled(double *to, double scale, const double *from, size_t count)
{
    for (size_t i = 0; i < count; i++)
        to[i] += scale * from[i];
}

/* What dropout multiplies an element by. */
static inline double reference_mask(const tn_dropout *dropout, size_t row, size_t head,
                                    size_t channel)
{
    if (dropout->rate == 0)
        return 1;
    uint32_t key = tn_dropout_row_key(dropout, row, head);
    bool kept = tn_dropout_keeps(key, channel, tn_dropout_threshold(dropout->rate));
    return kept ? 1 / (1 - (double)dropout->rate) : 0;
}

#endif
