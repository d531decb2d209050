/* The tables that the plug-ins for data-parallel training fill in.
 *
 * A launcher carries small messages between host memories; the MPI plug-in is one. A link runs
 * collectives on gradients and weights in device memory: by MPI for CPUs, by NCCL for GPUs. Every
 * process makes the same calls in the same order. */
#ifndef RANKS_COLLECTIVES_H
#define RANKS_COLLECTIVES_H

#include "backend/backend.h"

/* Raise the first term with any change to this file: a stale plug-in is then refused. */
#define TN_COLLECTIVES_VERSION (3 + 1000 * TN_BACKEND_VERSION)

/* The names under which plug-ins export their tables. */
#define TN_LAUNCHER_SYMBOL "tn_plugin_launcher"
#define TN_COLLECTIVES_SYMBOL "tn_plugin_collectives"

/* A process's rank, and the number of processes. */
typedef struct tn_world {
    int rank, size;
    int local_rank, local_size; /* on its host */
    int core_sharers;           /* those that may run on its cores, itself included */
} tn_world;

/* If the transport itself fails, MPI ends the job. So none of these has a status. */
typedef struct tn_launcher {
    int version;
    void (*join)(tn_world *world);
    /* Undoes one join. The process waits for the others when it exits. */
    void (*leave)(void);
    /* Ends every process, this one too. */
    void (*abort)(int exit_status);
    /* An all-gather into `all`, [size, bytes]. If some process has not called within `timeout`
     * seconds it returns false, and only `roll_call` and `abort` may follow. */
    bool (*gather)(void *all, const void *own, size_t bytes, double timeout);
    void (*broadcast)(void *data, size_t bytes, int from);
    /* Marks in `is_present`, [size], the processes that also call this within `timeout` seconds.
     * Only `abort` may follow. */
    void (*roll_call)(bool *is_present, double timeout);
} tn_launcher;

/* The owner of a range is a rank, or one of these. */
enum {
    TN_EVERY_RANK = -1,
    TN_EQUAL_SHARES = -2, /* rank r owns the r-th equal slice; the range must divide evenly */
};

typedef struct tn_link_options {
    tn_device *device; /* it outlives the link */
    tn_world world;
    char token[128]; /* made by rank 0, and the same in all: how they find each other */
    double timeout;  /* the longest wait, in seconds */
    bool
        *timed_out; /* outlives the link; a call that waits longer sets it, and leaves no message */
    void (*set_error)(const char *format, ...) __attribute__((format(printf, 1, 2)));
} tn_link_options;

typedef struct tn_link tn_link; /* each plug-in's own */

/* A transfer starts after the calls made on the device so far, and goes on beside the later ones.
 * Those must leave its memory alone until `wait`. After a failure, only `close` may follow. */
typedef struct tn_collectives {
    int version;
    tn_status (*make_token)(tn_link_options *options);
    tn_status (*open)(const tn_link_options *options, tn_link **link);
    void (*close)(tn_link *link);

    /* Sums over all processes, into what each owns, and leaves the rest as it was: a reduce, an
     * all-reduce or a reduce-scatter. */
    tn_status (*sum)(tn_link *link, float *values, size_t count, int owner);
    /* Fills `values` in every process from each owner's `owned`, which may point into `values`: a
     * broadcast or an all-gather. Not for TN_EVERY_RANK. */
    tn_status (*all_gather)(tn_link *link, void *values, const void *owned, size_t bytes,
                            int owner);
    /* Drives the transfers from the calling thread, if they have no thread of their own. */
    void (*advance)(tn_link *link);
    /* Returns when all the transfers have ended. */
    tn_status (*wait)(tn_link *link);
} tn_collectives;

#endif
