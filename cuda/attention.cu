/* Attention: the choice of kernels. attention.cuh has the mathematics.
 *
 *     attention_decode.cu    decoding: one query per sequence, against the KV cache
 *     attention_flash*.cu    FlashAttention-2 in bf16 (training, prefill), head size 8, 16, ... 128
 *     attention_plain.cu     everything else: fp32, and odd sizes and alignments */
#include "attention.cuh"

#include "log.cuh"

static attention_job make_job(const tn_attention_args *args)
{
    attention_job job = {*args};
    job.scale_to_base2 = job.scale * LOG2_E;
    job.kept_scale = 1 / (1 - args->dropout.rate);
    job.threshold = tn_dropout_threshold(args->dropout.rate);
    job.group = (int)(args->heads / args->kv_heads);
    job.reach = (int)(args->window > 0 ? tn_min(args->window, NO_WINDOW) : NO_WINDOW);
    return job;
}

static bool is_packed(const attention_job &job)
{
    const tn_attention_gradients &gradients = job.gradients;
    return can_pack(
        {job.head_size, job.query_stride, job.key_stride},
        {job.y, job.q, job.k, job.v, gradients.y, gradients.q, gradients.k, gradients.v});
}

static bool suits_tensor_cores(const cuda_device *device, const attention_job &job)
{
    if (device->activation_type != TN_BF16)
        return false;
    bool suits = job.head_size <= 128 && is_packed(job);
    if (!suits)
        cuda_log_fallback("attention with head size %zu does not use FlashAttention",
                          job.head_size);
    return suits;
}

tn_status attention_launch(cuda_device *device, void (*kernel)(attention_job), attention_job job,
                           owning side, int tile_rows, int threads, size_t shared_bytes)
{
    bool by_keys = side == owning::keys;
    size_t tiles = tn_divide_up(by_keys ? job.max_keys : job.max_queries, tile_rows);
    size_t blocks =
        tn_size_product(tiles, job.sequence_count * (by_keys ? job.kv_heads : job.heads));
    if (blocks > INT32_MAX)
        return cuda_fail(device, TN_ERROR_ARGUMENT,
                         "attention over %zu sequences is too large for a GPU; use a smaller batch",
                         job.sequence_count);
    job.tiles = (unsigned)tiles;
    if (blocks > 0)
        CUDA_TRY(device, launch(kernel, blocks, threads, shared_bytes, device->stream, job));
    return TN_OK;
}

size_t cuda_attention_scratch(const cuda_device *, const tn_workload *workload)
{
    return tn_size_product(tn_size_product(workload->rows, workload->heads), sizeof(query_summary));
}

tn_status cuda_attention(tn_device *base, const tn_attention_args *args)
{
    cuda_device *device = cuda_of(base);
    attention_job job = make_job(args);
    if (job.max_queries == 1 && !job.threshold && is_packed(job))
        return attention_decode(device, job);
    return suits_tensor_cores(device, job) ? attention_flash(device, job)
                                           : attention_plain(device, job);
}

tn_status cuda_attention_backward(tn_device *base, const tn_attention_args *args,
                                  const tn_attention_gradients *gradients)
{
    cuda_device *device = cuda_of(base);
    void *scratch;
    TN_TRY(cuda_scratch(device, args->rows * args->heads * sizeof(query_summary), &scratch));
    attention_job job = make_job(args);
    job.gradients = *gradients;
    job.summaries = (query_summary *)scratch;
    return suits_tensor_cores(device, job) ? attention_flash_backward(device, job)
                                           : attention_plain_backward(device, job);
}
