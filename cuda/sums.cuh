/* Column sums, which give the gradient of a bias or of a norm's weight.
 *
 * They are taken in two stages, without atomics: each block sums its band of the rows into a row of
 * partial sums, and a second kernel adds up those rows in a fixed order. */
#ifndef CUDA_SUMS_CUH
#define CUDA_SUMS_CUH

#include "items.cuh"
#include "reduce.cuh"

/* How a first stage covers a matrix. A block is `lanes` packs wide and BLOCK / lanes rows deep, and
 * steps down the rows; the grid is as wide as the matrix, and has a row for each band. */
struct column_walk {
    unsigned lanes;
    dim3 grid;
};

column_walk cuda_plan_walk(const cuda_device *device, size_t rows, size_t packs);

/* A bound on the partial sums of any walk over that many columns. */
size_t cuda_partial_count(const cuda_device *device, size_t columns);

/* One thread's columns and rows in a walk. An idle thread has no rows. */
template <int N>
struct walker {
    size_t column, first_row, row_step;
    unsigned lanes;

    __device__ __forceinline__ walker(unsigned walk_lanes, size_t rows, size_t columns)
    {
        lanes = walk_lanes;
        unsigned depth = BLOCK / lanes, level = threadIdx.x / lanes;
        column = ((size_t)blockIdx.x * lanes + threadIdx.x % lanes) * N;
        first_row = level < depth && column < columns ? (size_t)blockIdx.y * depth + level : rows;
        row_step = (size_t)gridDim.y * depth;
    }

    /* Adds up the sums of the block's threads, into its columns of `partial`. Every thread must
     * call it. It takes WALK_SHARED_BYTES of shared memory. */
    __device__ __forceinline__ void finish(float *partial, size_t columns,
                                           const pack<N> &sums) const
    {
        float *shared = dynamic_shared<float>();
        store(shared + threadIdx.x * N, sums);
        __syncthreads();
        unsigned width = lanes * N;
        size_t own_column = (size_t)blockIdx.x * width + threadIdx.x;
        if (threadIdx.x < width && own_column < columns) {
            float sum = 0;
            for (unsigned level = 0; level < BLOCK / lanes; level++)
                sum += shared[level * width + threadIdx.x];
            partial[own_column] = sum;
        }
        __syncthreads();
    }
};

constexpr size_t WALK_SHARED_BYTES = BLOCK * PACK * sizeof(float);

constexpr int PARTIAL_GRADIENTS = 3;

/* The second stage, for one gradient or a few. */
struct cuda_partials {
    const float *sums; /* [bands, gradients, columns] */
    size_t bands, columns;
    tn_gradient gradients[PARTIAL_GRADIENTS]; /* unwanted ones come last, and have no sums */
};

TN_CHECKED tn_status cuda_add_partials(cuda_device *device, const cuda_partials &partials);

/* Both stages, on activations. If the stride allows, a row's last pack is read whole. */
struct cuda_column_sums {
    tn_gradient gradient; /* [columns] */
    const void *matrix;   /* [rows, stride] */
    float *partials;      /* [cuda_partial_count] working memory */
    size_t rows, columns, stride;
};

TN_CHECKED tn_status cuda_sum_columns(cuda_device *device, const cuda_column_sums &args);

/* *total += the sum of the values. */
TN_CHECKED tn_status cuda_sum(cuda_device *device, double *total, const float *values,
                              size_t count);

#endif
