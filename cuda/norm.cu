/* LayerNorm and RMSNorm.
 *
 * A row belongs to a team of threads: from a fraction of a warp to a whole block. The team passes
 * over it more than once, and between the passes keeps it in registers. */
#include "sums.cuh"

constexpr int HELD = 4; /* packs that a thread keeps; a block then holds a row of 8,192 */
constexpr size_t BACKWARD_BLOCKS_PER_MULTIPROCESSOR = 4;
constexpr size_t TEAM_SUM_BYTES = WARP * sizeof(float); /* at the start of shared memory */

/* A power of two. Sums across warps need barriers, so a warp takes as much as it can hold. */
static unsigned team_size(size_t packs)
{
    unsigned lanes = 4;
    while (lanes < BLOCK && lanes * (lanes < WARP ? 1 : HELD) < packs)
        lanes *= 2;
    return lanes;
}

/* Every thread of the block must call it. */
static __device__ __forceinline__ float team_sum(float value, unsigned lanes)
{
    if (lanes <= WARP)
        return warp_sum(value, lanes);
    float of_warp = gather_warps(warp_sum(value), 0.0f, dynamic_shared<float>());
    return __shfl_sync(ALL_LANES, warp_sum(of_warp, lanes / WARP), threadIdx.x / WARP);
}

/* A thread's share of a row: what read(column) gives for each of its packs. The first HELD of those
 * are read once, and any others in each pass. */
template <int N, typename Read>
struct row_share {
    Read read;
    unsigned start, step, width;
    decltype(read(0)) held[HELD];

    __device__ __forceinline__ row_share(Read reader, unsigned lanes, unsigned columns)
        : read(reader), start(threadIdx.x % lanes * N), step(lanes * N), width(columns), held{}
    {
        FOR_EACH (i, HELD)
            if (start + i * step < width)
                held[i] = read(start + i * step);
    }

    template <typename Use>
    __device__ __forceinline__ void pass(Use use) const
    {
        FOR_EACH (i, HELD)
            if (start + i * step < width)
                use(start + i * step, held[i]);
#pragma unroll 1
        for (unsigned column = start + HELD * step; column < width; column += step)
            use(column, read(column));
    }
};

template <int N>
static __device__ __forceinline__ pack<N> load_weights(const tn_norm_args &args, size_t column)
{
    pack<N> weights = load<N>(args.weight + column);
    FOR_EACH (i, N)
        weights[i] += args.weight_offset;
    return weights;
}

/* A team with no row sees an empty one, so that it can still take part in the sums. */
template <typename T, int N>
static __global__ void normalize(tn_norm_args args, unsigned lanes)
{
    size_t row = (size_t)blockIdx.x * (BLOCK / lanes) + threadIdx.x / lanes;
    bool present = row < args.rows;
    size_t offset = present ? tn_norm_offset(&args, row) : 0;
    auto read = [from = (const T *)args.x + offset](unsigned column) {
        return load<N>(from + column);
    };
    row_share<N, decltype(read)> share(read, lanes, present ? (unsigned)args.width : 0);

    float mean = 0, variance = 0;
    if (args.kind == TN_LAYER_NORM) {
        share.pass([&](unsigned, const pack<N> &x) {
            FOR_EACH (i, N)
                mean += x[i];
        });
        mean = team_sum(mean, lanes) / (float)args.width;
    }
    share.pass([&](unsigned, const pack<N> &x) {
        FOR_EACH (i, N)
            variance += (x[i] - mean) * (x[i] - mean);
    });
    float scale = 1 / sqrtf(team_sum(variance, lanes) / (float)args.width + args.epsilon);

    share.pass([&](unsigned column, const pack<N> &x) {
        pack<N> y = load_weights<N>(args, column);
        FOR_EACH (i, N)
            y[i] *= (x[i] - mean) * scale;
        if (args.bias)
            y += load<N>(args.bias + column);
        store((T *)args.y + offset + column, y);
    });
    if (args.statistics && present && share.start == 0) {
        args.statistics[2 * row] = mean;
        args.statistics[2 * row + 1] = scale;
    }
}

tn_status cuda_norm(tn_device *base, const tn_norm_args *args)
{
    cuda_device *device = cuda_of(base);
    bool packed =
        can_pack({args->width, args->stride}, {args->x, args->y, args->weight, args->bias});
    unsigned lanes = team_size(packs_in(args->width, packed));
    CUDA_TRY(device, launch(KERNEL_FOR(normalize, device->activation_type, packed),
                            (unsigned)tn_divide_up(args->rows * lanes, BLOCK), BLOCK,
                            TEAM_SUM_BYTES, device->stream, *args, lanes));
    return TN_OK;
}

/* A team's column sums, in shared memory: one [N, packs] array after another, for each gradient
 * that is wanted. Neighbouring lanes use neighbouring banks. */
template <int N>
static __device__ __forceinline__ void add_to_sums(float *sums, unsigned width, unsigned column,
                                                   const pack<N> &terms)
{
    FOR_EACH (i, N)
        sums[i * (width / N) + column / N] += terms[i];
}

template <int N>
struct backward_pack {
    pack<N> x, dy;
};

/* With n = (x - mean) * scale and g = dy * (weight_offset + weight):
 *
 *     dx = scale * (g - mean(g) - n * mean(g * n))      RMSNorm has no mean(g)
 *     dweight += dy * n,    dbias += dy,    x_bias += dx */
