/* A stand-in for NCCL, behind its own header, for emulated GPUs in the processes of one host.
 *
 * It ends the process at what the real one would hang on, refuse or get wrong in silence: calls
 * that differ between ranks, memory that is not the device's, buffers that overlap other than in
 * place, two ranks on one GPU, and a communicator that is destroyed while at work.
 *
 * No one order of work shows every missing wait between streams, so EMULATED_NCCL_PACE chooses:
 *
 *     late    a transfer runs when something waits for it, so work that should have waited
 *             reads stale numbers (the default)
 *     early   it runs at once, after only what its stream was told to wait for, so it sends
 *             stale numbers if it should have waited longer
 *
 * The communicator is nonblocking: a call takes effect only when its state has been polled twice.
 *
 * EMULATED_NCCL_FAULT=KIND:N breaks every rank's Nth transfer, or with 0 its creation:
 *
 *     hang    it never ends
 *     error   it never ends, and the last rank learns of an error while it waits
 *
 * EMULATED_NCCL_TRACE names a file to which rank 0 appends one line per call: its name, its bytes,
 * and the kernels that have run. Only at the early pace are those all that were launched before it.
 */
#include "emulator.h"

#include <nccl.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>
#include <vector>

using namespace emulator;

constexpr int RANK_LIMIT = 8;
constexpr size_t MESSAGE_LIMIT = 16 << 20;
constexpr int NOBODY = -1, EVERYBODY = -2;
constexpr int PATIENCE_SECONDS = 60;

/* A file that all the ranks map. Each posts its call and its data, and then reads the others'. */
struct Board {
    std::atomic<size_t> arrivals;
    struct {
        int gpu;
        char call[124];
        char data[MESSAGE_LIMIT];
    } posts[RANK_LIMIT];
};

struct ncclComm {
    Board *board;
    int rank, count, gpu;
    size_t barriers, unfinished;
    std::function<ncclResult_t()> pending; /* the call that is in progress */
    int polls;                             /* since the latest call */
    int transfers;
    bool has_fault, is_finalized;
    cudaStream_t hung_stream;
};

/* `sent` and `received` are in bytes, and are 0 for a rank that has no such buffer. */
struct Call {
    const char *name;
    const void *from;
    void *to;
    size_t count;
    ncclDataType_t type;
    int root;
    size_t sent, received;
    ptrdiff_t in_place; /* from - to, when it is done in place */
};

static void barrier(ncclComm *comm)
{
    time_t started = time(nullptr);
    comm->barriers++;
    comm->board->arrivals++;
    while (comm->board->arrivals < comm->barriers * comm->count) {
        EMULATOR_REQUIRE(time(nullptr) - started < PATIENCE_SECONDS, "NCCL: some rank never came");
        usleep(50);
    }
}

static bool is_fault(const char *kind, int transfers)
{
    const char *fault = getenv("EMULATED_NCCL_FAULT");
    return fault && fault == kind + (":" + std::to_string(transfers));
}

static ncclResult_t begin(ncclComm *comm, std::function<ncclResult_t()> call)
{
    EMULATOR_REQUIRE(!comm->pending, "NCCL: a call while another is in progress");
    comm->pending = std::move(call);
    comm->polls = 0;
    return ncclInProgress;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *state)
{
    comm->polls = std::min(comm->polls + 1, 100);
    *state = comm->pending ? ncclInProgress : ncclSuccess;
    if (comm->pending && comm->polls > 1)
        *state = comm->pending();
    if (*state != ncclInProgress)
        comm->pending = nullptr;
    if (comm->has_fault && comm->polls == 100 && comm->rank == comm->count - 1)
        *state = ncclRemoteError;
    return ncclSuccess;
}

static size_t bytes_of(size_t count, ncclDataType_t type)
{
    EMULATOR_REQUIRE(type == ncclFloat || type == ncclUint8, "NCCL: type %d is not emulated", type);
    return type == ncclFloat ? count * sizeof(float) : count;
}

static void check_buffers(const Call &call)
{
    const char *from = static_cast<const char *>(call.from), *to = static_cast<char *>(call.to);
    if (call.sent)
        require_device_range(from, call.sent, "what NCCL sends");
    if (call.received)
        require_device_range(to, call.received, "what NCCL receives");
    bool are_apart =
        !call.sent || !call.received || from + call.sent <= to || to + call.received <= from;
    EMULATOR_REQUIRE(are_apart || from - to == call.in_place,
                     "%s: the buffers overlap, but not as they do in place", call.name);
    EMULATOR_REQUIRE(call.sent <= MESSAGE_LIMIT, "%s: too large to emulate", call.name);
}

