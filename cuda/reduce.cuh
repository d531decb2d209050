/* Warp and block reductions. Every thread must take part, and every one receives the
 * result. The order of the additions is fixed, so the bits are the same on every run. */
#ifndef CUDA_REDUCE_CUH
#define CUDA_REDUCE_CUH

#include "simt.cuh"

#include <math.h>

constexpr int WARP = 32;
constexpr unsigned ALL_LANES = 0xffffffff;

/* Over each aligned group of `lanes` lanes, a power of two. */
template <typename T>
__device__ __forceinline__ T warp_sum(T value, int lanes = WARP)
{
    for (int distance = lanes / 2; distance > 0; distance /= 2)
        value += __shfl_xor_sync(ALL_LANES, value, distance);
    return value;
}

__device__ __forceinline__ float warp_max(float value, int lanes = WARP)
{
    for (int distance = lanes / 2; distance > 0; distance /= 2)
        value = fmaxf(value, __shfl_xor_sync(ALL_LANES, value, distance));
    return value;
}

__device__ __forceinline__ int warp_min(int value)
{
    for (int distance = WARP / 2; distance > 0; distance /= 2) {
        int other = __shfl_xor_sync(ALL_LANES, value, distance);
        value = other < value ? other : value;
    }
    return value;
}

/* Gives lane w of every warp the value of warp w, or `absent` if the block has no such warp. The
 * block is one-dimensional. `shared` has room for WARP values, and is free again on return. */
template <typename T>
__device__ __forceinline__ T gather_warps(T value, T absent, T *shared)
{
    unsigned lane = threadIdx.x % WARP;
    if (lane == 0)
        shared[threadIdx.x / WARP] = value;
    __syncthreads();
    value = lane < blockDim.x / WARP ? shared[lane] : absent;
    __syncthreads();
    return value;
}

template <typename T>
__device__ __forceinline__ T block_sum(T value, T *shared)
{
    return warp_sum(gather_warps(warp_sum(value), T(0), shared));
}

__device__ __forceinline__ float block_max(float value, float *shared)
{
    return warp_max(gather_warps(warp_max(value), -INFINITY, shared));
}

__device__ __forceinline__ int block_min(int value, int *shared)
{
    return warp_min(gather_warps(warp_min(value), INT32_MAX, shared));
}

#endif
