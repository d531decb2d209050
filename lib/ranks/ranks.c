/* Joining the other processes, and the sync that all small collectives go through. */
#include "ranks/ranks.h"

#include "base/host.h"
#include "base/memory.h"
#include "base/plugin.h"

#include <math.h>
#include <stdio.h>
#include <unistd.h>

/* How long a process that has failed waits for the others, which may be waiting for its gradients
 * and never come. */
static const unsigned TIMEOUT_SECONDS = 3;

static const size_t LAST_SYNC = SIZE_MAX;

typedef struct tn_sync_record {
    double numbers[TN_SYNC_NUMBERS];
    tn_status status;
    int is_busy;
    size_t purpose; /* the bytes that the leader will send next, or LAST_SYNC */
} tn_sync_record;

static long number_in(const char *variable)
{
    const char *text = secure_getenv(variable);
    return text ? strtol(text, NULL, 10) : 0;
}

/* How many processes the launcher says it started, or 0 if there is none. Slurm also starts
 * programs that are no MPI job, so its tasks count only if there are several, and PMI is set up. */
static long count_launched(void)
{
    long count = number_in("OMPI_COMM_WORLD_SIZE");
    if (count > 0)
        return count;
    count = number_in(secure_getenv("PMIX_RANK") ? "SLURM_STEP_NUM_TASKS" : "PMI_SIZE");
    return count > 1 ? count : 0;
}

static tn_plugin mpi_plugin(const char *symbol)
{
    return (tn_plugin){"MPI", "mpi.so", NULL, "Open MPI's mpicc", symbol, TN_COLLECTIVES_VERSION};
}

tn_status tn_ranks_join(tn_ranks *ranks)
{
    *ranks = TN_SINGLE_PROCESS;
    long launched = count_launched();
    if (launched == 0)
        return TN_OK;
    const void *table;
    TN_TRY(tn_plugin_load(mpi_plugin(TN_LAUNCHER_SYMBOL), &table));
    ranks->launcher = table;
    ranks->launcher->join(&ranks->world);
    TN_TRY(TN_ALLOC(ranks->records, ranks->world.size));
    if (ranks->world.size != launched)
        return tn_fail(TN_ERROR_SYSTEM,
                       "%ld processes were started, but Open MPI sees %d; use its own mpirun, or "
                       "srun --mpi=pmix",
                       launched, ranks->world.size);
    return TN_OK;
}

void tn_ranks_leave(tn_ranks *ranks)
{
    if (ranks->launcher)
        ranks->launcher->leave();
    free(ranks->records);
    *ranks = TN_SINGLE_PROCESS;
}

/* Processes began to wait at different points of a step, so they do not time out together. */
static unsigned roll_call_seconds(const tn_ranks *ranks)
{
    return (unsigned)fmax(TIMEOUT_SECONDS, ranks->timeout / 10);
}

void tn_ranks_abort(const tn_ranks *ranks, int exit_status)
{
    if (!tn_ranks_must_report(ranks))
        sleep(ranks->timed_out ? roll_call_seconds(ranks) : TIMEOUT_SECONDS);
    ranks->launcher->abort(exit_status);
}

static void prefix_with_rank(const tn_ranks *ranks)
{
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    tn_prefix_error("process %d on %s", ranks->world.rank, host);
}

/* The leader's message is left as it is. Another's gets that process's rank and host. */
static tn_status share_failure(tn_ranks *ranks, int failed)
{
    char message[4096] = "";
    if (failed == ranks->world.rank && failed != 0)
        prefix_with_rank(ranks);
    snprintf(message, sizeof message, "%s", tn_error_message());
    ranks->launcher->broadcast(message, sizeof message, failed);
    for (int i = 0; i < ranks->world.size; i++)
        ranks->must_abort |= ranks->records[i].is_busy;
    ranks->failure = ranks->records[failed].status;
    return tn_fail(ranks->failure, "%s", message);
}

/* The first of the processes that answer a roll call reports those that do not. */
static tn_status report_timeout(tn_ranks *ranks)
{
    ranks->must_abort = true;
    TN_FREED bool *is_present = NULL;
    TN_TRY(TN_ALLOC(is_present, ranks->world.size));
    ranks->launcher->roll_call(is_present, roll_call_seconds(ranks));
    int first_absent = 0, absent_count = 0;
    for (int rank = ranks->world.size - 1; rank >= 0; rank--) {
        if (!is_present[rank]) {
            first_absent = rank;
            absent_count++;
        } else if (rank < ranks->world.rank) {
            ranks->failure = TN_ERROR_SYSTEM;
        }
    }
    if (absent_count == 0)
        return tn_fail(TN_ERROR_SYSTEM,
                       "a transfer has taken over %g seconds, though every process answers; check "
                       "the network and the GPUs, or raise `rank-timeout`",
                       ranks->timeout);
    char others[32] = "";
    if (absent_count > 1)
        snprintf(others, sizeof others, " (and %d more)", absent_count - 1);
    return tn_fail(TN_ERROR_SYSTEM,
                   "process %d%s has not answered for %g seconds; if it is only slow, raise "
                   "`rank-timeout`",
                   first_absent, others, ranks->timeout);
}

