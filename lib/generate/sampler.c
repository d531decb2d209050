/* Uploading a batch's draws, and downloading their results. */
#include "generate/sampler.h"

#include "base/memory.h"

enum {
    GPU_LOGITS_MULTIPLE = 32 /* rows begin on a cache line, which the fastest GEMM kernels need */
};

static size_t capacity(const tn_sampler *sampler)
{
    return sampler->runner->batch->sequence_capacity;
}

static size_t mask_bytes(const tn_sampler *sampler)
{
    return tn_divide_up(sampler->args.tokens, 64) * sizeof(uint64_t);
}

/* The size of the draws with so many masks after them. */
static size_t block_bytes(const tn_sampler *sampler, size_t masks)
{
    return capacity(sampler) * sizeof(tn_draw) + masks * mask_bytes(sampler);
}

tn_status tn_sampler_create(tn_runner *runner, tn_sampler **result)
{
    tn_device *device = runner->model->device;
    size_t vocabulary = runner->model->config.vocabulary;
    size_t stride = device->is_host ? vocabulary : tn_round_up(vocabulary, GPU_LOGITS_MULTIPLE);
    TN_OWNED(tn_sampler) *sampler = NULL;
    TN_TRY(TN_ALLOC(sampler, 1));
    *sampler =
        (tn_sampler){runner, {.vocabulary = vocabulary, .stride = stride, .tokens = vocabulary}};
    size_t rows = capacity(sampler), logits = tn_size_product(rows, sampler->args.stride);
    size_t bytes = block_bytes(sampler, 2 * rows);
    TN_TRY(TN_ALLOC(sampler->draws, tn_divide_up(bytes, sizeof(tn_draw))));
    TN_TRY(tn_grow(&sampler->predictions, &(size_t){0}, rows, sizeof(tn_prediction *)));
    TN_TRY(TN_ALLOC(sampler->ids, rows));
    TN_TRY(TN_ALLOC(sampler->logprobs, rows));
    TN_TRY(TN_ALLOC(sampler->logits, logits));

    /* The large ones are not zeroed, so that on the CPU only the rows in use are resident. */
    void *memory;
    TN_TRY(device->backend->allocate(device, tn_size_product(logits, sizeof(float)), &memory));
    sampler->args.logits = sampler->device_logits = memory;
    TN_TRY(device->backend->allocate(device, bytes, &memory));
    sampler->args.draws = sampler->device_draws = memory;
    TN_TRY(TN_DEVICE_ALLOC(device, sampler->args.ids, rows));
    TN_TRY(TN_DEVICE_ALLOC(device, sampler->args.logprobs, rows));
    *result = TN_TAKE(sampler);
    return TN_OK;
}

void tn_sampler_free(tn_sampler *sampler)
{
    if (!sampler)
        return;
    tn_device *device = sampler->runner->model->device;
    device->backend->release(device, sampler->device_logits);
    device->backend->release(device, sampler->device_draws);
    device->backend->release(device, sampler->args.ids);
    device->backend->release(device, sampler->args.logprobs);
    free(sampler->draws);
    free(sampler->predictions);
    free(sampler->ids);
    free(sampler->logprobs);
    free(sampler->logits);
    free(sampler);
}

void tn_sampler_begin(tn_sampler *sampler)
{
    sampler->count = sampler->mask_count = sampler->logit_rows = 0;
}

/* Returns room for a mask, and puts in *on_device where it will be uploaded to. */
static uint64_t *add_mask(tn_sampler *sampler, const uint64_t **on_device)
{
    size_t offset = block_bytes(sampler, sampler->mask_count++);
    *on_device = (const uint64_t *)((const char *)sampler->device_draws + offset);
    return (uint64_t *)((char *)sampler->draws + offset);
}

void tn_sampler_add(tn_sampler *sampler, tn_draw draw, const uint32_t *history, size_t count,
                    tn_prediction *prediction)
{
    const uint64_t *allowed = draw.allowed;
    if (allowed)
        memcpy(add_mask(sampler, &draw.allowed), allowed, mask_bytes(sampler));
    if (draw.is_wanted && draw.sampling.repeat_penalty != 1) {
        uint64_t *seen = memset(add_mask(sampler, &draw.seen), 0, mask_bytes(sampler));
        for (size_t i = 0; i < count; i++)
            seen[history[i] / 64] |= UINT64_C(1) << history[i] % 64;
    }
    sampler->draws[sampler->count] = draw;
    sampler->predictions[sampler->count++] = prediction;
}

static tn_status download(const tn_sampler *sampler, void *to, const void *from, size_t bytes)
{
    tn_device *device = sampler->runner->model->device;
    return device->backend->download(device, to, from, bytes);
}

static tn_status download_draws(tn_sampler *sampler)
{
    size_t count = sampler->count;
    bool has_ids = false, has_logprobs = false;
    for (size_t i = 0; i < count; i++) {
        has_ids |= sampler->draws[i].is_wanted;
        has_logprobs |= sampler->draws[i].wants_logprob;
    }
    if (has_ids)
        TN_TRY(download(sampler, sampler->ids, sampler->args.ids, count * sizeof *sampler->ids));
    if (has_logprobs)
        TN_TRY(download(sampler, sampler->logprobs, sampler->args.logprobs,
                        count * sizeof *sampler->logprobs));
    for (size_t i = 0; i < count; i++)
        *sampler->predictions[i] = (tn_prediction){true, has_ids ? sampler->ids[i] : TN_NO_DRAW,
                                                   has_logprobs ? sampler->logprobs[i] : 0};
    return TN_OK;
}

/* Neighbouring rows that want no draw, such as a search's beams, come in one copy. */
static tn_status download_logits(tn_sampler *sampler)
{
    size_t stride = sampler->args.stride;
    for (size_t first = 0, end; first < sampler->count; first = end + 1) {
        float *to = sampler->logits + sampler->logit_rows * stride;
        for (end = first; end < sampler->count && !sampler->draws[end].is_wanted; end++)
            sampler->predictions[end]->logits = sampler->logits + sampler->logit_rows++ * stride;
        if (end > first)
            TN_TRY(download(sampler, to, sampler->device_logits + first * stride,
                            (end - first) * stride * sizeof *to));
    }
    return TN_OK;
}

tn_status tn_sampler_run(tn_sampler *sampler)
{
    tn_device *device = sampler->runner->model->device;
    memset(sampler->draws + sampler->count, 0,
           (capacity(sampler) - sampler->count) * sizeof(tn_draw));
    TN_TRY(device->backend->upload(device, sampler->device_draws, sampler->draws,
                                   block_bytes(sampler, sampler->mask_count)));
    TN_TRY(tn_run_sampling(sampler->runner, sampler->device_logits, sampler->args));
    TN_TRY(download_draws(sampler));
    TN_TRY(download_logits(sampler));
    sampler->count = sampler->mask_count = 0;
    return TN_OK;
}
