/* cuda/simt.cuh and nvcc's built-ins, for an ordinary C++ compiler. emulator.h has the overview. */
#ifndef EMULATOR_EMULATED_SIMT_H
#define EMULATOR_EMULATED_SIMT_H

#include "grid.h"

#include "base/dtype.h"

#include <math.h>
#include <tuple>
#include <type_traits>
#include <utility>

/* The toolkit's headers define __global__, __device__ and the like as nothing. */
#define __launch_bounds__(...)
#undef __forceinline__
#define __forceinline__ inline
#undef __shared__
#define __shared__ static_assert(false, "use dynamic_shared");

namespace emulator
{

/* A stream that notes where it was passed from, since a variadic function cannot. */
struct StreamAtSite {
    cudaStream_t stream;
    Site site;

    StreamAtSite(cudaStream_t passed, const char *file = __builtin_FILE(),
                 int line = __builtin_LINE())
        : stream(passed), site(file, line)
    {
    }
};

/* A struct's padding may hold anything, so its words count only where that can be cleared. */
template <typename T>
void collect_words(std::vector<uintptr_t> &words, T value)
{
    static_assert(std::is_trivially_copyable_v<T>, "a kernel's arguments are copied as bytes");
#if __has_builtin(__builtin_clear_padding)
    __builtin_clear_padding(&value);
    constexpr bool searchable = alignof(T) >= alignof(void *);
#else
    constexpr bool searchable = std::is_pointer_v<T>;
#endif
    if constexpr (searchable) {
        uintptr_t own[sizeof value / sizeof(uintptr_t)];
        memcpy(own, &value, sizeof own);
        words.insert(words.end(), std::begin(own), std::end(own));
    }
}

template <typename To, typename From>
To reinterpret_bits(From from)
{
    To to = {};
    memcpy(&to, &from, sizeof to < sizeof from ? sizeof to : sizeof from);
    return to;
}

inline int lane_index()
{
    return (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % warp_lanes;
}

inline float flush_subnormal(float x)
{
    return fpclassify(x) == FP_SUBNORMAL ? copysignf(0, x) : x;
}

} // namespace emulator

/* What cuda/simt.cuh declares. */

template <typename... Parameters, typename... Arguments>
cudaError_t launch(void (*kernel)(Parameters...), dim3 grid, dim3 block, size_t shared_bytes,
                   emulator::StreamAtSite where, Arguments... arguments)
{
    static_assert((sizeof(Parameters) + ... + 0) <= 4096, "too many bytes of arguments");
    const void *address = reinterpret_cast<const void *>(kernel);
    if (shared_bytes > 48 * 1024)
        cudaFuncSetAttribute(address, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes);

    std::tuple<Parameters...> frozen(arguments...);
    std::vector<uintptr_t> words;
    std::apply([&](auto... each) { (emulator::collect_words(words, each), ...); }, frozen);
    auto body = [kernel, frozen] { std::apply(kernel, frozen); };
    emulator::launch_grid(where.stream,
                          {address, body, grid, block, shared_bytes, words, where.site});
    return cudaGetLastError();
}

template <typename T>
T *dynamic_shared()
{
    return static_cast<T *>(emulator::shared_memory());
}

inline uint32_t round_to_bf16_pair(float first, float second)
{
    return tn_float_to_bf16(first) | uint32_t{tn_float_to_bf16(second)} << 16;
}

inline float f16_to_float(uint16_t half)
{
    int exponent = half >> 10 & 31, fraction = half & 1023;
    float magnitude = ldexpf(exponent ? 1024 + fraction : 2 * fraction, exponent - 25);
    if (exponent == 31)
        magnitude = fraction ? NAN : INFINITY;
    return half >> 15 ? -magnitude : magnitude;
}

inline void store_16(void *to, const uint32_t (&words)[4])
{
    *static_cast<uint4 *>(to) = {words[0], words[1], words[2], words[3]};
}

inline float fast_exp2(float x)
{
    return emulator::flush_subnormal(exp2f(x));
}

inline float fast_reciprocal(float x)
{
    return emulator::flush_subnormal(1 / emulator::flush_subnormal(x));
}

inline void mma_bf16(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1,
                     emulator::Site site = {})
{
    emulator::multiply_fragments(sums, a, b0, b1, site);
}

template <bool transposed>
void load_matrices(uint32_t (&matrices)[4], const void *row, emulator::Site site = {})
{
    emulator::load_fragments(matrices, row, transposed, site);
}

inline void copy_async_16(void *shared, const void *global, bool present = true)
{
    emulator::start_copy(shared, global, present);
}

using emulator::commit_copies;

template <int pending>
void wait_copies()
{
    emulator::wait_copies(pending);
}

/* nvcc's built-ins. */
/* NOLINTBEGIN(bugprone-reserved-identifier) */

inline void __syncthreads(emulator::Site site = {})
{
    emulator::block_barrier(site);
}

inline void __syncwarp(emulator::Site site = {})
{
    emulator::warp_barrier(site);
}

template <typename T>
T __shfl_sync(unsigned mask, T value, int source_lane, emulator::Site site = {})
{
    static_assert(std::is_arithmetic_v<T>, "only numbers can be shuffled");
    uint64_t bits = emulator::reinterpret_bits<uint64_t>(value);
    return emulator::reinterpret_bits<T>(emulator::shuffle(mask, bits, source_lane, site));
}

template <typename T>
T __shfl_xor_sync(unsigned mask, T value, int flipped_bits, emulator::Site site = {})
{
    return __shfl_sync(mask, value, emulator::lane_index() ^ flipped_bits, site);
}

inline unsigned __ballot_sync(unsigned mask, bool vote, emulator::Site site = {})
{
    return emulator::ballot(mask, vote, site);
}

inline float __uint_as_float(uint32_t bits)
{
    return emulator::reinterpret_bits<float>(bits);
}

inline uint32_t __float_as_uint(float value)
{
    return emulator::reinterpret_bits<uint32_t>(value);
}

/* NOLINTEND(bugprone-reserved-identifier) */

/* Threads change only at barriers and warp instructions, so this is atomic. */
inline unsigned atomicAdd(unsigned *to, unsigned amount)
{
    EMULATOR_REQUIRE(emulator::is_aligned(to, sizeof *to), "misaligned atomicAdd");
    return std::exchange(*to, *to + amount);
}

/* Both sides have one type here, since nvcc's overloads would make a negative int unsigned. */
template <typename T>
T min(T a, T b)
{
    return b < a ? b : a;
}

template <typename T>
T max(T a, T b)
{
    return a < b ? b : a;
}

#endif
