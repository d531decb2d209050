/* The state of an open GPU, and the host code that all operations share. */
#ifndef CUDA_DEVICE_CUH
#define CUDA_DEVICE_CUH

#include "simt.cuh"

#include "backend/backend.h"
#include "base/error.h"
#include "base/size.h"

#include <new>

struct cuda_gemm_state; /* gemm.cu */
struct cuda_graphs;     /* graph.cu */
struct cuda_staging;    /* memory.cu */

/* Device memory that only grows. */
struct cuda_buffer {
    void *memory;
    size_t size;
};

struct cuda_device : tn_device {
    void (*set_error)(const char *format, ...) TN_PRINTF(1);
    int index;
    int multiprocessors;
    size_t shared_limit; /* the most shared memory that a block may ask for */
    cudaStream_t stream; /* everything runs here, in order */
    cuda_buffer scratch;
    cuda_buffer dequantized; /* weights.cu */
    cuda_gemm_state *gemm;
    cuda_graphs *graphs;
    cuda_staging *staging;
};

static inline cuda_device *cuda_of(tn_device *device)
{
    return static_cast<cuda_device *>(device);
}

/* tn_fail, for a plug-in. */
#define cuda_fail(device, status, ...) ((device)->set_error(__VA_ARGS__), (status))

/* TN_OK for cudaSuccess; otherwise describes the failure. */
TN_CHECKED tn_status cuda_check(cuda_device *device, cudaError_t error, const char *place);

/* TN_TRY, for a call to the CUDA runtime or to `launch`. */
#define CUDA_TRY(device, ...) TN_TRY(cuda_check(device, (__VA_ARGS__), __func__))

/* Growing a buffer loses what it held, and cannot be captured. */
TN_CHECKED tn_status cuda_reserve(cuda_device *device, cuda_buffer *buffer, size_t bytes);

/* Working memory, aligned to 256 bytes and holding garbage. There is one such buffer, so an
 * operation asks once, for all that it needs, and keeps nothing there for later. */
TN_CHECKED tn_status cuda_scratch(cuda_device *device, size_t bytes, void **memory);

/* Bounds on what the operations ask of cuda_scratch. */
size_t cuda_embedding_scratch(const tn_workload *);
size_t cuda_norm_scratch(const cuda_device *, const tn_workload *);
size_t cuda_linear_scratch(const cuda_device *, const tn_workload *);
size_t cuda_attention_scratch(const cuda_device *, const tn_workload *);
size_t cuda_classifier_scratch(const cuda_device *, const tn_workload *);
/* And on the other buffer. */
size_t cuda_dequantized_bytes(const cuda_device *, const tn_workload *);

/* A bump allocator for the scratch buffer: `take` returns an offset, and `size` is the total. */
struct scratch_layout {
    size_t size = 0;

    size_t take(size_t count, size_t element_size)
    {
        size_t offset = size;
        size = tn_size_sum(size, tn_round_up(tn_size_product(count, element_size), 256));
        return offset;
    }
};

/* A device's subsystems. Each `close` accepts what a failed `open` left. */
TN_CHECKED tn_status cuda_open_gemm(cuda_device *device);
TN_CHECKED tn_status cuda_open_graphs(cuda_device *device);
TN_CHECKED tn_status cuda_open_staging(cuda_device *device);
void cuda_close_gemm(cuda_device *device);
void cuda_close_graphs(cuda_device *device);
void cuda_close_staging(cuda_device *device);

/* Captured graphs hold addresses, so they are discarded whenever memory is freed. */
void cuda_discard_graphs(cuda_device *device);
bool cuda_is_capturing(const cuda_device *device);

/* A zeroed struct in the host's memory, for `delete`. */
template <typename T>
TN_CHECKED tn_status cuda_new(cuda_device *device, T **made)
{
    *made = new (std::nothrow) T();
    return *made ? TN_OK : cuda_fail(device, TN_ERROR_MEMORY, "out of memory");
}

/* The members of tn_backend. */
tn_status cuda_allocate(tn_device *, size_t bytes, void **memory);
void cuda_release(tn_device *, void *memory);
tn_status cuda_available(tn_device *, size_t *bytes);
tn_status cuda_upload(tn_device *, void *to, const void *from, size_t bytes);
tn_status cuda_download(tn_device *, void *to, const void *from, size_t bytes);
tn_status cuda_zero(tn_device *, void *memory, size_t bytes);
tn_status cuda_repeat(tn_device *, uint64_t key, tn_status (*work)(void *), void *state);
tn_status cuda_embedding(tn_device *, const tn_embedding_args *);
tn_status cuda_embedding_backward(tn_device *, const tn_embedding_args *,
                                  const tn_embedding_gradients *);
tn_status cuda_norm(tn_device *, const tn_norm_args *);
tn_status cuda_norm_backward(tn_device *, const tn_norm_args *, const tn_norm_gradients *);
tn_status cuda_linear(tn_device *, const tn_linear_args *);
tn_status cuda_linear_backward(tn_device *, const tn_linear_args *, const tn_linear_gradients *);
tn_status cuda_rope(tn_device *, const tn_rope_args *);
tn_status cuda_attention(tn_device *, const tn_attention_args *);
tn_status cuda_attention_backward(tn_device *, const tn_attention_args *,
                                  const tn_attention_gradients *);
tn_status cuda_classifier(tn_device *, const tn_classifier_args *, const tn_classifier_gradients *);
tn_status cuda_sample(tn_device *, const tn_sample_args *);
tn_status cuda_dpo(tn_device *, const tn_dpo_args *);
tn_status cuda_copy_rows(tn_device *, const tn_copy_rows_args *);
tn_status cuda_add(tn_device *, void *to, const void *from, size_t count);
tn_status cuda_sum_squares(tn_device *, double *total, const float *values, size_t count);
tn_status cuda_update(tn_device *, const tn_update_args *);
tn_status cuda_muon(tn_device *, const tn_muon_args *);
size_t cuda_muon_bytes(tn_device *, const tn_muon_args *);

#endif
