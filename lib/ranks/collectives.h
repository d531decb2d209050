/* The tables that the plug-ins for several processes fill in.
 *
 * A launcher carries small messages between the hosts' memories; the MPI plug-in is one. A link
 * carries gradients and weights between the devices' memories: by MPI for CPUs, by NCCL for GPUs.
 * Every process makes the same calls in the same order. */
#ifndef RANKS_COLLECTIVES_H
#define RANKS_COLLECTIVES_H

#include "backend/backend.h"

/* Raise the first term with any change to this file: a stale plug-in is then refused. */
#define TN_COLLECTIVES_VERSION (2 + 1000 * TN_BACKEND_VERSION)

/* The names under which plug-ins export their tables. */
#define TN_LAUNCHER_SYMBOL "tn_plugin_launcher"
#define TN_COLLECTIVES_SYMBOL "tn_plugin_collectives"

/* Where a process stands among the others. */
typedef struct tn_rank {
    int rank, count;
    int local_rank, local_count; /* on its host */
    int core_sharers;            /* those that may run on its cores, itself included */
} tn_rank;

/* If the transport itself fails, MPI ends the job. So none of these has a status. */
typedef struct tn_launcher {
    int version;
    void (*join)(tn_rank *place);
    /* Undoes one join. The process waits for the others when it exits. */
    void (*leave)(void);
    /* Ends every process, this one too. */
    void (*abort)(int exit_status);
    /* Fills `all`, [count, bytes], with each one's `own`. If they have not all called within
     * `patience` seconds it returns false, and only `abort` may follow. */
    bool (*gather)(void *all, const void *own, size_t bytes, double patience);
    void (*broadcast)(void *data, size_t bytes, int from);
} tn_launcher;

/* Who keeps a stretch of numbers: a rank, or one of these. */
enum {
    TN_EVERY_RANK = -1,
    TN_EQUAL_SHARES = -2, /* rank r keeps the r-th of `count` equal parts, which leave no rest */
};

typedef struct tn_link_options {
    tn_device *device; /* it outlives the link */
    tn_rank place;
    char token[128]; /* made by rank 0, and the same in all: how they find each other */
    void (*set_error)(const char *format, ...) __attribute__((format(printf, 1, 2)));
} tn_link_options;

typedef struct tn_link tn_link; /* each plug-in's own */

/* A transfer starts after the calls made on the device so far, and goes on beside the later ones.
 * Those must leave its memory alone until `wait`. */
typedef struct tn_collectives {
    int version;
    tn_status (*make_token)(tn_link_options *options);
    tn_status (*open)(const tn_link_options *options, tn_link **link);
    void (*close)(tn_link *link);

    /* What a process keeps becomes the sum over all of them, and the rest is left as it was: a
     * reduce, an all-reduce or a reduce-scatter. */
    tn_status (*sum)(tn_link *link, float *values, size_t count, int owner);
    /* Fills `values` in all from the owners' `kept`, which may be that very part of `values`: a
     * broadcast or an all-gather. Not for TN_EVERY_RANK. */
    tn_status (*spread)(tn_link *link, void *values, const void *kept, size_t bytes, int owner);
    /* Lends the calling thread to the transfers for a moment, if they need one. */
    void (*advance)(tn_link *link);
    /* Later calls on the device come after all the transfers. */
    tn_status (*wait)(tn_link *link);
} tn_collectives;

#endif
