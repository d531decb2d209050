/* AdamW, Adam, SGD and Muon, on ranges of a model's flat layout. The arithmetic is the backend's.
 * Muon takes the blocks' matrices, and leaves the other groups to AdamW. */
#ifndef TRAIN_OPTIMIZER_H
#define TRAIN_OPTIMIZER_H

#include "checkpoint/checkpoint.h"
#include "train/ranges.h"
#include "train/recipe.h"

/* Starts as {0}. The model, the recipe and the owned ranges must outlive it. */
typedef struct tn_optimizer {
    tn_model *model;
    const tn_recipe *recipe;
    tn_ranges owned;     /* what this process updates; the moments hold only these, packed */
    tn_state moments[2]; /* SGD has only the first, and so have Muon's matrices */
    size_t moment_count;
    double *squared_norm;     /* on the device */
    tn_step_scalars *scalars; /* [TN_GROUP_COUNT] likewise */
    tn_muon_matrix *matrices; /* room for the list that Muon is given */
    uint64_t serial;          /* for replay keys */
} tn_optimizer;

/* The device memory that it takes. */
size_t tn_optimizer_bytes(const tn_model *model, tn_optimizer_kind kind, tn_ranges owned);
/* And a bound on what its updates make the device allocate. */
tn_status tn_optimizer_scratch(const tn_model *model, tn_optimizer_kind kind, tn_device *device,
                               size_t *bytes) TN_CHECKED;

/* The model must have been placed for training. */
tn_status tn_optimizer_open(tn_optimizer *optimizer, tn_model *model, const tn_recipe *recipe,
                            tn_ranges owned) TN_CHECKED;
void tn_optimizer_release(tn_optimizer *optimizer);

/* Sets squared_norm from these ranges of a flat buffer. Does not wait for the device. */
tn_status tn_optimizer_measure(tn_optimizer *optimizer, const float *values,
                               tn_ranges ranges) TN_CHECKED;

/* Waits for the square root of what was last measured. */
tn_status tn_optimizer_norm(const tn_optimizer *optimizer, double *norm) TN_CHECKED;

/* Step number `step`, from 1, at `lr_scale` times the peak learning rates. Clipping goes by
 * squared_norm, so the gradients must have been measured. Each range lies within an owned one.
 * Under Muon, no range may split a matrix of TN_GROUP_MATRIX. */
tn_status tn_optimizer_update(tn_optimizer *optimizer, tn_ranges ranges, uint64_t step,
                              double lr_scale) TN_CHECKED;

#endif
