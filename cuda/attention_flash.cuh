/* What the forward and backward kernels of FlashAttention-2 (Dao, 2023) share.
 *
 * A block owns a tile of rows, queries or keys, and each of its four warps owns a quarter of them
 * and their accumulators. The other side's rows stream through shared memory, 64 at a time, and
 * meet them in the two GEMMs of mma.cuh. D is the head size, padded with zeros to 32, 64 or 128. */
#ifndef CUDA_ATTENTION_FLASH_CUH
#define CUDA_ATTENTION_FLASH_CUH

#include "attention.cuh"
#include "mma.cuh"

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
 * agree, so branches on it are compiled as uniform. */
template <int D>
__device__ __forceinline__ int first_row_of_warp()
{
    return __shfl_sync(ALL_LANES, threadIdx.x / WARP, 0) * WARP_ROWS<D>;
}

/* Starts copying the rows from `first` on into a tile. Past their end it is filled with zeros, so
 * what lies beyond a sequence or a head is never read. */
template <int D, int ROWS>
__device__ __forceinline__ void fetch_tile(swizzled_row<D> (&tile)[ROWS], head_rows<bf16> from,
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

/* The same from pages, where each row is looked up. */
template <int D, int ROWS>
__device__ __forceinline__ void fetch_tile(swizzled_row<D> (&tile)[ROWS], paged_rows<bf16> from,
                                           int first)
{
    constexpr int CHUNKS = D / PACK, ROWS_AT_ONCE = FLASH_THREADS / CHUNKS;
    int row = threadIdx.x / CHUNKS, chunk = threadIdx.x % CHUNKS;
    FOR_EACH (i, ROWS / ROWS_AT_ONCE) {
        int index = first + row + i * ROWS_AT_ONCE;
        bool present = chunk * PACK < from.width && from.has(index);
        copy_async_16(chunk_at(tile + i * ROWS_AT_ONCE, row, chunk),
                      present ? from.row(index) + chunk * PACK : from.data, present);
    }
}

__device__ __forceinline__ int tiles_in(int rows)
{
    return (rows + STREAMED_ROWS - 1) / STREAMED_ROWS;
}

/* Sets the scores of the keys that a query does not see to -infinity. The rows are queries. */
template <int ROWS, int COLUMNS>
__device__ __forceinline__ void mask_keys(warp_matrix<ROWS, COLUMNS> &scores,
                                          const attention_block<bf16> &block, int first_query,
                                          int first_key)
{
    if (first_key < block.first_key(first_query + ROWS - 1)) {
        FOR_EACH (r, scores.lane_rows) {
            int start = block.first_key(first_query + row_of(r)) - first_key - column_of(0);
            FOR_EACH (c, scores.lane_columns)
                scores(r, c) = past_first_column(c) >= start ? scores(r, c) : -INFINITY;
        }
    }
    if (first_key + COLUMNS <= block.key_end(first_query))
        return;
    FOR_EACH (r, scores.lane_rows) {
        int end = block.key_end(first_query + row_of(r)) - first_key - column_of(0);
        FOR_EACH (c, scores.lane_columns)
            scores(r, c) = past_first_column(c) < end ? scores(r, c) : -INFINITY;
    }
}

/* scores = a b^T, with both in shared memory. */
template <int ROWS, int COLUMNS, int D>
__device__ __forceinline__ warp_matrix<ROWS, COLUMNS> multiply_rows(swizzled_row<D> *a,
                                                                    swizzled_row<D> *b)
{
    warp_matrix<ROWS, COLUMNS> scores;
    FOR_EACH (k, D / 16) {
        uint32_t left[ROWS / 16][4];
        FOR_EACH (i, ROWS / 16)
            load_fragment<order::down>(left[i], a + 16 * i, k);
        add_dot_products(scores, left, b, k);
    }
    return scores;
}

/* Writes a warp's matrix to the rows from `first` on. It is staged in rows of shared memory that
 * only this warp uses, which turns a lane's scattered pairs into whole chunks. */
template <int ROWS, int D>
__device__ __forceinline__ void write_rows(head_rows<bf16> to, int first,
                                           warp_matrix<ROWS, D> &matrix, swizzled_row<D> *spare)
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
