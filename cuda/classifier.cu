/* The output layer (LM head) with its softmax cross-entropy, a chunk of rows at a time.
 *
 * A GEMM writes the chunk's logits, one kernel reads them and leaves their gradient in their
 * place, and two more GEMMs give the gradients of x and the weights. */
#include "classifier_narrow.cuh"
#include "sums.cuh"
#include "weights.cuh"

constexpr size_t LOGITS_LIMIT = (size_t)2 << 30; /* bytes */
constexpr size_t TILE_ROWS = 128;
constexpr size_t REDUCTION_BYTES = WARP * sizeof(float);

/* Rows of logits begin on a cache line. */
static size_t stride_for(size_t vocabulary)
{
    return tn_round_up(vocabulary, 64);
}

/* A tile of rows for each multiprocessor, so that the GEMMs run in whole waves. */
static size_t chunk_rows(const cuda_device *device, size_t rows, size_t vocabulary, tn_dtype dtype)
{
    size_t fitting = LOGITS_LIMIT / tn_size_product(stride_for(vocabulary), tn_dtype_size(dtype));
    size_t tiles = tn_min(fitting / TILE_ROWS, (size_t)device->multiprocessors);
    return tn_min(rows, tiles > 0 ? tiles * TILE_ROWS : tn_max(fitting, 1));
}

/* Some of the rows, with their logits. */
struct logit_chunk {
    tn_classifier_args args;
    void *logits; /* [rows, stride] */
    tn_dtype dtype;
    size_t stride;
    const float *scale;       /* NULL if no gradient is wanted */
    const float *row_weights; /* or NULL */
    bool staged;              /* a row fits in shared memory */
};

/* Calls visit(column, logit) for this thread's packs of a row, and stores the logits as it leaves
 * them in `rewrite`, if given. Only the last pack is bounds-checked. */
template <typename T, typename Visit>
static __device__ __forceinline__ void each_logit(const T *row, int vocabulary, T *rewrite,
                                                  Visit visit)
{
    for (int first = threadIdx.x * PACK; first < vocabulary; first += blockDim.x * PACK) {
        pack<PACK> logits = load<PACK>(row + first);
        if (first + PACK <= vocabulary) {
            FOR_EACH (i, PACK)
                visit(first + i, logits[i]);
        } else {
            FOR_EACH (i, PACK)
                if (first + i < vocabulary)
                    visit(first + i, logits[i]);
        }
        if (rewrite)
            store(rewrite + first, logits);
    }
}

/* Brings this thread's packs into shared memory, with all the loads in flight at once. No other
 * thread reads them, so no barrier is needed. */
template <typename T>
static __device__ __forceinline__ const T *stage(const T *row, int vocabulary)
{
    T *staged = (T *)(dynamic_shared<char>() + REDUCTION_BYTES);
    constexpr int COPY = 16 / sizeof(T);
    for (int first = threadIdx.x * PACK; first < vocabulary; first += blockDim.x * PACK)
        FOR_EACH (i, PACK / COPY)
            copy_async_16(staged + first + i * COPY, row + first + i * COPY);
    commit_copies();
    wait_copies<0>();
    return staged;
}

template <typename T>
static __device__ __forceinline__ int first_index_of(float value, const T *row, int vocabulary)
{
    int first = vocabulary - 1;
    each_logit(row, vocabulary, (T *)nullptr, [&](int column, float logit) {
        if (logit == value && column < first)
            first = column;
    });
    return block_min(first, dynamic_shared<int>());
}

/* A block takes a row. With s for the smoothing:
 *
 *     loss = log sum exp(logits) - (1 - s) logits[target] - s mean(logits)
 *     dlogits[j] = scale * (p[j] - (1 - s) [j = target] - s / vocabulary) */
