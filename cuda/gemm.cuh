/* GEMM, by cuBLASLt. */
#ifndef CUDA_GEMM_CUH
#define CUDA_GEMM_CUH

#include "device.cuh"

/* A row-major matrix in the device's activation_type, used as it is or transposed. */
struct cuda_operand {
    const void *data;
    size_t stride;
    bool transposed;
    size_t batch_stride; /* from one matrix of a batch to the next */
};

static inline cuda_operand as_is(const void *data, size_t stride)
{
    return {data, stride, false};
}

static inline cuda_operand transposed(const void *data, size_t stride)
{
    return {data, stride, true};
}

/*     out[rows, columns] = scale left[rows, depth] right[depth, columns] + bias + addend
 *
 * with sums in fp32. The bias is first rounded to out's type. A batch has neither bias nor addend,
 * and its strides are multiples of 16 bytes, so that all its matrices are aligned alike. */
struct cuda_gemm_args {
    void *out;
    tn_dtype out_type; /* the activation_type, or fp32 */
    size_t out_stride;
    cuda_operand left, right;
    const float *bias;  /* [columns], or NULL */
    const void *addend; /* stored as out is, and may be out; or NULL */
    size_t rows, columns, depth;
    float scale = 1;
    size_t batch = 1, out_batch_stride;
};

/* Leaves the scratch buffer alone. */
TN_CHECKED tn_status cuda_gemm(cuda_device *device, const cuda_gemm_args &args);

/* The address `count` numbers into an array; NULL stays NULL. */
static inline void *advance(const void *array, size_t count, tn_dtype dtype)
{
    return array ? (char *)array + count * tn_dtype_size(dtype) : nullptr;
}

static inline const void *addend_of(tn_gradient gradient)
{
    return gradient.accumulate ? gradient.data : nullptr;
}

#endif
