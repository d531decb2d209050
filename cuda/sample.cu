/* Sampling: a block takes a row, and nothing is sorted or stored.
 *
 * Each pass computes the tokens' weights again from the logits, which stay in the L2 cache. Top-k
 * and top-p are radix selects, and leave only a threshold. Weights are summed in fixed point, so
 * the sums are exact, and the order of the atomic additions changes no bit. */
#include "items.cuh"
#include "reduce.cuh"

constexpr int SAMPLE_THREADS = 1024;
constexpr int DIGIT_BITS = 10, DIGITS = 3; /* a float from 0 to 1 has 30 bits that vary */
constexpr int BINS = 1 << DIGIT_BITS;

/* The likeliest token's weight. The sum of TOKEN_LIMIT such weights fits in 64 bits. */
constexpr uint64_t ONE = uint64_t{1} << 40;
constexpr size_t TOKEN_LIMIT = 1 << 23;

struct sample_shared {
    uint64_t sums[WARP];
    float floats[WARP];
    int ids[WARP];
    /* A histogram in two halves, since atomics on shared memory are native only for 32 bits. */
    unsigned low[BINS], high[BINS];
};

/* A place among items that lie end to end. */
struct position {
    int item;
    uint64_t offset, length; /* within that item, and of it */
};

/* Lays `count` items end to end, each as long as length_of(item), and finds the point
 * point_in(total length), which must be less than that total. In each round every warp sums a part
 * of the range, and the range narrows to one part. It needs at least two warps. */
template <typename Length, typename Point>
static __device__ __forceinline__ position locate(int count, Length length_of, Point point_in)
{
    int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP, warps = blockDim.x / WARP;
    position found = {};
    for (bool is_whole = true; is_whole || count > 1; is_whole = false) {
        int part = (count + warps - 1) / warps;
        uint64_t sum = 0;
        for (int i = warp * part + lane; i < min((warp + 1) * part, count); i += WARP)
            sum += length_of(found.item + i);
        sum = gather_warps(warp_sum(sum), uint64_t{0}, dynamic_shared<sample_shared>()->sums);

        uint64_t end = sum; /* of part number `lane`: an inclusive scan */
        for (int distance = 1; distance < WARP; distance *= 2) {
            uint64_t earlier = __shfl_sync(ALL_LANES, end, max(lane - distance, 0));
            end += lane >= distance ? earlier : 0;
        }
        if (is_whole)
            found.offset = point_in(__shfl_sync(ALL_LANES, end, WARP - 1));
        int chosen = warp_min(end > found.offset ? lane : WARP);
        found.offset -= __shfl_sync(ALL_LANES, end - sum, chosen);
        found.length = __shfl_sync(ALL_LANES, sum, chosen);
        found.item += chosen * part;
        count = min(part, count - chosen * part);
    }
    return found;
}

static __device__ __forceinline__ uint64_t fixed_point(float weight)
{
    return (uint64_t)(weight * (float)ONE);
}

/* Puts tokens in order of weight, and then of lower id. Positive floats are in the order of their
 * bits. */
static __device__ __forceinline__ uint64_t rank_of(uint32_t weight_bits, int id)
{
    return (uint64_t)weight_bits << 32 | (uint32_t)(INT32_MAX - id);
}

/* A row's tokens, in packs of N. */
template <int N>
struct token_row {
    const float *logits;
    const uint64_t *seen, *allowed;
    int tokens;
    float penalty, most, sharpness;
    uint64_t least_rank; /* of the tokens that are kept */

    __device__ __forceinline__ int packs() const
    {
        return (tokens + N - 1) / N;
    }

    /* Calls visit(id, logit) for a pack's tokens, after the penalty and the mask. */
    template <typename Visit>
    __device__ __forceinline__ void each_logit(int index, Visit visit) const
    {
        int first = index * N;
        pack<N> values = load<N>(logits + first);
        unsigned penalized = seen ? (unsigned)(seen[first / 64] >> first % 64) : 0;
        unsigned permitted = allowed ? (unsigned)(allowed[first / 64] >> first % 64) : ~0u;
        FOR_EACH (i, N) {
            if (penalized >> i & 1)
                values[i] = tn_penalized(values[i], penalty);
            if (first + i < tokens)
                visit(first + i, permitted >> i & 1 ? values[i] : -FLT_MAX);
        }
    }

