/* RoPE: rotary position embeddings. */
#include "items.cuh"

/* A thread rotates a pack from the first half of a head with its partner in the second. */
template <typename T, int N>
static __global__ void rotate(tn_rope_args args)
{
    size_t half = args.head_size / 2;
    cell at = this_cell<N>(args.heads * half);
    if (at.row >= args.rows)
        return;
    unsigned head = (unsigned)at.column / (unsigned)half;
    size_t channel = at.column - head * half;
    T *x = (T *)args.x + at.row * args.stride + head * args.head_size + channel;
    const float *angles = args.angles + (size_t)args.positions[at.row] * args.head_size + channel;

    pack<N> a = load<N>(x), b = load<N>(x + half);
    pack<N> cosines = load<N>(angles), sines = load<N>(angles + half);
    sines *= args.inverse ? -1.0f : 1.0f;
    pack<N> rotated_a, rotated_b;
    FOR_EACH (i, N) {
        rotated_a[i] = a[i] * cosines[i] - b[i] * sines[i];
        rotated_b[i] = b[i] * cosines[i] + a[i] * sines[i];
    }
    store(x, rotated_a);
    store(x + half, rotated_b);
}

tn_status cuda_rope(tn_device *base, const tn_rope_args *args)
{
    cuda_device *device = cuda_of(base);
    size_t half = args->head_size / 2;
    bool packed = can_pack({half, args->stride}, {args->x, args->angles});
    CUDA_TRY(device, launch_items(device, KERNEL_FOR(rotate, device->activation_type, packed),
                                  args->rows * args->heads * packs_in(half, packed), *args));
    return TN_OK;
}
