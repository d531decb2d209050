/* Warp-level GEMM on the tensor cores: MMA fragments, and the shared-memory tiles that feed them.
 *
 * FlashAttention and the narrow classifier are both made of two GEMMs:
 *
 *     add_dot_products    scores[i, j] += a[i, :] . b[j, :]
 *     add_weighted        sums[i, :]   += weights[i, j] b[j, :]
 *
 * The first leaves its result in the lanes where the second needs its weights, so scores never
 * leave the registers. */
#ifndef CUDA_MMA_CUH
#define CUDA_MMA_CUH

#include "pack.cuh"
#include "reduce.cuh"

/* A tile's row of D bf16 numbers in shared memory, in chunks of 16 bytes.
 *
 * ldmatrix reads the same chunk of eight rows at once, and these must lie in different banks, which
 * repeat every eight chunks. In a swizzled row (D is a power of two) a chunk's index is XORed with
 * the row's; where a row has only four chunks, two rows span the banks, and the pair's index is
 * used. A padded row (D is any multiple of 16) spends one more chunk instead. */
template <int D>
struct swizzled_row {
    uint4 chunks[D / PACK];
};

template <int D>
struct padded_row {
    uint4 chunks[D / PACK + 1];
};

template <int D>
__device__ __forceinline__ uint4 *chunk_at(swizzled_row<D> *tile, unsigned row, unsigned chunk)
{
    return &tile[row].chunks[chunk ^ (D == 32 ? row / 2 % 4 : row % 8)];
}

template <int D>
__device__ __forceinline__ uint4 *chunk_at(padded_row<D> *tile, unsigned row, unsigned chunk)
{
    return &tile[row].chunks[chunk];
}

/* Double buffering. Calls use(step) for each step, once what fetch(step) started has arrived. The
 * caller starts fetch(0), along with the tiles that it owns. Even and odd steps have a buffer each.
 * One barrier a step is enough: it shows both that this step's tile is whole, and that every warp
 * is done with the buffer of the next. */
template <typename Fetch, typename Use>
__device__ __forceinline__ void stream_tiles(int steps, Fetch fetch, Use use)
{
    for (int step = 0; step < steps; step++) {
        commit_copies();
        wait_copies<0>();
        __syncthreads();
        if (step + 1 < steps)
            fetch(step + 1);
        use(step);
    }
}

/* A warp's matrix, as MMA accumulator fragments. A lane holds every eighth row, and in
 * those two neighbouring columns of every eight; so four neighbouring lanes share a row. */
template <int ROWS, int COLUMNS>
struct warp_matrix {
    static constexpr int lane_rows = ROWS / 8, lane_columns = COLUMNS / 4;

    float blocks[ROWS / 16][COLUMNS / 8][4] = {};

    __device__ __forceinline__ float &operator()(int r, int c)
    {
        return blocks[r / 2][c / 2][r % 2 * 2 + c % 2];
    }

    /* Columns c and c + 1, in bf16. */
    __device__ __forceinline__ uint32_t pair(int r, int c)
    {
        return round_to_bf16_pair((*this)(r, c), (*this)(r, c + 1));
    }

    __device__ __forceinline__ void scale_row(int r, float factor)
    {
        FOR_EACH (c, lane_columns)
            (*this)(r, c) *= factor;
    }
};

constexpr int LANES_IN_ROW = 4;

/* How far a lane's c-th column is from its first: a constant, once loops are unrolled. */
__device__ __forceinline__ int past_first_column(int c)
{
    return c / 2 * 8 + c % 2;
}

/* Where a lane's r-th row and c-th column are in the warp's matrix. */
__device__ __forceinline__ int row_of(int r)
{
    return 8 * r + threadIdx.x % WARP / LANES_IN_ROW;
}

__device__ __forceinline__ int column_of(int c)
{
    return threadIdx.x % LANES_IN_ROW * 2 + past_first_column(c);
}

/* A 16 x 16 fragment is loaded as four 8 x 8 quarters, taken down or across. Each operand of mma
 * must be in neighbouring registers, so the wrong order would cost two moves per mma. */
enum class order {
    down,
    across,
};

/* Loads the k-th fragment of the tile's first 16 rows. */
template <order quarters, bool transposed = false, typename Row>
__device__ __forceinline__ void load_fragment(uint32_t (&registers)[4], Row *tile, int k)
{
    unsigned lane = threadIdx.x % WARP, quarter = lane / 8;
    unsigned lower = quarters == order::down ? quarter % 2 : quarter / 2;
    unsigned right = quarters == order::down ? quarter / 2 : quarter % 2;
    load_matrices<transposed>(registers, chunk_at(tile + 8 * lower, lane % 8, 2 * k + right));
}

/* Adds left * right to the j-th 16 columns of the sums. */
template <int ROWS, int COLUMNS>
__device__ __forceinline__ void mma_fragments(warp_matrix<ROWS, COLUMNS> &sums, int j,
                                              const uint32_t (&left)[ROWS / 16][4],
                                              const uint32_t (&right)[4])
{
    FOR_EACH (i, ROWS / 16) {
        mma_bf16(sums.blocks[i][2 * j], left[i], right[0], right[1]);
        mma_bf16(sums.blocks[i][2 * j + 1], left[i], right[2], right[3]);
    }
}

/* Over the k-th 16 channels, which `a` holds. mma takes its right operand by columns, which are the
 * rows of b as they are stored. */
template <int ROWS, int COLUMNS, typename Row>
__device__ __forceinline__ void add_dot_products(warp_matrix<ROWS, COLUMNS> &scores,
                                                 const uint32_t (&a)[ROWS / 16][4], Row *b, int k)
{
    FOR_EACH (j, COLUMNS / 16) {
        uint32_t right[4];
        load_fragment<order::across>(right, b + 16 * j, k);
        mma_fragments(scores, j, a, right);
    }
}

/* Here the sum runs down the rows of b, so they are transposed as they are loaded. */
template <int ROWS, int COLUMNS, int D, typename Row>
__device__ __forceinline__ void add_weighted(warp_matrix<ROWS, D> &sums,
                                             warp_matrix<ROWS, COLUMNS> &weights, Row *b)
{
    FOR_EACH (k, COLUMNS / 16) {
        uint32_t left[ROWS / 16][4], right[4];
        FOR_EACH (i, ROWS / 16)
            FOR_EACH (quarter, 4)
                left[i][quarter] = weights.pair(2 * i + quarter % 2, 4 * k + quarter / 2 * 2);
        FOR_EACH (j, D / 16) {
            load_fragment<order::down, true>(right, b + 16 * k, j);
            mma_fragments(sums, j, left, right);
        }
    }
}

#endif
