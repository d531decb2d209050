/* What the stand-in for cuBLASLt keeps in its descriptors, and the product that they describe. */
#ifndef EMULATOR_CUBLASLT_H
#define EMULATOR_CUBLASLT_H

#include "emulator.h"

#include <cublasLt.h>

namespace emulator
{

/* Always column-major: cuBLASLt's fused epilogues do not work in row order. */
struct Layout {
    int64_t type, rows, columns, stride;

    size_t element_bytes() const
    {
        return type == CUDA_R_32F ? 4 : 2;
    }

    size_t bytes() const
    {
        return ((columns - 1) * stride + rows) * element_bytes();
    }
};

/* Each member has the type that the toolkit's header gives its attribute. */
struct Operation {
    int32_t transpose_a = CUBLAS_OP_N, transpose_b = CUBLAS_OP_N;
    uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
    int32_t bias_type = -1;
    void *bias = nullptr, *auxiliary = nullptr;
    int64_t auxiliary_stride = 0;
};

struct Preference {
    uint64_t workspace_bytes = 0;
    uint32_t alignments[4] = {256, 256, 256, 256}; /* of A, B, C and D */
    uint32_t reduction_schemes = CUBLASLT_REDUCTION_SCHEME_MASK;
};

/* The epilogues are sums of these bits. */
enum : uint32_t {
    epilogue_relu = CUBLASLT_EPILOGUE_RELU,
    epilogue_bias = CUBLASLT_EPILOGUE_BIAS,
    epilogue_gelu = CUBLASLT_EPILOGUE_GELU,
    epilogue_auxiliary = CUBLASLT_EPILOGUE_GELU_AUX - CUBLASLT_EPILOGUE_GELU,
    epilogue_gelu_gradient = CUBLASLT_EPILOGUE_DGELU - epilogue_auxiliary,
    epilogue_sum_d = CUBLASLT_EPILOGUE_DGELU_BGRAD - CUBLASLT_EPILOGUE_DGELU,
    epilogue_sum_a = CUBLASLT_EPILOGUE_BGRADA,
    epilogue_sum_b = CUBLASLT_EPILOGUE_BGRADB,
    epilogue_uses_bias = epilogue_bias | epilogue_sum_d | epilogue_sum_a | epilogue_sum_b,
};

/*     D[m, n] = epilogue(alpha op(A)[m, k] op(B)[k, n] + beta C[m, n]) */
struct Problem {
    Operation operation;
    Layout a, b, c, d;

    int64_t depth() const
    {
        return operation.transpose_a ? a.rows : a.columns;
    }

    Layout bias() const
    {
        int64_t length = operation.epilogue & epilogue_sum_b ? d.columns : d.rows;
        return {d.type, length, 1, length};
    }

    Layout auxiliary() const
    {
        return {d.type, d.rows, d.columns, operation.auxiliary_stride};
    }
};

struct Operands {
    float alpha, beta;
    const void *a, *b, *c;
    void *d;
};

/* product.cpp */
void compute_product(const Problem &problem, const Operands &operands);

} // namespace emulator

#endif
