/* Muon: Nesterov momentum, orthogonalized by Newton-Schulz iteration. operations.h has the
 * formulas. Matrices of one shape go together, through batched GEMMs and kernels whose grids have
 * a row for each. T is the device's activation_type. */
#include "gemm.cuh"
#include "items.cuh"
#include "reduce.cuh"

#include <utility>

constexpr size_t BATCH_LIMIT = 64; /* a kernel's arguments may take 4 KiB */
/* Bounds the scratch buffer, unless one matrix has more. */
constexpr size_t BATCH_NUMBERS = 1 << 26;

struct muon_batch {
    size_t count, rows, columns, side;
    size_t oblong, square; /* from one matrix to the next in the scratch buffer: whole 256 bytes */
    size_t offsets[BATCH_LIMIT], momentum_offsets[BATCH_LIMIT];
};

static muon_batch batch_from(const tn_muon_args &args, size_t first)
{
    const tn_muon_matrix *matrices = args.matrices + first;
    size_t rows = matrices->rows, columns = matrices->columns, side = tn_min(rows, columns);
    size_t most = tn_min(BATCH_LIMIT, tn_max(BATCH_NUMBERS / (rows * columns), 1));
    muon_batch batch = {tn_min(tn_muon_batch(&args, first), most),
                        rows,
                        columns,
                        side,
                        tn_round_up(rows * columns, 128),
                        tn_round_up(side * side, 128)};
    for (size_t i = 0; i < batch.count; i++) {
        batch.offsets[i] = matrices[i].offset;
        batch.momentum_offsets[i] = matrices[i].momentum_offset;
    }
    return batch;
}

/* Where a batch's intermediate results lie in the scratch buffer. */
struct muon_layout : scratch_layout {
    size_t partials, x, next, gram, square, z;

    muon_layout(const cuda_device *device, const muon_batch &batch)
    {
        size_t element = tn_dtype_size(device->activation_type);
        partials = take(batch.count * BLOCK, sizeof(double));
        x = take(batch.count * batch.oblong, element);
        next = take(batch.count * batch.oblong, element);
        gram = take(batch.count * batch.square, element);
        square = take(batch.count * batch.square, sizeof(float));
        z = take(batch.count * batch.square, element);
    }
};

/* Advances the momentum. Each block leaves its partial sum of the squares of x. */
static __global__ void nesterov_momentum(tn_muon_args args, muon_batch batch, double *partials)
{
    const float *gradients = args.gradient + batch.offsets[blockIdx.y];
    float *momenta = args.momentum + batch.momentum_offsets[blockIdx.y];
    float fresh = (1 - args.beta) * clip_factor(args.clip, args.squared_norm);
    double squares = 0;
    for (size_t i = this_item(); i < batch.rows * batch.columns; i += (size_t)gridDim.x * BLOCK) {
        float gradient = fresh * gradients[i], momentum = args.beta * momenta[i] + gradient;
        float value = args.beta * momentum + gradient;
        momenta[i] = momentum;
        squares += (double)value * value;
    }
    squares = block_sum(squares, dynamic_shared<double>());
    if (threadIdx.x == 0)
        partials[blockIdx.y * BLOCK + blockIdx.x] = squares;
}

/* Starts x. It runs on nesterov_momentum's grid, whose rows have at most BLOCK blocks. */
template <typename T>
static __global__ void normalize(tn_muon_args args, muon_batch batch, const double *partials, T *x)
{
    const float *gradients = args.gradient + batch.offsets[blockIdx.y];
    const float *momenta = args.momentum + batch.momentum_offsets[blockIdx.y];
    float fresh = (1 - args.beta) * clip_factor(args.clip, args.squared_norm);
    double partial = threadIdx.x < gridDim.x ? partials[blockIdx.y * BLOCK + threadIdx.x] : 0;
    double squares = block_sum(partial, dynamic_shared<double>());
    float factor = 1 / fmaxf((float)sqrt(squares), TN_MUON_EPSILON);
    x += blockIdx.y * batch.oblong;
    for (size_t i = this_item(); i < batch.rows * batch.columns; i += (size_t)gridDim.x * BLOCK)
        store(x + i, (args.beta * momenta[i] + fresh * gradients[i]) * factor);
}

/* z = a I + b gram + c square */
template <typename T>
static __global__ void polynomial(T *z, const T *gram, const float *square, size_t side,
                                  size_t stride)
{
    size_t i = this_item(), at = blockIdx.y * stride + i;
    if (i < side * side)
        store(z + at, (i % (side + 1) == 0 ? TN_MUON_A : 0) + TN_MUON_B * to_float(gram[at]) +
                          TN_MUON_C * square[at]);
}

