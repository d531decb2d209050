/* Repeated work, replayed as a CUDA graph: one launch in place of hundreds.
 *
 * Work runs as usual the first time its key is seen, which loads its kernels and grows the scratch
 * buffer; neither may happen while recording. The second time it is recorded, and from then on the
 * recording is played. */
#include "device.cuh"

constexpr int RECORDING_LIMIT = 32;

struct recording {
    uint64_t key;
    uint64_t last_use; /* 0 if the place is free */
    bool has_run;
    bool unrecordable;
    cudaGraphExec_t graph;
};

struct cuda_recordings {
    recording known[RECORDING_LIMIT];
    uint64_t uses;
    bool working, capturing;
};

tn_status cuda_open_recordings(cuda_device *device)
{
    return cuda_new(device, &device->recordings);
}

void cuda_close_recordings(cuda_device *device)
{
    if (device->recordings)
        cuda_forget_recordings(device);
    delete device->recordings;
}

/* The runtime lets a graph that is still running finish. */
static void erase(recording *entry)
{
    if (entry->graph)
        (void)cudaGraphExecDestroy(entry->graph);
    entry->graph = nullptr;
}

void cuda_forget_recordings(cuda_device *device)
{
    for (recording &entry : device->recordings->known)
        erase(&entry);
}

bool cuda_is_recording(const cuda_device *device)
{
    return device->recordings->capturing;
}

/* A new key takes the place that has gone unused the longest. */
static recording *find(cuda_recordings *recordings, uint64_t key)
{
    recording *oldest = &recordings->known[0];
    for (recording &entry : recordings->known) {
        if (entry.last_use > 0 && entry.key == key)
            return &entry;
        if (entry.last_use < oldest->last_use)
            oldest = &entry;
    }
    erase(oldest);
    *oldest = {.key = key};
    return oldest;
}

/* NULL after any failure. Nothing has been computed either way, so the caller can then run the
 * work as usual, and meet the failure again if it was the work's own. */
static cudaGraphExec_t record(cuda_device *device, tn_status (*work)(void *), void *state)
{
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t playable = nullptr;
    if (cudaStreamBeginCapture(device->stream, cudaStreamCaptureModeThreadLocal) == cudaSuccess) {
        device->recordings->capturing = true;
        tn_status status = work(state);
        device->recordings->capturing = false;
        if (cudaStreamEndCapture(device->stream, &graph) != cudaSuccess || status != TN_OK ||
            cudaGraphInstantiateWithFlags(&playable, graph, 0) != cudaSuccess)
            playable = nullptr;
    }
    if (graph)
        (void)cudaGraphDestroy(graph);
    (void)cudaGetLastError();
    return playable;
}

static tn_status run(cuda_device *device, recording *entry, tn_status (*work)(void *), void *state)
{
    if (entry->has_run && !entry->graph && !entry->unrecordable) {
        entry->graph = record(device, work, state);
        entry->unrecordable = !entry->graph;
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
    cuda_recordings *recordings = device->recordings;
    if (recordings->working) /* it is part of the outer recording */
        return work(state);

    recording *entry = find(recordings, key);
    entry->last_use = ++recordings->uses;
    recordings->working = true;
    tn_status status = run(device, entry, work, state);
    recordings->working = false;
    return status;
}
