/* The runtime's calls about the device itself, and its errors. */
#include "emulator.h"

#include <cstdio>
#include <map>

using namespace emulator;

/* What a block may have without opting in. */
constexpr size_t default_shared_bytes = 48 << 10;

/* Few enough that small cases still make a kernel loop over its work. */
constexpr int multiprocessors = 2;

static cudaError_t last_error;
static int current_device;
static std::map<const void *, size_t> shared_bytes_granted;

cudaError_t emulator::record_error(cudaError_t error)
{
    if (error != cudaSuccess)
        last_error = error;
    return error;
}

size_t emulator::shared_memory_limit()
{
    switch (settings.capability) {
    case 75:
        return 64 << 10;
    case 80:
        return 163 << 10;
    case 90:
        return 227 << 10;
    default:
        return 99 << 10;
    }
}

size_t emulator::shared_memory_granted(const void *kernel)
{
    auto found = shared_bytes_granted.find(kernel);
    return found == shared_bytes_granted.end() ? default_shared_bytes : found->second;
}

cudaError_t cudaFuncSetAttribute(const void *kernel, cudaFuncAttribute attribute, int value)
{
    EMULATOR_REQUIRE(attribute == cudaFuncAttributeMaxDynamicSharedMemorySize,
                     "function attribute %d is not emulated", attribute);
    if (static_cast<size_t>(value) > shared_memory_limit())
        fail("%d bytes of shared memory, but sm_%d allows %zu", value, settings.capability,
             shared_memory_limit());
    shared_bytes_granted[kernel] = value;
    return cudaSuccess;
}

/* An error stays until it is fetched, and is then blamed on whatever was launched last. */
cudaError_t cudaGetLastError()
{
    cudaError_t error = last_error;
    last_error = cudaSuccess;
    return error;
}

const char *cudaGetErrorString(cudaError_t error)
{
    switch (error) {
    case cudaSuccess:
        return "no error";
    case cudaErrorMemoryAllocation:
        return "out of memory";
    case cudaErrorInsufficientDriver:
        return "CUDA driver version is insufficient for CUDA runtime version";
    case cudaErrorNoDevice:
        return "no CUDA-capable device is detected";
    case cudaErrorInvalidDevice:
        return "invalid device ordinal";
    default:
        return "unrecognized error code";
    }
}

cudaError_t cudaDriverGetVersion(int *version)
{
    *version = settings.absence == cudaErrorInsufficientDriver ? 0 : CUDART_VERSION;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int *count)
{
    if (!settings.absence)
        *count = settings.device_count;
    return record_error(settings.absence);
}

static cudaError_t check_index(int index)
{
    if (settings.absence)
        return record_error(settings.absence);
    return record_error(index >= 0 && index < settings.device_count ? cudaSuccess
                                                                    : cudaErrorInvalidDevice);
}

cudaError_t cudaSetDevice(int index)
{
    cudaError_t error = check_index(index);
    if (error == cudaSuccess)
        current_device = index;
    return error;
}

cudaError_t cudaGetDevice(int *index)
{
    *index = current_device;
    return record_error(settings.absence);
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int index)
{
    *properties = {};
    snprintf(properties->name, sizeof properties->name, "emulated sm_%d", settings.capability);
    properties->major = settings.capability / 10;
    properties->minor = settings.capability % 10;
    properties->multiProcessorCount = multiprocessors;
    properties->sharedMemPerBlockOptin = shared_memory_limit();
    return check_index(index);
}
