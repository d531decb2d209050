/* Matrix products, by cuBLASLt.
 *
 * Its matrices are column-major, and a row-major matrix read that way is its own transpose. So it
 * is asked for out^T = right^T left^T: its A is our right factor, and its B our left.
 *
 * A product's algorithm is the heuristic's first choice, never the winner of a timing, so that
 * every run computes the same bits. */
#include "gemm.cuh"

#include "items.cuh"

#include <cublasLt.h>
#include <string.h>

constexpr size_t WORKSPACE_BYTES = 32 << 20; /* what NVIDIA advises for Hopper */
constexpr size_t ROUNDED_BIAS_LIMIT = 1 << 19;
constexpr size_t PLAN_COUNT = 1021;

/* All that the choice of an algorithm depends on. */
struct plan_key {
    uint64_t fields[15];
};

struct plan {
    plan_key key;
    bool possible;
    cublasLtMatmulAlgo_t algorithm;
};

struct cuda_gemm_plans {
    cublasLtHandle_t library;
    void *workspace;
    void *rounded_bias;     /* [ROUNDED_BIAS_LIMIT] bf16 */
    plan plans[PLAN_COUNT]; /* by the key's hash; a newcomer takes the place over */
};

/* One product in the library's terms. */
struct description {
    cublasLtMatmulDesc_t operation = nullptr;
    cublasLtMatrixLayout_t a = nullptr, b = nullptr, out = nullptr;
    cublasLtMatmulPreference_t preference = nullptr;

    ~description()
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
    TN_TRY(cuda_new(device, &device->products));
    cuda_gemm_plans *products = device->products;
    LIBRARY_TRY(cublasLtCreate(&products->library));
    TN_TRY(cuda_allocate(device, WORKSPACE_BYTES, &products->workspace));
    return cuda_allocate(device, ROUNDED_BIAS_LIMIT * sizeof(bf16), &products->rounded_bias);
}

void cuda_close_gemm(cuda_device *device)
{
    cuda_gemm_plans *products = device->products;
    if (!products)
        return;
    if (products->library)
        cublasLtDestroy(products->library);
    (void)cudaFree(products->workspace);
    (void)cudaFree(products->rounded_bias);
    delete products;
}

/* No kernel wants more than 16 bytes, and to claim more would let the choice of algorithm, and so
 * the rounding, depend on where a buffer happened to lie. */
static uint32_t alignment(const void *address)
{
    uintptr_t bits = (uintptr_t)address | 16;
    return (uint32_t)(bits & -bits);
}

static const void *addend_or_out(const cuda_gemm_args &product)
{
    return product.addend ? product.addend : product.out;
}

static cublasStatus_t lay_out(cublasLtMatrixLayout_t *layout, tn_dtype dtype, cuda_factor matrix,
                              size_t rows, size_t columns)
{
    return cublasLtMatrixLayoutCreate(layout, dtype == TN_F32 ? CUDA_R_32F : CUDA_R_16BF,
                                      matrix.transposed ? rows : columns,
                                      matrix.transposed ? columns : rows, (int64_t)matrix.stride);
}

template <typename T>
static cublasStatus_t set(description *about, cublasLtMatmulDescAttributes_t name, T value)
{
    return cublasLtMatmulDescSetAttribute(about->operation, name, &value, sizeof value);
}

template <typename T>
static cublasStatus_t prefer(description *about, cublasLtMatmulPreferenceAttributes_t name, T value)
{
    return cublasLtMatmulPreferenceSetAttribute(about->preference, name, &value, sizeof value);
}

static int32_t operation_on(cuda_factor matrix)
{
    return matrix.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
}

