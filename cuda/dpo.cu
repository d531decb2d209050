/* DPO's loss and its derivatives, from the targets' cross-entropies. */
#include "items.cuh"
#include "reduce.cuh"

/* One block, so that the sums have a fixed order. A warp takes a pair at a time. */
static __global__ void dpo(tn_dpo_args args)
{
    int lane = threadIdx.x % WARP;
    tn_dpo_sums own = {};
    for (size_t index = threadIdx.x / WARP; index < args.count; index += BLOCK / WARP) {
        tn_preference pair = args.pairs[index];
        if (pair.start == pair.end)
            continue;
        double ratio = 0;
        for (int i = pair.start + lane; i < pair.end; i += WARP)
            ratio += i < pair.middle ? -args.values[i] : args.values[i];
        float derivative = tn_dpo_tally(&own, args.beta, (float)warp_sum(ratio), pair.reference);
        for (int i = pair.start + lane; i < pair.end; i += WARP)
            args.values[i] = i < pair.middle ? derivative : -derivative;
    }
    auto add = [](double *total, double of_warp) {
        double sum = warp_sum(gather_warps(of_warp, 0.0, dynamic_shared<double>()));
        if (threadIdx.x == 0)
            *total += sum;
    };
    add(&args.sums->pairs, own.pairs);
    add(&args.sums->wins, own.wins);
    add(&args.sums->loss, own.loss);
    add(&args.sums->margin, own.margin);
}

tn_status cuda_dpo(tn_device *base, const tn_dpo_args *args)
{
    cuda_device *device = cuda_of(base);
    CUDA_TRY(device, launch(dpo, 1, BLOCK, WARP * sizeof(double), device->stream, *args));
    return TN_OK;
}
