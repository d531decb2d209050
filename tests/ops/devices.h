/* The command line of a test program that runs on backends, and the devices that it names. */
#ifndef OPS_DEVICES_H
#define OPS_DEVICES_H

#include "backend/backend.h"

typedef struct test_plan {
    const char *only; /* run the tests whose names contain this */
    bool quick, large, once;

    /* One configuration at a time: */
    const tn_backend *backend;
    tn_precision precision;
    char label[40]; /* such as "avx2 fp32" */
} test_plan;

/* Calls `run` for each precision and instruction set asked for, and returns the exit status. */
int for_each_configuration(int argc, char **argv, void (*run)(const test_plan *plan));

tn_device *open_device(const test_plan *plan, int threads);

#endif
