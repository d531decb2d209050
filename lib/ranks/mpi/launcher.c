/* Joining the other processes, and small messages to them, by MPI. */
#include "ranks/collectives.h"
#include "ranks/timer.h"

#include <mpi.h>
#include <sched.h>
#include <stdlib.h>
#include <time.h>

/* Most waits last microseconds, so spin first. A wait for a process that is saving takes seconds,
 * and should leave it the cores. */
static const double SPIN_SECONDS = 1e-3;
static const struct timespec NAP = {.tv_nsec = 100000};
static const int ROLL_CALL_TAG = 0x6c6d;

/* The most processes of this host that may run on any one of our cores. */
static int count_core_sharers(MPI_Comm host)
{
    cpu_set_t ours;
    CPU_ZERO(&ours);
    bool is_known = sched_getaffinity(0, sizeof ours, &ours) == 0;
    int users[CPU_SETSIZE];
    for (int core = 0; core < CPU_SETSIZE; core++)
        users[core] = !is_known || CPU_ISSET(core, &ours);
    MPI_Allreduce(MPI_IN_PLACE, users, CPU_SETSIZE, MPI_INT, MPI_SUM, host);
    int most = 1;
    for (int core = 0; core < CPU_SETSIZE; core++)
        if ((!is_known || CPU_ISSET(core, &ours)) && users[core] > most)
            most = users[core];
    return most;
}

static int open_joins;

/* MPI cannot be started twice, so it is finalized only at exit. That waits for all, which matters:
 * mpirun kills the rest as soon as one exits with a failure. A process that exits without leaving
 * must not wait, since the others may be waiting for its next message. */
static void finalize(void)
{
    int is_finalized;
    MPI_Finalized(&is_finalized);
    if (open_joins == 0 && !is_finalized)
        MPI_Finalize();
}

static void join(tn_world *world)
{
    int is_initialized, provided;
    MPI_Initialized(&is_initialized);
    if (!is_initialized) {
        MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
        atexit(finalize);
    }
    open_joins++;
    MPI_Comm_rank(MPI_COMM_WORLD, &world->rank);
    MPI_Comm_size(MPI_COMM_WORLD, &world->size);
    MPI_Comm host;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_rank(host, &world->local_rank);
    MPI_Comm_size(host, &world->local_size);
    world->core_sharers = count_core_sharers(host);
    MPI_Comm_free(&host);
}

static void leave(void)
{
    open_joins--;
}

static void abort_job(int exit_status)
{
    MPI_Abort(MPI_COMM_WORLD, exit_status);
}

static bool gather(void *all, const void *own, size_t bytes, double timeout)
{
    MPI_Request request;
    MPI_Iallgather(own, (int)bytes, MPI_BYTE, all, (int)bytes, MPI_BYTE, MPI_COMM_WORLD, &request);
    for (tn_timer timer = {timeout};;) {
        int is_done;
        MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
        if (is_done || tn_timer_has_expired(&timer))
            return is_done;
        if (timer.waited > SPIN_SECONDS)
            nanosleep(&NAP, NULL);
    }
}

static void broadcast(void *data, size_t bytes, int from)
{
    MPI_Bcast(data, (int)bytes, MPI_BYTE, from, MPI_COMM_WORLD);
}

/* Each process sends an empty message to every other. */
static void roll_call(bool *is_present, double timeout)
{
    int size;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int rank = 0; rank < size; rank++) {
        MPI_Request request;
        MPI_Isend(NULL, 0, MPI_BYTE, rank, ROLL_CALL_TAG, MPI_COMM_WORLD, &request);
        MPI_Request_free(&request);
    }
    tn_timer timer = {timeout};
    for (int absent = size; absent > 0 && !tn_timer_has_expired(&timer); nanosleep(&NAP, NULL)) {
        int has_answer;
        MPI_Status answer;
        MPI_Iprobe(MPI_ANY_SOURCE, ROLL_CALL_TAG, MPI_COMM_WORLD, &has_answer, &answer);
        if (!has_answer)
            continue;
        MPI_Recv(NULL, 0, MPI_BYTE, answer.MPI_SOURCE, ROLL_CALL_TAG, MPI_COMM_WORLD, &answer);
        is_present[answer.MPI_SOURCE] = true;
        absent--;
    }
}

const tn_launcher tn_plugin_launcher = {
    .version = TN_COLLECTIVES_VERSION,
    .join = join,
    .leave = leave,
    .abort = abort_job,
    .gather = gather,
    .broadcast = broadcast,
    .roll_call = roll_call,
};
