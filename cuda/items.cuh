/* Helpers for elementwise kernels: each thread takes one item, usually a pack. */
#ifndef CUDA_ITEMS_CUH
#define CUDA_ITEMS_CUH

#include "device.cuh"
#include "pack.cuh"

#include "backend/dropout.h"

/* Threads per block, unless a kernel has a reason for another number. */
constexpr int BLOCK = 256;

/* At least one thread for each item. The kernel must check its bounds. */
template <typename Kernel, typename... Arguments>
cudaError_t launch_items(cuda_device *device, Kernel kernel, size_t items, Arguments... arguments)
{
    return launch(kernel, (unsigned)tn_divide_up(items, BLOCK), BLOCK, 0, device->stream,
                  arguments...);
}

__device__ __forceinline__ size_t this_item()
{
    return (size_t)blockIdx.x * blockDim.x + threadIdx.x;
}

static inline size_t packs_in(size_t count, bool packed)
{
    return packed ? tn_divide_up(count, PACK) : count;
}

struct cell {
    size_t row, column;
};

/* Where this thread's pack begins, in a matrix of that width. */
template <int N>
__device__ __forceinline__ cell this_cell(size_t width)
{
    size_t item = this_item(), packs = width / N, row = item / packs;
    return {row, (item - row * packs) * N};
}

/* What clipping multiplies the gradient by. */
__device__ __forceinline__ float clip_factor(float clip, const double *squared_norm)
{
    return clip == 0 ? 1 : fminf(1, clip / ((float)sqrt(*squared_norm) + 1e-6f));
}

/* Dropout on the pack at `at`. It is its own transpose, so backward calls it too. */
template <int N>
__device__ __forceinline__ void drop(pack<N> &numbers, const tn_dropout &dropout, cell at)
{
    if (dropout.rate == 0)
        return;
    uint32_t key = tn_dropout_row_key(&dropout, at.row, 0);
    uint32_t threshold = tn_dropout_threshold(dropout.rate);
    float gain = fast_reciprocal(1 - dropout.rate);
    FOR_EACH (i, N)
        numbers[i] *= tn_dropout_keeps(key, (uint32_t)at.column + i, threshold) ? gain : 0;
}

#endif