template <typename T, int N>
static __device__ __forceinline__ void row_backward(const tn_norm_args &args,
                                                    const tn_norm_gradients &gradients, size_t row,
                                                    unsigned lanes, float *weight_sums)
{
    bool present = row < args.rows;
    size_t offset = present ? tn_norm_offset(&args, row) : 0;
    unsigned width = (unsigned)args.width;
    float *bias_sums = weight_sums + (gradients.weight.data ? width : 0);
    float *dx_sums = bias_sums + (gradients.bias.data ? width : 0);
    float mean = present && args.kind == TN_LAYER_NORM ? args.statistics[2 * row] : 0;
    float scale = present ? args.statistics[2 * row + 1] : 0;
    auto read = [x = (const T *)args.x + offset,
                 dy = (const T *)gradients.y + offset](unsigned column) {
        return backward_pack<N>{load<N>(x + column), load<N>(dy + column)};
    };
    row_share<N, decltype(read)> share(read, lanes, present ? width : 0);
    auto normalized = [&](pack<N> x) {
        FOR_EACH (i, N)
            x[i] = (x[i] - mean) * scale;
        return x;
    };

    float sum_g = 0, sum_gn = 0;
    share.pass([&](unsigned column, const backward_pack<N> &at) {
        pack<N> n = normalized(at.x), g = at.dy * load_weights<N>(args, column);
        FOR_EACH (i, N) {
            sum_g += g[i];
            sum_gn += g[i] * n[i];
        }
        if (gradients.weight.data)
            add_to_sums(weight_sums, width, column, at.dy * n);
        if (gradients.bias.data)
            add_to_sums(bias_sums, width, column, at.dy);
    });
    if (!gradients.x.data)
        return;
    float mean_g = args.kind == TN_LAYER_NORM ? team_sum(sum_g, lanes) / (float)width : 0;
    float mean_gn = team_sum(sum_gn, lanes) / (float)width;

    share.pass([&](unsigned column, const backward_pack<N> &at) {
        T *place = (T *)gradients.x.data + offset + column;
        pack<N> dx = gradients.x.accumulate ? load<N>(place) : pack<N>{};
        pack<N> n = normalized(at.x), g = at.dy * load_weights<N>(args, column);
        FOR_EACH (i, N)
            dx[i] += scale * (g[i] - mean_g - n[i] * mean_gn);
        store(place, dx);
        if (gradients.x_bias.data)
            add_to_sums(dx_sums, width, column, dx);
    });
}

/* Each team keeps its own sums for the `wanted` gradients. At the end the block adds them up, in
 * the order of the teams, into its row of `partials`. */
template <typename T, int N>
static __global__ void __launch_bounds__(BLOCK, 2)
    normalize_backward(tn_norm_args args, tn_norm_gradients gradients, float *partials,
                       unsigned wanted, unsigned lanes)
{
    float *sums = dynamic_shared<float>() + TEAM_SUM_BYTES / sizeof(float);
    unsigned width = (unsigned)args.width, teams = BLOCK / lanes, team = threadIdx.x / lanes;
    unsigned per_team = wanted * width;
    for (unsigned i = threadIdx.x; i < teams * per_team; i += BLOCK)
        sums[i] = 0;
    __syncthreads();
    for (size_t row = (size_t)blockIdx.x * teams; row < args.rows; row += (size_t)gridDim.x * teams)
        row_backward<T, N>(args, gradients, row + team, lanes, sums + team * per_team);
    __syncthreads();

    for (unsigned i = threadIdx.x; i < per_team; i += BLOCK) {
        unsigned column = i % width, place = i - column + column % N * (width / N) + column / N;
        float sum = 0;
        for (unsigned other = 0; other < teams; other++)
            sum += sums[other * per_team + place];
        partials[(size_t)blockIdx.x * per_team + i] = sum;
    }
}

static size_t block_limit(const cuda_device *device)
{
    return BACKWARD_BLOCKS_PER_MULTIPROCESSOR * (size_t)device->multiprocessors;
}

tn_status cuda_norm_backward(tn_device *base, const tn_norm_args *args,
                             const tn_norm_gradients *gradients)
{
    cuda_device *device = cuda_of(base);
    bool packed = can_pack({args->width, args->stride},
                           {args->x, args->weight, gradients->y, gradients->x.data});
    unsigned lanes = team_size(packs_in(args->width, packed)), wanted = 0;
    size_t teams = BLOCK / lanes;
    cuda_partials partials = {nullptr, tn_min(tn_divide_up(args->rows, teams), block_limit(device)),
                              args->width};
    for (tn_gradient gradient : {gradients->weight, gradients->bias, gradients->x_bias})
        if (gradient.data)
            partials.gradients[wanted++] = gradient;
    if (wanted == 0 && !gradients->x.data)
        return TN_OK;
    size_t team_bytes = wanted * args->width * sizeof(float);
    size_t shared_bytes = TEAM_SUM_BYTES + teams * team_bytes;
    if (shared_bytes > device->shared_limit)
        return cuda_fail(device, TN_ERROR_UNSUPPORTED,
                         "cuda:%d cannot train a model wider than %zu", device->index,
                         (device->shared_limit - TEAM_SUM_BYTES) / (wanted * sizeof(float)));

    void *sums;
    TN_TRY(cuda_scratch(device, partials.bands * team_bytes, &sums));
    partials.sums = (const float *)sums;
    CUDA_TRY(device, launch(KERNEL_FOR(normalize_backward, device->activation_type, packed),
                            (unsigned)partials.bands, BLOCK, shared_bytes, device->stream, *args,
                            *gradients, (float *)sums, wanted, lanes));
    return wanted > 0 ? cuda_add_partials(device, partials) : TN_OK;
}

size_t cuda_norm_scratch(const cuda_device *device, const tn_workload *workload)
{
    return tn_size_product(block_limit(device) * PARTIAL_GRADIENTS * sizeof(float),
                           tn_max(workload->width, TN_HEAD_SIZE_LIMIT));
}
