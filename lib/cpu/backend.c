/* The CPU backend's table: opening the device, and its memory, which is the host's. */
#include "cpu/cpu.h"

#include "base/host.h"
#include "base/memory.h"
#include "base/pool.h"
#include "cpu/classifier_plan.h"
#include "cpu/gemm.h"
#include "cpu/lora.h"
#include "cpu/operations.h"

#include <stdio.h>

static void cpu_device_free(cpu_device *device)
{
    if (!device)
        return;
    for (size_t i = 0; i < CPU_BUFFER_COUNT; i++)
        free(device->buffers[i].data);
    tn_pool_free(device->base.pool);
    free(device->workers);
    free(device);
}
TN_OWNABLE(cpu_device);

static tn_status open_device(const tn_device_options *options, tn_device **result)
{
    if (options->threads < 1 || options->threads > TN_THREAD_LIMIT)
        return tn_fail(TN_ERROR_ARGUMENT, "cannot run %d threads; use 1 to %d", options->threads,
                       TN_THREAD_LIMIT);
    const cpu_isa *isa;
    TN_TRY(cpu_choose_isa(&isa));
    bool bf16 = options->precision == TN_PRECISION_BF16 ||
                (options->precision != TN_PRECISION_FP32 && isa->bf16);

    TN_OWNED(cpu_device) *device = NULL;
    TN_TRY(TN_ALLOC(device, 1));
    device->base =
        (tn_device){.backend = &tn_cpu_backend,
                    .precision = bf16 ? TN_PRECISION_BF16 : TN_PRECISION_FP32,
                    .int8_width = isa->int8_width,
                    .activation_type = TN_F32,
                    .weight_type = TN_F32,
                    .cache_type = options->precision == TN_PRECISION_FP32 ? TN_F32 : TN_F16,
                    .is_host = true};
    if (options->precision == TN_PRECISION_INT8)
        device->base.precision = TN_PRECISION_INT8;
    device->isa = isa;
    device->gemm_kernels = bf16 && isa->bf16 ? isa->bf16 : &isa->kernels->floats;
    device->quantized = isa->vnni ? isa->vnni : &isa->kernels->quantized;
    device->is_bf16 = bf16;
    TN_TRY(cpu_start_threads(device, options->threads));
    snprintf(device->base.description, sizeof device->base.description, "cpu (%s, %d thread%s)",
             isa->name, device->threads, device->threads == 1 ? "" : "s");
    *result = &TN_TAKE(device)->base;
    return TN_OK;
}

static void close_device(tn_device *device)
{
    cpu_device_free(cpu_of(device));
}

static tn_status allocate(tn_device *device, size_t bytes, void **memory)
{
    (void)device;
    return tn_alloc_block(bytes, memory);
}

static void release(tn_device *device, void *memory)
{
    (void)device;
    free(memory);
}

static tn_status available(tn_device *device, size_t *bytes)
{
    (void)device;
    *bytes = tn_host_memory_left();
    return TN_OK;
}

static size_t scratch_bytes(tn_device *device, const tn_workload *workload)
{
    /* A packed operand is a linear layer's activations or its weights, with padding. An output
     * layer's weights are packed whole only if they are too few to make CPU_TASKS tiles. */
    size_t widest = tn_size_sum(tn_max(workload->columns, workload->width), 64);
    size_t activations = tn_size_product(tn_size_sum(workload->rows, 64), widest);
    size_t weights = tn_size_product(tn_size_sum(workload->width, 64),
                                     tn_max(widest, CPU_TASKS * CPU_PANEL_GRAIN));
    size_t operand = tn_max(activations, weights);
    size_t floats[CPU_BUFFER_COUNT] = {
        [CPU_PACKED_A] = operand,
        [CPU_PACKED_B] = operand,
        [CPU_PACKED_DZ] = activations,
        [CPU_PACKED_X] = activations,
        [CPU_INTERMEDIATE] = activations,
        [CPU_LORA] = cpu_lora_floats(workload),
        [CPU_PARTIAL_SUMS] = tn_size_product(8 * CPU_TASKS + workload->rows / 32, widest)};
    cpu_classifier_needs(cpu_of(device), workload, floats);

    size_t bytes = (size_t)cpu_of(device)->threads * sizeof(cpu_worker);
    for (size_t i = 0; i < CPU_BUFFER_COUNT; i++)
        bytes = tn_size_sum(bytes, tn_size_product(floats[i], sizeof(float)));
    return bytes;
}

static tn_status copy(tn_device *device, void *to, const void *from, size_t bytes)
{
    (void)device;
    if (bytes)
        memcpy(to, from, bytes);
    return TN_OK;
}

static tn_status repeat(tn_device *device, uint64_t key, tn_status (*work)(void *), void *state)
{
    (void)device, (void)key;
    return work(state);
}

const tn_backend tn_cpu_backend = {
    .version = TN_BACKEND_VERSION,
    .open = open_device,
    .close = close_device,
    .allocate = allocate,
    .release = release,
    .available = available,
    .scratch_bytes = scratch_bytes,
    .upload = copy,
    .download = copy,
    .zero = cpu_zero,
    .repeat = repeat,
    .embedding = cpu_embedding,
    .embedding_backward = cpu_embedding_backward,
    .norm = cpu_norm,
    .norm_backward = cpu_norm_backward,
    .linear = cpu_linear,
    .linear_backward = cpu_linear_backward,
    .rope = cpu_rope,
    .attention = cpu_attention,
    .attention_backward = cpu_attention_backward,
    .classifier = cpu_classifier,
    .sample = cpu_sample,
    .dpo = cpu_dpo,
    .copy_rows = cpu_copy_rows,
    .add = cpu_add,
    .sum_squares = cpu_sum_squares,
    .update = cpu_update,
    .muon = cpu_muon,
    .muon_bytes = cpu_muon_bytes,
};
