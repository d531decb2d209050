/* Fused AdamW, Adam or SGD step, with clipping and the cast to bf16. See operations.h. */
#include "items.cuh"

#include <math.h>

/* Nearly all the traffic here is fp32, and four of those make 16 bytes. */
constexpr int FLOAT_PACK = 4;

/* Updates the parameters from `start` to `end`. */
template <int N>
static __global__ void update(tn_update_args args, size_t start, size_t end)
{
    size_t first = start + this_item() * N;
    if (first >= end)
        return;
    tn_step_scalars now = *args.step;
    pack<N> w = load<N>(args.weights + first), g = load<N>(args.gradient + first);
    pack<N> m = load<N>(args.first + first);
    pack<N> v = args.kind == TN_SGD ? pack<N>{} : load<N>(args.second + first);
    g *= clip_factor(args.clip, args.squared_norm);
    FOR_EACH (i, N) {
        if (args.kind == TN_ADAMW)
            w[i] -= now.rate * args.decay * w[i];
        else
            g[i] += args.decay * w[i];
    }

    if (args.kind == TN_SGD) {
        FOR_EACH (i, N) {
            m[i] = args.beta1 * m[i] + g[i];
            w[i] -= now.rate * m[i];
        }
    } else {
        float rate = now.rate / now.correction1, uncorrect = 1 / now.correction2;
        FOR_EACH (i, N) {
            m[i] = args.beta1 * m[i] + (1 - args.beta1) * g[i];
            v[i] = args.beta2 * v[i] + (1 - args.beta2) * g[i] * g[i];
            w[i] -= rate * m[i] / (sqrtf(v[i] * uncorrect) + args.epsilon);
        }
        store(args.second + first, v);
    }
    store(args.first + first, m);
    store(args.weights + first, w);
    if (args.rounded)
        store((bf16 *)args.rounded + first, w);
}

tn_status cuda_update(tn_device *base, const tn_update_args *args)
{
    cuda_device *device = cuda_of(base);
    bool packed =
        can_pack({}, {args->weights, args->rounded, args->first, args->second, args->gradient});
    size_t whole = packed ? args->count / FLOAT_PACK * FLOAT_PACK : 0;
    if (whole > 0)
        CUDA_TRY(device, launch_items(device, update<FLOAT_PACK>, whole / FLOAT_PACK, *args,
                                      (size_t)0, whole));
    if (whole < args->count)
        CUDA_TRY(device,
                 launch_items(device, update<1>, args->count - whole, *args, whole, args->count));
    return TN_OK;
}
