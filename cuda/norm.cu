/* LayerNorm and RMSNorm.
 *
 * A row belongs to a team: a warp, or for narrow rows a fraction of one. The team passes over it
 * more than once, but only the first pass goes to memory. */
#include "sums.cuh"

constexpr size_t BACKWARD_BLOCKS_PER_MULTIPROCESSOR = 4;

/* A power of two. */
static unsigned team_size(size_t packs)
{
    unsigned lanes = WARP;
    while (lanes > 4 && lanes / 2 >= packs)
        lanes /= 2;
    return lanes;
}

template <int N>
static __device__ __forceinline__ pack<N> load_weights(const tn_norm_args &args, size_t column)
{
    pack<N> weights = load<N>(args.weight + column);
    FOR_EACH (i, N)
        weights[i] += args.weight_offset;
    return weights;
}

/* A team with no row sees an empty one, so that it can still take part in its warp's sums. */
template <typename T, int N>
static __global__ void normalize(tn_norm_args args, unsigned lanes)
{
    size_t row = (size_t)blockIdx.x * (BLOCK / lanes) + threadIdx.x / lanes;
    bool present = row < args.rows;
    size_t offset = present ? tn_norm_offset(&args, row) : 0, width = present ? args.width : 0;
    size_t start = threadIdx.x % lanes * N, step = lanes * N;
    const T *x = (const T *)args.x + offset;

    float mean = 0, variance = 0;
    if (args.kind == TN_LAYER_NORM) {
        for (size_t column = start; column < width; column += step) {
            pack<N> numbers = load<N>(x + column);
            FOR_EACH (i, N)
                mean += numbers[i];
        }
        mean = warp_sum(mean, lanes) / (float)args.width;
    }
    for (size_t column = start; column < width; column += step) {
        pack<N> numbers = load<N>(x + column);
        FOR_EACH (i, N)
            variance += (numbers[i] - mean) * (numbers[i] - mean);
    }
    float scale = 1 / sqrtf(warp_sum(variance, lanes) / (float)args.width + args.epsilon);

    for (size_t column = start; column < width; column += step) {
        pack<N> y = load<N>(x + column), weights = load_weights<N>(args, column);
        FOR_EACH (i, N)
            y[i] = (y[i] - mean) * scale * weights[i];
        if (args.bias)
            y += load<N>(args.bias + column);
        store((T *)args.y + offset + column, y);
    }
    if (args.statistics && present && start == 0) {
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
    CUDA_TRY(device, launch_items(device, KERNEL_FOR(normalize, device->activation_type, packed),
                                  args->rows * lanes, *args, lanes));
    return TN_OK;
}

/* With n = (x - mean) * scale and g = dy * (weight_offset + weight):
 *
 *     dx = scale * (g - mean(g) - n * mean(g * n))      RMSNorm has no mean(g)
 *     dweight += dy * n,    dbias += dy
 *
 * `sums` is the team's own [2, N, packs], where neighbouring lanes use neighbouring banks; or NULL
 * if the parameters are frozen. */
template <typename T, int N>
static __device__ __forceinline__ void row_backward(const tn_norm_args &args,
                                                    const tn_norm_gradients &gradients, size_t row,
                                                    unsigned lanes, float *sums)
{
    bool present = row < args.rows;
    size_t offset = present ? tn_norm_offset(&args, row) : 0;
    unsigned width = (unsigned)args.width, packs = present ? width / N : 0;
    const T *x = (const T *)args.x + offset, *dy = (const T *)gradients.y + offset;
    float mean = present && args.kind == TN_LAYER_NORM ? args.statistics[2 * row] : 0;
    float scale = present ? args.statistics[2 * row + 1] : 0;

    float sum_g = 0, sum_gn = 0;
    for (unsigned p = threadIdx.x % lanes; p < packs; p += lanes) {
        pack<N> numbers = load<N>(x + p * N), d = load<N>(dy + p * N);
        pack<N> g = d * load_weights<N>(args, p * N);
        FOR_EACH (i, N) {
            float n = (numbers[i] - mean) * scale;
            sum_g += g[i];
            sum_gn += g[i] * n;
            if (sums) {
                sums[i * packs + p] += d[i] * n;
                sums[width + i * packs + p] += d[i];
            }
        }
    }
    if (!gradients.x.data)
        return;
    float mean_g = args.kind == TN_LAYER_NORM ? warp_sum(sum_g, lanes) / (float)width : 0;
    float mean_gn = warp_sum(sum_gn, lanes) / (float)width;

    for (unsigned p = threadIdx.x % lanes; p < packs; p += lanes) {
        T *place = (T *)gradients.x.data + offset + p * N;
        pack<N> dx = gradients.x.accumulate ? load<N>(place) : pack<N>{};
        pack<N> numbers = load<N>(x + p * N);
        pack<N> g = load<N>(dy + p * N) * load_weights<N>(args, p * N);
        FOR_EACH (i, N)
            dx[i] += scale * (g[i] - mean_g - (numbers[i] - mean) * scale * mean_gn);
        store(place, dx);
    }
}

/* Each team keeps its own sums for the weight and the bias in shared memory. At the end the block
 * adds them up, in the order of the teams, into its row of `partials`, which has only the wanted
 * gradients and is NULL if there are none. */
template <typename T, int N>
static __global__ void normalize_backward(tn_norm_args args, tn_norm_gradients gradients,
                                          float *partials, unsigned lanes)
{
    float *shared = dynamic_shared<float>();
    unsigned width = (unsigned)args.width, teams = blockDim.x / lanes, team = threadIdx.x / lanes;
    for (unsigned i = threadIdx.x; partials && i < teams * 2 * width; i += blockDim.x)
        shared[i] = 0;
    __syncthreads();
    float *own_sums = partials ? shared + team * 2 * width : nullptr;
    for (size_t row = (size_t)blockIdx.x * teams; row < args.rows; row += (size_t)gridDim.x * teams)
        row_backward<T, N>(args, gradients, row + team, lanes, own_sums);
    __syncthreads();

    unsigned first = gradients.weight.data ? 0 : 1, wanted = (gradients.bias.data ? 2 : 1) - first;
    for (unsigned which = 0; which < wanted; which++) {
        for (unsigned column = threadIdx.x; column < width; column += blockDim.x) {
            const float *sums =
                shared + (first + which) * width + column % N * (width / N) + column / N;
            float sum = 0;
            for (unsigned other = 0; other < teams; other++)
                sum += sums[other * 2 * width];
            partials[((size_t)blockIdx.x * wanted + which) * width + column] = sum;
        }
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
    unsigned lanes = team_size(packs_in(args->width, packed));
    bool frozen = !gradients->weight.data && !gradients->bias.data;
    if (frozen && !gradients->x.data)
        return TN_OK;
    size_t team_bytes = frozen ? 0 : 2 * args->width * sizeof(float);
    size_t warps =
        tn_min(BLOCK / WARP, device->shared_limit / tn_max(WARP / lanes * team_bytes, 1));
    if (warps == 0)
        return cuda_fail(device, TN_ERROR_UNSUPPORTED,
                         "cuda:%d cannot train a model wider than %zu", device->index,
                         device->shared_limit / (2 * sizeof(float)));
    size_t teams = warps * WARP / lanes;
    size_t blocks = tn_min(tn_divide_up(args->rows, teams), block_limit(device));

    void *partials = nullptr;
    if (!frozen)
        TN_TRY(cuda_scratch(device, blocks * team_bytes, &partials));
    CUDA_TRY(device, launch(KERNEL_FOR(normalize_backward, device->activation_type, packed),
                            (unsigned)blocks, (unsigned)warps * WARP, teams * team_bytes,
                            device->stream, *args, *gradients, (float *)partials, lanes));
    if (frozen)
        return TN_OK;
    if (!gradients->weight.data)
        return cuda_add_partials(device, {(float *)partials, blocks, args->width, gradients->bias});
    return cuda_add_partials(
        device, {(float *)partials, blocks, args->width, gradients->weight, gradients->bias});
}

size_t cuda_norm_scratch(const cuda_device *device, const tn_workload *workload)
{
    return tn_size_product(block_limit(device) * 2 * sizeof(float),
                           tn_max(workload->width, TN_HEAD_SIZE_LIMIT));
}
