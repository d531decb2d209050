/* Muon: Nesterov momentum, orthogonalized by Newton-Schulz iteration, one matrix at a time.
 * operations.h has the formulas. T is the device's activation_type. */
#include "gemm.cuh"
#include "items.cuh"
#include "reduce.cuh"

#include <utility>

/* Where one matrix's intermediate results lie in the scratch buffer. */
struct muon_layout : scratch_layout {
    size_t partials, update, x, next, gram, square, z;

    muon_layout(const cuda_device *device, tn_muon_matrix matrix)
    {
        size_t count = matrix.rows * matrix.columns, side = tn_min(matrix.rows, matrix.columns);
        size_t element = tn_dtype_size(device->activation_type);
        partials = take(BLOCK, sizeof(double));
        update = take(count, sizeof(float));
        x = take(count, element);
        next = take(count, element);
        gram = take(side * side, element);
        square = take(side * side, sizeof(float));
        z = take(side * side, element);
    }
};

/* Advances the momentum. Each block leaves its partial sum of the squares of `update`. */
static __global__ void nesterov_momentum(tn_muon_args args, tn_muon_matrix matrix, float *update,
                                         double *partials)
{
    float fresh = (1 - args.beta) * clip_factor(args.clip, args.squared_norm);
    double squares = 0;
    for (size_t i = this_item(); i < matrix.rows * matrix.columns; i += (size_t)gridDim.x * BLOCK) {
        float gradient = fresh * args.gradient[matrix.offset + i];
        float momentum = args.beta * args.momentum[matrix.momentum_offset + i] + gradient;
        float value = args.beta * momentum + gradient;
        args.momentum[matrix.momentum_offset + i] = momentum;
        update[i] = value;
        squares += (double)value * value;
    }
    squares = block_sum(squares, dynamic_shared<double>());
    if (threadIdx.x == 0)
        partials[blockIdx.x] = squares;
}

/* On nesterov_momentum's grid, which has no more blocks than a block has threads. */
template <typename T>
static __global__ void normalize(T *x, const float *update, const double *partials, size_t count)
{
    double squares =
        block_sum(threadIdx.x < gridDim.x ? partials[threadIdx.x] : 0, dynamic_shared<double>());
    float factor = 1 / fmaxf((float)sqrt(squares), TN_MUON_EPSILON);
    for (size_t i = this_item(); i < count; i += (size_t)gridDim.x * BLOCK)
        store(x + i, update[i] * factor);
}

/* z = a I + b gram + c square */
template <typename T>
static __global__ void polynomial(T *z, const T *gram, const float *square, size_t side)
{
    size_t i = this_item();
    if (i < side * side)
        store(z + i, (i % (side + 1) == 0 ? TN_MUON_A : 0) + TN_MUON_B * to_float(gram[i]) +
                         TN_MUON_C * square[i]);
}

template <typename T>
static __global__ void apply_update(tn_muon_args args, tn_muon_matrix matrix, const T *x,
                                    float rate)
{
    size_t i = this_item();
    if (i >= matrix.rows * matrix.columns)
        return;
    float w =
        (1 - args.rate * args.decay) * args.weights[matrix.offset + i] - rate * to_float(x[i]);
    args.weights[matrix.offset + i] = w;
    if (args.rounded)
        store((bf16 *)args.rounded + matrix.offset + i, w);
}

/* next = z x. A tall matrix is not transposed: x^T x stands for x x^T, and x z for z x. */
template <typename T>
static tn_status newton_schulz_step(cuda_device *device, tn_muon_matrix matrix, char *scratch,
                                    const muon_layout &at)
{
    size_t rows = matrix.rows, columns = matrix.columns, side = tn_min(rows, columns);
    bool is_tall = rows > columns;
    tn_dtype type = device->activation_type;
    T *gram = (T *)(scratch + at.gram), *z = (T *)(scratch + at.z);
    float *square = (float *)(scratch + at.square);
    cuda_operand x = as_is(scratch + at.x, columns),
                 x_transposed = transposed(scratch + at.x, columns);
    cuda_gemm_args to_gram = {
        .out = gram,
        .out_type = type,
        .out_stride = side,
        .left = is_tall ? x_transposed : x,
        .right = is_tall ? x : x_transposed,
        .rows = side,
        .columns = side,
        .depth = tn_max(rows, columns),
    };
    cuda_gemm_args to_square = {
        .out = square,
        .out_type = TN_F32,
        .out_stride = side,
        .left = as_is(gram, side),
        .right = as_is(gram, side),
        .rows = side,
        .columns = side,
        .depth = side,
    };
    cuda_gemm_args to_next = {
        .out = scratch + at.next,
        .out_type = type,
        .out_stride = columns,
        .left = is_tall ? x : as_is(z, side),
        .right = is_tall ? as_is(z, side) : x,
        .rows = rows,
        .columns = columns,
        .depth = side,
    };
    TN_TRY(cuda_gemm(device, to_gram));
    TN_TRY(cuda_gemm(device, to_square));
    CUDA_TRY(device, launch_items(device, polynomial<T>, side * side, z, gram, square, side));
    return cuda_gemm(device, to_next);
}

template <typename T>
static tn_status update_matrix(cuda_device *device, const tn_muon_args &args, tn_muon_matrix matrix,
                               char *scratch)
{
    muon_layout at(device, matrix);
    size_t count = matrix.rows * matrix.columns, shared = WARP * sizeof(double);
    unsigned blocks = (unsigned)tn_min(tn_divide_up(count, 4 * BLOCK), BLOCK);
    float *update = (float *)(scratch + at.update);
    double *partials = (double *)(scratch + at.partials);
    CUDA_TRY(device, launch(nesterov_momentum, blocks, BLOCK, shared, device->stream, args, matrix,
                            update, partials));
    CUDA_TRY(device, launch(normalize<T>, blocks, BLOCK, shared, device->stream,
                            (T *)(scratch + at.x), update, partials, count));
    for (int step = 0; step < TN_MUON_STEPS; step++) {
        TN_TRY(newton_schulz_step<T>(device, matrix, scratch, at));
        std::swap(at.x, at.next);
    }
    CUDA_TRY(device, launch_items(device, apply_update<T>, count, args, matrix,
                                  (const T *)(scratch + at.x), tn_muon_rate(&args, matrix)));
    return TN_OK;
}

size_t cuda_muon_bytes(tn_device *base, const tn_muon_args *args)
{
    size_t most = 0;
    for (size_t i = 0; i < args->count; i++)
        most = tn_max(most, muon_layout(cuda_of(base), args->matrices[i]).size);
    return most;
}

tn_status cuda_muon(tn_device *base, const tn_muon_args *args)
{
    cuda_device *device = cuda_of(base);
    auto update = device->activation_type == TN_F32 ? update_matrix<float> : update_matrix<bf16>;
    void *scratch;
    TN_TRY(cuda_scratch(device, cuda_muon_bytes(base, args), &scratch));
    tn_muon_args for_kernels = *args;
    for_kernels.matrices = nullptr; /* no address on the host is passed to a kernel */
    for (size_t i = 0; i < args->count; i++)
        TN_TRY(update(device, for_kernels, args->matrices[i], (char *)scratch));
    return TN_OK;
}
