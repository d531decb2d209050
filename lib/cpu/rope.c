/* RoPE (rotary position embedding). Backward is the same rotation by the opposite angle. */
#include "cpu/operations.h"

/* Interleaved pairs are sorted into halves and back, so both pairings give the same bits. */
static void rotate_interleaved(cpu_worker *worker, float *head, const float *angles, float sign,
                               size_t half)
{
    float *halves = worker->scratch;
    for (size_t i = 0; i < half; i++) {
        halves[i] = head[2 * i];
        halves[half + i] = head[2 * i + 1];
    }
    worker->kernels->rotate(halves, angles, sign, half);
    for (size_t i = 0; i < half; i++) {
        head[2 * i] = halves[i];
        head[2 * i + 1] = halves[half + i];
    }
}

static void rope_rows(cpu_worker *worker, const void *job, size_t first, size_t end)
{
    const tn_rope_args *args = job;
    float sign = args->inverse ? -1 : 1;
    for (size_t row = first; row < end; row++) {
        float *head = (float *)args->x + row * args->stride;
        const float *angles = args->angles + (size_t)args->positions[row] * args->head_size;
        for (size_t i = 0; i < args->heads; i++, head += args->head_size) {
            if (args->pairing == TN_ROPE_INTERLEAVED)
                rotate_interleaved(worker, head, angles, sign, args->head_size / 2);
            else
                worker->kernels->rotate(head, angles, sign, args->head_size / 2);
        }
    }
}

tn_status cpu_rope(tn_device *device, const tn_rope_args *args)
{
    size_t step = cpu_row_step(args->rows, args->heads * args->head_size);
    cpu_run_ranges(cpu_of(device), rope_rows, args, args->rows, step);
    return TN_OK;
}
