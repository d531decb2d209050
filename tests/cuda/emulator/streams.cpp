/* Streams, the copies that go through them, and graphs.
 *
 * Work runs as late as CUDA allows: when the host waits for it. During capture it goes into a graph
 * instead, with the arguments that it had then. */
#include "emulator.h"

#include <cstring>
#include <deque>
#include <set>
#include <utility>
#include <vector>

using namespace emulator;

using Queue = std::deque<std::function<void()>>;

struct CUgraph_st {
    Queue nodes;
};

struct CUgraphExec_st {
    Queue nodes;
};

struct CUstream_st {
    Queue waiting;
    size_t finished = 0; /* how much work has run */
    cudaGraph_t capture = nullptr;
    bool is_hung = false;
};

struct CUevent_st {
    cudaStream_t stream;
    size_t position; /* how much of the stream's work comes before it */
    bool was_queried;
};

static std::set<cudaStream_t> streams;

/* The default stream cannot be captured, and does not wait for a non-blocking one. */
static void require_stream(cudaStream_t stream, const char *what)
{
    EMULATOR_REQUIRE(stream, "%s on the default stream", what);
    EMULATOR_REQUIRE(streams.count(stream), "%s on a stream that does not exist", what);
}

static void finish(cudaStream_t stream, size_t position = SIZE_MAX)
{
    EMULATOR_REQUIRE(!stream->is_hung, "a wait for a stream that hangs would never end");
    if (stream->waiting.empty())
        return;
    set_device_memory_accessible(true);
    for (; stream->finished < position && !stream->waiting.empty(); stream->finished++) {
        stream->waiting.front()();
        stream->waiting.pop_front();
    }
    set_device_memory_accessible(false);
}

void emulator::enqueue(cudaStream_t stream, const char *what, std::function<void()> work)
{
    require_stream(stream, what);
    for (const char *launch : {"a launch", "cublasLtMatmul", "cudaMemsetAsync"})
        counts.direct_launches += !stream->capture && strcmp(what, launch) == 0;
    (stream->capture ? stream->capture->nodes : stream->waiting).push_back(std::move(work));
}

void emulator::require_no_capture(const char *what)
{
    for (cudaStream_t stream : streams)
        EMULATOR_REQUIRE(!stream->capture, "%s during capture", what);
}

void emulator::finish_all_streams()
{
    for (cudaStream_t stream : streams)
        finish(stream);
}

void emulator::set_hung(cudaStream_t stream, bool is_hung)
{
    stream->is_hung = is_hung;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned)
{
    if (settings.absence)
        return record_error(settings.absence);
    *stream = new CUstream_st;
    streams.insert(*stream);
    return cudaSuccess;
}

cudaError_t cudaDeviceGetStreamPriorityRange(int *lowest, int *highest)
{
    *lowest = *highest = 0;
    return record_error(settings.absence);
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t *stream, unsigned flags, int)
{
    return cudaStreamCreateWithFlags(stream, flags);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream)
{
    cudaStreamSynchronize(stream);
    streams.erase(stream);
    delete stream;
    return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream)
{
    require_stream(stream, "cudaStreamSynchronize");
    require_no_capture("cudaStreamSynchronize");
    finish(stream);
    return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned)
{
    *event = new CUevent_st{};
    return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event)
{
    EMULATOR_REQUIRE(event, "cudaEventDestroy of no event");
    delete event;
    return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream)
{
    require_stream(stream, "cudaEventRecord");
    require_no_capture("cudaEventRecord");
    *event = {stream, stream->finished + stream->waiting.size()};
    return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event)
{
    require_no_capture("cudaEventSynchronize");
    if (streams.count(event->stream))
        finish(event->stream, event->position);
    return cudaSuccess;
}

/* The first query of each record finds it pending. */
cudaError_t cudaEventQuery(cudaEvent_t event)
{
    if (!std::exchange(event->was_queried, true) || (event->stream && event->stream->is_hung))
        return cudaErrorNotReady;
    return cudaEventSynchronize(event);
}

/* It waits for the record that is the event's latest now, and for no more of the other stream. */
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned)
{
    require_no_capture("cudaStreamWaitEvent");
    enqueue(stream, "cudaStreamWaitEvent", [record = *event] {
        if (streams.count(record.stream))
            finish(record.stream, record.position);
        set_device_memory_accessible(true);
    });
    return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void *memory, int value, size_t bytes, cudaStream_t stream)
{
    enqueue(stream, "cudaMemsetAsync", [=] {
        require_device_range(memory, bytes, "the target of cudaMemsetAsync");
        memset(memory, value, bytes);
    });
    return cudaSuccess;
}

static void require_side(const void *pointer, size_t bytes, bool on_device, const char *what)
{
    if (on_device)
        require_device_range(pointer, bytes, what);
    else
        EMULATOR_REQUIRE(!is_device_address(pointer), "%s is not host memory", what);
}

/* Pageable memory is staged before the call returns, which a graph cannot repeat. Pinned memory is
 * read when the copy runs. Neither kind of destination is promised to be ready before a wait. */
cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream)
{
    bool upload = kind == cudaMemcpyHostToDevice, download = kind == cudaMemcpyDeviceToHost;
    EMULATOR_REQUIRE(upload || download || kind == cudaMemcpyDeviceToDevice,
                     "cudaMemcpyAsync without a direction");
    require_side(to, bytes, !download, "the destination of a copy");
    require_side(from, bytes, !upload, "the source of a copy");
    bool pageable = (upload && !is_pinned(from, bytes)) || (download && !is_pinned(to, bytes));
    if (pageable)
        require_no_capture("a copy of pageable memory");

    const char *source = static_cast<const char *>(from), *target = static_cast<char *>(to);
    EMULATOR_REQUIRE(source + bytes <= target || target + bytes <= source,
                     "a copy overlaps itself");
    std::vector<char> staged;
    if (upload && pageable)
        staged.assign(source, source + bytes);
    enqueue(stream, "cudaMemcpyAsync", [=, staged = std::move(staged)] {
        require_side(to, bytes, !download, "the destination of a copy");
        require_side(from, bytes, !upload, "the source of a copy");
        memcpy(to, staged.empty() ? from : staged.data(), bytes);
        counts.downloads += download;
        counts.downloaded_bytes += download ? bytes : 0;
    });
    return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode)
{
    require_stream(stream, "cudaStreamBeginCapture");
    require_no_capture("cudaStreamBeginCapture");
    stream->capture = new CUgraph_st;
    return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph)
{
    require_stream(stream, "cudaStreamEndCapture");
    EMULATOR_REQUIRE(stream->capture, "cudaStreamEndCapture without a capture");
    *graph = stream->capture;
    stream->capture = nullptr;
    return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *executable, cudaGraph_t graph,
                                          unsigned long long)
{
    require_no_capture("cudaGraphInstantiate");
    *executable = new CUgraphExec_st{graph->nodes};
    return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream)
{
    require_no_capture("cudaGraphLaunch");
    counts.graph_launches++;
    for (const auto &node : executable->nodes)
        enqueue(stream, "cudaGraphLaunch", node);
    return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph)
{
    EMULATOR_REQUIRE(graph, "cudaGraphDestroy of no graph");
    delete graph;
    return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable)
{
    EMULATOR_REQUIRE(executable, "cudaGraphExecDestroy of no graph");
    delete executable;
    return cudaSuccess;
}
