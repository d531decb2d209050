/* Choosing and opening a device. */
#ifndef GRAPH_DEVICE_H
#define GRAPH_DEVICE_H

#include "backend/backend.h"
#include "base/error.h"

/* "auto", "fp32", "bf16", "int8", in the order of tn_precision; ends with NULL. */
extern const char *const tn_precision_names[];

typedef struct tn_device_request {
    const char *name; /* "auto" (as is NULL), "cpu", "cuda" or "cuda:N" */
    tn_precision precision;
    size_t threads; /* 0 for one per core */
    int gpu;        /* the one meant by a name without a number */
} tn_device_request;

tn_status tn_device_open(const tn_device_request *request, tn_device **device) TN_CHECKED;
void tn_device_free(tn_device *device);
TN_OWNABLE(tn_device);

/* Points `pointer` at `count` zeroed elements on the device. Yields a status. */
#define TN_DEVICE_ALLOC(device, pointer, count)                                                    \
    tn_device_alloc(device, &(pointer), count, sizeof *(pointer))
tn_status tn_device_alloc(tn_device *device, void *pointer_address, size_t count,
                          size_t element_size) TN_CHECKED;

#endif
