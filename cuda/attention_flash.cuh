/* The pieces of attention on the tensor cores, after FlashAttention-2 (Dao, 2023).
 *
 * A block owns a tile of rows, queries or keys, and each of its four warps owns a quarter of them
 * and all their sums. The other side's rows stream through shared memory, 64 at a time, the next
 * tile arriving while one is in use. Everything is made of two products:
 *
 *     multiply_rows    scores[owned, streamed]  = a[owned, :] . b[streamed, :]
 *     add_weighted     sums[owned, :]          += weights[owned, streamed] b[streamed, :]
 *
 * The first leaves its result in just the lanes where the second wants its weights, so scores never
 * leave the registers. D is the head size, padded with zeros to 32, 64 or 128. */
#ifndef CUDA_ATTENTION_FLASH_CUH
#define CUDA_ATTENTION_FLASH_CUH

#include "attention.cuh"

constexpr int FLASH_THREADS = 4 * WARP;
constexpr int STREAMED_ROWS = 64;

/* With 32 rows, a warp uses each streamed number twice for one read of shared memory, which would
 * otherwise hold the tensor cores back. Larger heads have no registers for that; smaller ones are
 * bound by their exponentials, and gain more from having more blocks. */
template <int D>
constexpr int WARP_ROWS = D == 64 ? 32 : 16;

template <int D>
constexpr int OWNED_ROWS = FLASH_THREADS / WARP *WARP_ROWS<D>;

/* The instance of function<D> for a head size. */
#define FOR_HEAD_SIZE(function, size)                                                              \
    ((size) <= 32 ? &function<32> : (size) <= 64 ? &function<64> : &function<128>)

/* The first of the block's rows that this warp owns. The shuffle shows the compiler that all lanes
 * agree, so branches on it need no provision for a divided warp. */
template <int D>
__device__ __forceinline__ int first_row_of_warp()
{
    return __shfl_sync(ALL_LANES, threadIdx.x / WARP, 0) * WARP_ROWS<D>;
}

/* Rows in shared memory, in chunks of 16 bytes.
 *
 * ldmatrix reads the same chunk of eight rows at once, and these must lie in different banks, which
 * repeat every eight chunks. So a chunk's place in its row is XORed with the row's number; where a
 * row has only four chunks, two rows span the banks, and the number of the pair is used. */
template <int D>
struct tile_row {
    uint4 chunks[D / PACK];
};

template <int D>
__device__ __forceinline__ uint4 *chunk_at(tile_row<D> *tile, unsigned row, unsigned chunk)
{
    return &tile[row].chunks[chunk ^ (D == 32 ? row / 2 % 4 : row % 8)];
}

/* Starts copying the rows from `first` on into a tile. Past their end it is filled with zeros, so
 * what lies beyond a sequence or a head is never read. */
template <int D, int ROWS>
__device__ __forceinline__ void fetch_tile(tile_row<D> (&tile)[ROWS], head_rows<bf16> from,
                                           int first)
{
    constexpr int CHUNKS = D / PACK, ROWS_AT_ONCE = FLASH_THREADS / CHUNKS;
    int row = threadIdx.x / CHUNKS, chunk = threadIdx.x % CHUNKS;
    int rows_left = chunk * PACK < from.width ? from.count - first - row : 0;
    const bf16 *source = from.row(first + row) + chunk * PACK;
    FOR_EACH (i, ROWS / ROWS_AT_ONCE) {
        copy_async_16(chunk_at(tile + i * ROWS_AT_ONCE, row, chunk), source,
                      i * ROWS_AT_ONCE < rows_left);
        source += ROWS_AT_ONCE * from.stride;
    }
}

__device__ __forceinline__ int tiles_in(int rows)
{
    return (rows + STREAMED_ROWS - 1) / STREAMED_ROWS;
}

/* Calls use(step) for each step, once what fetch(step) started has arrived. The caller starts
 * fetch(0), along with the tiles that it owns. Even and odd steps have a buffer each. One barrier a
 * step is enough: it shows both that this step's tile is whole, and that every warp is done with
 * the buffer of the next. */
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

/* A warp's matrix in the layout of the tensor cores' sums. A lane holds every eighth row, and in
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

/* Sets the scores of the keys that a query does not see to -infinity. The rows are queries. */
template <int ROWS, int COLUMNS>
__device__ __forceinline__ void mask_keys(warp_matrix<ROWS, COLUMNS> &scores,
                                          const attention_part<bf16> &part, int first_query,
                                          int first_key)
{
    if (first_key + COLUMNS <= part.key_end(first_query))
        return;
    FOR_EACH (r, scores.lane_rows) {
        int end = part.key_end(first_query + row_of(r)) - first_key - column_of(0);
        FOR_EACH (c, scores.lane_columns)
            scores(r, c) = past_first_column(c) < end ? scores(r, c) : -INFINITY;
    }
}

