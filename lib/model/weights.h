/* Giving a model's parameters memory on a device, and values. */
#ifndef MODEL_WEIGHTS_H
#define MODEL_WEIGHTS_H

#include "model/model.h"

typedef enum tn_use {
    TN_FOR_INFERENCE,
    TN_FOR_TRAINING, /* fp32 weights and gradients in flat buffers; it can run inference too */
} tn_use;

/* The device memory that training takes for weights and gradients. */
size_t tn_model_training_bytes(const tn_model *model, const tn_device *device);

/* Once for a model. The device must outlive it. Every parameter must then be given a value. */
tn_status tn_model_place(tn_model *model, tn_device *device, tn_use use) TN_CHECKED;

/* Gives a model placed for training its random starting values. */
tn_status tn_model_initialize(tn_model *model, uint64_t seed) TN_CHECKED;

/* Before that: replaces the architecture's deviations by ones that give outputs a variance of 1. */
void tn_model_use_unit_variance(tn_model *model);

/* Sets one parameter from host memory. For inference on the CPU that memory is used in place, so
 * it must outlive the model. */
tn_status tn_model_set(tn_model *model, tn_parameter *parameter, tn_matrix values) TN_CHECKED;

#endif
