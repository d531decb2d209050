/* GEMM, by cuBLASLt.
 *
 * Its matrices are column-major, and a row-major matrix read that way is its own transpose. So it
 * is asked for out^T = right^T left^T: its A is our right operand, and its B our left.
 *
 * A GEMM's algorithm is the heuristic's first safe choice, never the winner of a timing, so that
 * every run computes the same bits. */
#include "gemm.cuh"

#include "items.cuh"
#include "log.cuh"

#include <cublasLt.h>
#include <stdio.h>
#include <string.h>

constexpr size_t WORKSPACE_BYTES = 32 << 20; /* what NVIDIA advises for Hopper */
constexpr size_t ROUNDED_BIAS_LIMIT = 1 << 19;
constexpr size_t PLAN_COUNT = 1021;
constexpr int CANDIDATE_COUNT = 8;

/* All that the choice of an algorithm depends on. */
struct plan_key {
    uint64_t fields[19];
};

struct plan {
    plan_key key;
    bool possible;
    cublasLtMatmulAlgo_t algorithm;
};

struct cuda_gemm_state {
    cublasLtHandle_t library;
    void *workspace;
    void *rounded_bias;     /* [ROUNDED_BIAS_LIMIT] bf16 */
    plan plans[PLAN_COUNT]; /* by the key's hash; a collision evicts the older plan */
};

/* One GEMM's cuBLASLt descriptors. */
struct descriptors {
    cublasLtMatmulDesc_t operation = nullptr;
    cublasLtMatrixLayout_t a = nullptr, b = nullptr, out = nullptr;
    cublasLtMatmulPreference_t preference = nullptr;

    ~descriptors()
    {
        for (cublasLtMatrixLayout_t layout : {a, b, out})
            if (layout)
                cublasLtMatrixLayoutDestroy(layout);
        if (operation)
            cublasLtMatmulDescDestroy(operation);
        if (preference)
            cublasLtMatmulPreferenceDestroy(preference);
    }
};

static tn_status check(cuda_device *device, cublasStatus_t status)
{
    if (status == CUBLAS_STATUS_SUCCESS)
        return TN_OK;
    (void)cudaGetLastError();
    return cuda_fail(device,
                     status == CUBLAS_STATUS_ALLOC_FAILED ? TN_ERROR_MEMORY : TN_ERROR_DEVICE,
                     "cuda:%d: cuBLASLt: %s", device->index, cublasLtGetStatusString(status));
}

#define LIBRARY_TRY(call) TN_TRY(check(device, call))

tn_status cuda_open_gemm(cuda_device *device)
{
    TN_TRY(cuda_new(device, &device->gemm));
    cuda_gemm_state *gemm = device->gemm;
    LIBRARY_TRY(cublasLtCreate(&gemm->library));
    TN_TRY(cuda_allocate(device, WORKSPACE_BYTES, &gemm->workspace));
    return cuda_allocate(device, ROUNDED_BIAS_LIMIT * sizeof(bf16), &gemm->rounded_bias);
}

void cuda_close_gemm(cuda_device *device)
{
    cuda_gemm_state *gemm = device->gemm;
    if (!gemm)
        return;
    if (gemm->library)
        cublasLtDestroy(gemm->library);
    (void)cudaFree(gemm->workspace);
    (void)cudaFree(gemm->rounded_bias);
    delete gemm;
}

/* No kernel wants more than 16 bytes, and to claim more would let the choice of algorithm, and so
 * the rounding, depend on where a buffer happened to lie. */
static uint32_t alignment(const void *address)
{
    uintptr_t bits = (uintptr_t)address | 16;
    return (uint32_t)(bits & -bits);
}

static const void *addend_or_out(const cuda_gemm_args &args)
{
    return args.addend ? args.addend : args.out;
}

static cublasStatus_t create_layout(cublasLtMatrixLayout_t *layout, tn_dtype dtype,
                                    cuda_operand matrix, size_t rows, size_t columns)
{
    return cublasLtMatrixLayoutCreate(layout, dtype == TN_F32 ? CUDA_R_32F : CUDA_R_16BF,
                                      matrix.transposed ? rows : columns,
                                      matrix.transposed ? columns : rows, (int64_t)matrix.stride);
}

