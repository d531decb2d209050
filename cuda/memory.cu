/* The GPU's memory, and copies to and from it. */
#include "device.cuh"

#include <string.h>

constexpr size_t STAGE_BYTES = 4 << 20;

/* Uploads go through pinned memory, so the host does not wait for earlier work in the stream. The
 * two stages are a double buffer. */
struct cuda_staging {
    char *memory;           /* [2, STAGE_BYTES] */
    cudaEvent_t emptied[2]; /* the GPU has fetched all that a stage held */
    int stage;
    size_t used;
};

tn_status cuda_open_staging(cuda_device *device)
{
    TN_TRY(cuda_new(device, &device->staging));
    CUDA_TRY(device, cudaMallocHost((void **)&device->staging->memory, 2 * STAGE_BYTES));
    for (cudaEvent_t &event : device->staging->emptied)
        CUDA_TRY(device, cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    return TN_OK;
}

void cuda_close_staging(cuda_device *device)
{
    if (!device->staging)
        return;
    for (cudaEvent_t event : device->staging->emptied)
        if (event)
            (void)cudaEventDestroy(event);
    if (device->staging->memory)
        (void)cudaFreeHost(device->staging->memory);
    delete device->staging;
}

tn_status cuda_available(tn_device *base, size_t *bytes)
{
    size_t total;
    CUDA_TRY(cuda_of(base), cudaMemGetInfo(bytes, &total));
    return TN_OK;
}

tn_status cuda_allocate(tn_device *base, size_t bytes, void **memory)
{
    cuda_device *device = cuda_of(base);
    size_t free_bytes;
    TN_TRY(cuda_available(device, &free_bytes));
    /* Asking for far too much is an invalid argument to the runtime, not a lack of memory. */
    cudaError_t error =
        bytes > free_bytes ? cudaErrorMemoryAllocation : cudaMalloc(memory, tn_max(bytes, 1));
    tn_status status = cuda_check(device, error, __func__);
    if (status == TN_ERROR_MEMORY)
        return cuda_fail(device, status,
                         "cuda:%d: out of memory: %zu MiB more are needed, and %zu MiB are free",
                         device->index, tn_divide_up(bytes, 1 << 20), free_bytes >> 20);
    return status;
}

/* An error here is sticky: the next call will report it. */
void cuda_release(tn_device *base, void *memory)
{
    cuda_device *device = cuda_of(base);
    if (!memory)
        return;
    (void)cudaSetDevice(device->index);
    (void)cudaStreamSynchronize(device->stream);
    cuda_discard_graphs(device);
    (void)cudaFree(memory);
}

tn_status cuda_reserve(cuda_device *device, cuda_buffer *buffer, size_t bytes)
{
    if (bytes <= buffer->size)
        return TN_OK;
    if (cuda_is_capturing(device))
        return cuda_fail(device, TN_ERROR_ARGUMENT, "repeated work has changed its sizes");
    cuda_release(device, buffer->memory);
    *buffer = {};
    TN_TRY(cuda_allocate(device, bytes, &buffer->memory));
    buffer->size = bytes;
    return TN_OK;
}

tn_status cuda_scratch(cuda_device *device, size_t bytes, void **memory)
{
    TN_TRY(cuda_reserve(device, &device->scratch, bytes));
    *memory = device->scratch.memory;
    return TN_OK;
}

/* Waiting for an event that was never recorded returns at once. */
static tn_status change_stage(cuda_device *device)
{
    cuda_staging *staging = device->staging;
    CUDA_TRY(device, cudaEventRecord(staging->emptied[staging->stage], device->stream));
    CUDA_TRY(device, cudaEventSynchronize(staging->emptied[1 - staging->stage]));
    staging->stage = 1 - staging->stage;
    staging->used = 0;
    return TN_OK;
}

tn_status cuda_upload(tn_device *base, void *to, const void *from, size_t bytes)
{
    cuda_device *device = cuda_of(base);
    cuda_staging *staging = device->staging;
    for (size_t done = 0; done < bytes;) {
        if (staging->used == STAGE_BYTES)
            TN_TRY(change_stage(device));
        size_t length = tn_min(bytes - done, STAGE_BYTES - staging->used);
        char *staged = staging->memory + staging->stage * STAGE_BYTES + staging->used;
        memcpy(staged, (const char *)from + done, length);
        staging->used += tn_round_up(length, 256);
        CUDA_TRY(device, cudaMemcpyAsync((char *)to + done, staged, length, cudaMemcpyHostToDevice,
                                         device->stream));
        done += length;
    }
    return TN_OK;
}

tn_status cuda_download(tn_device *base, void *to, const void *from, size_t bytes)
{
    cuda_device *device = cuda_of(base);
    if (bytes > 0)
        CUDA_TRY(device, cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, device->stream));
    CUDA_TRY(device, cudaStreamSynchronize(device->stream));
    return TN_OK;
}

tn_status cuda_zero(tn_device *base, void *memory, size_t bytes)
{
    cuda_device *device = cuda_of(base);
    if (bytes > 0)
        CUDA_TRY(device, cudaMemsetAsync(memory, 0, bytes, device->stream));
    return TN_OK;
}