    /* Calls visit(id, weight) for those that are kept. */
    template <typename Visit>
    __device__ __forceinline__ void each_kept(int index, Visit visit) const
    {
        each_logit(index, [&](int id, float logit) {
            float exponent = (logit - most) * sharpness;
            float weight = exponent == 0 ? 1 : fminf(fast_exp2(exponent * LOG2_E), 1);
            if (exponent > TN_NEGLIGIBLE_EXPONENT &&
                rank_of(__float_as_uint(weight), id) >= least_rank)
                visit(id, weight);
        });
    }

    /* `locate`, over the kept tokens in id order. Their lengths are length_of(weight). */
    template <typename Length, typename Point>
    __device__ __forceinline__ int token_at(Length length_of, Point point_in) const
    {
        auto pack_length = [&](int index) {
            uint64_t sum = 0;
            each_kept(index, [&](int, float weight) { sum += length_of(weight); });
            return sum;
        };
        position found = locate(packs(), pack_length, point_in);
        int token = 0;
        uint64_t start = 0;
        each_kept(found.item, [&](int id, float weight) {
            token = start <= found.offset ? id : token;
            start += length_of(weight);
        });
        return token;
    }
};

/* Sets row.most, and returns the first token that has it. */
template <int N>
static __device__ __forceinline__ int find_likeliest(token_row<N> &row, sample_shared &shared)
{
    float most = -INFINITY;
    int first = INT32_MAX;
    bool is_finite = true;
    for (int index = threadIdx.x; index < row.packs(); index += blockDim.x) {
        row.each_logit(index, [&](int id, float logit) {
            is_finite = is_finite && fabsf(logit) <= FLT_MAX;
            first = logit > most ? id : first;
            most = fmaxf(most, logit);
        });
    }
    row.most = block_max(most, shared.floats);
    static_assert(TN_NO_DRAW < 0);
    return block_min(!is_finite ? TN_NO_DRAW : most == row.most ? first : INT32_MAX, shared.ids);
}

static __device__ __forceinline__ void add_to_bin(sample_shared &shared, int bin, uint64_t amount)
{
    unsigned low = (unsigned)amount, before = atomicAdd(&shared.low[bin], low);
    unsigned high = (unsigned)(amount >> 32) + (before + low < before);
    if (high > 0)
        atomicAdd(&shared.high[bin], high);
}

/* Keeps the fewest of the likeliest tokens that make up top_k by number, or top_p by weight.
 *
 * With the tokens end to end, likeliest first, that is finding the one at a point. A radix select
 * finds its weight a digit at a time: sum the tokens that share the digits found so far by their
 * next one, and locate the point in that histogram. */
template <int N>
static __device__ __forceinline__ void keep_likeliest(token_row<N> &row, sample_shared &shared,
                                                      const tn_sampling &settings, bool by_weight)
{
    auto length_of = [&](float weight) { return by_weight ? fixed_point(weight) : uint64_t{1}; };
    auto last_point = [&](uint64_t total) {
        uint64_t amount =
            by_weight ? (uint64_t)ceil(settings.top_p * (double)total) : (uint64_t)settings.top_k;
        return amount == 0 ? 0 : min(amount, total) - 1;
    };
    auto bin_length = [&](int from_top) {
        return (uint64_t)shared.high[BINS - 1 - from_top] << 32 | shared.low[BINS - 1 - from_top];
    };

    uint32_t least = 0;
    position found = {};
    for (int digit = DIGITS - 1; digit >= 0; digit--) {
        least <<= DIGIT_BITS;
        for (int bin = threadIdx.x; bin < BINS; bin += blockDim.x)
            shared.low[bin] = shared.high[bin] = 0;
        __syncthreads();
        for (int index = threadIdx.x; index < row.packs(); index += blockDim.x) {
            row.each_kept(index, [&](int, float weight) {
                uint32_t bin = (__float_as_uint(weight) >> digit * DIGIT_BITS) - least;
                if (bin < BINS)
                    add_to_bin(shared, (int)bin, length_of(weight));
            });
        }
        __syncthreads();
        found = locate(BINS, bin_length, [&](uint64_t total) {
            return digit == DIGITS - 1 ? last_point(total) : found.offset;
        });
        least += BINS - 1 - found.item;
    }

    /* If the point is not in the last of the tokens with that weight, the later ones go. */
    int last = INT32_MAX;
    if (found.length - found.offset > length_of(__uint_as_float(least)))
        last = row.token_at(
            [&](float weight) { return __float_as_uint(weight) == least ? length_of(weight) : 0; },
            [&](uint64_t) { return found.offset; });
    row.least_rank = max(row.least_rank, rank_of(least, last));
}