template <typename T>
static cublasStatus_t set(descriptors *described, cublasLtMatmulDescAttributes_t name, T value)
{
    return cublasLtMatmulDescSetAttribute(described->operation, name, &value, sizeof value);
}

template <typename T>
static cublasStatus_t prefer(descriptors *described, cublasLtMatmulPreferenceAttributes_t name,
                             T value)
{
    return cublasLtMatmulPreferenceSetAttribute(described->preference, name, &value, sizeof value);
}

static tn_status describe_batch(cuda_device *device, cublasLtMatrixLayout_t layout, int32_t count,
                                int64_t stride)
{
    LIBRARY_TRY(cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &count,
                                                 sizeof count));
    return check(device,
                 cublasLtMatrixLayoutSetAttribute(
                     layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &stride, sizeof stride));
}

static int32_t operation_on(cuda_operand matrix)
{
    return matrix.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
}

/* CUBLAS_COMPUTE_32F on fp32 operands is true fp32: TF32 is a compute type of its own. */
static tn_status describe(cuda_device *device, const cuda_gemm_args &args, const void *bias,
                          descriptors *described)
{
    tn_dtype operand_type = device->activation_type;
    LIBRARY_TRY(create_layout(&described->a, operand_type, args.right, args.depth, args.columns));
    LIBRARY_TRY(create_layout(&described->b, operand_type, args.left, args.rows, args.depth));
    LIBRARY_TRY(create_layout(&described->out, args.out_type, as_is(args.out, args.out_stride),
                              args.rows, args.columns));
    if (args.batch > 1) {
        TN_TRY(describe_batch(device, described->a, args.batch, args.right.batch_stride));
        TN_TRY(describe_batch(device, described->b, args.batch, args.left.batch_stride));
        TN_TRY(describe_batch(device, described->out, args.batch, args.out_batch_stride));
    }
    LIBRARY_TRY(cublasLtMatmulDescCreate(&described->operation, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    LIBRARY_TRY(set(described, CUBLASLT_MATMUL_DESC_TRANSA, operation_on(args.right)));
    LIBRARY_TRY(set(described, CUBLASLT_MATMUL_DESC_TRANSB, operation_on(args.left)));
    if (bias) {
        LIBRARY_TRY(
            set(described, CUBLASLT_MATMUL_DESC_EPILOGUE, (uint32_t)CUBLASLT_EPILOGUE_BIAS));
        LIBRARY_TRY(set(described, CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias));
    }
    return TN_OK;
}

static tn_status set_preferences(cuda_device *device, const cuda_gemm_args &args,
                                 descriptors *described)
{
    LIBRARY_TRY(cublasLtMatmulPreferenceCreate(&described->preference));
    LIBRARY_TRY(
        prefer(described, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, (uint64_t)WORKSPACE_BYTES));
    LIBRARY_TRY(
        prefer(described, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment(args.right.data)));
    LIBRARY_TRY(
        prefer(described, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment(args.left.data)));
    LIBRARY_TRY(prefer(described, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES,
                       alignment(addend_or_out(args))));
    LIBRARY_TRY(prefer(described, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment(args.out)));
    return TN_OK;
}

/* Each attribute that is read here has 32 bits. */
static cublasStatus_t read_config(const cublasLtMatmulAlgo_t &algorithm,
                                  cublasLtMatmulAlgoConfigAttributes_t name, int32_t *value)
{
    size_t written;
    return cublasLtMatmulAlgoConfigGetAttribute(&algorithm, name, value, sizeof *value, &written);
}

/* Takes the best candidate whose split-K count divides K. With any other, some releases of cuBLASLt
 * silently drop the tail of K on Hopper. */
static tn_status ask_heuristic(cuda_device *device, size_t depth, descriptors *described,
                               uint32_t reduction_schemes, plan *chosen)
{
    LIBRARY_TRY(prefer(described, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, reduction_schemes));
    cublasLtMatmulHeuristicResult_t candidates[CANDIDATE_COUNT] = {};
    int count = 0;
    cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
        device->gemm->library, described->operation, described->a, described->b, described->out,
        described->out, described->preference, CANDIDATE_COUNT, candidates, &count);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED)
        return TN_OK;
    LIBRARY_TRY(status);
    for (int i = 0; i < count && !chosen->possible; i++) {
        if (candidates[i].state != CUBLAS_STATUS_SUCCESS)
            continue;
        int32_t splits = 0;
        LIBRARY_TRY(read_config(candidates[i].algo, CUBLASLT_ALGO_CONFIG_SPLITK_NUM, &splits));
        chosen->possible = splits == 0 || (int64_t)depth % splits == 0;
        if (!chosen->possible)
            cuda_log_fallback("split-K %d is passed over, since it does not divide K=%zu", splits,
                              depth);
        chosen->algorithm = candidates[i].algo;
    }
    return TN_OK;
}