/* A 16 x 16 square is loaded as four 8 x 8 quarters, taken down or across. Each operand of mma must
 * be in neighbouring registers, so the wrong order would cost two moves for every product. */
enum class order {
    down,
    across,
};

/* Loads a square from the tile's first 16 rows. */
template <order quarters, bool transposed = false, int D>
__device__ __forceinline__ void load_square(uint32_t (&registers)[4], tile_row<D> *tile, int square)
{
    unsigned lane = threadIdx.x % WARP, quarter = lane / 8;
    unsigned lower = quarters == order::down ? quarter % 2 : quarter / 2;
    unsigned right = quarters == order::down ? quarter / 2 : quarter % 2;
    load_matrices<transposed>(registers, chunk_at(tile + 8 * lower, lane % 8, 2 * square ^ right));
}

/* mma wants its right operand by columns, which are the rows of b just as they lie. */
template <int ROWS, int COLUMNS, int D>
__device__ __forceinline__ warp_matrix<ROWS, COLUMNS> multiply_rows(tile_row<D> *a, tile_row<D> *b)
{
    warp_matrix<ROWS, COLUMNS> scores;
    FOR_EACH (k, D / 16) {
        uint32_t left[ROWS / 16][4], right[4];
        FOR_EACH (i, ROWS / 16)
            load_square<order::down>(left[i], a + 16 * i, k);
        FOR_EACH (j, COLUMNS / 16) {
            load_square<order::across>(right, b + 16 * j, k);
            FOR_EACH (i, ROWS / 16) {
                mma_bf16(scores.blocks[i][2 * j], left[i], right[0], right[1]);
                mma_bf16(scores.blocks[i][2 * j + 1], left[i], right[2], right[3]);
            }
        }
    }
    return scores;
}

/* Here the sum runs down the rows of b, so they are transposed as they are loaded. */
template <int ROWS, int COLUMNS, int D>
__device__ __forceinline__ void add_weighted(warp_matrix<ROWS, D> &sums,
                                             warp_matrix<ROWS, COLUMNS> &weights, tile_row<D> *b)
{
    FOR_EACH (k, COLUMNS / 16) {
        uint32_t left[ROWS / 16][4], right[4];
        FOR_EACH (i, ROWS / 16)
            FOR_EACH (quarter, 4)
                left[i][quarter] = weights.pair(2 * i + quarter % 2, 4 * k + quarter / 2 * 2);
        FOR_EACH (j, D / 16) {
            load_square<order::down, true>(right, b + 16 * k, j);
            FOR_EACH (i, ROWS / 16) {
                mma_bf16(sums.blocks[i][2 * j], left[i], right[0], right[1]);
                mma_bf16(sums.blocks[i][2 * j + 1], left[i], right[2], right[3]);
            }
        }
    }
}

/* Writes a warp's matrix to the rows from `first` on. It goes by way of rows of shared memory that
 * only this warp uses, which turns a lane's scattered pairs into whole chunks. */
template <int ROWS, int D>
__device__ __forceinline__ void write_rows(head_rows<bf16> to, int first,
                                           warp_matrix<ROWS, D> &matrix, tile_row<D> *spare)
{
    constexpr int CHUNKS = D / PACK, ROWS_AT_ONCE = WARP / CHUNKS;
    int lane = threadIdx.x % WARP;
    __syncwarp(); /* for racecheck, which cannot tell that mma waited for the reads of `spare` */
    FOR_EACH (r, matrix.lane_rows) {
        FOR_EACH (chunk, CHUNKS) {
            uint32_t *pairs = (uint32_t *)chunk_at(spare + 8 * r, row_of(0), chunk);
            pairs[lane % LANES_IN_ROW] = matrix.pair(r, 2 * chunk);
        }
    }
    __syncwarp();
    int row = lane / CHUNKS, chunk = lane % CHUNKS;
    int rows_left = chunk * PACK < to.width ? to.count - first - row : 0;
    bf16 *target = to.row(first + row) + chunk * PACK;
    FOR_EACH (i, ROWS / ROWS_AT_ONCE) {
        uint4 numbers = *chunk_at(spare, row + i * ROWS_AT_ONCE, chunk);
        if (i * ROWS_AT_ONCE < rows_left)
            *(uint4 *)target = numbers;
        target += ROWS_AT_ONCE * to.stride;
    }
}

#endif