template <typename T>
static __global__ void __launch_bounds__(512) cross_entropy(logit_chunk chunk)
{
    const tn_classifier_args &args = chunk.args;
    float *shared = dynamic_shared<float>();
    int vocabulary = (int)args.vocabulary, target = args.targets[blockIdx.x];
    T *logits = (T *)chunk.logits + blockIdx.x * chunk.stride;
    if (target == TN_NO_TARGET) {
        for (int first = threadIdx.x * PACK; chunk.scale && first < vocabulary;
             first += blockDim.x * PACK)
            store(logits + first, pack<PACK>{});
        if (threadIdx.x == 0)
            args.losses[blockIdx.x] = 0;
        if (threadIdx.x == 0 && args.best)
            args.best[blockIdx.x] = 0;
        return;
    }
    float target_logit = to_float(logits[target]);
    const T *row = chunk.staged ? stage(logits, vocabulary) : logits;

    float largest = -INFINITY, sum = 0, shortfall = 0;
    each_logit(row, vocabulary, (T *)nullptr,
               [&](int, float logit) { largest = fmaxf(largest, logit); });
    largest = block_max(largest, shared);
    each_logit(row, vocabulary, (T *)nullptr, [&](int, float logit) {
        sum += fast_exp2((logit - largest) * LOG2_E);
        shortfall += largest - logit;
    });
    sum = block_sum(sum, shared);
    float confidence = 1 - args.smoothing, uniform = args.smoothing / (float)vocabulary;
    float loss = logf(sum) + confidence * (largest - target_logit);
    if (args.smoothing > 0)
        loss += uniform * block_sum(shortfall, shared);
    int best = args.best ? first_index_of(largest, row, vocabulary) : 0;
    if (threadIdx.x == 0)
        args.losses[blockIdx.x] = loss;
    if (threadIdx.x == 0 && args.best)
        args.best[blockIdx.x] = best;
    if (!chunk.scale)
        return;

    float scale = *chunk.scale * (chunk.row_weights ? chunk.row_weights[blockIdx.x] : 1);
    float factor = scale / sum;
    float at_target = scale * (uniform + confidence), elsewhere = scale * uniform;
    each_logit(row, vocabulary, logits, [&](int column, float &logit) {
        logit = factor * fast_exp2((logit - largest) * LOG2_E) -
                (column == target ? at_target : elsewhere);
    });
}

static tn_status launch_cross_entropy(cuda_device *device, logit_chunk chunk)
{
    size_t row_bytes = chunk.stride * tn_dtype_size(chunk.dtype);
    chunk.staged = REDUCTION_BYTES + row_bytes <= device->shared_limit;
    size_t threads = tn_min(tn_round_up(tn_divide_up(chunk.args.vocabulary, 4 * PACK), WARP), 512);
    CUDA_TRY(device,
             launch(chunk.dtype == TN_F32 ? &cross_entropy<float> : &cross_entropy<bf16>,
                    (unsigned)chunk.args.rows, (unsigned)threads,
                    REDUCTION_BYTES + (chunk.staged ? row_bytes : 0), device->stream, chunk));
    return TN_OK;
}

static tn_status compute_logits(cuda_device *device, const logit_chunk &chunk)
{
    const tn_classifier_args &args = chunk.args;
    tn_row_block weight = {args.weight, args.vocabulary};
    cuda_gemm_args logits = {
        .out = chunk.logits,
        .out_type = chunk.dtype,
        .out_stride = chunk.stride,
        .left = as_is(args.x, args.width),
        .bias = args.bias,
        .rows = args.rows,
    };
    return cuda_gemm_forward(device, logits, {&weight, 1, args.width});
}

/* dweight = dlogits^T x, for the tokens from `first` to `end`. */
static tn_status gradient_of_weight(cuda_device *device, const logit_chunk &chunk,
                                    tn_gradient dweight, size_t first, size_t end)
{
    const tn_classifier_args &args = chunk.args;
    cuda_gemm_args gemm = {
        .out = advance(dweight.data, first * args.width, TN_F32),
        .out_type = TN_F32,
        .out_stride = args.width,
        .left = transposed(advance(chunk.logits, first, chunk.dtype), chunk.stride),
        .right = as_is(args.x, args.width),
        .addend = advance(addend_of(dweight), first * args.width, TN_F32),
        .rows = end - first,
        .columns = args.width,
        .depth = args.rows,
    };
    return dweight.data && first < end ? cuda_gemm(device, gemm) : TN_OK;
}

