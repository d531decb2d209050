/* FlashAttention-2's backward pass: one kernel for dq, then one for dk and dv.
 *
 * The second works on the transposes, s^T = k q^T and dp^T = v dy^T, so that in both the rows of
 * the scores are the ones that a warp owns. */
#include "attention_flash.cuh"

/* The softmax is already known, so a tile can be taken in slices whose p and dp fit in registers
 * beside the gradients. */
constexpr int SLICE = 32;

template <int D>
struct query_tiles {
    swizzled_row<D> q[OWNED_ROWS<D>], dy[OWNED_ROWS<D>];
    swizzled_row<D> k[2][STREAMED_ROWS], v[2][STREAMED_ROWS];
};

template <int D>
struct key_tiles {
    swizzled_row<D> k[OWNED_ROWS<D>], v[OWNED_ROWS<D>];
    swizzled_row<D> q[2][STREAMED_ROWS], dy[2][STREAMED_ROWS];
    query_summary summaries[2][STREAMED_ROWS];
};

/* The lane's share of dy . y for a query; the four lanes of its row have the rest. */
template <int D>
__device__ __forceinline__ float partial_expected(const attention_block<bf16> &block, int query)
{
    const bf16 *y = block.like_y(block.job.y, block.head).row(block.clamp(query));
    const bf16 *dy = block.like_y(block.job.gradients.y, block.head).row(block.clamp(query));
    float sum = 0;
    FOR_EACH (i, D / PACK / LANES_IN_ROW) {
        int channel = (i * LANES_IN_ROW + threadIdx.x % LANES_IN_ROW) * PACK;
        bool exists = channel < (int)block.job.head_size;
        channel = exists ? channel : 0;
        pack<PACK> a = load<PACK>(y + channel), b = load<PACK>(dy + channel);
        float products = 0;
        FOR_EACH (j, PACK)
            products += a[j] * b[j];
        sum += exists ? products : 0;
    }
    return sum;
}

template <int D, int LANE_ROWS>
__device__ __forceinline__ void summarize_rows(query_summary (&summaries)[LANE_ROWS],
                                               const attention_block<bf16> &block, int first_query)
{
    float partials[LANE_ROWS];
    FOR_EACH (r, LANE_ROWS)
        partials[r] = partial_expected<D>(block, first_query + row_of(r));
    FOR_EACH (r, LANE_ROWS)
        summaries[r] =
            block.summarize(first_query + row_of(r), warp_sum(partials[r], LANES_IN_ROW));
    if (threadIdx.x % LANES_IN_ROW == 0)
        FOR_EACH (r, LANE_ROWS)
            block.save_summary(first_query + row_of(r), summaries[r]);
}

/* Given q . k in p and dy . v in ds, leaves m * p and ds there, the first without its 1 / (1 -
 * rate). summary_of(r, c) and key_of(r, c) say which query and key an element belongs to. */
template <typename Scores, typename Summary, typename Key>
__device__ __forceinline__ void softmax_backward(Scores &p, Scores &ds, const attention_job &job,
                                                 Summary summary_of, Key key_of)
{
    auto each_element = [&](auto keeps, float kept_scale) {
        FOR_EACH (c, p.lane_columns) {
            FOR_EACH (r, p.lane_rows) {
                query_summary query = summary_of(r, c);
                bool kept = keeps(query.dropout_key, key_of(r, c));
                float probability = fast_exp2(p(r, c) * job.scale_to_base2 - query.log2_sum);
                ds(r, c) = probability * ((kept ? ds(r, c) : 0) * kept_scale - query.expected);
                p(r, c) = kept ? probability : 0;
            }
        }
    };
    if (job.threshold)
        each_element(
            [&](uint32_t row, int key) { return tn_dropout_keeps(row, key, job.threshold); },
            job.kept_scale);
    else
        each_element([](uint32_t, int) { return true; }, 1);
}

template <int D>
static __global__ void __launch_bounds__(FLASH_THREADS) flash_backward_dq(const attention_job job)
{
    constexpr int ROWS = WARP_ROWS<D>;
    attention_block<bf16> block(job, owning::queries, OWNED_ROWS<D>);
    if (block.first >= block.query_count)
        return;
    query_tiles<D> &tiles = *dynamic_shared<query_tiles<D>>();
    int warp_row = first_row_of_warp<D>(), first_query = block.first + warp_row;
    int warp_keys = first_query < block.query_count ? block.key_end(first_query + ROWS - 1) : 0;
    int block_start = block.first_tile_key(STREAMED_ROWS);
    int block_keys = block.key_end(block.first + OWNED_ROWS<D> - 1) - block_start;

    auto fetch = [&](int step) {
        fetch_tile(tiles.k[step % 2], block.like_k(job.k), block_start + step * STREAMED_ROWS);
        fetch_tile(tiles.v[step % 2], block.like_k(job.v), block_start + step * STREAMED_ROWS);
    };
    if (block_keys > 0) {
        fetch_tile(tiles.q, block.like_q(job.q, block.head), block.first);
        fetch_tile(tiles.dy, block.like_y(job.gradients.y, block.head), block.first);
        fetch(0);
    }

    warp_matrix<ROWS, D> dq;
    query_summary summaries[dq.lane_rows];
    summarize_rows<D>(summaries, block, first_query);

    auto use = [&](int step) {
#pragma unroll 1
        for (int slice = 0; slice < STREAMED_ROWS; slice += SLICE) {
            int first_key = block_start + step * STREAMED_ROWS + slice;
            if (first_key >= warp_keys)
                break;
            swizzled_row<D> *k = tiles.k[step % 2] + slice, *v = tiles.v[step % 2] + slice;
            auto p = multiply_rows<ROWS, SLICE>(tiles.q + warp_row, k);
            mask_keys(p, block, first_query, first_key);
            auto ds = multiply_rows<ROWS, SLICE>(tiles.dy + warp_row, v);
            softmax_backward(
                p, ds, job, [&](int r, int) { return summaries[r]; },
                [&](int, int c) { return first_key + column_of(c); });
            add_weighted(dq, ds, k);
        }
    };
    stream_tiles(tiles_in(block_keys), fetch, use);

    FOR_EACH (r, dq.lane_rows)
        dq.scale_row(r, job.scale);
    write_rows(block.like_q(job.gradients.q, block.head), first_query, dq, tiles.q + warp_row);
}

