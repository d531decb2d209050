/* What the attention kernels share: their arguments, and the tile that a thread block computes.
 *
 * For one sequence and head, with m the dropout mask (0, or 1 / (1 - rate) where kept):
 *
 *     s = scale q k^T        p = softmax(s)        y = (m * p) v
 *
 * No kernel stores s or p. Forward is an online softmax: a running maximum and sum for each query.
 * Backward computes p = exp(s - log_sum) again, and from it
 *
 *     dv = (m * p)^T dy        dp = m * (dy v^T)        ds = p * (dp - expected)
 *     dq = scale ds k          dk = scale ds^T q
 *
 * where expected[i] = sum_j p[i, j] dp[i, j], which is dy[i] . y[i] (FlashAttention's D). Backward
 * takes two kernels, one whose blocks own queries and one whose blocks own keys. Both compute p and
 * dp, but each sum then belongs to one thread, so there are no atomics and the bits are the same on
 * every run.
 *
 * Exponentials are in base 2, which is what the hardware has. */
#ifndef CUDA_ATTENTION_CUH
#define CUDA_ATTENTION_CUH

#include "device.cuh"
#include "pack.cuh"
#include "reduce.cuh"

#include "backend/dropout.h"

/* The running maximum before any key. Were it -infinity, a masked score minus it would be NaN. */
constexpr float NO_MAXIMUM = -1e30f;

/* A window longer than any sequence, which can still be added to a position. */
constexpr int NO_WINDOW = 1 << 30;

/* What backward needs to know of a query. The first kernel leaves it for the second. */
struct alignas(16) query_summary {
    float log2_sum, expected;
    uint32_t dropout_key;
};

struct attention_job : tn_attention_args {
    tn_attention_gradients gradients;
    query_summary *summaries; /* [heads, rows] */
    float scale_to_base2;
    float kept_scale;   /* 1 / (1 - rate) */
    uint32_t threshold; /* of dropout; 0 keeps everything */
    int group;          /* GQA: query heads per key head */
    int reach;          /* the sliding window, or NO_WINDOW */
    unsigned tiles;     /* blocks per sequence and head */
};

/* The rows of one sequence and head, in place in a wider matrix. */
template <typename T>
struct head_rows {
    T *data;
    size_t stride;
    int count, width;

    __device__ __forceinline__ T *row(int index) const
    {
        return data + index * stride;
    }

    __device__ __forceinline__ bool has(int index) const
    {
        return index < count;
    }
};

/* The same for the keys or values that a forward kernel reads, which may lie in the pages of a KV
 * cache. Those before `first`, which no query sees, may have no page. */
template <typename T>
struct paged_rows {
    T *data;
    size_t stride;
    const int32_t *pages;
    int start, first, count, width;

    __device__ __forceinline__ T *row(int index) const
    {
        return data + tn_paged_row(pages, (unsigned)(start + index)) * stride;
    }

    __device__ __forceinline__ bool has(int index) const
    {
        return index >= first && index < count;
    }
};

enum class owning {
    queries,
    keys,
};

/* A thread block's work: the rows from `first` on, of one sequence and head.
 *
 * The tiles of a head are neighbours in the grid, so that they share what they read in the L2
 * cache. Under a causal mask the last queries and the first keys have most work, and go first. */
template <typename T>
struct attention_block : tn_sequence {
    const attention_job &job;
    int head; /* of the queries; where keys are owned, the first of their group */
    int key_head;
    int first;
    int diagonal; /* query i sees key j if i + diagonal - reach < j <= i + diagonal */

    __device__ __forceinline__ attention_block(const attention_job &whole, owning side,
                                               int tile_rows)
        : job(whole)
    {
        bool by_keys = side == owning::keys;
        unsigned heads = by_keys ? job.kv_heads : job.heads;
        unsigned tile = blockIdx.x % job.tiles, pair = blockIdx.x / job.tiles;
        static_cast<tn_sequence &>(*this) = job.sequences[pair / heads];
        head = pair % heads * (by_keys ? job.group : 1);
        key_head = head / job.group;
        first = (by_keys ? tile : job.tiles - 1 - tile) * tile_rows;
        diagonal = job.causal ? key_count - query_count : key_count;
    }

    /* The first key that the query sees. */
    __device__ __forceinline__ int first_key(int query) const
    {
        return max(0, query + diagonal + 1 - job.reach);
    }

