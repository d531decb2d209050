/* FlashAttention-2's forward pass. A block owns queries; keys and values stream. */
#include "attention_flash.cuh"

template <int D>
struct forward_tiles {
    swizzled_row<D> q[OWNED_ROWS<D>];
    swizzled_row<D> k[2][STREAMED_ROWS], v[2][STREAMED_ROWS];
};

/* A query's softmax over the keys so far. The four lanes of a row agree on the maximum, but each
 * sums its own columns until the end. */
struct online_softmax {
    float maximum = NO_MAXIMUM, sum = 0;
};

/* Turns row r of the scores into exponentials, relative to the largest score so far. Returns the
 * factor that rescales the earlier sums: exp(earlier maximum - new). */
template <typename Scores>
__device__ __forceinline__ float exponentiate(Scores &scores, int r, online_softmax &softmax,
                                              float scale)
{
    float maximum = softmax.maximum;
    FOR_EACH (c, scores.lane_columns)
        maximum = fmaxf(maximum, scores(r, c));
    maximum = warp_max(maximum, LANES_IN_ROW);

    float correction = fast_exp2((softmax.maximum - maximum) * scale);
    float sum = softmax.sum * correction, offset = maximum * scale;
    FOR_EACH (c, scores.lane_columns) {
        scores(r, c) = fast_exp2(scores(r, c) * scale - offset);
        sum += scores(r, c);
    }
    softmax = {maximum, sum};
    return correction;
}

/* Training has an instance of its own, which spends nothing on pages. */
template <int D, bool PAGED>
static __global__ void __launch_bounds__(FLASH_THREADS) flash_forward(const attention_job job)
{
    constexpr int ROWS = WARP_ROWS<D>;
    attention_block<bf16> block(job, owning::queries, OWNED_ROWS<D>);
    if (block.first >= block.query_count)
        return;
    forward_tiles<D> &tiles = *dynamic_shared<forward_tiles<D>>();
    int warp_row = first_row_of_warp<D>(), first_query = block.first + warp_row;
    int warp_keys = first_query < block.query_count ? block.key_end(first_query + ROWS - 1) : 0;
    int block_start = block.first_tile_key(STREAMED_ROWS);
    int block_keys = block.key_end(block.first + OWNED_ROWS<D> - 1) - block_start;

    auto like_k = [&](const void *matrix) {
        if constexpr (PAGED)
            return block.paged_like_k(matrix);
        else
            return block.like_k(matrix);
    };
    auto fetch = [&](int step) {
        fetch_tile(tiles.k[step % 2], like_k(job.k), block_start + step * STREAMED_ROWS);
        fetch_tile(tiles.v[step % 2], like_k(job.v), block_start + step * STREAMED_ROWS);
    };
    if (block_keys > 0) {
        fetch_tile(tiles.q, block.like_q(job.q, block.head), block.first);
        fetch(0);
    }

    warp_matrix<ROWS, D> y;
    online_softmax softmax[y.lane_rows];
    uint32_t dropout_keys[y.lane_rows];
    FOR_EACH (r, y.lane_rows)
        dropout_keys[r] = block.dropout_key(first_query + row_of(r));

    auto use = [&](int step) {
        int first_key = block_start + step * STREAMED_ROWS;
        if (first_key >= warp_keys)
            return;
        auto p = multiply_rows<ROWS, STREAMED_ROWS>(tiles.q + warp_row, tiles.k[step % 2]);
        mask_keys(p, block, first_query, first_key);
        FOR_EACH (r, p.lane_rows)
            y.scale_row(r, exponentiate(p, r, softmax[r], job.scale_to_base2));
        if (job.threshold) {
            FOR_EACH (r, p.lane_rows)
                FOR_EACH (c, p.lane_columns)
                    if (!tn_dropout_keeps(dropout_keys[r], first_key + column_of(c), job.threshold))
                        p(r, c) = 0;
        }
        add_weighted(y, p, tiles.v[step % 2]);
    };
    stream_tiles(tiles_in(block_keys), fetch, use);

    FOR_EACH (r, y.lane_rows) {
        float sum = warp_sum(softmax[r].sum, LANES_IN_ROW);
        y.scale_row(r, block.finish_softmax(first_query + row_of(r), softmax[r].maximum, sum,
                                            threadIdx.x % LANES_IN_ROW == 0));
    }
    write_rows(block.like_y(job.y, block.head), first_query, y, tiles.q + warp_row);
}

template <int D>
static tn_status launch_forward(cuda_device *device, const attention_job &job)
{
    auto kernel = job.key_pages ? &flash_forward<D, true> : &flash_forward<D, false>;
    return attention_launch(device, kernel, job, owning::queries, OWNED_ROWS<D>, FLASH_THREADS,
                            sizeof(forward_tiles<D>));
}

tn_status attention_flash(cuda_device *device, const attention_job &job)
{
    return FOR_HEAD_SIZE(launch_forward, job.head_size)(device, job);
}
