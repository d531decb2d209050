/* The linear layer: a GEMM and at most one epilogue kernel, or a fused GEMV for decoding. */
#include "activation.cuh"
#include "sums.cuh"
#include "weights.cuh"

/* Up to this many rows, as in decoding, the time goes to reading the weights and to launches. */
constexpr size_t GEMV_MAX_ROWS = 4;

/* Of z, or of y if that is z. */
TN_PORTABLE size_t out_stride(const tn_linear_args &args)
{
    return args.y_stride ? args.y_stride : (args.gated ? 2 : 1) * args.outputs;
}

static cuda_weight weight_of(const tn_linear_args &args)
{
    return {args.weight, TN_ROW_BLOCKS, args.inputs};
}

/* From z to y, for the pack at `at`. `values` is the other half of a gated z. */
template <typename T, int N>
static __device__ __forceinline__ pack<N> output_of(const tn_linear_args &args, cell at, pack<N> z,
                                                    pack<N> values)
{
    if (args.bias)
        z += load<N>(args.bias + at.column);
    if (args.bias && args.gated)
        values += load<N>(args.bias + args.outputs + at.column);
    pack<N> y = activate(args.activation, z);
    if (args.gated)
        y = y * values;
    drop(y, args.dropout, at);
    if (args.residual)
        y += load<N>((const T *)args.residual + at.row * args.outputs + at.column);
    return y;
}

/* y may be z itself. */
template <typename T, int N>
static __global__ void epilogue(tn_linear_args args)
{
    cell at = this_cell<N>(args.outputs);
    if (at.row >= args.rows)
        return;
    const T *z = (const T *)args.z + at.row * (args.gated ? 2 : 1) * args.outputs + at.column;
    pack<N> values = args.gated ? load<N>(z + args.outputs) : pack<N>{};
    store((T *)args.y + at.row * args.outputs + at.column,
          output_of<T>(args, at, load<N>(z), values));
}

/* A row block, and the index in it of a row's first number. */
struct row_start {
    tn_matrix matrix;
    size_t index;
};

template <typename T, int N>
static __device__ __forceinline__ pack<1> warp_dot(const T *x, row_start row, size_t count)
{
    float of_lane = with_type(row.matrix, [&](const auto *weights) {
        float sum = 0;
#pragma unroll 4
        for (size_t first = threadIdx.x % WARP * N; first < count; first += WARP * N) {
            pack<N> terms = load<N>(x + first) * load_weights<N>(weights, row.index + first);
            FOR_EACH (i, N)
                sum += terms[i];
        }
        return sum;
    });
    return {{warp_sum(of_lane)}};
}

/* The loop is unrolled, since to index a kernel's arguments would copy them to the stack. */
static __device__ __forceinline__ row_start weight_row(const tn_linear_args &args, size_t row)
{
    FOR_EACH (i, TN_ROW_BLOCKS) {
        if (row < args.weight[i].rows)
            return {args.weight[i].matrix, row * args.inputs};
        row -= args.weight[i].rows;
    }
    return {};
}

/* The whole layer in one launch, a warp for each number of y. Neighbouring warps take one column
 * of different rows, so its weights come from memory once. */
template <typename T, int N>
static __global__ void gemv(tn_linear_args args)
{
    size_t warp = this_item() / WARP;
    cell at = {warp % args.rows, warp / args.rows};
    if (at.column >= args.outputs)
        return;
    const T *x = (const T *)args.x + at.row * args.inputs;
    pack<1> z = warp_dot<T, N>(x, weight_row(args, at.column), args.inputs), values = {};
    if (args.gated)
        values = warp_dot<T, N>(x, weight_row(args, args.outputs + at.column), args.inputs);
    if (threadIdx.x % WARP > 0)
        return;

    pack<1> y = output_of<T>(args, at, z, values);
    if (args.float_output)
        store((float *)args.y + at.row * out_stride(args) + at.column, y);
    else
        store((T *)args.y + at.row * args.outputs + at.column, y);
}

