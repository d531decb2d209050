/* Small programs of public operations, and an interpreter of them that shares nothing with the
 * library: it works in double precision, an element at a time, from the definitions. */
#ifndef API_PROGRAM_H
#define API_PROGRAM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    MOST_AXES = 4,
    MOST_ELEMENTS = 128,
    MOST_STEPS = 64,
    NO_INPUT = -1,
};

typedef enum operation {
    VARIABLE,
    CONSTANT,
    ADD,
    SUBTRACT,
    MULTIPLY,
    DIVIDE,
    MATMUL,
    RELU,
    GELU,
    SIGMOID,
    TANH,
    SOFTMAX,
    LOG_SOFTMAX,
    SUM_AXIS,
    MEAN_AXIS,
    SUM_ALL,
    MEAN_ALL,
    RESHAPE,
    TRANSPOSE,
    SLICE,
    CONCATENATE,
    EMBEDDING,
    LINEAR,
    LAYER_NORM,
    RMS_NORM,
    ROTARY,
    ATTENTION,
    CROSS_ENTROPY,
    OPERATION_COUNT,
} operation;

typedef struct shape {
    size_t rank, lengths[MOST_AXES];
} shape;

typedef struct step {
    operation kind;
    int inputs[3]; /* earlier steps */
    shape shape;   /* of its result */
    size_t axis, other_axis, start, heads;
    bool causal, padded;
    float number;               /* epsilon, the base or the smoothing */
    int32_t ids[MOST_ELEMENTS]; /* or targets */
    size_t key_counts[MOST_ELEMENTS];
    double values[MOST_ELEMENTS];
    double weights[MOST_ELEMENTS]; /* of its values in the loss */
    bool is_in_loss;
} step;

typedef struct program {
    step steps[MOST_STEPS];
    size_t count;
} program;

size_t element_count(shape of);

/* Computes a step's values from those of its inputs. */
void interpret(program *code, size_t index);

/* The same program for the same seed. Its values are moderate, and away from ReLU's kink. */
void make_random_program(uint64_t seed, program *code);

#endif
