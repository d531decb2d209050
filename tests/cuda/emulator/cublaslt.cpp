/* cuBLASLt: its descriptors, its heuristic, and the rules that its header and manual lay down.
 *
 * An algorithm here is the most demanding one that the caller's preferences allow. It fits only the
 * problem that it was chosen for, needs all the promised alignment, and asks for workspace.
 * For a large K only split-K algorithms are offered, unless the caller forbids them. They drop the
 * tail of a K that their count does not divide, as some releases of the real library do. */
#include "cublaslt.h"

#include <algorithm>
#include <cstring>
#include <string_view>
#include <vector>

using namespace emulator;

struct cublasLtContext {
};

namespace
{

struct Algorithm {
    uint64_t problem; /* its fingerprint */
    uint64_t workspace_bytes;
    uint32_t alignments[4], bias_alignment;
    int32_t splits; /* of K */
};

} // namespace

/* The toolkit's opaque structs are only storage, which a caller may provide. */
template <typename Contents, typename Opaque>
static Contents &inside(const Opaque *opaque)
{
    static_assert(sizeof(Contents) <= sizeof(Opaque));
    EMULATOR_REQUIRE(opaque, "a cuBLASLt descriptor is null");
    return *reinterpret_cast<Contents *>(const_cast<Opaque *>(opaque));
}

template <typename T>
static cublasStatus_t set(T &member, int attribute, const void *value, size_t bytes)
{
    if (bytes != sizeof member)
        fail("cuBLASLt attribute %d has %zu bytes, not %zu", attribute, sizeof member, bytes);
    memcpy(&member, value, bytes);
    return CUBLAS_STATUS_SUCCESS;
}

