/* GEMMs with a weight, a slice of its rows at a time. */
#include "weights.cuh"

#include "items.cuh"

/* The most rows that are dequantized at once. Each further slice rounds the input's gradient once
 * more, and a GEMM of this width fills any GPU. */
constexpr size_t SLICE_ROWS = 16384;

template <typename T>
static __global__ void dequantize_slice(void *to, tn_matrix from, size_t first, size_t count)
{
    size_t index = this_item() * PACK;
    if (index < count)
        store((T *)to + index, load_weights<PACK>(from, first + index));
}

/* Finds `count` numbers from `first` on, in the weight_type. They last until the next call. */
static tn_status read_slice(cuda_device *device, tn_matrix matrix, size_t first, size_t count,
                            const void **numbers)
{
    if (!is_quantized(matrix)) {
        *numbers = advance(matrix.data, first, device->weight_type);
        return TN_OK;
    }
    TN_TRY(cuda_reserve(device, &device->dequantized, count * tn_dtype_size(device->weight_type)));
    void *to = device->dequantized.memory;
    *numbers = to;
    auto kernel =
        device->weight_type == TN_BF16 ? &dequantize_slice<bf16> : &dequantize_slice<float>;
    CUDA_TRY(device, launch_items(device, kernel, count / PACK, to, matrix, first, count));
    return TN_OK;
}

/* Calls multiply(numbers, first row, rows) for each slice. `stride` is that of the matrix whose
 * columns stand for the weight's rows. A block's ragged end comes first, so that in a sum over the
 * slices the large term is rounded only once. */
template <typename Multiply>
static tn_status each_slice(cuda_device *device, cuda_weight weight, size_t stride,
                            Multiply multiply)
{
    for (size_t i = 0, before = 0; i < weight.block_count; before += weight.blocks[i++].rows) {
        tn_row_block block = weight.blocks[i];
        for (size_t end = block.rows, rows; end > 0; end -= rows) {
            rows = ragged_rows(end, stride);
            if (rows == 0)
                rows = is_quantized(block.matrix) ? tn_min(end, SLICE_ROWS) : end;
            const void *numbers;
            TN_TRY(read_slice(device, block.matrix, (end - rows) * weight.width,
                              rows * weight.width, &numbers));
            TN_TRY(multiply(numbers, before + end - rows, rows));
        }
    }
    return TN_OK;
}

tn_status cuda_gemm_forward(cuda_device *device, cuda_gemm_args gemm, cuda_weight weight)
{
    auto multiply = [&](const void *numbers, size_t first, size_t rows) {
        cuda_gemm_args slice = gemm;
        slice.out = advance(gemm.out, first, gemm.out_type);
        slice.addend = advance(gemm.addend, first, gemm.out_type);
        slice.bias = gemm.bias ? gemm.bias + first : nullptr;
        slice.right = transposed(numbers, weight.width);
        slice.columns = rows;
        slice.depth = weight.width;
        return cuda_gemm(device, slice);
    };
    return each_slice(device, weight, gemm.out_stride, multiply);
}

tn_status cuda_gemm_backward(cuda_device *device, cuda_gemm_args gemm, cuda_weight weight)
{
    auto multiply = [&](const void *numbers, size_t first, size_t rows) {
        cuda_gemm_args slice = gemm;
        slice.left.data = advance(gemm.left.data, first, device->activation_type);
        slice.right = as_is(numbers, weight.width);
        slice.columns = weight.width;
        slice.depth = rows;
        gemm.addend = gemm.out;
        return cuda_gemm(device, slice);
    };
    return each_slice(device, weight, gemm.left.stride, multiply);
}

/* One side of every weight is the width. */
size_t cuda_dequantized_bytes(const cuda_device *device, const tn_workload *workload)
{
    size_t longest = tn_max(workload->columns, workload->width);
    size_t other_side = tn_max(longest, tn_min(workload->vocabulary, SLICE_ROWS));
    return tn_size_product(tn_size_product(other_side, workload->width),
                           tn_dtype_size(device->weight_type));
}