/*     dweight,    dx = dlogits weight,    dbias = the sums of dlogits' columns */
static tn_status chunk_backward(cuda_device *device, const logit_chunk &chunk,
                                const tn_classifier_gradients &gradients, float *partials)
{
    const tn_classifier_args &args = chunk.args;
    size_t even = args.vocabulary - ragged_rows(args.vocabulary, chunk.stride);
    TN_TRY(gradient_of_weight(device, chunk, gradients.weight, even, args.vocabulary));
    TN_TRY(gradient_of_weight(device, chunk, gradients.weight, 0, even));
    tn_row_block weight = {args.weight, args.vocabulary};
    cuda_gemm_args dx = {
        .out = gradients.x,
        .out_type = chunk.dtype,
        .out_stride = args.width,
        .left = as_is(chunk.logits, chunk.stride),
        .rows = args.rows,
    };
    if (dx.out)
        TN_TRY(cuda_gemm_backward(device, dx, {&weight, 1, args.width}));
    if (!gradients.bias.data)
        return TN_OK;
    return cuda_sum_columns(
        device, {gradients.bias, chunk.logits, partials, args.rows, args.vocabulary, chunk.stride});
}

/* The partial sums come first; returns the offset of the logits. */
static size_t lay_out(scratch_layout *layout, const cuda_device *device, size_t rows,
                      size_t vocabulary, tn_dtype dtype)
{
    layout->take(cuda_partial_count(device, vocabulary), sizeof(float));
    return layout->take(
        tn_size_product(chunk_rows(device, rows, vocabulary, dtype), stride_for(vocabulary)),
        tn_dtype_size(dtype));
}

static tn_status classify_in_chunks(cuda_device *device, const tn_classifier_args *args,
                                    const tn_classifier_gradients *gradients)
{
    tn_dtype dtype = gradients ? device->activation_type : TN_F32;
    scratch_layout layout;
    size_t logits = lay_out(&layout, device, args->rows, args->vocabulary, dtype);
    void *scratch;
    TN_TRY(cuda_scratch(device, layout.size, &scratch));

    size_t step = chunk_rows(device, args->rows, args->vocabulary, dtype);
    for (size_t first = 0; first < args->rows; first += step) {
        logit_chunk chunk = {*args, (char *)scratch + logits, dtype, stride_for(args->vocabulary),
                             gradients ? gradients->scale : nullptr};
        chunk.args.rows = tn_min(step, args->rows - first);
        chunk.args.x = advance(args->x, first * args->width, device->activation_type);
        chunk.args.targets += first;
        chunk.args.losses += first;
        chunk.args.best = args->best ? args->best + first : nullptr;
        if (gradients && gradients->row_weights)
            chunk.row_weights = gradients->row_weights + first;
        TN_TRY(compute_logits(device, chunk));
        TN_TRY(launch_cross_entropy(device, chunk));
        if (!gradients)
            continue;
        tn_classifier_gradients of_chunk = *gradients;
        of_chunk.x = advance(gradients->x, first * args->width, dtype);
        of_chunk.weight.accumulate |= first > 0;
        of_chunk.bias.accumulate |= first > 0;
        TN_TRY(chunk_backward(device, chunk, of_chunk, (float *)scratch));
    }
    return TN_OK;
}

tn_status cuda_classifier(tn_device *base, const tn_classifier_args *args,
                          const tn_classifier_gradients *gradients)
{
    cuda_device *device = cuda_of(base);
    if (cuda_suits_narrow(device, args, gradients))
        TN_TRY(cuda_classify_narrow(device, args, gradients));
    else
        TN_TRY(classify_in_chunks(device, args, gradients));
    return args->total ? cuda_sum(device, args->total, args->losses, args->rows) : TN_OK;
}

size_t cuda_classifier_scratch(const cuda_device *device, const tn_workload *workload)
{
    size_t vocabulary = tn_max(workload->vocabulary, 1);
    scratch_layout scoring, training;
    lay_out(&scoring, device, workload->rows, vocabulary, TN_F32);
    lay_out(&training, device, workload->rows, vocabulary, device->activation_type);
    return tn_max(tn_max(scoring.size, training.size), cuda_narrow_scratch(device, workload));
}
