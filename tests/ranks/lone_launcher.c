/* Takes the place of mpi.so in a job of one process, so that NCCL can be tested on a machine that
 * has a GPU but no MPI. */
#include "ranks/collectives.h"

#include <stdlib.h>
#include <string.h>

static void join(tn_world *world)
{
    *world = (tn_world){.size = 1, .local_size = 1, .core_sharers = 1};
}

static void leave(void)
{
}

static bool gather(void *all, const void *own, size_t bytes, double timeout)
{
    (void)timeout;
    memcpy(all, own, bytes);
    return true;
}

static void broadcast(void *data, size_t bytes, int from)
{
    (void)data;
    (void)bytes;
    (void)from;
}

static void roll_call(bool *is_present, double timeout)
{
    (void)timeout;
    *is_present = true;
}

const tn_launcher tn_plugin_launcher = {
    .version = TN_COLLECTIVES_VERSION,
    .join = join,
    .leave = leave,
    .abort = _Exit,
    .gather = gather,
    .broadcast = broadcast,
    .roll_call = roll_call,
};
