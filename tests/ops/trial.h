/* What a case is written with: buffers that lie both on a device and, as doubles, on the host.
 *
 * A case makes its buffers, which it may then edit, and calls `launch`. It next has the reference
 * write what is expected into the outputs' `values`, and calls `judge`. For backward it goes
 * through the same steps again. */
#ifndef OPS_TRIAL_H
#define OPS_TRIAL_H

#include "backend/backend.h"
#include "base/memory.h"
#include "reference/reference.h"
#include "reference/tap.h"

#include <float.h>
#include <math.h>

/* Flags that mean the same to every operation. */
enum {
    QUICK = 1 << 0,        /* among the few that --quick runs */
    LARGE = 1 << 1,        /* run only with --large */
    MISALIGNED = 1 << 2,   /* each buffer is aligned for its element and no better */
    REPEAT = 1 << 3,       /* three times through the backend's `repeat`, on fresh numbers */
    FORWARD = 1 << 4,      /* no backward, and NULL for what only backward needs */
    F16_WEIGHTS = 1 << 5,  /* only on a device that is the host */
    BF16_WEIGHTS = 1 << 6, /* likewise */
    DROPOUT = 1 << 7,
    BIAS = 1 << 8,
    FROZEN_BIAS = 1 << 9, /* its gradient is not wanted */
    ADD_X = 1 << 10,      /* accumulate into this gradient */
    ADD_WEIGHT = 1 << 11,
    ADD_BIAS = 1 << 12,
    ADD_ALL = ADD_X | ADD_WEIGHT | ADD_BIAS,
    /* In bf16, operands that the device keeps as fp32 are left for it to round. */
    UNROUNDED = 1 << 13,
    Q8_WEIGHTS = 1 << 14, /* on any device; rows are whole blocks */
    FROZEN_WEIGHT = 1 << 15,
    FROZEN_X = 1 << 16,
    FROZEN_ALL = FROZEN_X | FROZEN_WEIGHT | FROZEN_BIAS,
    FOUR_BITS = 1 << 17,
    Q4_WEIGHTS = Q8_WEIGHTS | FOUR_BITS,
    INT8 = 1 << 18,     /* these cases, and no others, are run in int8 */
    OWN_FLAG = 1 << 19, /* the first that an operation may define for itself */
};

/* The first member of each operation's struct for a case. A case is named by its own text. */
typedef struct case_head {
    const char *text;
    unsigned flags;
} case_head;

