/* The arithmetic of cublasLtMatmul. Sums are fp32, and a result is rounded only when stored. */
#include "cublaslt.h"

#include "base/dtype.h"

#include <vector>

namespace emulator
{

static float load(const Layout &layout, const void *data, int64_t row, int64_t column)
{
    int64_t index = column * layout.stride + row;
    if (layout.type == CUDA_R_32F)
        return static_cast<const float *>(data)[index];
    return tn_bf16_to_float(static_cast<const uint16_t *>(data)[index]);
}

static void store(const Layout &layout, void *data, int64_t row, int64_t column, float value)
{
    int64_t index = column * layout.stride + row;
    if (layout.type == CUDA_R_32F)
        static_cast<float *>(data)[index] = value;
    else
        static_cast<uint16_t *>(data)[index] = tn_float_to_bf16(value);
}

/* A matrix as dense lines of floats: its columns, or else its rows. */
static std::vector<float> gather(const Layout &layout, const void *data, bool by_columns)
{
    std::vector<float> lines(layout.rows * layout.columns);
    for (int64_t column = 0; column < layout.columns; column++)
        for (int64_t row = 0; row < layout.rows; row++)
            lines[by_columns ? column * layout.rows + row : row * layout.columns + column] =
                load(layout, data, row, column);
    return lines;
}

static float dot(const float *a, const float *b, int64_t depth)
{
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t k = 0; k < depth; k++)
        sum += a[k] * b[k];
    return sum;
}

static void compute_one(const Problem &problem, const Operands &operands, int splits)
{
    int64_t depth = problem.depth(), summed = depth / splits * splits;
    std::vector<float> a = gather(problem.a, operands.a, problem.operation.transpose_a);
    std::vector<float> b = gather(problem.b, operands.b, !problem.operation.transpose_b);
    for (int64_t column = 0; column < problem.d.columns; column++) {
        for (int64_t row = 0; row < problem.d.rows; row++) {
            float value = operands.alpha * dot(&a[row * depth], &b[column * depth], summed);
            if (operands.beta != 0)
                value += operands.beta * load(problem.c, operands.c, row, column);
            if (problem.has_bias())
                value += load(problem.bias(), problem.operation.bias, row, 0);
            store(problem.d, operands.d, row, column, value);
        }
    }
}

void compute_gemm(const Problem &problem, const Operands &operands, int splits)
{
    for (int64_t i = 0; i < problem.d.batch; i++) {
        auto member = [i](const void *first, const Layout &layout) {
            return first ? (char *)first + i * layout.batch_stride * layout.element_bytes()
                         : nullptr;
        };
        compute_one(problem,
                    {operands.alpha, operands.beta, member(operands.a, problem.a),
                     member(operands.b, problem.b), member(operands.c, problem.c),
                     member(operands.d, problem.d)},
                    splits);
    }
}

} // namespace emulator
