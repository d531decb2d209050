/* Opening and closing a GPU, and the table that the plug-in exports. */
#include "device.cuh"

#include <stdio.h>

/* For the code that the driver loads on first use, and for captured graphs. */
constexpr size_t DRIVER_ALLOWANCE = 128 << 20;

extern "C" __attribute__((visibility("default"))) const tn_backend tn_plugin_backend;

tn_status cuda_check(cuda_device *device, cudaError_t error, const char *place)
{
    if (error == cudaSuccess)
        return TN_OK;
    (void)cudaGetLastError(); /* or the next launch would report it again */
    return cuda_fail(device, error == cudaErrorMemoryAllocation ? TN_ERROR_MEMORY : TN_ERROR_DEVICE,
                     "cuda:%d: %s (in %s)", device->index, cudaGetErrorString(error), place);
}

/* Checks for a driver and for the requested GPU, and says which is missing. */
static tn_status find_gpu(cuda_device *device)
{
    int driver = 0, count = 0;
    if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0)
        return cuda_fail(device, TN_ERROR_DEVICE,
                         "no NVIDIA driver was found (libcuda.so.1); install one, or use the CPU");
    cudaError_t error = cudaGetDeviceCount(&count);
    if (error == cudaErrorInsufficientDriver)
        return cuda_fail(device, TN_ERROR_DEVICE,
                         "the NVIDIA driver is for CUDA %d.%d, but the plug-in was built with CUDA "
                         "%d; update the driver, or build with an older toolkit",
                         driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000);
    if (error == cudaErrorNoDevice)
        return cuda_fail(device, TN_ERROR_DEVICE,
                         "the NVIDIA driver shows no GPU; check nvidia-smi and "
                         "CUDA_VISIBLE_DEVICES");
    CUDA_TRY(device, error);
    if (device->index < 0 || device->index >= count)
        return cuda_fail(device, TN_ERROR_DEVICE,
                         "there is no cuda:%d; the NVIDIA driver shows %d GPU%s, counted from 0",
                         device->index, count, count == 1 ? "" : "s");
    return TN_OK;
}

static tn_status start(cuda_device *device)
{
    cudaDeviceProp gpu;
    TN_TRY(find_gpu(device));
    CUDA_TRY(device, cudaGetDeviceProperties(&gpu, device->index));
    if (gpu.major < 8)
        return cuda_fail(device, TN_ERROR_DEVICE,
                         "cuda:%d (%s) has compute capability %d.%d; 8.0 or later is needed",
                         device->index, gpu.name, gpu.major, gpu.minor);
    snprintf(device->description, sizeof device->description, "cuda:%d (%.64s)", device->index,
             gpu.name);
    device->multiprocessors = gpu.multiProcessorCount;
    device->shared_limit = gpu.sharedMemPerBlockOptin;

    CUDA_TRY(device, cudaSetDevice(device->index));
    CUDA_TRY(device, cudaStreamCreateWithFlags(&device->stream, cudaStreamNonBlocking));
    TN_TRY(cuda_open_graphs(device));
    TN_TRY(cuda_open_staging(device));
    return cuda_open_gemm(device);
}

static void close_device(tn_device *base)
{
    cuda_device *device = cuda_of(base);
    if (device && device->stream) {
        (void)cudaSetDevice(device->index);
        (void)cudaStreamSynchronize(device->stream);
        cuda_close_graphs(device);
        cuda_close_staging(device);
        cuda_close_gemm(device);
        (void)cudaFree(device->scratch.memory);
        (void)cudaFree(device->dequantized.memory);
        (void)cudaStreamDestroy(device->stream);
    }
    delete device;
}

static tn_status open_device(const tn_device_options *options, tn_device **opened)
{
    cuda_device *device = new (std::nothrow) cuda_device();
    if (!device)
        return cuda_fail(options, TN_ERROR_MEMORY, "out of memory");
    bool fp32 = options->precision == TN_PRECISION_FP32;
    device->backend = &tn_plugin_backend;
    device->precision = fp32 ? TN_PRECISION_FP32 : TN_PRECISION_BF16;
    device->activation_type = device->weight_type = device->cache_type = fp32 ? TN_F32 : TN_BF16;
    device->set_error = options->set_error;
    device->index = options->index;

    tn_status status = start(device);
    if (status == TN_OK)
        *opened = device;
    else
        close_device(device);
    return status;
}

static size_t scratch_bytes(tn_device *base, const tn_workload *workload)
{
    const cuda_device *device = cuda_of(base);
    size_t most = cuda_embedding_scratch(workload);
    most = tn_max(most, cuda_norm_scratch(device, workload));
    most = tn_max(most, cuda_linear_scratch(device, workload));
    most = tn_max(most, cuda_attention_scratch(device, workload));
    most = tn_max(most, cuda_classifier_scratch(device, workload));
    return tn_size_sum(tn_size_sum(most, cuda_dequantized_bytes(device, workload)),
                       DRIVER_ALLOWANCE);
}

/* The runtime works on the calling thread's current GPU, so every call first selects its own. */
template <auto function, typename... Arguments>
static tn_status on_gpu(tn_device *base, Arguments... arguments)
{
    CUDA_TRY(cuda_of(base), cudaSetDevice(cuda_of(base)->index));
    return function(base, arguments...);
}

/* A GPU keeps no packed weights, and no kernel's arguments may point to the host's place for them.
 */
template <auto function, typename Args, typename... Rest>
static tn_status unpacked_on_gpu(tn_device *base, const Args *args, Rest... rest)
{
    Args unpacked = *args;
    unpacked.packed = nullptr;
    return on_gpu<function>(base, &unpacked, rest...);
}

const tn_backend tn_plugin_backend = {
    .version = TN_BACKEND_VERSION,
    .open = open_device,
    .close = close_device,
    .allocate = on_gpu<cuda_allocate>,
    .release = cuda_release,
    .available = on_gpu<cuda_available>,
    .scratch_bytes = scratch_bytes,
    .upload = on_gpu<cuda_upload>,
    .download = on_gpu<cuda_download>,
    .zero = on_gpu<cuda_zero>,
    .repeat = on_gpu<cuda_repeat>,
    .embedding = on_gpu<cuda_embedding>,
    .embedding_backward = on_gpu<cuda_embedding_backward>,
    .norm = on_gpu<cuda_norm>,
    .norm_backward = on_gpu<cuda_norm_backward>,
    .linear = unpacked_on_gpu<cuda_linear>,
    .linear_backward = unpacked_on_gpu<cuda_linear_backward>,
    .rope = on_gpu<cuda_rope>,
    .attention = on_gpu<cuda_attention>,
    .attention_backward = on_gpu<cuda_attention_backward>,
    .classifier = unpacked_on_gpu<cuda_classifier>,
    .sample = on_gpu<cuda_sample>,
    .dpo = on_gpu<cuda_dpo>,
    .copy_rows = on_gpu<cuda_copy_rows>,
    .add = on_gpu<cuda_add>,
    .sum_squares = on_gpu<cuda_sum_squares>,
    .update = on_gpu<cuda_update>,
    .muon = on_gpu<cuda_muon>,
    .muon_bytes = cuda_muon_bytes,
};
