/* All that only nvcc can compile: the launch syntax and every line of PTX.
 *
 * The tests build the other files a second time with an ordinary C++ compiler, against an emulator
 * that supplies these same functions. So that it can vouch for them, kernels keep to dynamic shared
 * memory, warp operations on all 32 lanes, blocks of whole warps and 64-bit offsets, and use no
 * floating-point atomics. */
#ifndef CUDA_SIMT_CUH
#define CUDA_SIMT_CUH

#ifdef __CUDACC__

#include <cuda_runtime.h>
#include <stdint.h>

/* A kernel must ask before it takes over 48 KiB of shared memory. It asks for all there is: a
 * smaller request would take away what an earlier launch, captured in a graph, still needs. */
static inline cudaError_t allow_all_shared_memory(const void *kernel)
{
    int index = 0, limit = 0;
    cudaError_t error = cudaGetDevice(&index);
    if (error == cudaSuccess)
        error = cudaDeviceGetAttribute(&limit, cudaDevAttrMaxSharedMemoryPerBlockOptin, index);
    if (error == cudaSuccess)
        error = cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, limit);
    return error;
}

template <typename... Parameters, typename... Arguments>
cudaError_t launch(void (*kernel)(Parameters...), dim3 grid, dim3 block, size_t shared_bytes,
                   cudaStream_t stream, Arguments... arguments)
{
    if (shared_bytes > 48 * 1024) {
        cudaError_t error = allow_all_shared_memory((const void *)kernel);
        if (error != cudaSuccess)
            return error;
    }
    kernel<<<grid, block, shared_bytes, stream>>>(arguments...);
    return cudaGetLastError();
}

/* The block's shared memory, aligned to 128 bytes. */
template <typename T>
__device__ __forceinline__ T *dynamic_shared()
{
    extern __shared__ __align__(128) unsigned char shared_memory[];
    return reinterpret_cast<T *>(shared_memory);
}

__device__ __forceinline__ uint32_t shared_address(const void *pointer)
{
    return (uint32_t)__cvta_generic_to_shared(pointer);
}

/* Two numbers rounded to bf16 (to the nearest, ties to even), in memory order. */
__device__ __forceinline__ uint32_t round_to_bf16_pair(float first, float second)
{
    uint32_t pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
    return pair;
}

__device__ __forceinline__ float f16_to_float(uint16_t half)
{
    float number;
    asm("cvt.f32.f16 %0, %1;" : "=f"(number) : "h"(half));
    return number;
}

/* One store of 16 aligned bytes. Written in C++, some such stores come out as four. */
__device__ __forceinline__ void store_16(void *to, const uint32_t (&words)[4])
{
    asm volatile("st.v4.b32 [%0], {%1, %2, %3, %4};"
                 :
                 : "l"(to), "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3])
                 : "memory");
}

/* 2^x, within 2 units in the last place; subnormal results become 0. */
__device__ __forceinline__ float fast_exp2(float x)
{
    float y;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
    return y;
}

/* 1/x, within 1 unit in the last place; subnormal results become 0. */
__device__ __forceinline__ float fast_reciprocal(float x)
{
    float y;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
    return y;
}

/* sums[16, 8] += a[16, 16] b[16, 8] on the tensor cores, by a whole warp. The PTX manual gives the
 * layout under "Matrix Fragments for mma.m16n8k16". */
__device__ __forceinline__ void mma_bf16(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0,
                                         uint32_t b1)
{
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

/* Four 8 x 8 matrices of 16-bit numbers from shared memory, by a whole warp. Lane 8m + r points to
 * row r of matrix m, and lane 4r + c receives columns 2c and 2c + 1 of each one's row r. */
template <bool transposed>
__device__ __forceinline__ void load_matrices(uint32_t (&matrices)[4], const void *row)
{
    if (transposed)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(matrices[0]), "=r"(matrices[1]), "=r"(matrices[2]), "=r"(matrices[3])
                     : "r"(shared_address(row))
                     : "memory");
    else
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(matrices[0]), "=r"(matrices[1]), "=r"(matrices[2]), "=r"(matrices[3])
                     : "r"(shared_address(row))
                     : "memory");
}

/* Starts copying 16 aligned bytes to shared memory; or, unless `present`, writing zeros there. */
__device__ __forceinline__ void copy_async_16(void *shared, const void *global, bool present = true)
{
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                 :
                 : "r"(shared_address(shared)), "l"(__cvta_generic_to_global(global)),
                   "r"(present ? 16 : 0)
                 : "memory");
}

/* Makes a group of the copies that this thread has started since the last group. */
__device__ __forceinline__ void commit_copies()
{
    asm volatile("cp.async.commit_group;" : : : "memory");
}

/* Waits for all but this thread's latest `pending` groups. Other threads need a barrier too. */
template <int pending>
__device__ __forceinline__ void wait_copies()
{
    asm volatile("cp.async.wait_group %0;" : : "n"(pending) : "memory");
}

#else
#include "emulated_simt.h"
#endif

#endif
