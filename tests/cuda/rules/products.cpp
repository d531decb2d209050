/* The rules of the emulated cuBLASLt. */
#include "rules.h"

#include <cublasLt.h>

/* D = A B on 2 x 2 matrices, set up correctly. Each test spoils one thing. */
struct Product {
    cublasLtHandle_t handle;
    cublasLtMatmulDescOpaque_t description;
    cublasLtMatrixLayoutOpaque_t input, output;
    cublasLtMatmulPreferenceOpaque_t preference;
    cublasLtMatmulHeuristicResult_t choice;
    float *a = upload<float>({1, 2, 3, 4, 0}), *b = upload<float>({5, 6, 7, 8});
    float *d = allocate<float>(4);

    Product()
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
    Product product;
    EXPECT(product.run() == std::vector<float>{23, 34, 31, 46});
    product.set(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
    product.set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    product.set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, upload<float>({100, 200}));
    EXPECT(product.run() == std::vector<float>{117, 239, 123, 253});
}

REFUSES(any_epilogue_but_the_bias, "is not emulated")
{
    Product product;
    product.set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_GELU_BIAS);
    product.choose();
}

REFUSES(row_order, "stay column-major")
{
    Product product;
    cublasLtOrder_t order = CUBLASLT_ORDER_ROW;
    cublasLtMatrixLayoutSetAttribute(&product.output, CUBLASLT_MATRIX_LAYOUT_ORDER, &order,
                                     sizeof order);
}

REFUSES(less_alignment_than_the_heuristic_assumed, "counted on 256 bytes")
{
    Product product;
    product.a++;
    product.run();
}

TEST(less_alignment_works_once_declared)
{
    Product product;
    product.a++;
    product.prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, uint32_t{4});
    EXPECT(product.run() == std::vector<float>{34, 15, 46, 21});
}

REFUSES(asking_the_heuristic_before_setting_the_bias, "bias pointer is not set")
{
    Product product;
    product.set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    product.choose();
}

REFUSES(a_bias_of_another_type, "must have D's type")
{
    Product product;
    product.set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    product.set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, product.a);
    product.set(CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, CUDA_R_16BF);
    product.choose();
}

REFUSES(a_short_bias, "bias (8 bytes")
{
    Product product;
    product.set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    product.set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, allocate<float>(1));
    product.run();
}

REFUSES(a_32_bit_workspace_size, "has 8 bytes, not 4")
{
    Product().prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, 1024);
}

REFUSES(less_workspace_than_was_promised, "workspace is too small")
{
    Product product;
    product.prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{1024});
    product.run();
}

REFUSES(an_algorithm_for_another_product, "another product")
{
    Product product;
    product.choose();
    product.set(CUBLASLT_MATMUL_DESC_TRANSB, CUBLAS_OP_T);
    product.multiply();
}

REFUSES(shapes_that_do_not_agree, "do not agree")
{
    Product product;
    cublasLtMatrixLayoutInit(&product.output, CUDA_R_32F, 1, 4, 1);
    product.choose();
}

REFUSES(a_bf16_result_from_fp32_operands, "D theirs or fp32")
{
    Product product;
    cublasLtMatrixLayoutInit(&product.output, CUDA_R_16BF, 2, 2, 2);
    product.choose();
}

REFUSES(a_result_over_an_operand, "overlaps an input")
{
    Product product;
    product.d = product.b;
    product.run();
}