template <typename T>
static __global__ void apply_update(tn_muon_args args, muon_batch batch, const T *x, float gain)
{
    size_t i = this_item(), at = batch.offsets[blockIdx.y] + i;
    if (i >= batch.rows * batch.columns)
        return;
    float rate = args.step->rate;
    float w = (1 - rate * args.decay) * args.weights[at] -
              rate * gain * to_float(x[blockIdx.y * batch.oblong + i]);
    args.weights[at] = w;
    if (args.rounded)
        store((bf16 *)args.rounded + at, w);
}

static dim3 grid_for(const muon_batch &batch, size_t items)
{
    return dim3((unsigned)tn_divide_up(items, BLOCK), (unsigned)batch.count);
}

/* next = z x. A tall matrix is not transposed: x^T x stands for x x^T, and x z for z x. */
template <typename T>
static tn_status newton_schulz_step(cuda_device *device, const muon_batch &batch, char *scratch,
                                    const muon_layout &at)
{
    size_t rows = batch.rows, columns = batch.columns, side = batch.side;
    bool is_tall = rows > columns;
    tn_dtype type = device->activation_type;
    cuda_operand x = {scratch + at.x, columns, false, batch.oblong};
    cuda_operand x_transposed = {scratch + at.x, columns, true, batch.oblong};
    cuda_operand gram = {scratch + at.gram, side, false, batch.square};
    cuda_operand z = {scratch + at.z, side, false, batch.square};
    cuda_gemm_args to_gram = {
        .out = scratch + at.gram,
        .out_type = type,
        .out_stride = side,
        .left = is_tall ? x_transposed : x,
        .right = is_tall ? x : x_transposed,
        .rows = side,
        .columns = side,
        .depth = tn_max(rows, columns),
        .batch = batch.count,
        .out_batch_stride = batch.square,
    };
    cuda_gemm_args to_square = {
        .out = scratch + at.square,
        .out_type = TN_F32,
        .out_stride = side,
        .left = gram,
        .right = gram,
        .rows = side,
        .columns = side,
        .depth = side,
        .batch = batch.count,
        .out_batch_stride = batch.square,
    };
    cuda_gemm_args to_next = {
        .out = scratch + at.next,
        .out_type = type,
        .out_stride = columns,
        .left = is_tall ? x : z,
        .right = is_tall ? z : x,
        .rows = rows,
        .columns = columns,
        .depth = side,
        .batch = batch.count,
        .out_batch_stride = batch.oblong,
    };
    TN_TRY(cuda_gemm(device, to_gram));
    TN_TRY(cuda_gemm(device, to_square));
    CUDA_TRY(device, launch(polynomial<T>, grid_for(batch, side * side), BLOCK, 0, device->stream,
                            (T *)(scratch + at.z), (const T *)gram.data,
                            (const float *)to_square.out, side, batch.square));
    return cuda_gemm(device, to_next);
}

template <typename T>
static tn_status update_batch(cuda_device *device, const tn_muon_args &args,
                              const muon_batch &batch, float gain, char *scratch)
{
    muon_layout at(device, batch);
    size_t count = batch.rows * batch.columns, shared = WARP * sizeof(double);
    dim3 grid = grid_for(batch, tn_min(tn_divide_up(count, 4), BLOCK * BLOCK));
    double *partials = (double *)(scratch + at.partials);
    CUDA_TRY(device,
             launch(nesterov_momentum, grid, BLOCK, shared, device->stream, args, batch, partials));
    CUDA_TRY(device, launch(normalize<T>, grid, BLOCK, shared, device->stream, args, batch,
                            (const double *)partials, (T *)(scratch + at.x)));
    for (int step = 0; step < TN_MUON_STEPS; step++) {
        TN_TRY(newton_schulz_step<T>(device, batch, scratch, at));
        std::swap(at.x, at.next);
    }
    CUDA_TRY(device, launch(apply_update<T>, grid_for(batch, count), BLOCK, 0, device->stream, args,
                            batch, (const T *)(scratch + at.x), gain));
    return TN_OK;
}

size_t cuda_muon_bytes(tn_device *base, const tn_muon_args *args)
{
    size_t most = 0;
    for (size_t first = 0; first < args->count;) {
        muon_batch batch = batch_from(*args, first);
        most = tn_max(most, muon_layout(cuda_of(base), batch).size);
        first += batch.count;
    }
    return most;
}

tn_status cuda_muon(tn_device *base, const tn_muon_args *args)
{
    cuda_device *device = cuda_of(base);
    auto update = device->activation_type == TN_F32 ? update_batch<float> : update_batch<bf16>;
    void *scratch;
    TN_TRY(cuda_scratch(device, cuda_muon_bytes(base, args), &scratch));
    tn_muon_args for_kernels = *args;
    for_kernels.matrices = nullptr; /* no address on the host is passed to a kernel */
    for (size_t first = 0; first < args->count;) {
        muon_batch batch = batch_from(*args, first);
        TN_TRY(update(device, for_kernels, batch, tn_muon_gain(args->matrices[first]),
                      (char *)scratch));
        first += batch.count;
    }
    return TN_OK;
}
