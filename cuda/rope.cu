/* RoPE: rotary position embeddings. */
#include "items.cuh"

static __device__ __forceinline__ void rotate_pair(float &a, float &b, float cosine, float sine)
{
    float rotated_a = a * cosine - b * sine;
    b = b * cosine + a * sine;
    a = rotated_a;
}

/* A thread rotates N pairs, which fill two packs: neighbours if interleaved, or else one in each
 * half of the head. */
template <typename T, int N>
static __global__ void rotate(tn_rope_args args)
{
    size_t half = args.head_size / 2;
    cell at = this_cell<N>(args.heads * half);
    if (at.row >= args.rows)
        return;
    bool interleaved = args.pairing == TN_ROPE_INTERLEAVED;
    unsigned head = (unsigned)at.column / (unsigned)half;
    size_t pair = at.column - head * half;
    T *first = (T *)args.x + at.row * args.stride + head * args.head_size +
               (interleaved ? 2 * pair : pair);
    T *second = first + (interleaved ? N : half);
    const float *angles = args.angles + (size_t)args.positions[at.row] * args.head_size + pair;

    pack<N> x[2] = {load<N>(first), load<N>(second)};
    pack<N> cosines = load<N>(angles), sines = load<N>(angles + half);
    sines *= args.inverse ? -1.0f : 1.0f;
    if (interleaved) {
        FOR_EACH (i, N)
            rotate_pair(x[2 * i / N][2 * i % N], x[(2 * i + 1) / N][(2 * i + 1) % N], cosines[i],
                        sines[i]);
    } else {
        FOR_EACH (i, N)
            rotate_pair(x[0][i], x[1][i], cosines[i], sines[i]);
    }
    store(first, x[0]);
    store(second, x[1]);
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