/* LoRA's term, for each pair:    u = scale x a^T,    out += u b^T */
static tn_status add_lora(cuda_device *device, const tn_linear_args &args, void *out)
{
    tn_dtype dtype = device->activation_type;
    const tn_lora_args &lora = args.lora;
    for (size_t i = 0; i < lora.count; i++) {
        const tn_lora_pair &pair = lora.pairs[i];
        cuda_gemm_args down = {
            .out = advance(lora.u, i * lora.rank, dtype),
            .out_type = dtype,
            .out_stride = tn_lora_width(&lora),
            .left = as_is(args.x, args.inputs),
            .right = transposed(pair.a.data, args.inputs),
            .rows = args.rows,
            .columns = lora.rank,
            .depth = args.inputs,
            .scale = lora.scale,
        };
        cuda_gemm_args up = {
            .out = advance(out, pair.first, dtype),
            .out_type = dtype,
            .out_stride = tn_linear_columns(&args),
            .left = as_is(down.out, down.out_stride),
            .right = transposed(pair.b.data, lora.rank),
            .addend = advance(out, pair.first, dtype),
            .rows = args.rows,
            .columns = pair.columns,
            .depth = lora.rank,
        };
        TN_TRY(cuda_gemm(device, down));
        TN_TRY(cuda_gemm(device, up));
    }
    return TN_OK;
}

/* out = x weight^T + bias + addend + LoRA's term */
static tn_status forward_gemms(cuda_device *device, const tn_linear_args &args, void *out,
                               const float *bias, const void *addend)
{
    cuda_gemm_args gemm = {
        .out = out,
        .out_type = args.float_output ? TN_F32 : device->activation_type,
        .out_stride = out_stride(args),
        .left = as_is(args.x, args.inputs),
        .bias = bias,
        .addend = addend,
        .rows = args.rows,
    };
    TN_TRY(cuda_gemm_forward(device, gemm, weight_of(args)));
    return add_lora(device, args, out);
}

/* A z that is kept for backward must hold the bias. Otherwise the epilogue adds it, at no cost. */
static tn_status gemm_and_epilogue(cuda_device *device, tn_linear_args args, bool keeps_z)
{
    tn_dtype dtype = device->activation_type;
    if (!keeps_z && args.gated)
        TN_TRY(cuda_scratch(device, args.rows * 2 * args.outputs * tn_dtype_size(dtype), &args.z));
    else if (!keeps_z)
        args.z = args.y;
    if (!args.has_z)
        TN_TRY(forward_gemms(device, args, args.z, keeps_z ? args.bias : nullptr, nullptr));
    if (keeps_z)
        args.bias = nullptr;

    bool packed = can_pack({args.outputs}, {args.y, args.z, args.bias, args.residual});
    CUDA_TRY(device, launch_items(device, KERNEL_FOR(epilogue, dtype, packed),
                                  args.rows * packs_in(args.outputs, packed), args));
    return TN_OK;
}

tn_status cuda_linear(tn_device *base, const tn_linear_args *args)
{
    cuda_device *device = cuda_of(base);
    bool keeps_z = args->z && tn_linear_needs_z(args);
    if (args->rows <= GEMV_MAX_ROWS && !keeps_z && args->lora.count == 0) {
        bool packed = can_pack({args->inputs}, {args->x});
        for (tn_row_block block : args->weight)
            packed = packed && can_pack({}, {address_to_pack(block.matrix)});
        CUDA_TRY(device, launch_items(device, KERNEL_FOR(gemv, device->activation_type, packed),
                                      args->rows * args->outputs * WARP, *args));
        return TN_OK;
    }
    if (!tn_linear_is_plain(args))
        return gemm_and_epilogue(device, *args, keeps_z);
    return forward_gemms(device, *args, args->y, args->bias, args->residual);
}

