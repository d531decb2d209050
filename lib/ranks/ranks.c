/* The processes of a job, and how they agree. */
#include "ranks/ranks.h"

#include "base/host.h"
#include "base/memory.h"
#include "base/plugin.h"

#include <math.h>
#include <stdio.h>
#include <unistd.h>

/* How long a process that has failed waits for the others, which may be waiting for its gradients
 * and never come. */
static const unsigned PATIENCE_SECONDS = 3;

static const size_t LAST_MEETING = SIZE_MAX;

typedef struct tn_voice {
    double numbers[TN_MEETING_NUMBERS];
    tn_status status;
    int is_busy;
    size_t purpose; /* the bytes that the leader will send next, or LAST_MEETING */
} tn_voice;

static long number_in(const char *variable)
{
    const char *text = secure_getenv(variable);
    return text ? strtol(text, NULL, 10) : 0;
}

/* How many processes the launcher says it started, or 0 if there is none. Slurm starts all manner
 * of programs, so a lone task of its is left alone, and so are tasks that it has not introduced. */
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
    *ranks = TN_ALONE;
    long launched = count_launched();
    if (launched == 0)
        return TN_OK;
    const void *table;
    TN_TRY(tn_plugin_load(mpi_plugin(TN_LAUNCHER_SYMBOL), &table));
    ranks->launcher = table;
    ranks->launcher->join(&ranks->place);
    TN_TRY(TN_ALLOC(ranks->voices, ranks->place.count));
    if (ranks->place.count != launched)
        return tn_fail(TN_ERROR_SYSTEM,
                       "%ld processes were started, but Open MPI sees %d; use its own mpirun, or "
                       "srun --mpi=pmix",
                       launched, ranks->place.count);
    return TN_OK;
}

void tn_ranks_leave(tn_ranks *ranks)
{
    if (ranks->launcher)
        ranks->launcher->leave();
    free(ranks->voices);
    *ranks = TN_ALONE;
}

void tn_ranks_abort(const tn_ranks *ranks, int exit_status)
{
    if (!tn_ranks_must_speak(ranks))
        sleep(PATIENCE_SECONDS);
    ranks->launcher->abort(exit_status);
}

static void sign_message(const tn_ranks *ranks)
{
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    tn_prefix_error("process %d on %s", ranks->place.rank, host);
}

/* The leader's failure reads as a lone process's would. Another's says whose it is. */
static tn_status hear_failure(tn_ranks *ranks, int failed)
{
    char message[4096] = "";
    if (failed == ranks->place.rank && failed != 0)
        sign_message(ranks);
    snprintf(message, sizeof message, "%s", tn_error_message());
    ranks->launcher->broadcast(message, sizeof message, failed);
    for (int i = 0; i < ranks->place.count; i++)
        ranks->is_torn |= ranks->voices[i].is_busy;
    ranks->failure = ranks->voices[failed].status;
    return tn_fail(ranks->failure, "%s", message);
}

static tn_status meet(tn_ranks *ranks, tn_voice own)
{
    double patience = own.status == TN_OK ? INFINITY : (double)PATIENCE_SECONDS;
    own.is_busy = ranks->is_busy;
    if (!ranks->voices || !ranks->launcher->gather(ranks->voices, &own, sizeof own, patience)) {
        ranks->is_torn = true;
        sign_message(ranks);
        return own.status;
    }
    for (int i = 0; i < ranks->place.count; i++)
        if (ranks->voices[i].status != TN_OK)
            return hear_failure(ranks, i);
    for (int i = 1; i < ranks->place.count; i++) {
        if (ranks->voices[i].purpose != ranks->voices[0].purpose) {
            ranks->failure = TN_ERROR_DATA;
            return tn_fail(TN_ERROR_DATA,
                           "processes 0 and %d are not doing the same thing; give all the same "
                           "command and files",
                           i);
        }
    }
    return TN_OK;
}

tn_status tn_ranks_settle(tn_ranks *ranks, tn_status status)
{
    if (!ranks->launcher || ranks->failure != TN_OK)
        return status;
    return meet(ranks, (tn_voice){.status = status, .purpose = LAST_MEETING});
}

tn_status tn_ranks_meet(tn_ranks *ranks)
{
    return ranks->launcher ? meet(ranks, (tn_voice){0}) : TN_OK;
}

tn_status tn_ranks_sum(tn_ranks *ranks, double *numbers, size_t count)
{
    if (!ranks->launcher)
        return TN_OK;
    tn_voice own = {0};
    memcpy(own.numbers, numbers, count * sizeof *numbers);
    TN_TRY(meet(ranks, own));
    for (size_t i = 0; i < count; i++) {
        numbers[i] = 0;
        for (int rank = 0; rank < ranks->place.count; rank++)
            numbers[i] += ranks->voices[rank].numbers[i];
    }
    return TN_OK;
}

tn_status tn_ranks_largest(tn_ranks *ranks, double *number)
{
    if (!ranks->launcher)
        return TN_OK;
    TN_TRY(meet(ranks, (tn_voice){{*number}}));
    for (int rank = 0; rank < ranks->place.count; rank++)
        *number = fmax(*number, ranks->voices[rank].numbers[0]);
    return TN_OK;
}

tn_status tn_ranks_follow(tn_ranks *ranks, void *data, size_t bytes)
{
    if (!ranks->launcher)
        return TN_OK;
    TN_TRY(meet(ranks, (tn_voice){.purpose = bytes}));
    ranks->launcher->broadcast(data, bytes, 0);
    return TN_OK;
}

void tn_ranks_share_host(const tn_ranks *ranks, tn_device_request *request)
{
    const tn_rank *place = &ranks->place;
    request->gpu = place->local_rank;
    if (request->threads == 0 && place->local_count > 1)
        request->threads = tn_share_of_threads(place->core_sharers, place->local_count);
}

tn_status tn_ranks_connect(tn_ranks *ranks, tn_device *device)
{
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
    tn_link_options options = {device, ranks->place, .set_error = tn_set_error};
    if (tn_ranks_leads(ranks))
        TN_TRY(ranks->collectives->make_token(&options));
    TN_TRY(tn_ranks_follow(ranks, options.token, sizeof options.token));
    return ranks->collectives->open(&options, &ranks->link);
}

void tn_ranks_disconnect(tn_ranks *ranks)
{
    if (ranks->link)
        ranks->collectives->close(TN_TAKE(ranks->link));
}
