/* The rules of the emulated cuBLASLt. */
#include "rules.h"

#include <cublasLt.h>

/* D = A B on 2 x 2 matrices, set up correctly. Each test spoils one thing. */
struct Gemm {
    cublasLtHandle_t handle;
    cublasLtMatmulDescOpaque_t description;
    cublasLtMatrixLayoutOpaque_t input, output;
    cublasLtMatmulPreferenceOpaque_t preference;
    cublasLtMatmulHeuristicResult_t choice;
    float *a = upload<float>({1, 2, 3, 4, 0}), *b = upload<float>({5, 6, 7, 8});
    float *d = allocate<float>(4);

    Gemm()
    {
        cublasLtCreate(&handle);
        cublasLtMatmulDescInit(&description, CUBLAS_COMPUTE_32F, CUDA_R_32F);
        cublasLtMatrixLayoutInit(&input, CUDA_R_32F, 2, 2, 2);
        cublasLtMatrixLayoutInit(&output, CUDA_R_32F, 2, 2, 2);
        cublasLtMatmulPreferenceInit(&preference);
    }

    template <typename T>
    void set(cublasLtMatmulDescAttributes_t attribute, T value)
    {
        cublasLtMatmulDescSetAttribute(&description, attribute, &value, sizeof value);
    }

    template <typename T>
    void prefer(cublasLtMatmulPreferenceAttributes_t attribute, T value)
    {
        cublasLtMatmulPreferenceSetAttribute(&preference, attribute, &value, sizeof value);
    }

    void choose()
    {
        int found;
        cublasLtMatmulAlgoGetHeuristic(handle, &description, &input, &input, &output, &output,
                                       &preference, 1, &choice, &found);
    }

    std::vector<float> multiply()
    {
        float alpha = 1, beta = 0;
        cublasLtMatmul(handle, &description, &alpha, a, &input, b, &input, &beta, d, &output, d,
                       &output, &choice.algo, nullptr, 0, stream);
        return download(d, 4);
    }

    std::vector<float> run()
    {
        choose();
        return multiply();
    }
};

TEST(matrices_are_column_major_and_the_bias_runs_down_the_rows)
{
    Gemm gemm;
    EXPECT(gemm.run() == std::vector<float>{23, 34, 31, 46});
    gemm.set(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
    gemm.set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    gemm.set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, upload<float>({100, 200}));
    EXPECT(gemm.run() == std::vector<float>{117, 239, 123, 253});
}

/* The dot product of `depth` ones, by the heuristic's first choice. */
static float sum_of_ones(int depth, uint32_t reduction_schemes)
{
    Gemm gemm;
    gemm.a = gemm.b = upload(std::vector<float>(2 * depth, 1));
    cublasLtMatrixLayoutInit(&gemm.input, CUDA_R_32F, depth, 2, depth);
    gemm.set(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
    gemm.prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, reduction_schemes);
    return gemm.run()[0];
}

TEST(split_k_drops_the_tail_of_a_k_that_its_count_does_not_divide)
{
    EXPECT(sum_of_ones(8192, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE) == 8192);
    EXPECT(sum_of_ones(8193, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE) == 8192);
    EXPECT(sum_of_ones(8193, CUBLASLT_REDUCTION_SCHEME_NONE) == 8193);
}

REFUSES(any_epilogue_but_the_bias, "is not emulated")
{
    Gemm gemm;
    gemm.set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_GELU_BIAS);
    gemm.choose();
}

REFUSES(row_order, "stay column-major")
{
    Gemm gemm;
    cublasLtOrder_t order = CUBLASLT_ORDER_ROW;
    cublasLtMatrixLayoutSetAttribute(&gemm.output, CUBLASLT_MATRIX_LAYOUT_ORDER, &order,
                                     sizeof order);
}

REFUSES(less_alignment_than_the_heuristic_assumed, "counted on 256 bytes")
{
    Gemm gemm;
    gemm.a++;
    gemm.run();
}

TEST(less_alignment_works_once_declared)
{
    Gemm gemm;
    gemm.a++;
    gemm.prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, uint32_t{4});
    EXPECT(gemm.run() == std::vector<float>{34, 15, 46, 21});
}

REFUSES(asking_the_heuristic_before_setting_the_bias, "bias pointer is not set")
{
    Gemm gemm;
    gemm.set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    gemm.choose();
}

REFUSES(a_bias_of_another_type, "must have D's type")
{
    Gemm gemm;
    gemm.set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    gemm.set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, gemm.a);
    gemm.set(CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, CUDA_R_16BF);
    gemm.choose();
}

REFUSES(a_short_bias, "bias (8 bytes")
{
    Gemm gemm;
    gemm.set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    gemm.set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, allocate<float>(1));
    gemm.run();
}

REFUSES(a_32_bit_workspace_size, "has 8 bytes, not 4")
{
    Gemm().prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, 1024);
}

REFUSES(less_workspace_than_was_promised, "workspace is too small")
{
    Gemm gemm;
    gemm.prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{1024});
    gemm.run();
}

REFUSES(an_algorithm_for_another_gemm, "another GEMM")
{
    Gemm gemm;
    gemm.choose();
    gemm.set(CUBLASLT_MATMUL_DESC_TRANSB, CUBLAS_OP_T);
    gemm.multiply();
}

REFUSES(shapes_that_do_not_agree, "do not agree")
{
    Gemm gemm;
    cublasLtMatrixLayoutInit(&gemm.output, CUDA_R_32F, 1, 4, 1);
    gemm.choose();
}

REFUSES(a_bf16_result_from_fp32_operands, "D theirs or fp32")
{
    Gemm gemm;
    cublasLtMatrixLayoutInit(&gemm.output, CUDA_R_16BF, 2, 2, 2);
    gemm.choose();
}

REFUSES(a_result_over_an_operand, "overlaps an input")
{
    Gemm gemm;
    gemm.d = gemm.b;
    gemm.run();
}
