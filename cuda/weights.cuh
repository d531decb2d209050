/* Reading a matrix of weights, which has the device's weight_type or is quantized.
 *
 * A quantized matrix stays as it is in memory. Our own kernels dequantize it in registers. cuBLASLt
 * cannot, so it is given a slice of the rows at a time, dequantized into one reused buffer. */
#ifndef CUDA_WEIGHTS_CUH
#define CUDA_WEIGHTS_CUH

#include "gemm.cuh"
#include "pack.cuh"

#include "base/q4_0.h"
#include "base/q8_0.h"

/* Blocks are aligned only to 2 bytes, so their bytes are loaded in pairs. */
struct q8_0_block {
    uint16_t scale, pairs[TN_Q8_BLOCK / 2];
};

struct q4_0_block {
    uint16_t scale, pairs[TN_Q4_BLOCK / 4];
};

static_assert(sizeof(q8_0_block) == TN_Q8_BLOCK_BYTES && sizeof(q4_0_block) == TN_Q4_BLOCK_BYTES);

static inline bool is_quantized(tn_matrix matrix)
{
    return matrix.dtype == TN_Q8_0 || matrix.dtype == TN_Q4_0;
}

/* What can_pack must see of a matrix. */
static inline const void *address_to_pack(tn_matrix matrix)
{
    return is_quantized(matrix) ? nullptr : matrix.data;
}

/* scale * integer_in(byte), for the block's N bytes from `first`, a multiple of N. */
template <int N, typename Block, typename Integer>
__device__ __forceinline__ pack<N> dequantize(const Block &block, unsigned first,
                                              Integer integer_in)
{
    float scale = f16_to_float(block.scale);
    pack<N> numbers;
    FOR_EACH (i, N) {
        unsigned pair = block.pairs[first / 2 + i / 2], half = (N == 1 ? first : i) % 2;
        numbers[i] = scale * (float)integer_in(pair >> 8 * half & 0xff);
    }
    return numbers;
}

/* The pack at `index`, a multiple of N that counts numbers. */
template <int N, typename T>
__device__ __forceinline__ pack<N> load_weights(const T *weights, size_t index)
{
    return load<N>(weights + index);
}

template <int N>
__device__ __forceinline__ pack<N> load_weights(const q8_0_block *blocks, size_t index)
{
    return dequantize<N>(blocks[index / TN_Q8_BLOCK], index % TN_Q8_BLOCK,
                         [](unsigned byte) { return (int8_t)byte; });
}

template <int N>
__device__ __forceinline__ pack<N> load_weights(const q4_0_block *blocks, size_t index)
{
    constexpr unsigned HALF = TN_Q4_BLOCK / 2;
    unsigned shift = index % TN_Q4_BLOCK < HALF ? 0 : 4;
    return dequantize<N>(blocks[index / TN_Q4_BLOCK], index % HALF,
                         [=](unsigned byte) { return (int)(byte >> shift & 15) - 8; });
}

/* Returns use(the matrix's data, as a pointer to its own type), so that a loop within `use` is
 * compiled for each type. */
template <typename Use>
__device__ __forceinline__ auto with_type(tn_matrix matrix, Use use)
{
    if (matrix.dtype == TN_BF16)
        return use((const bf16 *)matrix.data);
    if (matrix.dtype == TN_Q8_0)
        return use((const q8_0_block *)matrix.data);
    if (matrix.dtype == TN_Q4_0)
        return use((const q4_0_block *)matrix.data);
    return use((const float *)matrix.data);
}

template <int N>
__device__ __forceinline__ pack<N> load_weights(tn_matrix matrix, size_t index)
{
    return with_type(matrix, [=](const auto *weights) { return load_weights<N>(weights, index); });
}

/* A weight of `width` columns, as an operand of a GEMM. */
struct cuda_weight {
    const tn_row_block *blocks;
    size_t block_count, width;
};

/* Both take `gemm` with all but its right operand and that operand's sizes. They leave the scratch
 * buffer alone.
 *
 *     out = left weight^T + bias + addend */
TN_CHECKED tn_status cuda_gemm_forward(cuda_device *device, cuda_gemm_args gemm,
                                       cuda_weight weight);

/*     out = left weight + addend */
TN_CHECKED tn_status cuda_gemm_backward(cuda_device *device, cuda_gemm_args gemm,
                                        cuda_weight weight);

/* The fastest GEMM kernels need sizes and strides that are multiples of 16 bytes, and GPT-2's
 * vocabulary is odd. If the stride is padded, the few rows past the last multiple get a GEMM of
 * their own. Returns their number. */
static inline size_t ragged_rows(size_t rows, size_t stride)
{
    return stride % PACK == 0 ? rows % PACK : 0;
}

#endif
