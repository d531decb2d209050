/* Vectorized loads and stores. A pack is N numbers: fp32 in registers, fp32 or bf16 in memory.
 *
 * A kernel is written once, over the stored type T and the length N of its packs. N is PACK where
 * sizes and addresses allow 16-byte accesses, and otherwise 1. */
#ifndef CUDA_PACK_CUH
#define CUDA_PACK_CUH

#include "log.cuh"
#include "simt.cuh"

#include <initializer_list>
#include <stddef.h>

constexpr int PACK = 8;
constexpr float LOG2_E = 1.4426950408889634f;

struct bf16 {
    uint16_t bits;
};

template <int N>
struct pack {
    float values[N];

    __device__ __forceinline__ float &operator[](int i)
    {
        return values[i];
    }

    __device__ __forceinline__ float operator[](int i) const
    {
        return values[i];
    }
};

/* Every loop over a pack is unrolled, which keeps the pack in registers. */
#define FOR_EACH(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)

__device__ __forceinline__ float to_float(float number)
{
    return number;
}

__device__ __forceinline__ float to_float(bf16 number)
{
    return __uint_as_float((uint32_t)number.bits << 16);
}

__device__ __forceinline__ void store(float *to, float number)
{
    *to = number;
}

__device__ __forceinline__ void store(bf16 *to, float number)
{
    to->bits = (uint16_t)round_to_bf16_pair(number, 0);
}

template <int N>
__device__ __forceinline__ pack<N> load(const float *from)
{
    if constexpr (N == 1) {
        return {{*from}};
    } else {
        pack<N> numbers;
        FOR_EACH (i, N / 4) {
            float4 four = ((const float4 *)from)[i];
            numbers[4 * i] = four.x;
            numbers[4 * i + 1] = four.y;
            numbers[4 * i + 2] = four.z;
            numbers[4 * i + 3] = four.w;
        }
        return numbers;
    }
}

template <int N>
__device__ __forceinline__ pack<N> load(const bf16 *from)
{
    if constexpr (N == 1) {
        return {{to_float(*from)}};
    } else {
        static_assert(N == PACK);
        uint4 bits = *(const uint4 *)from;
        uint32_t pairs[] = {bits.x, bits.y, bits.z, bits.w};
        pack<N> numbers;
        FOR_EACH (i, N / 2) {
            numbers[2 * i] = __uint_as_float(pairs[i] << 16);
            numbers[2 * i + 1] = __uint_as_float(pairs[i] & 0xffff0000);
        }
        return numbers;
    }
}

template <int N>
__device__ __forceinline__ void store(float *to, const pack<N> &numbers)
{
    if constexpr (N == 1) {
        *to = numbers[0];
    } else {
        FOR_EACH (i, N / 4) {
            uint32_t words[4];
            FOR_EACH (j, 4)
                words[j] = __float_as_uint(numbers[4 * i + j]);
            store_16(to + 4 * i, words);
        }
    }
}

template <int N>
__device__ __forceinline__ void store(bf16 *to, const pack<N> &numbers)
{
    if constexpr (N == 1) {
        store(to, numbers[0]);
    } else {
        uint32_t pairs[N / 2];
        FOR_EACH (i, N / 2)
            pairs[i] = round_to_bf16_pair(numbers[2 * i], numbers[2 * i + 1]);
        if constexpr (N == 4)
            *(uint2 *)to = {pairs[0], pairs[1]};
        else
            store_16(to, pairs);
    }
}

template <int N>
__device__ __forceinline__ pack<N> &operator*=(pack<N> &numbers, float factor)
{
    FOR_EACH (i, N)
        numbers[i] *= factor;
    return numbers;
}

template <int N>
__device__ __forceinline__ pack<N> &operator+=(pack<N> &sums, const pack<N> &terms)
{
    FOR_EACH (i, N)
        sums[i] += terms[i];
    return sums;
}

template <int N>
__device__ __forceinline__ pack<N> operator*(pack<N> numbers, const pack<N> &factors)
{
    FOR_EACH (i, N)
        numbers[i] *= factors[i];
    return numbers;
}

/* Whether arrays at these addresses, with these widths and strides, can be taken in whole packs. */
static inline bool can_pack(std::initializer_list<size_t> sizes,
                            std::initializer_list<const void *> addresses,
                            const char *caller = __builtin_FUNCTION())
{
    bool whole = true;
    for (size_t size : sizes)
        whole = whole && size % PACK == 0;
    for (const void *address : addresses)
        whole = whole && (uintptr_t)address % 16 == 0;
    if (!whole)
        cuda_log_fallback("%s: a size or an address rules out 16-byte loads", caller);
    return whole;
}

/* The instance of kernel<T, N> for a tn_dtype and the result of can_pack. */
#define KERNEL_FOR(kernel, dtype, packed)                                                          \
    ((dtype) == TN_BF16 ? ((packed) ? &kernel<bf16, PACK> : &kernel<bf16, 1>)                      \
                        : ((packed) ? &kernel<float, PACK> : &kernel<float, 1>))

#endif
