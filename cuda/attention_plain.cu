/* Attention in fp32 arithmetic, for any type, head size and alignment.
 *
 * It is tiled like FlashAttention, but without the tensor cores. A warp owns four rows, queries
 * or keys, and the other side's rows pass through shared memory 32 at a time. For scores each lane
 * takes one of those rows; for weighted sums each lane takes every 32nd channel. */
#include "attention.cuh"

constexpr int PLAIN_WARPS = 4, PLAIN_THREADS = PLAIN_WARPS * WARP;
constexpr int ROWS = 4, BLOCK_ROWS = PLAIN_WARPS * ROWS;
constexpr int LANE_CHANNELS = TN_HEAD_SIZE_LIMIT / WARP;

/* A number for each of a warp's rows. */
struct alignas(16) row_numbers : pack<ROWS> {
};

struct row_sums {
    float values[ROWS][LANE_CHANNELS] = {};
};

/* Shared memory. Rows have an odd pitch, so that lanes in different rows use different banks. */
struct plain_tiles {
    int width, pitch;
    row_numbers *weights; /* [WARP] this warp's */
    float *owned[2];      /* [ROWS, pitch] this warp's */
    float *streamed[2];   /* [WARP, pitch] */

    static size_t bytes(size_t head_size)
    {
        return PLAIN_THREADS * sizeof(row_numbers) +
               2 * (BLOCK_ROWS + WARP) * (head_size | 1) * sizeof(float);
    }

    __device__ __forceinline__ plain_tiles(int head_size) : width(head_size), pitch(head_size | 1)
    {
        int warp = threadIdx.x / WARP;
        weights = dynamic_shared<row_numbers>() + warp * WARP;
        float *rows = (float *)(dynamic_shared<row_numbers>() + PLAIN_THREADS);
        FOR_EACH (i, 2) {
            streamed[i] = rows + i * (WARP + BLOCK_ROWS) * pitch;
            owned[i] = streamed[i] + (WARP + warp * ROWS) * pitch;
        }
    }

    /* By a warp. Rows that are not there become zeros. */
    template <typename Rows>
    __device__ __forceinline__ void copy(float *to, Rows from, int first, int count) const
    {
        for (int row = 0; row < count; row++)
            for (int c = threadIdx.x % WARP; c < width; c += WARP)
                to[row * pitch + c] =
                    from.has(first + row) ? to_float(from.row(first + row)[c]) : 0;
    }

    /* By the block: replaces both streamed tiles. */
    template <typename Rows>
    __device__ __forceinline__ void stream(Rows a, Rows b, int first) const
    {
        constexpr int SHARE = WARP / PLAIN_WARPS;
        int row = threadIdx.x / WARP * SHARE;
        __syncthreads();
        copy(streamed[0] + row * pitch, a, first + row, SHARE);
        copy(streamed[1] + row * pitch, b, first + row, SHARE);
        __syncthreads();
    }

    /* The dot products of the warp's rows in owned[i] with the lane's row in streamed[i]. */
    __device__ __forceinline__ row_numbers multiply_rows(int i) const
    {
        const float *row = streamed[i] + threadIdx.x % WARP * pitch;
        row_numbers products = {};
        for (int c = 0; c < width; c++)
            FOR_EACH (r, ROWS)
                products[r] += owned[i][r * pitch + c] * row[c];
        return products;
    }

    /* Adds the rows of streamed[i] to the sums, each with the weights that its lane gives. */
    __device__ __forceinline__ void add_weighted(row_sums &sums, row_numbers own, int i) const
    {
        int lane = threadIdx.x % WARP;
        weights[lane] = own;
        __syncwarp();
        FOR_EACH (c, LANE_CHANNELS) {
            if (c * WARP + lane >= width)
                break;
#pragma unroll 4
            for (int row = 0; row < WARP; row++) {
                row_numbers weight = weights[row];
                FOR_EACH (r, ROWS)
                    sums.values[r][c] += weight[r] * streamed[i][row * pitch + c * WARP + lane];
            }
        }
        __syncwarp();
    }
};

template <typename T>
__device__ __forceinline__ void write_row(head_rows<T> to, int row,
                                          const float (&sums)[LANE_CHANNELS], float factor)
{
    FOR_EACH (c, LANE_CHANNELS) {
        int channel = c * WARP + threadIdx.x % WARP;
        if (row < to.count && channel < to.width)
            store(to.row(row) + channel, sums[c] * factor);
    }
}

/* Without the second bound, ptxas spills registers to fit one more block on a multiprocessor. */
template <typename T>
static __global__ void __launch_bounds__(PLAIN_THREADS, 1) plain_forward(const attention_job job)
{
    attention_block<T> block(job, owning::queries, BLOCK_ROWS);
    if (block.first >= block.query_count)
        return;
    plain_tiles tiles(job.head_size);
    int lane = threadIdx.x % WARP, first_query = block.first + threadIdx.x / WARP * ROWS;
    tiles.copy(tiles.owned[0], block.like_q(job.q, block.head), first_query, ROWS);

    row_sums y;
    row_numbers maxima, sums = {};
    uint32_t dropout_keys[ROWS];
    FOR_EACH (r, ROWS) {
        maxima[r] = NO_MAXIMUM;
        dropout_keys[r] = block.dropout_key(first_query + r);
    }
    for (int first = block.first_tile_key(WARP);
         first < block.key_end(block.first + BLOCK_ROWS - 1); first += WARP) {
        tiles.stream(block.paged_like_k(job.k), block.paged_like_k(job.v), first);
        row_numbers p = tiles.multiply_rows(0);
        int key = first + lane;
        FOR_EACH (r, ROWS) {
            float score = block.sees(first_query + r, key) ? p[r] : -INFINITY;
            float maximum = fmaxf(maxima[r], warp_max(score));
            float correction = fast_exp2((maxima[r] - maximum) * job.scale_to_base2);
            float weight = fast_exp2((score - maximum) * job.scale_to_base2);
            maxima[r] = maximum;
            sums[r] = sums[r] * correction + weight;
            FOR_EACH (c, LANE_CHANNELS)
                y.values[r][c] *= correction;
            p[r] = tn_dropout_keeps(dropout_keys[r], key, job.threshold) ? weight : 0;
        }
        tiles.add_weighted(y, p, 1);
    }
    FOR_EACH (r, ROWS) {
        int query = first_query + r;
        float factor = block.finish_softmax(query, maxima[r], warp_sum(sums[r]), lane == 0);
        write_row(block.like_y(job.y, block.head), query, y.values[r], factor);
    }
}

