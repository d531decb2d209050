/* A backend table that times the calls that it passes on to the real one. */
#include "train/profile.h"

#include "base/host.h"
#include "base/memory.h"

#include <inttypes.h>

/* X(name, parameters after the device, arguments) */
#define ONE(X, name, type) X(name, (const type *args), (args))
#define TWO(X, name, type, other) X(name, (const type *args, const other *more), (args, more))
#define OPERATIONS(X)                                                                              \
    ONE(X, embedding, tn_embedding_args)                                                           \
    TWO(X, embedding_backward, tn_embedding_args, tn_embedding_gradients)                          \
    ONE(X, norm, tn_norm_args)                                                                     \
    TWO(X, norm_backward, tn_norm_args, tn_norm_gradients)                                         \
    ONE(X, linear, tn_linear_args)                                                                 \
    TWO(X, linear_backward, tn_linear_args, tn_linear_gradients)                                   \
    ONE(X, rope, tn_rope_args)                                                                     \
    ONE(X, attention, tn_attention_args)                                                           \
    TWO(X, attention_backward, tn_attention_args, tn_attention_gradients)                          \
    TWO(X, classifier, tn_classifier_args, tn_classifier_gradients)                                \
    ONE(X, dpo, tn_dpo_args)                                                                       \
    ONE(X, copy_rows, tn_copy_rows_args)                                                           \
    ONE(X, update, tn_update_args)                                                                 \
    ONE(X, muon, tn_muon_args)                                                                     \
    X(add, (void *to, const void *from, size_t count), (to, from, count))                          \
    X(sum_squares, (double *total, const float *values, size_t count), (total, values, count))

typedef struct tally {
    const char *name;
    uint64_t calls;
    double seconds;
} tally;

#define INDEX(name, ...) AT_##name,
enum {
    OPERATIONS(INDEX) AT_OTHER,
    TALLY_COUNT
};

struct tn_profile {
    tn_backend timed; /* first, so that the device leads to its profile */
    const tn_backend *real;
    tally tallies[TALLY_COUNT];
    double began;
};

/* A GPU's call may return before its work is done. An empty download waits for it. */
static tn_status count_call(tn_profile *profile, tn_device *device, size_t index, double started)
{
    TN_TRY(profile->real->download(device, NULL, NULL, 0));
    profile->tallies[index].calls++;
    profile->tallies[index].seconds += tn_seconds() - started;
    return TN_OK;
}

#define SPREAD(...) __VA_ARGS__
#define TIMED(name, parameters, arguments)                                                         \
    static tn_status timed_##name(tn_device *device, SPREAD parameters)                            \
    {                                                                                              \
        tn_profile *profile = (tn_profile *)device->backend;                                       \
        double started = tn_seconds();                                                             \
        TN_TRY(profile->real->name(device, SPREAD arguments));                                     \
        return count_call(profile, device, AT_##name, started);                                    \
    }
OPERATIONS(TIMED)

/* Replaying a CUDA graph would bypass the timers. */
static tn_status never_replay(tn_device *device, uint64_t key, tn_status (*work)(void *),
                              void *state)
{
    (void)device, (void)key;
    return work(state);
}

tn_status tn_profile_start(tn_device *device, tn_profile **result)
{
    TN_TRY(TN_ALLOC(*result, 1));
    tn_profile *profile = *result;
    *profile = (tn_profile){*device->backend, device->backend, .began = tn_seconds()};
    profile->timed.repeat = never_replay;
#define REPLACE(operation, ...)                                                                    \
    profile->timed.operation = timed_##operation;                                                  \
    profile->tallies[AT_##operation].name = #operation;
    OPERATIONS(REPLACE)
    profile->tallies[AT_rope].name = "rotary"; /* as users' scripts know it */
    device->backend = &profile->timed;
    return TN_OK;
}

static int longest_first(const void *a, const void *b)
{
    double first = ((const tally *)a)->seconds, second = ((const tally *)b)->seconds;
    return (first < second) - (first > second);
}

tn_status tn_profile_write(const tn_profile *profile, tn_buffer *text)
{
    double total = tn_seconds() - profile->began;
    tally rows[TALLY_COUNT];
    memcpy(rows, profile->tallies, sizeof rows);
    rows[AT_OTHER] = (tally){"other", 1, total};
    for (size_t i = 0; i < AT_OTHER; i++)
        rows[AT_OTHER].seconds -= rows[i].seconds;
    qsort(rows, TALLY_COUNT, sizeof *rows, longest_first);

    TN_TRY(
        tn_buffer_print(text, "%-20s %10s %10s %8s\n", "operation", "calls", "seconds", "percent"));
    for (const tally *row = rows; row < rows + TALLY_COUNT; row++)
        if (row->calls > 0)
            TN_TRY(tn_buffer_print(text, "%-20s %10" PRIu64 " %10.3f %8.1f\n", row->name,
                                   row->calls, row->seconds, 100 * row->seconds / total));
    return TN_OK;
}