static void post(ncclComm *comm, const Call &call)
{
    auto &own = comm->board->posts[comm->rank];
    snprintf(own.call, sizeof own.call, "%s of %zu, type %d, root %d", call.name, call.count,
             call.type, call.root);
    if (call.sent)
        memcpy(own.data, call.from, call.sent);
    barrier(comm);
    const char *first = comm->board->posts[0].call;
    EMULATOR_REQUIRE(strcmp(own.call, first) == 0, "rank %d calls %s, but rank 0 %s", comm->rank,
                     own.call, first);
}

static void trace(const ncclComm *comm, const Call &call)
{
    const char *path = getenv("EMULATED_NCCL_TRACE");
    if (!path || comm->rank != 0)
        return;
    FILE *file = fopen(path, "a");
    EMULATOR_REQUIRE(file, "cannot write %s", path);
    fprintf(file, "%s %zu %zu\n", call.name, std::max(call.sent, call.received), counts.launches);
    fclose(file);
}

static ncclResult_t launch(ncclComm *comm, cudaStream_t stream, Call call,
                           std::function<void()> receive)
{
    int gpu;
    cudaGetDevice(&gpu);
    EMULATOR_REQUIRE(gpu == comm->gpu, "%s: another GPU than the communicator's", call.name);
    EMULATOR_REQUIRE(call.root < comm->count, "%s: there is no rank %d", call.name, call.root);
    require_no_capture(call.name);
    trace(comm, call);
    comm->unfinished++;
    comm->transfers++;
    comm->has_fault |= is_fault("error", comm->transfers);
    if (comm->has_fault || comm->hung_stream || is_fault("hang", comm->transfers)) {
        set_hung(comm->hung_stream = stream, true);
        return ncclSuccess;
    }
    enqueue(stream, call.name, [=] {
        check_buffers(call);
        post(comm, call);
        if (call.received)
            receive();
        barrier(comm);
        comm->unfinished--;
    });
    const char *pace = getenv("EMULATED_NCCL_PACE");
    if (pace && strcmp(pace, "early") == 0)
        cudaStreamSynchronize(stream);
    return ncclSuccess;
}

static ncclResult_t start(ncclComm *comm, cudaStream_t stream, Call call,
                          std::function<void()> receive)
{
    return begin(comm, [=] { return launch(comm, stream, call, receive); });
}

/* The owner gets the sum of `count` numbers; with NOBODY, each rank gets its own slice. */
static ncclResult_t reduce(const char *name, const void *from, void *to, size_t count,
                           ncclDataType_t type, ncclRedOp_t operation, int owner, ncclComm *comm,
                           cudaStream_t stream)
{
    EMULATOR_REQUIRE(type == ncclFloat && operation == ncclSum, "%s: only sums of floats", name);
    size_t bytes = bytes_of(count, type);
    bool scatters = owner == NOBODY, receives = owner < 0 || owner == comm->rank;
    size_t offset = scatters ? comm->rank * bytes : 0;
    Call call = {name,
                 from,
                 to,
                 count,
                 type,
                 owner,
                 scatters ? comm->count * bytes : bytes,
                 receives ? bytes : 0,
                 -static_cast<ptrdiff_t>(offset)};
    return start(comm, stream, call, [=] {
        std::vector<float> sums(count);
        for (int rank = 0; rank < comm->count; rank++)
            for (size_t i = 0; i < count; i++)
                sums[i] += reinterpret_cast<float *>(comm->board->posts[rank].data + offset)[i];
        memcpy(to, sums.data(), bytes);
    });
}

ncclResult_t ncclAllReduce(const void *from, void *to, size_t count, ncclDataType_t type,
                           ncclRedOp_t operation, ncclComm_t comm, cudaStream_t stream)
{
    return reduce(__func__, from, to, count, type, operation, EVERYBODY, comm, stream);
}

ncclResult_t ncclReduceScatter(const void *from, void *to, size_t count, ncclDataType_t type,
                               ncclRedOp_t operation, ncclComm_t comm, cudaStream_t stream)
{
    return reduce(__func__, from, to, count, type, operation, NOBODY, comm, stream);
}

