/* Collectives between GPUs (all-reduce, reduce-scatter, all-gather), by NCCL. This is a plug-in
 * apart from the backend, so that a single process never loads that library.
 *
 * Transfers have a stream of their own, which waits for an event in the device's:
 *
 *     device's   backward ... ready    backward ... ready    backward ...           update
 *                               \                     \                        /
 *     ours                       sum of a bucket       sum of the next ... done
 *
 * The host polls for `done`, for NCCL's asynchronous errors and for the time limit. On any failure
 * the communicator is aborted, which ends its kernels. It is a nonblocking one, so that no call to
 * NCCL can hang either. */
#include "../device.cuh"

#include "ranks/collectives.h"
#include "ranks/timer.h"

#include <nccl.h>
#include <sched.h>
#include <string.h>

extern "C" __attribute__((visibility("default"))) const tn_collectives tn_plugin_collectives;

static_assert(sizeof(ncclUniqueId) <= sizeof(tn_link_options::token), "a token holds NCCL's id");

struct tn_link {
    cuda_device *device;
    tn_world world;
    double timeout;
    bool *timed_out;
    ncclComm_t all; /* NULL once aborted */
    cudaStream_t stream;
    cudaEvent_t ready, done;
};

static tn_status check(cuda_device *device, cudaError_t error)
{
    if (error == cudaSuccess)
        return TN_OK;
    return cuda_fail(device, TN_ERROR_DEVICE, "cuda:%d: %s (in a transfer between GPUs)",
                     device->index, cudaGetErrorString(error));
}

static tn_status check(cuda_device *device, ncclResult_t result)
{
    if (result == ncclSuccess)
        return TN_OK;
    return cuda_fail(device, TN_ERROR_DEVICE, "cuda:%d: NCCL: %s; NCCL_DEBUG=WARN says more",
                     device->index, ncclGetErrorString(result));
}

#define LINK_TRY(link, call) TN_TRY(check((link)->device, call))

/* Polls until NCCL's latest call has taken effect, and the event, if any, has happened. */
static tn_status poll(tn_link *link, ncclResult_t state, cudaEvent_t event)
{
    if (state != ncclInProgress)
        LINK_TRY(link, state);
    for (tn_timer timer = {link->timeout}; !tn_timer_has_expired(&timer); sched_yield()) {
        LINK_TRY(link, ncclCommGetAsyncError(link->all, &state));
        if (state == ncclInProgress)
            continue;
        LINK_TRY(link, state);
        cudaError_t progress = event ? cudaEventQuery(event) : cudaSuccess;
        if (progress != cudaErrorNotReady)
            return check(link->device, progress);
    }
    *link->timed_out = true;
    return TN_ERROR_SYSTEM;
}

/* `result` is that of the latest call. */
static tn_status await(tn_link *link, ncclResult_t result, cudaEvent_t event = nullptr)
{
    tn_status status = poll(link, result, event);
    if (status != TN_OK && link->all) {
        (void)ncclCommAbort(link->all);
        link->all = nullptr;
    }
    return status;
}

static tn_status make_token(tn_link_options *options)
{
    ncclUniqueId id;
    TN_TRY(check(cuda_of(options->device), ncclGetUniqueId(&id)));
    memcpy(options->token, &id, sizeof id);
    return TN_OK;
}

/* With the highest priority, a transfer need not wait for all the blocks of a long kernel. */
static tn_status start(tn_link *link, const char *token)
{
    int lowest, highest;
    ncclUniqueId id;
    memcpy(&id, token, sizeof id);
    LINK_TRY(link, cudaSetDevice(link->device->index));
    LINK_TRY(link, cudaDeviceGetStreamPriorityRange(&lowest, &highest));
    LINK_TRY(link, cudaStreamCreateWithPriority(&link->stream, cudaStreamNonBlocking, highest));
    LINK_TRY(link, cudaEventCreateWithFlags(&link->ready, cudaEventDisableTiming));
    LINK_TRY(link, cudaEventCreateWithFlags(&link->done, cudaEventDisableTiming));
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    return await(
        link, ncclCommInitRankConfig(&link->all, link->world.size, id, link->world.rank, &config));
}

static void close_link(tn_link *link)
{
    (void)cudaSetDevice(link->device->index);
    if (link->all && await(link, ncclCommFinalize(link->all)) == TN_OK)
        (void)ncclCommDestroy(link->all);
    if (link->ready)
        (void)cudaEventDestroy(link->ready);
    if (link->done)
        (void)cudaEventDestroy(link->done);
    if (link->stream)
        (void)cudaStreamDestroy(link->stream);
    delete link;
}

static tn_status open_link(const tn_link_options *options, tn_link **opened)
{
    tn_link *link;
    TN_TRY(cuda_new(cuda_of(options->device), &link));
    link->device = cuda_of(options->device);
    link->world = options->world;
    link->timeout = options->timeout;
    link->timed_out = options->timed_out;
    tn_status status = start(link, options->token);
    if (status == TN_OK)
        *opened = link;
    else
        close_link(link);
    return status;
}

/* A wait is for the event's latest record at the time of the call, so one event can be reused. */
static tn_status follow_device(tn_link *link)
{
    LINK_TRY(link, cudaSetDevice(link->device->index));
    LINK_TRY(link, cudaEventRecord(link->ready, link->device->stream));
    return check(link->device, cudaStreamWaitEvent(link->stream, link->ready, 0));
}

static ncclResult_t start_sum(tn_link *link, float *values, size_t count, int owner)
{
    size_t share = count / link->world.size;
    if (owner == TN_EVERY_RANK)
        return ncclAllReduce(values, values, count, ncclFloat, ncclSum, link->all, link->stream);
    if (owner == TN_EQUAL_SHARES)
        return ncclReduceScatter(values, values + link->world.rank * share, share, ncclFloat,
                                 ncclSum, link->all, link->stream);
    return ncclReduce(values, values, count, ncclFloat, ncclSum, owner, link->all, link->stream);
}

static tn_status sum(tn_link *link, float *values, size_t count, int owner)
{
    TN_TRY(follow_device(link));
    return await(link, start_sum(link, values, count, owner));
}

static ncclResult_t start_all_gather(tn_link *link, void *values, const void *owned, size_t bytes,
                                     int owner)
{
    if (owner == TN_EQUAL_SHARES)
        return ncclAllGather(owned, values, bytes / link->world.size, ncclUint8, link->all,
                             link->stream);
    return ncclBroadcast(owner == link->world.rank ? owned : values, values, bytes, ncclUint8,
                         owner, link->all, link->stream);
}

static tn_status all_gather(tn_link *link, void *values, const void *owned, size_t bytes, int owner)
{
    TN_TRY(follow_device(link));
    return await(link, start_all_gather(link, values, owned, bytes, owner));
}

static void advance(tn_link *)
{
}

static tn_status wait_for_all(tn_link *link)
{
    LINK_TRY(link, cudaSetDevice(link->device->index));
    LINK_TRY(link, cudaEventRecord(link->done, link->stream));
    return await(link, ncclSuccess, link->done);
}

const tn_collectives tn_plugin_collectives = {
    .version = TN_COLLECTIVES_VERSION,
    .make_token = make_token,
    .open = open_link,
    .close = close_link,
    .sum = sum,
    .all_gather = all_gather,
    .advance = advance,
    .wait = wait_for_all,
};
