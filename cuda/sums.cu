/* Deterministic reductions, of columns and of whole arrays: the order depends only on the sizes. */
#include "sums.cuh"

constexpr size_t BLOCKS_PER_MULTIPROCESSOR = 8;
constexpr int WIDE_BLOCK = 1024;

static size_t block_limit(const cuda_device *device)
{
    return BLOCKS_PER_MULTIPROCESSOR * (size_t)device->multiprocessors;
}

/* As many bands as fill the GPU, if that leaves each thread a few rows. */
column_walk cuda_plan_walk(const cuda_device *device, size_t rows, size_t packs)
{
    size_t lanes = tn_min(packs, WARP), across = tn_divide_up(packs, lanes);
    size_t bands = tn_min(tn_divide_up(rows, 4 * (BLOCK / lanes)), block_limit(device) / across);
    return {(unsigned)lanes, dim3((unsigned)across, (unsigned)tn_max(bands, 1))};
}

size_t cuda_partial_count(const cuda_device *device, size_t columns)
{
    return tn_max(columns, block_limit(device) * WARP * PACK);
}

/* A block takes 32 columns of one gradient, and its warps divide the bands. */
static __global__ void __launch_bounds__(WIDE_BLOCK) add_partials(cuda_partials args)
{
    float *shared = dynamic_shared<float>();
    unsigned lane = threadIdx.x % WARP, warp = threadIdx.x / WARP, warps = blockDim.x / WARP;
    size_t column = (size_t)blockIdx.x * WARP + lane;
    float sum = 0;
    if (column < args.columns)
        for (size_t band = warp; band < args.bands; band += warps)
            sum += args.sums[(band * gridDim.y + blockIdx.y) * args.columns + column];
    shared[threadIdx.x] = sum;
    __syncthreads();
    if (warp > 0 || column >= args.columns)
        return;

    for (unsigned other = 1; other < warps; other++)
        sum += shared[other * WARP + lane];
    auto [first, second, third] = args.gradients; /* indexing would copy them to the stack */
    tn_gradient gradient = blockIdx.y == 0 ? first : blockIdx.y == 1 ? second : third;
    float *total = (float *)gradient.data + column;
    *total = gradient.accumulate ? *total + sum : sum;
}

tn_status cuda_add_partials(cuda_device *device, const cuda_partials &partials)
{
    dim3 grid((unsigned)tn_divide_up(partials.columns, WARP), 0);
    for (tn_gradient gradient : partials.gradients)
        grid.y += gradient.data != nullptr;
    unsigned threads = (unsigned)tn_min(tn_divide_up(partials.bands, 4) * WARP, WIDE_BLOCK);
    CUDA_TRY(device, launch(add_partials, grid, threads, threads * sizeof(float), device->stream,
                            partials));
    return TN_OK;
}

template <typename T, int N>
static __global__ void sum_bands(cuda_column_sums args, unsigned lanes)
{
    walker<N> walk(lanes, args.rows, args.columns);
    pack<N> sums = {};
#pragma unroll 4
    for (size_t row = walk.first_row; row < args.rows; row += walk.row_step)
        sums += load<N>((const T *)args.matrix + row * args.stride + walk.column);
    walk.finish(args.partials + blockIdx.y * args.columns, args.columns, sums);
}

tn_status cuda_sum_columns(cuda_device *device, const cuda_column_sums &args)
{
    bool packed = can_pack({args.stride}, {args.matrix});
    column_walk walk = cuda_plan_walk(device, args.rows, packs_in(args.columns, packed));
    CUDA_TRY(device, launch(KERNEL_FOR(sum_bands, device->activation_type, packed), walk.grid,
                            BLOCK, WALK_SHARED_BYTES, device->stream, args, walk.lanes));
    return cuda_add_partials(device, {args.partials, walk.grid.y, args.columns, {args.gradient}});
}

/* One block. */
template <typename T>
static __global__ void add_to_total(double *total, const T *values, size_t count)
{
    double sum = 0;
#pragma unroll 8
    for (size_t i = threadIdx.x; i < count; i += BLOCK)
        sum += values[i];
    sum = block_sum(sum, dynamic_shared<double>());
    if (threadIdx.x == 0)
        *total += sum;
}

tn_status cuda_sum(cuda_device *device, double *total, const float *values, size_t count)
{
    CUDA_TRY(device, launch(add_to_total<float>, 1, BLOCK, WARP * sizeof(double), device->stream,
                            total, values, count));
    return TN_OK;
}

/* In double precision, where no square overflows. */
template <int N>
static __global__ void sum_squares(double *partials, const float *values, size_t count)
{
    size_t whole = count / N * N, step = (size_t)gridDim.x * BLOCK * N;
    double sum = 0;
    for (size_t first = this_item() * N; first < whole; first += step) {
        pack<N> numbers = load<N>(values + first);
        FOR_EACH (i, N)
            sum += (double)numbers[i] * numbers[i];
    }
    if (whole + this_item() < count)
        sum += (double)values[whole + this_item()] * values[whole + this_item()];
    sum = block_sum(sum, dynamic_shared<double>());
    if (threadIdx.x == 0)
        partials[blockIdx.x] = sum;
}

tn_status cuda_sum_squares(tn_device *base, double *total, const float *values, size_t count)
{
    cuda_device *device = cuda_of(base);
    size_t blocks = tn_min(tn_divide_up(count, BLOCK * PACK), block_limit(device));
    void *partials;
    TN_TRY(cuda_scratch(device, blocks * sizeof(double), &partials));
    CUDA_TRY(device, launch(can_pack({}, {values}) ? &sum_squares<PACK> : &sum_squares<1>,
                            (unsigned)blocks, BLOCK, WARP * sizeof(double), device->stream,
                            (double *)partials, values, count));
    CUDA_TRY(device, launch(add_to_total<double>, 1, BLOCK, WARP * sizeof(double), device->stream,
                            total, (const double *)partials, blocks));
    return TN_OK;
}