#define CASE(flags, ...)                                                                           \
    {                                                                                              \
        {#flags ", " #__VA_ARGS__, flags}, __VA_ARGS__                                             \
    }

/* Errors are relative to the largest magnitude expected in the tensor. */
#define FP32_TOLERANCE 1e-5
#define ROUNDING_TOLERANCE 4e-3 /* a result stored as bf16: half a step is at most 2^-8 of it */
#define Q8_TOLERANCE 1e-4       /* what multiplies q8_0 is rounded to 2^-15 of its largest */
#define BF16_TOLERANCE 1e-2     /* numbers on the way to it were rounded too */
#define INT8_TOLERANCE 3e-2     /* the operands were rounded to 1/254 of their largest */

/* An expected value that the contract leaves open. An expected NaN or infinity must be met. */
#define ANY_VALUE DBL_MAX

typedef enum storage {
    AS_F32 = TN_F32,
    AS_BF16 = TN_BF16,
    AS_F16 = TN_F16,
    AS_Q8 = TN_Q8_0,
    AS_Q4 = TN_Q4_0,
    AS_DOUBLE,
    AS_INTEGER,
    AS_ACTIVATION, /* these two become the device's type; in bf16 they hold only bf16 numbers */
    AS_MATRIX,
} storage;

typedef enum role {
    INPUT,   /* must not change */
    OUTPUT,  /* starts as NaN on the device and as zeros on the host */
    UPDATED, /* starts as its values, and is judged as an output is */
    SCRATCH, /* may end up holding anything */
} role;

/* A buffer of no elements stands for an argument that is left out: its pointers are NULL. */
typedef struct buffer {
    double *values;
    int32_t *integers; /* in place of the values, in a list of indices */
    void *device;
    size_t count;
    role role;
    double tolerance;
    double least_magnitude;  /* for where the true result is zero by cancellation */
    size_t stride, edges[2]; /* columns where tensors of different magnitudes meet in a row */
    bool uploaded;

    const char *name;
    storage storage;
    bool rounds_to_bf16;
    size_t front, bytes, back; /* the lengths of the first guard, the data and the second guard */
    unsigned char *image;      /* all three, as last seen on the device */
    void *allocation;
} buffer;

enum {
    BUFFER_LIMIT = 32
};

typedef struct trial {
    tn_device *device;
    unsigned flags;
    bool checking; /* if not, only the bits of the results matter and no reference need run */
    bool failed;
    int round; /* under REPEAT */
    uint64_t seed, draws;
    uint64_t digest;   /* of all results */
    uint64_t next_key; /* for `repeat` */
    buffer buffers[BUFFER_LIMIT];
    size_t buffer_count;
} trial;

typedef struct operation {
    const char *name;
    void (*run)(trial *t, const void *a_case);
    const void *cases;
    size_t case_size, case_count;
} operation;

#define OPERATION(name, run, cases)                                                                \
    const operation name##_operation = {#name, run, cases, sizeof(cases)[0], TN_COUNT(cases)}

extern const operation memory_operation, embedding_operation, norm_operation, linear_operation,
    rope_operation, attention_operation, classifier_operation, sample_operation,
    copy_rows_operation, add_operation, sum_squares_operation, update_operation, dpo_operation,
    muon_operation;

/* Runs a case and returns the digest of its results. Faults are reported through tap_fail. */
uint64_t trial_run(tn_device *device, const operation *op, const case_head *head, bool checking);

static inline bool has(const trial *t, unsigned flags)
{
    return (t->flags & flags) != 0;
}

static inline double round_to_bf16(double value)
{
    return tn_bf16_to_float(tn_float_to_bf16(value));
}

/* A random integer below `limit`. */
size_t draw(trial *t, size_t limit);

/* The values start random, with mean 0 and this standard deviation. */
buffer *input(trial *t, const char *name, storage type, size_t count, double deviation);
buffer *updated(trial *t, const char *name, storage type, size_t count, double deviation);
buffer *output(trial *t, const char *name, storage type, size_t count);

/* An input of random integers below `limit`. */
buffer *indices(trial *t, const char *name, size_t count, size_t limit);

/* Left out if the case has the flag `frozen`, updated if it has `add`, and otherwise an output. */
buffer *gradient(trial *t, const char *name, storage type, size_t count, unsigned add,
                 unsigned frozen);

static inline tn_gradient gradient_of(const buffer *b)
{
    return (tn_gradient){b->device, b->role == UPDATED};
}

static inline tn_matrix matrix_of(const buffer *b)
{
    return (tn_matrix){b->device, (tn_dtype)b->storage};
}

/* Makes a buffer an input of NaN, to show that the next call does not read it. */
void poison(buffer *b);

/* Allows for operands that were rounded to bf16 on the way to this result, if the device does so.
 */
void allow_rounded_operands(const trial *t, buffer *b);

/* Widens an fp32 tolerance where the case itself is ill-conditioned. */
void allow_fp32_error(buffer *b, double tolerance);

/* The same dropout for the device and for the reference; none without the flag. */
typedef struct dropout_pair {
    tn_dropout device, host;
} dropout_pair;

dropout_pair make_dropout(trial *t, size_t rows);

/* What `work` is given. */
typedef struct call {
    const tn_backend *backend;
    tn_device *device;
    const void *args, *gradients;
} call;

/* Uploads the buffers that are new, then makes the call. */
void launch(trial *t, tn_status (*work)(void *), const void *args, const void *gradients);

/* Checks every buffer and its guards. Outputs then become inputs, with the device's values. */
void judge(trial *t);

#endif