ncclResult_t ncclReduce(const void *from, void *to, size_t count, ncclDataType_t type,
                        ncclRedOp_t operation, int root, ncclComm_t comm, cudaStream_t stream)
{
    EMULATOR_REQUIRE(root >= 0, "ncclReduce: there is no rank %d", root);
    return reduce(__func__, from, to, count, type, operation, root, comm, stream);
}

ncclResult_t ncclAllGather(const void *from, void *to, size_t count, ncclDataType_t type,
                           ncclComm_t comm, cudaStream_t stream)
{
    size_t bytes = bytes_of(count, type);
    Call call = {__func__,
                 from,
                 to,
                 count,
                 type,
                 NOBODY,
                 bytes,
                 comm->count * bytes,
                 static_cast<ptrdiff_t>(comm->rank * bytes)};
    return start(comm, stream, call, [=] {
        for (int rank = 0; rank < comm->count; rank++)
            memcpy(static_cast<char *>(to) + rank * bytes, comm->board->posts[rank].data, bytes);
    });
}

ncclResult_t ncclBroadcast(const void *from, void *to, size_t count, ncclDataType_t type, int root,
                           ncclComm_t comm, cudaStream_t stream)
{
    EMULATOR_REQUIRE(root >= 0, "ncclBroadcast: there is no rank %d", root);
    size_t bytes = bytes_of(count, type);
    Call call = {__func__, from, to, count, type, root, root == comm->rank ? bytes : 0, bytes, 0};
    return start(comm, stream, call, [=] { memcpy(to, comm->board->posts[root].data, bytes); });
}

/* The id is the board's path. */
ncclResult_t ncclGetUniqueId(ncclUniqueId *id)
{
    *id = {"/tmp/emulated-nccl-XXXXXX"};
    int file = mkstemp(id->internal);
    if (file < 0)
        return ncclSystemError;
    bool is_sized = ftruncate(file, sizeof(Board)) == 0;
    close(file);
    return is_sized ? ncclSuccess : ncclSystemError;
}

static ncclResult_t check_gpus(const ncclComm *comm)
{
    for (int one = 0; one < comm->count; one++)
        for (int other = 0; other < one; other++)
            if (comm->board->posts[one].gpu == comm->board->posts[other].gpu)
                return ncclInvalidUsage;
    return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *made, int count, ncclUniqueId id, int rank,
                                    ncclConfig_t *config)
{
    EMULATOR_REQUIRE(config->blocking == 0, "NCCL: a blocking communicator is not emulated");
    EMULATOR_REQUIRE(rank >= 0 && rank < count && count <= RANK_LIMIT, "NCCL: rank %d of %d", rank,
                     count);
    int file = open(id.internal, O_RDWR);
    EMULATOR_REQUIRE(file >= 0, "NCCL: the id is not one that ncclGetUniqueId made");
    void *board = mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    EMULATOR_REQUIRE(board != MAP_FAILED, "NCCL: cannot map %s", id.internal);
    ncclComm comm = {static_cast<Board *>(board), rank, count};
    cudaGetDevice(&comm.gpu);
    comm.board->posts[rank].gpu = comm.gpu;
    barrier(&comm);
    if (rank == 0)
        unlink(id.internal);
    comm.has_fault = is_fault("error", 0);
    bool hangs = comm.has_fault || is_fault("hang", 0);
    *made = new ncclComm(comm);
    return begin(*made, [=, own = *made] { return hangs ? ncclInProgress : check_gpus(own); });
}

ncclResult_t ncclCommFinalize(ncclComm_t comm)
{
    EMULATOR_REQUIRE(comm->unfinished == 0, "ncclCommFinalize with transfers under way");
    comm->is_finalized = true;
    return begin(comm, [] { return ncclSuccess; });
}

static ncclResult_t release(ncclComm *comm)
{
    munmap(comm->board, sizeof(Board));
    delete comm;
    return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm)
{
    EMULATOR_REQUIRE(comm->is_finalized && !comm->pending, "ncclCommDestroy could block");
    return release(comm);
}

ncclResult_t ncclCommAbort(ncclComm_t comm)
{
    fprintf(stderr, "emulated nccl: rank %d aborts its communicator\n", comm->rank);
    if (comm->hung_stream)
        set_hung(comm->hung_stream, false);
    return release(comm);
}

const char *ncclGetErrorString(ncclResult_t result)
{
    if (result == ncclRemoteError)
        return "remote process exited or there was a network error";
    return result == ncclInvalidUsage ? "invalid usage" : "unhandled system error";
}
