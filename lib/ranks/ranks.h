/* The processes of a data-parallel job: barriers, small reductions, and shared failures.
 *
 * Each function below that involves the others begins with a sync: an all-gather of one fixed
 * record. So a process that fails need only return to the top and call tn_ranks_finish. Whichever
 * sync the others have reached, they learn of the failure there, and fail in the same way.
 *
 * Transfers, and syncs while `is_timed` is set, fail after `timeout`. The processes then take a
 * roll call to name the one that hangs, and the job is aborted.
 *
 * A process that no launcher started is a job of one. It loads no plug-in, and never waits. */
#ifndef RANKS_RANKS_H
#define RANKS_RANKS_H

#include "graph/device.h"
#include "ranks/collectives.h"

enum {
    TN_SYNC_NUMBERS = 6
};

typedef struct tn_ranks {
    tn_world world;
    const tn_launcher *launcher;    /* NULL unless one started us */
    struct tn_sync_record *records; /* [world.size] from the latest sync */
    tn_status failure;              /* that all know of */
    bool is_busy;                   /* transfers may be under way, here or in another process */
    bool must_abort;                /* a failure interrupted those, or a process missed the sync */
    double timeout;                 /* in seconds; set on connecting */
    bool is_timed;                  /* no process has slow work of its own, such as a save */
    bool timed_out;

    const tn_collectives *collectives; /* once connected */
    tn_link *link;
} tn_ranks;

#define TN_SINGLE_PROCESS ((tn_ranks){.world = {.size = 1, .local_size = 1, .core_sharers = 1}})

/* Rank 0 leads: it alone writes files and messages. */
static inline bool tn_ranks_leads(const tn_ranks *ranks)
{
    return ranks->world.rank == 0;
}

/* tn_ranks_finish and tn_ranks_leave follow, even if it fails. */
tn_status tn_ranks_join(tn_ranks *ranks) TN_CHECKED;

/* The last sync. Gives all the status and message of the first that failed, if any did. It comes
 * before anything is released. If must_abort is then set, only tn_ranks_abort may follow. */
tn_status tn_ranks_finish(tn_ranks *ranks, tn_status status) TN_CHECKED;

/* Each process calls this with the failure that it met, or learnt of at a sync. True if they can go
 * on working together, and then all have the status and message of the first that failed. */
bool tn_ranks_recover(tn_ranks *ranks, tn_status *status) TN_CHECKED;

/* Whether a failure is this process's to report: it leads, or could not tell the leader. */
static inline bool tn_ranks_must_report(const tn_ranks *ranks)
{
    return tn_ranks_leads(ranks) || ranks->failure == TN_OK;
}

/* Ends every process, once the one that must report has had time to. */
void tn_ranks_abort(const tn_ranks *ranks, int exit_status);

void tn_ranks_leave(tn_ranks *ranks);

/* Fails if another has. */
tn_status tn_ranks_barrier(tn_ranks *ranks) TN_CHECKED;

/* Replaces up to TN_SYNC_NUMBERS numbers by their sums over all, the same to the bit in each. */
tn_status tn_ranks_sum(tn_ranks *ranks, double *numbers, size_t count) TN_CHECKED;
tn_status tn_ranks_max(tn_ranks *ranks, double *number) TN_CHECKED;

/* Replaces the data by the leader's. */
tn_status tn_ranks_broadcast(tn_ranks *ranks, void *data, size_t bytes) TN_CHECKED;

/* Fills in what the request leaves open: the GPU of the local rank, and a share of the cores. */
void tn_ranks_share_host(const tn_ranks *ranks, tn_device_request *request);

/* Opens the link, if there is a launcher. The devices are all CPUs, or all GPUs. A timeout of
 * 0 means none. */
tn_status tn_ranks_connect(tn_ranks *ranks, tn_device *device, double timeout) TN_CHECKED;
void tn_ranks_disconnect(tn_ranks *ranks);

#endif