/* Writes z's gradient over z, and sums its bands for the bias if there are `partials`:
 *
 *     d = dropout(dy)
 *     dz = d activation'(z)
 *     gated:    dgate = d value activation'(gate),    dvalue = d activation(gate) */
template <typename T, int N>
static __global__ void __launch_bounds__(BLOCK, 4)
    epilogue_backward(tn_linear_args args, const void *dy, float *partials, unsigned lanes)
{

    size_t columns = (args.gated ? 2 : 1) * args.outputs;
    walker<N> walk(lanes, args.rows, args.outputs);
    pack<N> sums = {}, value_sums = {};
    for (size_t row = walk.first_row; row < args.rows; row += walk.row_step) {
        T *place = (T *)args.z + row * columns + walk.column;
        pack<N> d = load<N>((const T *)dy + row * args.outputs + walk.column);
        pack<N> z = args.gated || args.activation != TN_IDENTITY ? load<N>(place) : pack<N>{};
        drop(d, args.dropout, {row, walk.column});
        pack<N> dz = d * derivative(args.activation, z);
        if (args.gated) {
            pack<N> dvalues = d * activate(args.activation, z);
            dz = dz * load<N>(place + args.outputs);
            store(place + args.outputs, dvalues);
            value_sums += dvalues;
        }
        store(place, dz);
        sums += dz;
    }
    if (!partials)
        return;
    float *partial = partials + blockIdx.y * columns;
    walk.finish(partial, args.outputs, sums);
    if (args.gated)
        walk.finish(partial + args.outputs, args.outputs, value_sums);
}

/* Finds z's gradient, and from it the bias's. Also finds room for one LoRA pair's du. */
static tn_status gradient_of_z(cuda_device *device, tn_linear_args args,
                               const tn_linear_gradients *gradients, const void **dz, void **du)
{
    tn_dtype dtype = device->activation_type;
    bool lacks_z = !tn_linear_needs_z(&args) && !tn_linear_is_plain(&args);
    scratch_layout layout;
    layout.take(2 * cuda_partial_count(device, args.outputs), sizeof(float));
    size_t spare_z = layout.take(lacks_z ? args.rows * args.outputs : 0, tn_dtype_size(dtype));
    size_t du_start = layout.take(args.rows * args.lora.rank, tn_dtype_size(dtype));
    void *scratch;
    TN_TRY(cuda_scratch(device, layout.size, &scratch));
    *du = (char *)scratch + du_start;
    float *partials = gradients->bias.data ? (float *)scratch : nullptr;

    if (tn_linear_is_plain(&args)) {
        *dz = gradients->y;
        if (!partials)
            return TN_OK;
        return cuda_sum_columns(
            device, {gradients->bias, *dz, partials, args.rows, args.outputs, args.outputs});
    }
    if (lacks_z)
        args.z = (char *)scratch + spare_z;
    *dz = args.z;
    bool packed = can_pack({args.outputs}, {args.z, gradients->y});
    column_walk walk = cuda_plan_walk(device, args.rows, packs_in(args.outputs, packed));
    CUDA_TRY(device,
             launch(KERNEL_FOR(epilogue_backward, dtype, packed), walk.grid, BLOCK,
                    WALK_SHARED_BYTES, device->stream, args, gradients->y, partials, walk.lanes));
    if (!partials)
        return TN_OK;
    return cuda_add_partials(device,
                             {partials, walk.grid.y, tn_linear_columns(&args), {gradients->bias}});
}

/* dx = dz weight */
static tn_status gradient_of_x(cuda_device *device, const tn_linear_args &args, const void *dz,
                               tn_gradient dx)
{
    cuda_gemm_args gemm = {
        .out = dx.data,
        .out_type = device->activation_type,
        .out_stride = args.inputs,
        .left = as_is(dz, tn_linear_columns(&args)),
        .addend = addend_of(dx),
        .rows = args.rows,
    };
    return cuda_gemm_backward(device, gemm, weight_of(args));
}