/* Split-K must keep its partial sums in fp32, and add them in a second pass. If no such candidate
 * is safe, the heuristic is asked again without split-K. */
static tn_status choose_algorithm(cuda_device *device, const cuda_gemm_args &args,
                                  descriptors *described, plan *chosen)
{
    TN_TRY(set_preferences(device, args, described));
    for (uint32_t schemes :
         {CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE, CUBLASLT_REDUCTION_SCHEME_NONE})
        if (!chosen->possible)
            TN_TRY(ask_heuristic(device, args.depth, described, schemes, chosen));

    /* The heuristic is not told that the addend lies elsewhere, which some algorithms forbid. */
    if (chosen->possible && addend_or_out(args) != args.out) {
        int32_t allowed = 0;
        size_t written;
        LIBRARY_TRY(cublasLtMatmulAlgoCapGetAttribute(&chosen->algorithm,
                                                      CUBLASLT_ALGO_CAP_OUT_OF_PLACE_RESULT_SUPPORT,
                                                      &allowed, sizeof allowed, &written));
        chosen->possible = allowed != 0;
    }
    return TN_OK;
}

static void log_plan(const cuda_device *device, const cuda_gemm_args &args, const void *bias,
                     const plan &chosen)
{
    char problem[160];
    snprintf(problem, sizeof problem, "M=%zu N=%zu K=%zu %c%c %s to %s%s%s", args.rows,
             args.columns, args.depth, args.left.transposed ? 'T' : 'N',
             args.right.transposed ? 'T' : 'N', device->activation_type == TN_F32 ? "fp32" : "bf16",
             args.out_type == TN_F32 ? "fp32" : "bf16", bias ? " +bias" : "",
             args.addend ? " +addend" : "");
    int32_t id = -1, tile = -1, stages = -1, splits = -1;
    (void)read_config(chosen.algorithm, CUBLASLT_ALGO_CONFIG_ID, &id);
    (void)read_config(chosen.algorithm, CUBLASLT_ALGO_CONFIG_TILE_ID, &tile);
    (void)read_config(chosen.algorithm, CUBLASLT_ALGO_CONFIG_STAGES_ID, &stages);
    (void)read_config(chosen.algorithm, CUBLASLT_ALGO_CONFIG_SPLITK_NUM, &splits);
    cuda_log("gemm", "%s: algorithm %d, tile %d, stages %d, split-K %d", problem, id, tile, stages,
             splits);

    size_t strides = args.left.stride | args.right.stride | args.out_stride;
    uint32_t starts = alignment(args.left.data) | alignment(args.right.data) | alignment(args.out);
    if (device->activation_type == TN_BF16 && (strides % PACK != 0 || starts != 16))
        cuda_log_fallback("GEMM %s: its rows are not aligned to 16 bytes", problem);
}

static plan_key key_of(const cuda_gemm_args &args, const void *bias)
{
    return {{args.rows, args.columns, args.depth, args.left.stride, args.left.transposed,
             alignment(args.left.data), args.right.stride, args.right.transposed,
             alignment(args.right.data), args.out_stride, (uint64_t)args.out_type,
             alignment(args.out), alignment(addend_or_out(args)), addend_or_out(args) == args.out,
             bias ? alignment(bias) : 0, args.batch, args.left.batch_stride,
             args.right.batch_stride, args.out_batch_stride}};
}

static plan *slot_of(cuda_gemm_state *gemm, const plan_key &key)
{
    uint64_t hash = 0;
    for (uint64_t field : key.fields)
        hash = hash * 1000003 + field;
    return &gemm->plans[hash % PLAN_COUNT];
}

/* Runs the GEMM with `bias`, which has out's type, instead of args.bias. If cuBLASLt has no
 * algorithm for it, nothing runs and *done is false. */
