/* CUDA graphs: repeated work is captured once, and replayed with one launch instead of hundreds.
 *
 * Work runs as usual the first time its key is seen, which loads its kernels and grows the scratch
 * buffer; neither may happen during capture. The second time it is captured, and from then on the
 * graph is replayed. */
#include "device.cuh"
#include "log.cuh"

constexpr int GRAPH_LIMIT = 128;

struct graph_entry {
    uint64_t key;
    uint64_t last_use; /* 0 if the slot is free */
    bool has_run;
    bool capture_failed;
    cudaGraphExec_t graph;
};

struct cuda_graphs {
    graph_entry entries[GRAPH_LIMIT];
    uint64_t uses;
    bool working, capturing;
};

tn_status cuda_open_graphs(cuda_device *device)
{
    return cuda_new(device, &device->graphs);
}

void cuda_close_graphs(cuda_device *device)
{
    if (device->graphs)
        cuda_discard_graphs(device);
    delete device->graphs;
}

/* The runtime lets a graph that is still running finish. */
static void erase(graph_entry *entry)
{
    if (entry->graph)
        (void)cudaGraphExecDestroy(entry->graph);
    entry->graph = nullptr;
}

void cuda_discard_graphs(cuda_device *device)
{
    for (graph_entry &entry : device->graphs->entries)
        erase(&entry);
}

bool cuda_is_capturing(const cuda_device *device)
{
    return device->graphs->capturing;
}

/* A new key evicts the least recently used. */
static graph_entry *find(cuda_graphs *graphs, uint64_t key)
{
    graph_entry *oldest = &graphs->entries[0];
    for (graph_entry &entry : graphs->entries) {
        if (entry.last_use > 0 && entry.key == key)
            return &entry;
        if (entry.last_use < oldest->last_use)
            oldest = &entry;
    }
    if (oldest->graph)
        cuda_log_fallback("a graph is evicted, since more than %d shapes are in use", GRAPH_LIMIT);
    erase(oldest);
    *oldest = {.key = key};
    return oldest;
}

/* NULL after any failure. Nothing has been computed either way, so the caller can then run the
 * work as usual, and meet the failure again if it was the work's own. */
static cudaGraphExec_t capture(cuda_device *device, tn_status (*work)(void *), void *state)
{
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    tn_status status = TN_OK;
    cudaError_t error = cudaStreamBeginCapture(device->stream, cudaStreamCaptureModeThreadLocal);
    if (error == cudaSuccess) {
        device->graphs->capturing = true;
        status = work(state);
        device->graphs->capturing = false;
        error = cudaStreamEndCapture(device->stream, &graph);
    }
    if (error == cudaSuccess && status == TN_OK)
        error = cudaGraphInstantiateWithFlags(&executable, graph, 0);
    if (error != cudaSuccess || status != TN_OK) {
        executable = nullptr;
        cuda_log_fallback("graph capture failed, so kernels are launched one by one: %s",
                          error != cudaSuccess ? cudaGetErrorString(error)
                                               : "an operation could not be captured");
    }
    if (graph)
        (void)cudaGraphDestroy(graph);
    (void)cudaGetLastError();
    return executable;
}

static tn_status run(cuda_device *device, graph_entry *entry, tn_status (*work)(void *),
                     void *state)
{
    if (entry->has_run && !entry->graph && !entry->capture_failed) {
        entry->graph = capture(device, work, state);
        entry->capture_failed = !entry->graph;
    }
    if (entry->graph)
        return cuda_check(device, cudaGraphLaunch(entry->graph, device->stream), "a replay");
    TN_TRY(work(state));
    entry->has_run = true;
    return TN_OK;
}

tn_status cuda_repeat(tn_device *base, uint64_t key, tn_status (*work)(void *), void *state)
{
    cuda_device *device = cuda_of(base);
    cuda_graphs *graphs = device->graphs;
    if (graphs->working) /* it is part of the outer capture */
        return work(state);

    graph_entry *entry = find(graphs, key);
    entry->last_use = ++graphs->uses;
    graphs->working = true;
    tn_status status = run(device, entry, work, state);
    graphs->working = false;
    return status;
}