const char *cublasLtGetStatusString(cublasStatus_t status)
{
    return status == CUBLAS_STATUS_NOT_SUPPORTED ? "the requested functionality is not supported"
                                                 : "the library was not initialized";
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t *handle)
{
    require_no_capture("cublasLtCreate");
    if (settings.absence)
        return CUBLAS_STATUS_NOT_INITIALIZED;
    *handle = new cublasLtContext;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle)
{
    delete handle;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutInit_internal(cublasLtMatrixLayout_t layout, size_t,
                                                 cudaDataType type, uint64_t rows, uint64_t columns,
                                                 int64_t stride)
{
    EMULATOR_REQUIRE(type == CUDA_R_32F || type == CUDA_R_16BF, "type %d is not emulated", type);
    if (rows == 0 || columns == 0 || rows > INT32_MAX || columns > INT32_MAX)
        fail("a matrix of %lu x %lu is empty or too large", rows, columns);
    inside<Layout>(layout) = {type, int64_t(rows), int64_t(columns), stride};
    EMULATOR_REQUIRE(stride >= int64_t(rows), "a leading dimension of %ld is under %lu rows",
                     stride, rows);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t opaque,
                                                cublasLtMatrixLayoutAttribute_t attribute,
                                                const void *value, size_t bytes)
{
    Layout &layout = inside<Layout>(opaque);
    if (attribute == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET)
        return set(layout.batch_stride, attribute, value, bytes);
    EMULATOR_REQUIRE(attribute == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
                     "layout attribute %d is not emulated; stay column-major and swap the operands",
                     attribute);
    int32_t count;
    cublasStatus_t status = set(count, attribute, value, bytes);
    layout.batch = count;
    return status;
}

cublasStatus_t cublasLtMatmulDescInit_internal(cublasLtMatmulDesc_t description, size_t,
                                               cublasComputeType_t compute, cudaDataType_t scale)
{
    EMULATOR_REQUIRE(compute == CUBLAS_COMPUTE_32F && scale == CUDA_R_32F,
                     "GEMMs must be summed and scaled in fp32");
    inside<Operation>(description) = {};
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t description,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void *value, size_t bytes)
{
    Operation &operation = inside<Operation>(description);
    switch (attribute) {
    case CUBLASLT_MATMUL_DESC_TRANSA:
        return set(operation.transpose_a, attribute, value, bytes);
    case CUBLASLT_MATMUL_DESC_TRANSB:
        return set(operation.transpose_b, attribute, value, bytes);
    case CUBLASLT_MATMUL_DESC_EPILOGUE:
        return set(operation.epilogue, attribute, value, bytes);
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER:
        return set(operation.bias, attribute, value, bytes);
    case CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE:
        return set(operation.bias_type, attribute, value, bytes);
    default:
        fail("matmul attribute %d is not emulated", attribute);
    }
}

cublasStatus_t cublasLtMatmulPreferenceInit_internal(cublasLtMatmulPreference_t preference, size_t)
{
    inside<Preference>(preference) = {};
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t opaque,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void *value, size_t bytes)
{
    Preference &preference = inside<Preference>(opaque);
    int matrix = attribute - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES;
    if (matrix >= 0 && matrix < 4)
        return set(preference.alignments[matrix], attribute, value, bytes);
    if (attribute == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES)
        return set(preference.workspace_bytes, attribute, value, bytes);
    if (attribute == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK)
        return set(preference.reduction_schemes, attribute, value, bytes);
    fail("preference %d is not emulated", attribute);
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *layout, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t stride)
{
    *layout = new cublasLtMatrixLayoutOpaque_t;
    return cublasLtMatrixLayoutInit(*layout, type, rows, columns, stride);
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *description,
                                        cublasComputeType_t compute, cudaDataType_t scale)
{
    *description = new cublasLtMatmulDescOpaque_t;
    return cublasLtMatmulDescInit(*description, compute, scale);
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *preference)
{
    *preference = new cublasLtMatmulPreferenceOpaque_t;
    return cublasLtMatmulPreferenceInit(*preference);
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout)
{
    delete layout;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t description)
{
    delete description;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference)
{
    delete preference;
    return CUBLAS_STATUS_SUCCESS;
}

static bool same_shape(const Layout &a, const Layout &b)
{
    return a.type == b.type && a.rows == b.rows && a.columns == b.columns;
}

static void check_epilogue(const Problem &problem)
{
    const Operation &operation = problem.operation;
    if (operation.epilogue == CUBLASLT_EPILOGUE_DEFAULT)
        return;
    EMULATOR_REQUIRE(problem.has_bias(), "epilogue %u is not emulated", operation.epilogue);
    EMULATOR_REQUIRE(operation.bias, "the bias pointer is not set");
    EMULATOR_REQUIRE(operation.bias_type == -1 || operation.bias_type == problem.d.type,
                     "the bias must have D's type");
}

/* The manual makes a batch's count the same in all four layouts. Its results must not overlap. */
static void check_batch(const Problem &problem)
{
    const Layout &d = problem.d;
    for (const Layout &layout : {problem.a, problem.b, problem.c})
        EMULATOR_REQUIRE(layout.batch == d.batch && d.batch > 0, "the batch counts do not agree");
    EMULATOR_REQUIRE(d.batch == 1 || d.batch_stride >= d.columns * d.stride,
                     "the results of a batch overlap");
}

static Problem checked_problem(cublasLtHandle_t handle, cublasLtMatmulDesc_t description,
                               cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                               cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d)
{
    EMULATOR_REQUIRE(handle, "the cuBLASLt handle is null");
    Problem problem = {inside<Operation>(description), inside<Layout>(a), inside<Layout>(b),
                       inside<Layout>(c), inside<Layout>(d)};
    bool transpose_a = problem.operation.transpose_a, transpose_b = problem.operation.transpose_b;
    if ((transpose_a ? problem.a.columns : problem.a.rows) != problem.d.rows ||
        (transpose_b ? problem.b.rows : problem.b.columns) != problem.d.columns ||
        (transpose_b ? problem.b.columns : problem.b.rows) != problem.depth())
        fail("the shapes of a GEMM do not agree");
    EMULATOR_REQUIRE(same_shape(problem.c, problem.d), "C and D differ in shape or type");
    if (problem.a.type != problem.b.type ||
        (problem.d.type != problem.a.type && problem.d.type != CUDA_R_32F))
        fail("A and B must have one type, and D theirs or fp32");
    check_epilogue(problem);
    check_batch(problem);
    return problem;
}

/* Of everything but the bias's address. */
static uint64_t fingerprint(Problem problem)
{
    static_assert(std::has_unique_object_representations_v<Problem>);
    problem.operation.bias = nullptr;
    return std::hash<std::string_view>{}({reinterpret_cast<char *>(&problem), sizeof problem});
}

/* The heuristic reads alignment off the bias pointer. No access is wider than 16. */
static uint32_t alignment_of(const void *pointer)
{
    return 1u << __builtin_ctzl(reinterpret_cast<uintptr_t>(pointer) | 16);
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle,
                                              cublasLtMatmulDesc_t description,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t opaque, int wanted,
                                              cublasLtMatmulHeuristicResult_t results[], int *found)
{
    Problem problem = checked_problem(handle, description, a, b, c, d);
    const Preference &preference = inside<Preference>(opaque);
    EMULATOR_REQUIRE(wanted > 0, "the heuristic was asked for no algorithm");
    *found = 0;
    if (!settings.epilogues && (problem.has_bias() || problem.d.batch > 1)) {
        /* The library says so in both ways. */
        static bool with_error;
        with_error = !with_error;
        return with_error ? CUBLAS_STATUS_NOT_SUPPORTED : CUBLAS_STATUS_SUCCESS;
    }

    bool split_k = problem.depth() >= 64 && preference.reduction_schemes != 0;
    std::vector<int32_t> splits = split_k ? std::vector{8, 3} : std::vector{1};
    *found = std::min(wanted, int(splits.size()));
    for (int i = 0; i < *found; i++) {
        results[i] = {};
        results[i].workspaceSize = preference.workspace_bytes;
        Algorithm &algorithm = inside<Algorithm>(&results[i].algo);
        algorithm.problem = fingerprint(problem);
        algorithm.workspace_bytes = preference.workspace_bytes;
        std::copy_n(preference.alignments, 4, algorithm.alignments);
        algorithm.bias_alignment = alignment_of(problem.operation.bias);
        algorithm.splits = splits[i];
    }
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulAlgoConfigGetAttribute(const cublasLtMatmulAlgo_t *opaque,
                                                    cublasLtMatmulAlgoConfigAttributes_t attribute,
                                                    void *value, size_t bytes, size_t *written)
{
    bool is_splits = attribute == CUBLASLT_ALGO_CONFIG_SPLITK_NUM;
    EMULATOR_REQUIRE(is_splits || attribute == CUBLASLT_ALGO_CONFIG_ID ||
                         attribute == CUBLASLT_ALGO_CONFIG_TILE_ID ||
                         attribute == CUBLASLT_ALGO_CONFIG_STAGES_ID,
                     "algorithm attribute %d is not emulated", attribute);
    int32_t number = is_splits ? inside<Algorithm>(opaque).splits : 0;
    *written = sizeof number;
    return set(*static_cast<int32_t *>(value), attribute, &number, bytes);
}

cublasStatus_t cublasLtMatmulAlgoCapGetAttribute(const cublasLtMatmulAlgo_t *,
                                                 cublasLtMatmulAlgoCapAttributes_t attribute,
                                                 void *value, size_t bytes, size_t *written)
{
    EMULATOR_REQUIRE(attribute == CUBLASLT_ALGO_CAP_OUT_OF_PLACE_RESULT_SUPPORT,
                     "capability %d is not emulated", attribute);
    int32_t supported = settings.epilogues;
    *written = sizeof supported;
    return set(*static_cast<int32_t *>(value), attribute, &supported, bytes);
}

static void check_matrix(const char *name, const void *data, const Layout &layout, size_t alignment)
{
    require_device_range(data, layout.bytes(), name);
    if (!is_aligned(data, std::max(alignment, layout.element_bytes())) ||
        (layout.batch > 1 && layout.batch_stride * layout.element_bytes() % alignment != 0))
        fail("%s is misaligned: the heuristic counted on %zu bytes", name, alignment);
}

/* Blocks of two matrices with one stride could interleave, but ours never do. */
static bool overlap(const void *a, const Layout &a_layout, const void *b, const Layout &b_layout)
{
    const char *first = static_cast<const char *>(a), *second = static_cast<const char *>(b);
    return first < second + b_layout.bytes() && second < first + a_layout.bytes();
}

static void check_operands(const Problem &problem, const Operands &operands,
                           const Algorithm &algorithm)
{
    const Operation &operation = problem.operation;
    check_matrix("cuBLASLt's A", operands.a, problem.a, algorithm.alignments[0]);
    check_matrix("cuBLASLt's B", operands.b, problem.b, algorithm.alignments[1]);
    if (operands.c || operands.beta != 0)
        check_matrix("cuBLASLt's C", operands.c, problem.c, algorithm.alignments[2]);
    check_matrix("cuBLASLt's D", operands.d, problem.d, algorithm.alignments[3]);
    if (problem.has_bias())
        check_matrix("cuBLASLt's bias", operation.bias, problem.bias(), algorithm.bias_alignment);

    bool in_place = operands.c == operands.d && problem.c.stride == problem.d.stride;
    EMULATOR_REQUIRE(in_place || settings.epilogues, "the algorithm needs C to be D");
    if (overlap(operands.d, problem.d, operands.a, problem.a) ||
        overlap(operands.d, problem.d, operands.b, problem.b) ||
        (operands.c && !in_place && overlap(operands.d, problem.d, operands.c, problem.c)))
        fail("cuBLASLt's D overlaps an input");
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t description,
                              const void *alpha, const void *a, cublasLtMatrixLayout_t a_layout,
                              const void *b, cublasLtMatrixLayout_t b_layout, const void *beta,
                              const void *c, cublasLtMatrixLayout_t c_layout, void *d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t *opaque,
                              void *workspace, size_t workspace_bytes, cudaStream_t stream)
{
    Problem problem = checked_problem(handle, description, a_layout, b_layout, c_layout, d_layout);
    Algorithm algorithm = inside<Algorithm>(opaque);
    EMULATOR_REQUIRE(algorithm.problem == fingerprint(problem),
                     "the algorithm was chosen for another GEMM");
    EMULATOR_REQUIRE(workspace_bytes >= algorithm.workspace_bytes, "the workspace is too small");
    EMULATOR_REQUIRE(is_aligned(workspace, 256), "the workspace is misaligned");

    /* The scalars are on the host, so a graph keeps their values. */
    Operands operands = {
        *static_cast<const float *>(alpha), *static_cast<const float *>(beta), a, b, c, d};
    enqueue(stream, "cublasLtMatmul", [=] {
        counts.gemms++;
        check_operands(problem, operands, algorithm);
        if (workspace_bytes) {
            require_device_range(workspace, workspace_bytes, "cuBLASLt's workspace");
            memset(workspace, poison, std::min<size_t>(workspace_bytes, 4096));
        }
        compute_gemm(problem, operands, algorithm.splits);
    });
    return CUBLAS_STATUS_SUCCESS;
}
