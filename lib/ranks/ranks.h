/* The processes of a job, and how they agree.
 *
 * Each function below that involves the others begins with a meeting, and all meetings are alike.
 * So a process that fails need only return to the top and call tn_ranks_settle: whichever meeting
 * the others have reached, they learn of it there, and fail in the same way.
 *
 * A process that no launcher started is a job of one. It loads nothing, and meets nobody. */
#ifndef RANKS_RANKS_H
#define RANKS_RANKS_H

#include "graph/device.h"
#include "ranks/collectives.h"

enum {
    TN_MEETING_NUMBERS = 6
};

typedef struct tn_ranks {
    tn_rank place;
    const tn_launcher *launcher; /* NULL unless one started us */
    struct tn_voice *voices;     /* [place.count] what each said at the latest meeting */
    tn_status failure;           /* that all know of */
    bool is_busy;                /* transfers may be under way on the link */
    bool is_torn;                /* a failure left some so, or a process did not come to hear it */

    const tn_collectives *collectives; /* once connected */
    tn_link *link;
} tn_ranks;

#define TN_ALONE ((tn_ranks){.place = {.count = 1, .local_count = 1, .core_sharers = 1}})

/* Rank 0 leads: it alone writes files and messages. */
static inline bool tn_ranks_leads(const tn_ranks *ranks)
{
    return ranks->place.rank == 0;
}

/* tn_ranks_settle and tn_ranks_leave follow, even if it fails. */
tn_status tn_ranks_join(tn_ranks *ranks) TN_CHECKED;

/* The last meeting. Gives all the status and message of the first that failed, if any did. It comes
 * before anything is released. If is_torn is then set, only tn_ranks_abort may follow. */
tn_status tn_ranks_settle(tn_ranks *ranks, tn_status status) TN_CHECKED;

/* Whether a failure is this process's to report: it leads, or could not tell the leader. */
static inline bool tn_ranks_must_speak(const tn_ranks *ranks)
{
    return tn_ranks_leads(ranks) || ranks->failure == TN_OK;
}

/* Ends every process, once the one that must speak has had time to. */
void tn_ranks_abort(const tn_ranks *ranks, int exit_status);

void tn_ranks_leave(tn_ranks *ranks);

/* Fails if another has. */
tn_status tn_ranks_meet(tn_ranks *ranks) TN_CHECKED;

/* Replaces up to TN_MEETING_NUMBERS numbers by their sums over all, the same to the bit in each. */
tn_status tn_ranks_sum(tn_ranks *ranks, double *numbers, size_t count) TN_CHECKED;
tn_status tn_ranks_largest(tn_ranks *ranks, double *number) TN_CHECKED;

/* Replaces the data by the leader's. */
tn_status tn_ranks_follow(tn_ranks *ranks, void *data, size_t bytes) TN_CHECKED;

/* Fills in what the request leaves open: the GPU of the local rank, and a share of the cores. */
void tn_ranks_share_host(const tn_ranks *ranks, tn_device_request *request);

/* Opens the link, if there is a launcher. The devices are all CPUs, or all GPUs. */
tn_status tn_ranks_connect(tn_ranks *ranks, tn_device *device) TN_CHECKED;
void tn_ranks_disconnect(tn_ranks *ranks);

#endif