/* gradient = left^T right, a sum over the batch's rows. */
static tn_status sum_over_rows(cuda_device *device, tn_gradient gradient, cuda_gemm_args gemm)
{
    gemm.out = gradient.data;
    gemm.out_type = TN_F32;
    gemm.out_stride = gemm.columns;
    gemm.addend = addend_of(gradient);
    return gradient.data ? cuda_gemm(device, gemm) : TN_OK;
}

/* For LoRA's pair i, with dz standing for its columns:
 *
 *     du = scale dz b,    dx += du a,    da = du^T x,    db = dz^T u */
static tn_status lora_backward(cuda_device *device, const tn_linear_args &args, size_t i,
                               const tn_linear_gradients *gradients, const void *dz, void *du)
{
    tn_dtype dtype = device->activation_type;
    const tn_lora_pair &pair = args.lora.pairs[i];
    size_t rank = args.lora.rank, columns = tn_linear_columns(&args);
    dz = advance(dz, pair.first, dtype);
    TN_TRY(cuda_gemm(device, {.out = du,
                              .out_type = dtype,
                              .out_stride = rank,
                              .left = as_is(dz, columns),
                              .right = as_is(pair.b.data, rank),
                              .rows = args.rows,
                              .columns = rank,
                              .depth = pair.columns,
                              .scale = args.lora.scale}));
    TN_TRY(sum_over_rows(device, gradients->lora_a[i],
                         {.left = transposed(du, rank),
                          .right = as_is(args.x, args.inputs),
                          .rows = rank,
                          .columns = args.inputs,
                          .depth = args.rows}));
    TN_TRY(sum_over_rows(
        device, gradients->lora_b[i],
        {.left = transposed(dz, columns),
         .right = as_is(advance(args.lora.u, i * rank, dtype), tn_lora_width(&args.lora)),
         .rows = pair.columns,
         .columns = rank,
         .depth = args.rows}));
    if (!gradients->x.data)
        return TN_OK;
    return cuda_gemm(device, {.out = gradients->x.data,
                              .out_type = dtype,
                              .out_stride = args.inputs,
                              .left = as_is(du, rank),
                              .right = as_is(pair.a.data, args.inputs),
                              .addend = gradients->x.data,
                              .rows = args.rows,
                              .columns = args.inputs,
                              .depth = rank});
}

/* dweight = dz^T x. dx comes last, so that the next operation finds it in the cache. */
tn_status cuda_linear_backward(tn_device *base, const tn_linear_args *args,
                               const tn_linear_gradients *gradients)
{
    cuda_device *device = cuda_of(base);
    if (!tn_linear_wants_any(gradients))
        return TN_OK;
    size_t columns = tn_linear_columns(args);
    const void *dz;
    void *du;
    TN_TRY(gradient_of_z(device, *args, gradients, &dz, &du));
    cuda_gemm_args dweight = {
        .left = transposed(dz, columns),
        .right = as_is(args->x, args->inputs),
        .rows = columns,
        .columns = args->inputs,
        .depth = args->rows,
    };
    TN_TRY(sum_over_rows(device, gradients->weight, dweight));
    if (gradients->x.data)
        TN_TRY(gradient_of_x(device, *args, dz, gradients->x));
    for (size_t i = 0; i < args->lora.count; i++)
        TN_TRY(lora_backward(device, *args, i, gradients, dz, du));
    return TN_OK;
}

size_t cuda_linear_scratch(const cuda_device *device, const tn_workload *workload)
{
    size_t columns = tn_max(workload->columns, workload->width);
    scratch_layout layout;
    layout.take(cuda_partial_count(device, columns), 2 * sizeof(float));
    layout.take(tn_size_product(workload->rows, columns), tn_dtype_size(device->activation_type));
    layout.take(tn_size_product(workload->rows, workload->rank), sizeof(float));
    return layout.size;
}