static tn_status try_gemm(cuda_device *device, const cuda_gemm_args &args, const void *bias,
                          bool *done)
{
    cuda_gemm_state *gemm = device->gemm;
    descriptors described;
    TN_TRY(describe(device, args, bias, &described));
    plan chosen = {.key = key_of(args, bias)};
    plan *known = slot_of(gemm, chosen.key);
    if (memcmp(&known->key, &chosen.key, sizeof chosen.key) != 0) {
        TN_TRY(choose_algorithm(device, args, &described, &chosen));
        *known = chosen;
        if (chosen.possible && cuda_is_logging())
            log_plan(device, args, bias, chosen);
    }

    const float beta = args.addend ? 1 : 0;
    cublasStatus_t status = CUBLAS_STATUS_NOT_SUPPORTED;
    if (known->possible)
        status = cublasLtMatmul(
            gemm->library, described.operation, &args.scale, args.right.data, described.a,
            args.left.data, described.b, &beta, addend_or_out(args), described.out, args.out,
            described.out, &known->algorithm, gemm->workspace, WORKSPACE_BYTES, device->stream);
    *done = status != CUBLAS_STATUS_NOT_SUPPORTED;
    return *done ? check(device, status) : TN_OK;
}

static __global__ void round_bias(bf16 *rounded, const float *bias, size_t count)
{
    if (this_item() < count)
        store(rounded + this_item(), bias[this_item()]);
}

static tn_status try_fused(cuda_device *device, const cuda_gemm_args &args, bool *done)
{
    if (!args.bias || args.out_type == TN_F32)
        return try_gemm(device, args, args.bias, done);
    if (args.columns > ROUNDED_BIAS_LIMIT)
        return TN_OK;
    bf16 *rounded = (bf16 *)device->gemm->rounded_bias;
    CUDA_TRY(device,
             launch_items(device, round_bias, args.columns, rounded, args.bias, args.columns));
    return try_gemm(device, args, rounded, done);
}

/* out = bias + addend */
template <typename T>
static __global__ void initialize_output(cuda_gemm_args args)
{
    cell at = this_cell<1>(args.columns);
    if (at.row >= args.rows)
        return;
    size_t offset = at.row * args.out_stride + at.column;
    float sum = args.bias ? args.bias[at.column] : 0;
    if (args.addend)
        sum += to_float(((const T *)args.addend)[offset]);
    store((T *)args.out + offset, sum);
}

static tn_status one_by_one(cuda_device *device, const cuda_gemm_args &args)
{
    cuda_log_fallback("GEMM M=%zu N=%zu K=%zu: cuBLASLt refused a batch of %zu", args.rows,
                      args.columns, args.depth, args.batch);
    for (size_t i = 0; i < args.batch; i++) {
        cuda_gemm_args one = args;
        one.batch = 1;
        one.out = advance(args.out, i * args.out_batch_stride, args.out_type);
        for (cuda_operand *operand : {&one.left, &one.right})
            operand->data =
                advance(operand->data, i * operand->batch_stride, device->activation_type);
        TN_TRY(cuda_gemm(device, one));
    }
    return TN_OK;
}

tn_status cuda_gemm(cuda_device *device, const cuda_gemm_args &args)
{
    bool done = false;
    TN_TRY(try_fused(device, args, &done));
    if (done)
        return TN_OK;
    if (args.batch > 1)
        return one_by_one(device, args);

    /* The fallback is a plain GEMM that accumulates in place. */
    cuda_log_fallback("GEMM M=%zu N=%zu K=%zu: cuBLASLt refused the epilogue", args.rows,
                      args.columns, args.depth);
    CUDA_TRY(device, launch_items(device,
                                  args.out_type == TN_F32 ? &initialize_output<float>
                                                          : &initialize_output<bf16>,
                                  args.rows * args.columns, args));
    cuda_gemm_args plain = args;
    plain.addend = args.out;
    TN_TRY(try_gemm(device, plain, nullptr, &done));
    if (!done)
        return cuda_fail(device, TN_ERROR_UNSUPPORTED,
                         "cuda:%d: cuBLASLt has no algorithm for a GEMM of %zu x %zu by %zu x %zu",
                         device->index, args.rows, args.depth, args.depth, args.columns);
    return TN_OK;
}