    /* One past the last key that the query sees. */
    __device__ __forceinline__ int key_end(int query) const
    {
        return max(0, min(query + diagonal + 1, key_count));
    }

    /* The first query that sees the key. */
    __device__ __forceinline__ int first_query(int key) const
    {
        return max(0, key - diagonal);
    }

    /* One past the last query that sees the key. */
    __device__ __forceinline__ int query_end(int key) const
    {
        return max(0, min(key - diagonal + job.reach, query_count));
    }

    __device__ __forceinline__ bool sees(int query, int key) const
    {
        return key >= first_key(query) && key < key_end(query);
    }

    /* Where the block's queries start to read keys, in tiles of this size. The tiles lie where they
     * would without a window, so a query's result does not depend on the block that it is in. */
    __device__ __forceinline__ int first_tile_key(int tile_keys) const
    {
        return first_key(first) / tile_keys * tile_keys;
    }

    /* The block's rows of a matrix that is laid out as q, as y, or as k and v. */
    __device__ __forceinline__ head_rows<T> like_q(const void *matrix, int of_head) const
    {
        return rows_in(matrix, job.query_stride, query_start, query_count, of_head);
    }

    __device__ __forceinline__ head_rows<T> like_y(const void *matrix, int of_head) const
    {
        return rows_in(matrix, job.heads * job.head_size, query_start, query_count, of_head);
    }

    __device__ __forceinline__ head_rows<T> like_k(const void *matrix) const
    {
        return rows_in(matrix, job.key_stride, key_start, key_count, key_head);
    }

    __device__ __forceinline__ paged_rows<T> paged_like_k(const void *matrix) const
    {
        T *data = (T *)matrix + key_head * job.head_size;
        return {data,         job.key_stride, job.key_pages,     key_start,
                first_key(0), key_count,      (int)job.head_size};
    }

    __device__ __forceinline__ head_rows<T> rows_in(const void *matrix, size_t stride, int start,
                                                    int count, int of_head) const
    {
        T *data = (T *)matrix + start * stride + of_head * job.head_size;
        return {data, stride, count, (int)job.head_size};
    }

    __device__ __forceinline__ float &log_sum(int query) const
    {
        return job.log_sums[(size_t)(query_start + query) * job.heads + head];
    }

    __device__ __forceinline__ query_summary *summaries(int of_head) const
    {
        return job.summaries + of_head * job.rows + query_start;
    }

    /* A query past the end reads the last one's data, and its results are discarded. Without a
     * branch, the loads for several queries overlap. */
    __device__ __forceinline__ int clamp(int query) const
    {
        return min(query, query_count - 1);
    }

    __device__ __forceinline__ uint32_t dropout_key(int query) const
    {
        size_t row = query_start + clamp(query);
        return job.threshold ? tn_dropout_row_key(&job.dropout, row, head) : 0;
    }

    /* Ends a query's softmax, given its largest q . k and its sum of exponentials relative
     * to that. Returns the factor for its weighted sum of values. */
    __device__ __forceinline__ float finish_softmax(int query, float maximum, float sum,
                                                    bool writes) const
    {
        if (writes && job.log_sums && query < query_count)
            log_sum(query) = sum == 0 ? 0 : maximum * job.scale + logf(sum);
        return sum == 0 ? 0 : job.kept_scale * fast_reciprocal(sum);
    }

    /* Starts a query's backward, given dy . y. */
    __device__ __forceinline__ query_summary summarize(int query, float expected) const
    {
        return {log_sum(clamp(query)) * LOG2_E, expected, dropout_key(query)};
    }

    __device__ __forceinline__ void save_summary(int query, query_summary summary) const
    {
        if (query < query_count)
            summaries(head)[query] = summary;
    }
};

/* Launches a block for every `tile_rows` queries or keys of every sequence and head. */
TN_CHECKED tn_status attention_launch(cuda_device *device, void (*kernel)(attention_job),
                                      attention_job job, owning side, int tile_rows, int threads,
                                      size_t shared_bytes);

/* The three families of kernels; attention.cu chooses. */
TN_CHECKED tn_status attention_flash(cuda_device *, const attention_job &);
TN_CHECKED tn_status attention_flash_backward(cuda_device *, const attention_job &);
TN_CHECKED tn_status attention_plain(cuda_device *, const attention_job &);
TN_CHECKED tn_status attention_plain_backward(cuda_device *, const attention_job &);
TN_CHECKED tn_status attention_decode(cuda_device *, const attention_job &);

#endif