template <int N>
static __device__ __forceinline__ int draw_token(token_row<N> &row, sample_shared &shared,
                                                 const tn_draw &draw)
{
    const tn_sampling &settings = draw.sampling;
    row.sharpness = tn_inverse_temperature(&settings);
#pragma unroll 1
    for (int by_weight = 0; by_weight < 2; by_weight++)
        if (by_weight ? settings.top_p < 1 : settings.top_k > 0)
            keep_likeliest(row, shared, settings, by_weight);
    row.least_rank =
        max(row.least_rank, rank_of(__float_as_uint((float)settings.min_p), INT32_MAX));
    return row.token_at(
        [](float weight) { return fixed_point(weight); },
        [&](uint64_t total) { return min((uint64_t)(draw.uniform * (double)total), total - 1); });
}

template <int N>
static __device__ __forceinline__ double log_sum_exp(token_row<N> row, sample_shared &shared)
{
    if (find_likeliest(row, shared) == TN_NO_DRAW)
        return NAN;
    float sum = 0;
    for (int index = threadIdx.x; index < row.packs(); index += blockDim.x)
        row.each_logit(index,
                       [&](int, float logit) { sum += fast_exp2((logit - row.most) * LOG2_E); });
    return (double)row.most + logf(block_sum(sum, shared.floats));
}

template <int N>
static __global__ void __launch_bounds__(SAMPLE_THREADS, 1) sample(tn_sample_args args)
{
    sample_shared &shared = *dynamic_shared<sample_shared>();
    const tn_draw &draw = args.draws[blockIdx.x];
    const float *logits = args.logits + blockIdx.x * args.stride;
    token_row<N> row = {logits, draw.seen, draw.allowed, (int)args.tokens,
                        (float)draw.sampling.repeat_penalty};
    int id = draw.is_wanted ? find_likeliest(row, shared) : TN_NO_DRAW;
    if (id != TN_NO_DRAW && draw.sampling.temperature != 0)
        id = draw_token(row, shared, draw);
    double logprob = 0;
    if (id != TN_NO_DRAW && draw.wants_logprob)
        logprob =
            logits[id] - log_sum_exp<N>({logits, nullptr, nullptr, (int)args.vocabulary}, shared);
    if (threadIdx.x == 0) {
        args.ids[blockIdx.x] = id;
        args.logprobs[blockIdx.x] = logprob;
    }
}

tn_status cuda_sample(tn_device *base, const tn_sample_args *args)
{
    cuda_device *device = cuda_of(base);
    if (args->vocabulary > TOKEN_LIMIT)
        return cuda_fail(device, TN_ERROR_UNSUPPORTED,
                         "cuda:%d: a vocabulary of %zu is past the limit of %zu for sampling",
                         device->index, args->vocabulary, TOKEN_LIMIT);
    size_t warps = tn_max(tn_divide_up(args->tokens, 4 * PACK * WARP), 2);
    bool packed = can_pack({args->stride}, {args->logits});
    CUDA_TRY(device, launch(packed ? &sample<PACK> : &sample<1>, (unsigned)args->rows,
                            (unsigned)tn_min(warps * WARP, SAMPLE_THREADS), sizeof(sample_shared),
                            device->stream, *args));
    return TN_OK;
}
