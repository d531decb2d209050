/* The arithmetic of cublasLtMatmul. Sums are fp32, and a result is rounded only when stored. */
#include "cublaslt.h"

#include "base/dtype.h"

#include <cmath>
#include <numeric>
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

/* cuBLASLt's GELU is the tanh form: x (1 + tanh u) / 2, with u = sqrt(2/pi) (x + 0.044715 x^3). */
constexpr float gelu_scale = 0.7978845608f, gelu_cubic = 0.044715f;

static float gelu_tanh(float x)
{
    return tanhf(gelu_scale * (x + gelu_cubic * x * x * x));
}

static float gelu_slope(float x)
{
    float t = gelu_tanh(x);
    return (1 + t) / 2 + x / 2 * (1 - t * t) * gelu_scale * (1 + 3 * gelu_cubic * x * x);
}

static float apply_epilogue(const Problem &problem, int64_t row, int64_t column, float value)
{
    const Operation &operation = problem.operation;
    if (operation.epilogue & epilogue_bias)
        value += load(problem.bias(), operation.bias, row, 0);
    if (operation.epilogue & epilogue_gelu_gradient)
        return value * gelu_slope(load(problem.auxiliary(), operation.auxiliary, row, column));
    if (operation.epilogue & epilogue_auxiliary)
        store(problem.auxiliary(), operation.auxiliary, row, column, value);
    if (operation.epilogue & epilogue_gelu)
        return value * (1 + gelu_tanh(value)) / 2;
    return operation.epilogue & epilogue_relu ? fmaxf(value, 0) : value;
}

/* A bias gradient overwrites, whatever beta is. */
static void store_line_sums(const Problem &problem, const std::vector<float> &lines)
{
    int64_t count = problem.bias().rows, length = lines.size() / count;
    for (int64_t i = 0; i < count; i++) {
        const float *line = lines.data() + i * length;
        float sum = std::accumulate(line, line + length, 0.0f);
        store(problem.bias(), problem.operation.bias, i, 0, sum);
    }
}

void compute_product(const Problem &problem, const Operands &operands)
{
    uint32_t epilogue = problem.operation.epilogue;
    int64_t depth = problem.depth();
    std::vector<float> a = gather(problem.a, operands.a, problem.operation.transpose_a);
    std::vector<float> b = gather(problem.b, operands.b, !problem.operation.transpose_b);
    for (int64_t column = 0; column < problem.d.columns; column++) {
        for (int64_t row = 0; row < problem.d.rows; row++) {
            float value = operands.alpha * dot(&a[row * depth], &b[column * depth], depth);
            if (operands.beta != 0)
                value += operands.beta * load(problem.c, operands.c, row, column);
            store(problem.d, operands.d, row, column, apply_epilogue(problem, row, column, value));
        }
    }
    if (epilogue & epilogue_sum_a)
        store_line_sums(problem, a);
    if (epilogue & epilogue_sum_b)
        store_line_sums(problem, b);
    if (epilogue & epilogue_sum_d)
        store_line_sums(problem, gather(problem.d, operands.d, false));
}

} // namespace emulator