static tn_status synchronize_within(tn_ranks *ranks, tn_sync_record own, double timeout)
{
    own.is_busy = ranks->is_busy;
    if (!ranks->records || !ranks->launcher->gather(ranks->records, &own, sizeof own, timeout)) {
        if (own.status == TN_OK) {
            ranks->timed_out = true;
            return TN_ERROR_SYSTEM;
        }
        ranks->must_abort = true;
        prefix_with_rank(ranks);
        return own.status;
    }
    for (int i = 0; i < ranks->world.size; i++)
        if (ranks->records[i].status != TN_OK)
            return share_failure(ranks, i);
    for (int i = 1; i < ranks->world.size; i++) {
        if (ranks->records[i].purpose != ranks->records[0].purpose) {
            ranks->failure = TN_ERROR_DATA;
            return tn_fail(TN_ERROR_DATA,
                           "processes 0 and %d are not doing the same thing; give all the same "
                           "command and files",
                           i);
        }
    }
    return TN_OK;
}

static tn_status synchronize(tn_ranks *ranks, tn_sync_record own)
{
    double timeout = ranks->is_timed ? ranks->timeout : INFINITY;
    return synchronize_within(ranks, own, own.status == TN_OK ? timeout : (double)TIMEOUT_SECONDS);
}

tn_status tn_ranks_finish(tn_ranks *ranks, tn_status status)
{
    if (!ranks->launcher || ranks->failure != TN_OK)
        return status;
    if (ranks->timed_out)
        return report_timeout(ranks);
    return synchronize(ranks, (tn_sync_record){.status = status, .purpose = LAST_SYNC});
}

bool tn_ranks_recover(tn_ranks *ranks, tn_status *status)
{
    if (!ranks->launcher)
        return true;
    if (ranks->failure == TN_OK && (ranks->is_busy || ranks->timed_out))
        return false;
    if (ranks->failure == TN_OK)
        *status = synchronize_within(ranks, (tn_sync_record){.status = *status}, INFINITY);
    if (ranks->must_abort)
        return false;
    ranks->failure = TN_OK;
    return true;
}

tn_status tn_ranks_barrier(tn_ranks *ranks)
{
    return ranks->launcher ? synchronize(ranks, (tn_sync_record){0}) : TN_OK;
}

tn_status tn_ranks_sum(tn_ranks *ranks, double *numbers, size_t count)
{
    if (!ranks->launcher)
        return TN_OK;
    tn_sync_record own = {0};
    memcpy(own.numbers, numbers, count * sizeof *numbers);
    TN_TRY(synchronize(ranks, own));
    for (size_t i = 0; i < count; i++) {
        numbers[i] = 0;
        for (int rank = 0; rank < ranks->world.size; rank++)
            numbers[i] += ranks->records[rank].numbers[i];
    }
    return TN_OK;
}

tn_status tn_ranks_max(tn_ranks *ranks, double *number)
{
    if (!ranks->launcher)
        return TN_OK;
    TN_TRY(synchronize(ranks, (tn_sync_record){{*number}}));
    for (int rank = 0; rank < ranks->world.size; rank++)
        *number = fmax(*number, ranks->records[rank].numbers[0]);
    return TN_OK;
}

tn_status tn_ranks_broadcast(tn_ranks *ranks, void *data, size_t bytes)
{
    if (!ranks->launcher)
        return TN_OK;
    TN_TRY(synchronize(ranks, (tn_sync_record){.purpose = bytes}));
    ranks->launcher->broadcast(data, bytes, 0);
    return TN_OK;
}

void tn_ranks_share_host(const tn_ranks *ranks, tn_device_request *request)
{
    const tn_world *world = &ranks->world;
    request->gpu = world->local_rank;
    if (request->threads == 0 && world->local_size > 1)
        request->threads = tn_share_of_threads(world->core_sharers, world->local_size);
}

tn_status tn_ranks_connect(tn_ranks *ranks, tn_device *device, double timeout)
{
    ranks->timeout = timeout > 0 ? timeout : INFINITY;
    if (!ranks->launcher)
        return TN_OK;
    tn_plugin nccl = {"NCCL",
                      "nccl.so",
                      secure_getenv("LMPIPE_NCCL_PLUGIN"),
                      "nvcc and nccl.h",
                      TN_COLLECTIVES_SYMBOL,
                      TN_COLLECTIVES_VERSION};
    const void *table;
    TN_TRY(tn_plugin_load(device->is_host ? mpi_plugin(TN_COLLECTIVES_SYMBOL) : nccl, &table));
    ranks->collectives = table;
    tn_link_options options = {device, ranks->world, .timeout = ranks->timeout,
                               .timed_out = &ranks->timed_out, .set_error = tn_set_error};
    if (tn_ranks_leads(ranks))
        TN_TRY(ranks->collectives->make_token(&options));
    TN_TRY(tn_ranks_broadcast(ranks, options.token, sizeof options.token));
    return ranks->collectives->open(&options, &ranks->link);
}

void tn_ranks_disconnect(tn_ranks *ranks)
{
    if (ranks->link)
        ranks->collectives->close(TN_TAKE(ranks->link));
}