/* mask_keys, where the rows are keys. A key past the end needs no mask: it spoils only its own
 * row, which is not written. */
template <int ROWS>
__device__ __forceinline__ void mask_queries(warp_matrix<ROWS, SLICE> &scores,
                                             const attention_block<bf16> &block, int first_key,
                                             int first_query)
{
    if (first_query + SLICE > block.query_end(first_key)) {
        FOR_EACH (r, scores.lane_rows) {
            int end = block.query_end(first_key + row_of(r)) - first_query - column_of(0);
            FOR_EACH (c, scores.lane_columns)
                scores(r, c) = past_first_column(c) < end ? scores(r, c) : -INFINITY;
        }
    }
    if (block.first_query(first_key + ROWS - 1) <= first_query)
        return;
    FOR_EACH (r, scores.lane_rows) {
        int start = block.first_query(first_key + row_of(r)) - first_query - column_of(0);
        FOR_EACH (c, scores.lane_columns)
            scores(r, c) = past_first_column(c) >= start ? scores(r, c) : -INFINITY;
    }
}

/* The queries that see the block's keys stream past, each tile once for each head of the GQA group.
 */
template <int D>
static __global__ void __launch_bounds__(FLASH_THREADS) flash_backward_dkv(const attention_job job)
{
    constexpr int ROWS = WARP_ROWS<D>;
    attention_block<bf16> block(job, owning::keys, OWNED_ROWS<D>);
    if (block.first >= block.key_count)
        return;
    key_tiles<D> &tiles = *dynamic_shared<key_tiles<D>>();
    int warp_row = first_row_of_warp<D>(), first_key = block.first + warp_row;
    int block_start = block.first_query(block.first);
    int steps =
        tiles_in(block.query_end(block.first + OWNED_ROWS<D> - 1) - block_start) * job.group;
    auto tile_start = [&](unsigned step) -> int {
        return block_start + step / job.group * STREAMED_ROWS;
    };

    auto fetch = [&](int step) {
        int head = block.head + (unsigned)step % job.group;
        int first = tile_start(step), query = first + threadIdx.x;
        fetch_tile(tiles.q[step % 2], block.like_q(job.q, head), first);
        fetch_tile(tiles.dy[step % 2], block.like_y(job.gradients.y, head), first);
        if (threadIdx.x < STREAMED_ROWS)
            copy_async_16(&tiles.summaries[step % 2][threadIdx.x], block.summaries(head) + query,
                          query < block.query_count);
    };
    if (steps > 0) {
        fetch_tile(tiles.k, block.like_k(job.k), block.first);
        fetch_tile(tiles.v, block.like_k(job.v), block.first);
        fetch(0);
    }

    warp_matrix<ROWS, D> dk, dv;

    auto use = [&](int step) {
#pragma unroll 1
        for (int slice = 0; slice < STREAMED_ROWS; slice += SLICE) {
            int first_query = tile_start(step) + slice;
            if (first_key >= block.key_end(first_query + SLICE - 1) ||
                first_query >= block.query_end(first_key + ROWS - 1))
                continue;
            swizzled_row<D> *q = tiles.q[step % 2] + slice, *dy = tiles.dy[step % 2] + slice;
            auto p = multiply_rows<ROWS, SLICE>(tiles.k + warp_row, q);
            /* Masking here keeps the two GEMMs apart; interleaved, they spill registers. */
            mask_queries(p, block, first_key, first_query);
            auto ds = multiply_rows<ROWS, SLICE>(tiles.v + warp_row, dy);
            const query_summary *summaries = tiles.summaries[step % 2] + slice;
            softmax_backward(
                p, ds, job, [&](int, int c) { return summaries[column_of(c)]; },
                [&](int r, int) { return first_key + row_of(r); });
            add_weighted(dv, p, dy);
            add_weighted(dk, ds, q);
        }
    };
    stream_tiles(steps, fetch, use);

    FOR_EACH (r, dk.lane_rows) {
        dk.scale_row(r, job.scale);
        dv.scale_row(r, job.kept_scale);
    }
    /* Read again, since there is no register in which to keep the place of the keys. */
    attention_block<bf16> again(job, owning::keys, OWNED_ROWS<D>);
    write_rows(again.like_k(job.gradients.k), first_key, dk, tiles.k + warp_row);
    write_rows(again.like_k(job.gradients.v), first_key, dv, tiles.v + warp_row);
}

template <int D>
static tn_status launch_backward(cuda_device *device, const attention_job &job)
{
    TN_TRY(attention_launch(device, flash_backward_dq<D>, job, owning::queries, OWNED_ROWS<D>,
                            FLASH_THREADS, sizeof(query_tiles<D>)));
    return attention_launch(device, flash_backward_dkv<D>, job, owning::keys, OWNED_ROWS<D>,
                            FLASH_THREADS, sizeof(key_tiles<D>));
}

tn_status attention_flash_backward(cuda_device *device, const attention_job &job)
{
    return FOR_HEAD_SIZE(launch_backward, job.head_size)(device, job);
}
