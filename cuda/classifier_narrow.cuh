/* Fused linear cross-entropy and its gradients for a narrow model, without logits in memory. */
#ifndef CUDA_CLASSIFIER_NARROW_CUH
#define CUDA_CLASSIFIER_NARROW_CUH

#include "device.cuh"

bool cuda_suits_narrow(const cuda_device *device, const tn_classifier_args *args,
                       const tn_classifier_gradients *gradients);

/* Computes everything except args->total. */
TN_CHECKED tn_status cuda_classify_narrow(cuda_device *device, const tn_classifier_args *args,
                                          const tn_classifier_gradients *gradients);

size_t cuda_narrow_scratch(const cuda_device *device, const tn_workload *workload);

#endif
