/* What the stand-in for cuBLASLt keeps in its descriptors, and the GEMM that they describe. */
#ifndef EMULATOR_CUBLASLT_H
#define EMULATOR_CUBLASLT_H

#include "emulator.h"

#include <cublasLt.h>

namespace emulator
{

/* Always column-major: cuBLASLt's fused epilogues do not work in row order. */
struct Layout {
    int64_t type, rows, columns, stride;
    int64_t batch = 1, batch_stride = 0;

    size_t element_bytes() const
    {
        return type == CUDA_R_32F ? 4 : 2;
    }

    size_t bytes() const
    {
        return ((batch - 1) * batch_stride + (columns - 1) * stride + rows) * element_bytes();
    }
};

/* Each member has the type that the toolkit's header gives its attribute. */
struct Operation {
    int32_t transpose_a = CUBLAS_OP_N, transpose_b = CUBLAS_OP_N;
    uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
    int32_t bias_type = -1;
    void *bias = nullptr;
};

struct Preference {
    uint64_t workspace_bytes = 0;
    uint32_t alignments[4] = {256, 256, 256, 256}; /* of A, B, C and D */
    uint32_t reduction_schemes = CUBLASLT_REDUCTION_SCHEME_MASK;
};

/*     D[m, n] = alpha op(A)[m, k] op(B)[k, n] + beta C[m, n] + bias[m] */
struct Problem {
    Operation operation;
    Layout a, b, c, d;

    int64_t depth() const
    {
        return operation.transpose_a ? a.rows : a.columns;
    }

    bool has_bias() const
    {
        return operation.epilogue == CUBLASLT_EPILOGUE_BIAS;
    }

    Layout bias() const
    {
        return {d.type, d.rows, 1, d.rows};
    }
};

struct Operands {
    float alpha, beta;
    const void *a, *b, *c;
    void *d;
};

/* gemm.cpp. What is left of K after `splits` equal shares is dropped. */
void compute_gemm(const Problem &problem, const Operands &operands, int splits);

} // namespace emulator

#endif
