/* Giving a model's parameters memory on a device, and values. */
#ifndef MODEL_WEIGHTS_H
#define MODEL_WEIGHTS_H

#include "model/model.h"

/* The device memory that the weights and their gradients take. Mapped files do not count. `base`
 * has the values that the frozen parameters will be given, or is NULL if none is quantized. */
size_t tn_model_training_bytes(const tn_model *model, const tn_model *base,
                               const tn_device *device);

/* Once for a model. The device must outlive it. Every parameter must then be given a value. */
tn_status tn_model_place(tn_model *model, tn_device *device) TN_CHECKED;

/* Makes the fixed tables of positions cover so many tokens of a sequence. They grow by doubling, so
 * a long context costs nothing until it is used. A table that grows also moves. */
tn_status tn_model_reach(tn_model *model, size_t tokens) TN_CHECKED;
/* The device memory that they then take. */
size_t tn_model_position_bytes(const tn_model *model, size_t tokens);

/* Gives the trainable parameters their random starting values. */
tn_status tn_model_initialize(tn_model *model, uint64_t seed) TN_CHECKED;

/* Before tn_model_initialize: replaces the architecture's deviations by ones that give outputs a
 * variance of 1. */
void tn_model_use_unit_variance(tn_model *model);
/* Likewise: each sublayer's output projection, and the head, are to start at zero. */
void tn_model_zero_outputs(tn_model *model);

/* Sets one parameter from host memory. On the CPU a frozen parameter goes on reading that memory,
 * in the types that it has, so the memory must outlive the model. On a GPU it is copied, and stays
 * quantized if it is. */
tn_status tn_model_set(tn_model *model, tn_parameter *parameter, tn_value value) TN_CHECKED;

/* Fails if one of the files has changed since it was mapped. */
tn_status tn_check_mapped_files(const tn_mapped_file *files, size_t count) TN_CHECKED;

#endif