/* Given q . k in p and dy . v in ds, leaves m * p and ds there. */
template <typename T>
__device__ __forceinline__ void softmax_backward(float &p, float &ds,
                                                 const attention_block<T> &block,
                                                 query_summary summary, int query, int key)
{
    const attention_job &job = block.job;
    bool seen = query < block.query_count && block.sees(query, key);
    float probability = seen ? fast_exp2(p * job.scale_to_base2 - summary.log2_sum) : 0;
    float mask = tn_dropout_keeps(summary.dropout_key, key, job.threshold) ? job.kept_scale : 0;
    ds = probability * (mask * ds - summary.expected);
    p = mask * probability;
}

template <typename T>
static __global__ void __launch_bounds__(PLAIN_THREADS) plain_backward_dq(const attention_job job)
{
    attention_block<T> block(job, owning::queries, BLOCK_ROWS);
    if (block.first >= block.query_count)
        return;
    plain_tiles tiles(job.head_size);
    int lane = threadIdx.x % WARP, first_query = block.first + threadIdx.x / WARP * ROWS;
    head_rows<T> y = block.like_y(job.y, block.head),
                 dy = block.like_y(job.gradients.y, block.head);
    tiles.copy(tiles.owned[0], block.like_q(job.q, block.head), first_query, ROWS);
    tiles.copy(tiles.owned[1], dy, first_query, ROWS);

    query_summary summaries[ROWS];
    FOR_EACH (r, ROWS) {
        int query = first_query + r;
        float sum = 0;
        for (int c = lane; c < y.width && query < y.count; c += WARP)
            sum += to_float(y.row(query)[c]) * to_float(dy.row(query)[c]);
        summaries[r] = block.summarize(query, warp_sum(sum));
        if (lane == 0)
            block.save_summary(query, summaries[r]);
    }

    row_sums dq;
    for (int first = block.first_tile_key(WARP);
         first < block.key_end(block.first + BLOCK_ROWS - 1); first += WARP) {
        tiles.stream(block.like_k(job.k), block.like_k(job.v), first);
        row_numbers p = tiles.multiply_rows(0), ds = tiles.multiply_rows(1);
        FOR_EACH (r, ROWS)
            softmax_backward(p[r], ds[r], block, summaries[r], first_query + r, first + lane);
        tiles.add_weighted(dq, ds, 0);
    }
    FOR_EACH (r, ROWS)
        write_row(block.like_q(job.gradients.q, block.head), first_query + r, dq.values[r],
                  job.scale);
}

template <typename T>
static __global__ void __launch_bounds__(PLAIN_THREADS) plain_backward_dkv(const attention_job job)
{
    attention_block<T> block(job, owning::keys, BLOCK_ROWS);
    if (block.first >= block.key_count)
        return;
    plain_tiles tiles(job.head_size);
    int lane = threadIdx.x % WARP, first_key = block.first + threadIdx.x / WARP * ROWS;
    tiles.copy(tiles.owned[0], block.like_k(job.k), first_key, ROWS);
    tiles.copy(tiles.owned[1], block.like_k(job.v), first_key, ROWS);

    row_sums dk, dv;
    int end = block.query_end(block.first + BLOCK_ROWS - 1);
    for (int head = block.head; head < block.head + job.group; head++) {
        for (int first = block.first_query(block.first); first < end; first += WARP) {
            tiles.stream(block.like_q(job.q, head), block.like_y(job.gradients.y, head), first);
            row_numbers p = tiles.multiply_rows(0), ds = tiles.multiply_rows(1);
            int query = first + lane;
            query_summary summary = {};
            if (query < block.query_count)
                summary = block.summaries(head)[query];
            FOR_EACH (r, ROWS)
                softmax_backward(p[r], ds[r], block, summary, query, first_key + r);
            tiles.add_weighted(dk, ds, 0);
            tiles.add_weighted(dv, p, 1);
        }
    }
    FOR_EACH (r, ROWS) {
        write_row(block.like_k(job.gradients.k), first_key + r, dk.values[r], job.scale);
        write_row(block.like_k(job.gradients.v), first_key + r, dv.values[r], 1);
    }
}

#define LAUNCH_PLAIN(kernel, device, job, side)                                                    \
    attention_launch(device,                                                                       \
                     (device)->activation_type == TN_BF16 ? &kernel<bf16> : &kernel<float>, job,   \
                     side, BLOCK_ROWS, PLAIN_THREADS, plain_tiles::bytes((job).head_size))

tn_status attention_plain(cuda_device *device, const attention_job &job)
{
    return LAUNCH_PLAIN(plain_forward, device, job, owning::queries);
}

tn_status attention_plain_backward(cuda_device *device, const attention_job &job)
{
    TN_TRY(LAUNCH_PLAIN(plain_backward_dq, device, job, owning::queries));
    return LAUNCH_PLAIN(plain_backward_dkv, device, job, owning::keys);
}