/* CUBLAS_COMPUTE_32F on fp32 factors is true fp32: TF32 is a compute type of its own. */
static tn_status describe(cuda_device *device, const cuda_gemm_args &product, const void *bias,
                          description *about)
{
    tn_dtype factor_type = device->activation_type;
    LIBRARY_TRY(lay_out(&about->a, factor_type, product.right, product.depth, product.columns));
    LIBRARY_TRY(lay_out(&about->b, factor_type, product.left, product.rows, product.depth));
    LIBRARY_TRY(lay_out(&about->out, product.out_type, as_is(product.out, product.out_stride),
                        product.rows, product.columns));
    LIBRARY_TRY(cublasLtMatmulDescCreate(&about->operation, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    LIBRARY_TRY(set(about, CUBLASLT_MATMUL_DESC_TRANSA, operation_on(product.right)));
    LIBRARY_TRY(set(about, CUBLASLT_MATMUL_DESC_TRANSB, operation_on(product.left)));
    if (bias) {
        LIBRARY_TRY(set(about, CUBLASLT_MATMUL_DESC_EPILOGUE, (uint32_t)CUBLASLT_EPILOGUE_BIAS));
        LIBRARY_TRY(set(about, CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias));
    }
    return TN_OK;
}

/* Where a sum is split among blocks, the parts must be kept in fp32 and added in a second pass. */
static tn_status state_preferences(cuda_device *device, const cuda_gemm_args &product,
                                   description *about)
{
    LIBRARY_TRY(cublasLtMatmulPreferenceCreate(&about->preference));
    LIBRARY_TRY(prefer(about, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, (uint64_t)WORKSPACE_BYTES));
    LIBRARY_TRY(prefer(about, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                       (uint32_t)CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE));
    LIBRARY_TRY(
        prefer(about, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment(product.right.data)));
    LIBRARY_TRY(
        prefer(about, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment(product.left.data)));
    LIBRARY_TRY(prefer(about, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES,
                       alignment(addend_or_out(product))));
    LIBRARY_TRY(prefer(about, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment(product.out)));
    return TN_OK;
}

static tn_status choose(cuda_device *device, const cuda_gemm_args &product, description *about,
                        plan *chosen)
{
    TN_TRY(state_preferences(device, product, about));
    cublasLtMatmulHeuristicResult_t first = {};
    int count = 0;
    cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
        device->products->library, about->operation, about->a, about->b, about->out, about->out,
        about->preference, 1, &first, &count);
    if (status != CUBLAS_STATUS_NOT_SUPPORTED)
        LIBRARY_TRY(status);
    chosen->possible =
        status == CUBLAS_STATUS_SUCCESS && count > 0 && first.state == CUBLAS_STATUS_SUCCESS;
    chosen->algorithm = first.algo;

    /* The heuristic is not told that the addend lies elsewhere, which some algorithms forbid. */
    if (chosen->possible && addend_or_out(product) != product.out) {
        int32_t allowed = 0;
        size_t written;
        LIBRARY_TRY(cublasLtMatmulAlgoCapGetAttribute(&first.algo,
                                                      CUBLASLT_ALGO_CAP_OUT_OF_PLACE_RESULT_SUPPORT,
                                                      &allowed, sizeof allowed, &written));
        chosen->possible = allowed != 0;
    }
    return TN_OK;
}

static plan_key key_of(const cuda_gemm_args &product, const void *bias)
{
    return {{product.rows, product.columns, product.depth, product.left.stride,
             product.left.transposed, alignment(product.left.data), product.right.stride,
             product.right.transposed, alignment(product.right.data), product.out_stride,
             (uint64_t)product.out_type, alignment(product.out), alignment(addend_or_out(product)),
             addend_or_out(product) == product.out, bias ? alignment(bias) : 0}};
}

static plan *place_of(cuda_gemm_plans *products, const plan_key &key)
{
    uint64_t hash = 0;
    for (uint64_t field : key.fields)
        hash = hash * 1000003 + field;
    return &products->plans[hash % PLAN_COUNT];
}

/* The product with `bias`, of out's type, in place of its own. The library may have no algorithm
 * for it; then nothing is done. */
static tn_status attempt(cuda_device *device, const cuda_gemm_args &product, const void *bias,
                         bool *done)
{
    cuda_gemm_plans *products = device->products;
    description about;
    TN_TRY(describe(device, product, bias, &about));
    plan chosen = {.key = key_of(product, bias)};
    plan *known = place_of(products, chosen.key);
    if (memcmp(&known->key, &chosen.key, sizeof chosen.key) != 0) {
        TN_TRY(choose(device, product, &about, &chosen));
        *known = chosen;
    }

    const float one = 1, beta = product.addend ? 1 : 0;
    cublasStatus_t status = CUBLAS_STATUS_NOT_SUPPORTED;
    if (known->possible)
        status = cublasLtMatmul(products->library, about.operation, &one, product.right.data,
                                about.a, product.left.data, about.b, &beta, addend_or_out(product),
                                about.out, product.out, about.out, &known->algorithm,
                                products->workspace, WORKSPACE_BYTES, device->stream);
    *done = status != CUBLAS_STATUS_NOT_SUPPORTED;
    return *done ? check(device, status) : TN_OK;
}

static __global__ void round_bias(bf16 *rounded, const float *bias, size_t count)
{
    if (this_item() < count)
        store(rounded + this_item(), bias[this_item()]);
}

static tn_status attempt_fused(cuda_device *device, const cuda_gemm_args &product, bool *done)
{
    if (!product.bias || product.out_type == TN_F32)
        return attempt(device, product, product.bias, done);
    if (product.columns > ROUNDED_BIAS_LIMIT)
        return TN_OK;
    bf16 *rounded = (bf16 *)device->products->rounded_bias;
    CUDA_TRY(device, launch_items(device, round_bias, product.columns, rounded, product.bias,
                                  product.columns));
    return attempt(device, product, rounded, done);
}

/* out = bias + addend */
template <typename T>
static __global__ void begin_sums(cuda_gemm_args product)
{
    cell at = this_cell<1>(product.columns);
    if (at.row >= product.rows)
        return;
    size_t offset = at.row * product.out_stride + at.column;
    float sum = product.bias ? product.bias[at.column] : 0;
    if (product.addend)
        sum += to_float(((const T *)product.addend)[offset]);
    store((T *)product.out + offset, sum);
}

tn_status cuda_gemm(cuda_device *device, const cuda_gemm_args &product)
{
    bool done = false;
    TN_TRY(attempt_fused(device, product, &done));
    if (done)
        return TN_OK;

    /* What is left is the plain product of BLAS, added to out in place. */
    CUDA_TRY(device,
             launch_items(device,
                          product.out_type == TN_F32 ? &begin_sums<float> : &begin_sums<bf16>,
                          product.rows * product.columns, product));
    cuda_gemm_args plain = product;
    plain.addend = product.out;
    TN_TRY(attempt(device, plain, nullptr, &done));
    if (!done)
        return cuda_fail(
            device, TN_ERROR_UNSUPPORTED,
            "cuda:%d: cuBLASLt has no algorithm for a product of %zu x %zu by %zu x %zu",
            device->index, product.rows, product.depth, product.depth, product.columns);
    return TN_OK;
}
