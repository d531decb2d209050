/* Fused linear cross-entropy and its gradients for a narrow model, without logits in memory.
 *
 * At width 96 a logit costs 192 operations to compute, and six memory accesses to store. So,
 * as in FlashAttention, logits live only in registers, and are computed twice. With
 * p = softmax(x weight^T + bias) and h for the one-hot targets:
 *
 *     dx = scale * (p weight - weight[target])      a sweep of each row over all the tokens
 *     dweight = scale * (p - h)^T x                 a sweep of each token over all the rows
 *
 * Both are one kernel. A block holds a tile of its own matrix, the other matrix streams past, and
 *
 *     sums += exp(own stream^T + offsets - shift) stream
 *
 * The stream is split among enough blocks to fill the GPU, and a second kernel reduces the splits.
 */
#include "classifier_narrow.cuh"

#include "items.cuh"
#include "mma.cuh"

constexpr int WIDTH_LIMIT = 128;
constexpr int SWEEP_THREADS = 4 * WARP;
constexpr int OWN_TILE = SWEEP_THREADS; /* a warp owns 32 rows, which halves its shared loads */
constexpr int STREAM_TILE = 64;
constexpr size_t BLOCKS_PER_MULTIPROCESSOR = 8; /* four waves of two */

enum sweep_kind {
    OVER_TOKENS, /* own: x; offsets: the bias; shift: about the largest logit so far */
    OVER_ROWS,   /* own: weight; offsets: minus the log of softmax's sum; shift: minus the bias */
};

struct sweep {
    const bf16 *own, *stream; /* [own_rows, width], [stream_rows, width] */
    const float *offsets;     /* [stream_rows], then -infinity to the end of the tile */
    const int32_t *targets;   /* OVER_ROWS: as long as the offsets */
    const float *bias;        /* OVER_ROWS: [own_rows], or NULL */
    float *sums;              /* [splits, own_rows, width] */
    float *totals;            /* [splits, own_rows, 2] the exponentials' sum; the shift, base 2 */
    size_t own_rows, stream_rows, splits, tiles_per_split;
    int width;
};

template <int WIDTH>
struct stream_tile {
    padded_row<WIDTH> rows[STREAM_TILE];
    float offsets[STREAM_TILE];
    int32_t targets[STREAM_TILE];
};

/* What lies past the matrix's last row or column becomes zero. */
template <sweep_kind KIND, int WIDTH>
static __device__ __forceinline__ void fetch(stream_tile<WIDTH> *tile, const sweep &args,
                                             size_t first)
{
    constexpr unsigned PACKS = WIDTH / PACK, QUADS = STREAM_TILE / 4;
    const bf16 *rows = args.stream + first * args.width;
    unsigned count = (unsigned)min(args.stream_rows - first, (size_t)STREAM_TILE),
             width = args.width;
#pragma unroll 2
    for (unsigned item = threadIdx.x; item < STREAM_TILE * PACKS; item += SWEEP_THREADS) {
        unsigned row = item / PACKS, column = item % PACKS * PACK;
        bool present = row < count && column < width;
        copy_async_16(chunk_at(tile->rows, row, column / PACK),
                      rows + (present ? row * width + column : 0), present);
    }
    if (threadIdx.x < QUADS) {
        copy_async_16(tile->offsets + 4 * threadIdx.x, args.offsets + first + 4 * threadIdx.x);
        if (KIND == OVER_ROWS)
            copy_async_16(tile->targets + 4 * threadIdx.x, args.targets + first + 4 * threadIdx.x);
    }
}

/* A warp's 32 rows of the block's own matrix, and their running sums. */
template <sweep_kind KIND, int WIDTH>
struct sweeper {
    static constexpr int STEP = WIDTH < WIDTH_LIMIT ? 32 : 16; /* as the registers allow */
    using scores = warp_matrix<WARP, STEP>;

    uint32_t own[WIDTH / 16][2][4]; /* MMA's A fragments */
    warp_matrix<WARP, WIDTH> sums;
    float totals[scores::lane_rows] = {}, shifts[scores::lane_rows];
    size_t first_row; /* this lane's; its r-th is 8 r further */

    __device__ __forceinline__ explicit sweeper(const sweep &args)
    {
        first_row = (size_t)blockIdx.x * OWN_TILE + threadIdx.x / WARP * WARP + row_of(0);
        FOR_EACH (r, sums.lane_rows) {
            size_t row = first_row + 8 * r;
            bool present = row < args.own_rows;
            const bf16 *numbers = args.own + row * args.width + column_of(0);
            FOR_EACH (n, WIDTH / 8)
                own[n / 2][r / 2][n % 2 * 2 + r % 2] =
                    present && 8 * n < args.width ? *(const uint32_t *)(numbers + 8 * n) : 0;
            if (KIND == OVER_TOKENS)
                shifts[r] = -1e30f;
            else
                shifts[r] = present && args.bias ? -LOG2_E * args.bias[row] : 0;
        }
    }

    /* own stream^T + offsets */
    __device__ __forceinline__ scores score(stream_tile<WIDTH> &tile, int first) const
    {
        scores s;
        FOR_EACH (pair, s.lane_columns / 2) {
            float2 offsets = *(const float2 *)&tile.offsets[first + column_of(2 * pair)];
            FOR_EACH (r, s.lane_rows) {
                s(r, 2 * pair) = offsets.x;
                s(r, 2 * pair + 1) = offsets.y;
            }
        }
        FOR_EACH (k, WIDTH / 16)
            add_dot_products(s, own[k], tile.rows + first, k);
        return s;
    }

    /* Online softmax. Rescaling is costly, so it waits until a score is well above the shift. A
     * score that far ahead then has an exponential of 1, which bf16 holds exactly; that matters
     * when it is the target's, and p - h is nearly 0. */
    __device__ __forceinline__ void raise_shifts(scores &s)
    {
        float largest[scores::lane_rows];
        bool overtaken = false;
        FOR_EACH (r, s.lane_rows) {
            largest[r] = -INFINITY;
            FOR_EACH (c, s.lane_columns)
                largest[r] = fmaxf(largest[r], s(r, c));
            overtaken |= LOG2_E * largest[r] > shifts[r] + 2;
        }
        if (!__ballot_sync(ALL_LANES, overtaken))
            return;
        FOR_EACH (r, s.lane_rows) {
            float shift = fmaxf(shifts[r], LOG2_E * warp_max(largest[r], LANES_IN_ROW));
            float factor = fast_exp2(shifts[r] - shift);
            shifts[r] = shift;
            totals[r] *= factor;
            sums.scale_row(r, factor);
        }
    }

    /* s = exp(s - shift), minus h in a sweep over rows. */
    __device__ __forceinline__ void exponentiate(scores &s, const int32_t *targets)
    {
        FOR_EACH (c, s.lane_columns) {
            int target = KIND == OVER_ROWS ? targets[column_of(c)] - (int)first_row : 0;
            FOR_EACH (r, s.lane_rows) {
                s(r, c) = fast_exp2(LOG2_E * s(r, c) - shifts[r]);
                if (KIND == OVER_ROWS && target == 8 * r)
                    s(r, c) -= 1;
                totals[r] += s(r, c);
            }
        }
    }

    __device__ __forceinline__ void add_tile(stream_tile<WIDTH> &tile)
    {
#pragma unroll 1
        for (int first = 0; first < STREAM_TILE; first += STEP) {
            scores s = score(tile, first);
            if (KIND == OVER_TOKENS)
                raise_shifts(s);
            exponentiate(s, tile.targets + first);
            add_weighted(sums, s, tile.rows + first);
        }
    }

    __device__ __forceinline__ void write(const sweep &args)
    {
        FOR_EACH (r, sums.lane_rows) {
            float total = warp_sum(totals[r], LANES_IN_ROW);
            size_t row = first_row + 8 * r, index = blockIdx.y * args.own_rows + row;
            if (row >= args.own_rows)
                continue;
            float *to = args.sums + index * args.width + column_of(0);
            FOR_EACH (n, WIDTH / 8)
                if (8 * n < args.width)
                    *(float2 *)(to + 8 * n) = {sums(r, 2 * n), sums(r, 2 * n + 1)};
            if (column_of(0) == 0)
                *(float2 *)(args.totals + 2 * index) = {total, shifts[r]};
        }
    }
};

template <sweep_kind KIND, int WIDTH>
static __global__ void __launch_bounds__(SWEEP_THREADS, 2) sweep_split(sweep args)
{
    stream_tile<WIDTH> *tiles = dynamic_shared<stream_tile<WIDTH>>();
    size_t length = args.tiles_per_split * STREAM_TILE, first = blockIdx.y * length;
    int steps = (int)((min(length, args.stream_rows - first) + STREAM_TILE - 1) / STREAM_TILE);
    auto fetch_step = [&](int step) {
        fetch<KIND>(&tiles[step % 2], args, first + (size_t)step * STREAM_TILE);
    };
    fetch_step(0);
    sweeper<KIND, WIDTH> state(args);
    stream_tiles(steps, fetch_step, [&](int step) { state.add_tile(tiles[step % 2]); });
    state.write(args);
}

template <sweep_kind KIND, int WIDTH = 64>
static tn_status run_sweep(cuda_device *device, const sweep &args)
{
    if constexpr (WIDTH < WIDTH_LIMIT)
        if (args.width > WIDTH)
            return run_sweep<KIND, WIDTH + 32>(device, args);
    dim3 grid((unsigned)tn_divide_up(args.own_rows, OWN_TILE), (unsigned)args.splits);
    CUDA_TRY(device, launch(sweep_split<KIND, WIDTH>, grid, SWEEP_THREADS,
                            2 * sizeof(stream_tile<WIDTH>), device->stream, args));
    return TN_OK;
}

/* The offsets of a sweep over tokens. */
static __global__ void pad_bias(float *offsets, const float *bias, size_t vocabulary, size_t count)
{
    size_t token = this_item();
    if (token < count)
        offsets[token] = token >= vocabulary ? -INFINITY : bias ? bias[token] : 0;
}

constexpr int ROW_LANES = WIDTH_LIMIT / PACK;

/* Reduces a row's splits into its loss and dx, and leaves the offset and the target that the sweep
 * over rows will need. Rows without a target, and those that fill the last tile, contribute nothing
 * there. ROW_LANES threads take a row. */
static __global__ void finish_rows(tn_classifier_args args, tn_classifier_gradients gradients,
                                   sweep swept, float *offsets, int32_t *targets)
{
    auto [row, column] = this_cell<PACK>(WIDTH_LIMIT);
    int32_t target = row < args.rows ? args.targets[row] : TN_NO_TARGET;
    float log_sum = INFINITY, logit = 0;
    pack<PACK> dx = {};
    if (target != TN_NO_TARGET && column < args.width) {
        float shift = -INFINITY, total = 0;
        for (size_t index = row; index < swept.splits * args.rows; index += args.rows)
            shift = fmaxf(shift, swept.totals[2 * index + 1]);
        for (size_t index = row; index < swept.splits * args.rows; index += args.rows) {
            float factor = fast_exp2(swept.totals[2 * index + 1] - shift);
            pack<PACK> partial = load<PACK>(swept.sums + index * args.width + column);
            dx += partial *= factor;
            total += factor * swept.totals[2 * index];
        }
        log_sum = shift * (float)M_LN2 + logf(total);
        pack<PACK> x = load<PACK>(swept.own + row * args.width + column);
        pack<PACK> weights = load<PACK>(swept.stream + (size_t)target * args.width + column);
        FOR_EACH (i, PACK) {
            logit += x[i] * weights[i];
            dx[i] = *gradients.scale * (dx[i] / total - weights[i]);
        }
    }
    logit = warp_sum(logit, ROW_LANES);
    if (row < args.rows && column < args.width)
        store((bf16 *)gradients.x + row * args.width + column, dx);
    if (column > 0)
        return;
    offsets[row] = -log_sum;
    targets[row] = target;
    if (row < args.rows)
        args.losses[row] = target == TN_NO_TARGET ? 0 : log_sum - (logit + swept.offsets[target]);
}

/* Reduces a token's splits into its rows of dweight and dbias. */
static __global__ void finish_tokens(tn_classifier_gradients gradients, sweep swept)
{
    auto [token, column] = this_cell<PACK>(swept.width);
    if (token >= swept.own_rows)
        return;
    pack<PACK> sums = {};
    float total = 0;
    for (size_t index = token; index < swept.splits * swept.own_rows; index += swept.own_rows) {
        sums += load<PACK>(swept.sums + index * swept.width + column);
        total += swept.totals[2 * index];
    }
    sums *= *gradients.scale;
    float *dweight = (float *)gradients.weight.data + token * swept.width + column;
    if (gradients.weight.accumulate)
        sums += load<PACK>(dweight);
    store(dweight, sums);
    if (column == 0 && gradients.bias.data) {
        float *dbias = (float *)gradients.bias.data + token;
        *dbias = *gradients.scale * total + (gradients.bias.accumulate ? *dbias : 0);
    }
}

/* The first sweep always computes dx, and the second always dweight. */
bool cuda_suits_narrow(const cuda_device *device, const tn_classifier_args *args,
                       const tn_classifier_gradients *gradients)
{
    return gradients && gradients->x && (gradients->weight.data || !gradients->bias.data) &&
           device->activation_type == TN_BF16 && args->weight.dtype == TN_BF16 &&
           args->width <= WIDTH_LIMIT && args->smoothing == 0 && !gradients->row_weights &&
           can_pack({args->width},
                    {args->x, args->weight.data, gradients->x, gradients->weight.data});
}

static size_t block_limit(const cuda_device *device)
{
    return BLOCKS_PER_MULTIPROCESSOR * (size_t)device->multiprocessors;
}

/* Where the working arrays are in the scratch buffer. The two sweeps use the last two in turn. */
struct narrow_layout : scratch_layout {
    size_t token_offsets, row_offsets, targets, sums, totals;

    narrow_layout(const cuda_device *device, size_t rows, size_t width, size_t vocabulary)
    {
        size_t split_rows = tn_max(tn_max(rows, vocabulary), block_limit(device) * OWN_TILE);
        token_offsets = take(tn_round_up(vocabulary, STREAM_TILE), sizeof(float));
        row_offsets = take(tn_round_up(rows, STREAM_TILE), sizeof(float));
        targets = take(tn_round_up(rows, STREAM_TILE), sizeof(int32_t));
        sums = take(split_rows, width * sizeof(float));
        totals = take(split_rows, 2 * sizeof(float));
    }
};

static void split_stream(const cuda_device *device, sweep *args)
{
    size_t wanted = tn_max(block_limit(device) / tn_divide_up(args->own_rows, OWN_TILE), 1);
    size_t tiles = tn_divide_up(args->stream_rows, STREAM_TILE);
    args->tiles_per_split = tn_max(tn_divide_up(tiles, wanted), 3);
    args->splits = tn_divide_up(tiles, args->tiles_per_split);
}

tn_status cuda_classify_narrow(cuda_device *device, const tn_classifier_args *args,
                               const tn_classifier_gradients *gradients)
{
    narrow_layout at(device, args->rows, args->width, args->vocabulary);
    char *scratch;
    TN_TRY(cuda_scratch(device, at.size, (void **)&scratch));
    float *token_offsets = (float *)(scratch + at.token_offsets);
    float *row_offsets = (float *)(scratch + at.row_offsets);
    int32_t *targets = (int32_t *)(scratch + at.targets);

    sweep over_tokens = {
        .own = (const bf16 *)args->x,
        .stream = (const bf16 *)args->weight.data,
        .offsets = token_offsets,
        .sums = (float *)(scratch + at.sums),
        .totals = (float *)(scratch + at.totals),
        .own_rows = args->rows,
        .stream_rows = args->vocabulary,
        .width = (int)args->width,
    };
    sweep over_rows = {
        .own = over_tokens.stream,
        .stream = over_tokens.own,
        .offsets = row_offsets,
        .targets = targets,
        .bias = args->bias,
        .sums = over_tokens.sums,
        .totals = over_tokens.totals,
        .own_rows = args->vocabulary,
        .stream_rows = args->rows,
        .width = over_tokens.width,
    };
    split_stream(device, &over_tokens);
    split_stream(device, &over_rows);

    size_t tokens = tn_round_up(args->vocabulary, STREAM_TILE),
           rows = tn_round_up(args->rows, STREAM_TILE);
    CUDA_TRY(device, launch_items(device, pad_bias, tokens, token_offsets, args->bias,
                                  args->vocabulary, tokens));
    TN_TRY(run_sweep<OVER_TOKENS>(device, over_tokens));
    CUDA_TRY(device, launch_items(device, finish_rows, rows * ROW_LANES, *args, *gradients,
                                  over_tokens, row_offsets, targets));
    if (!gradients->weight.data)
        return TN_OK;
    TN_TRY(run_sweep<OVER_ROWS>(device, over_rows));
    CUDA_TRY(device, launch_items(device, finish_tokens, args->vocabulary * (args->width / PACK),
                                  *gradients, over_rows));
    return TN_OK;
}

size_t cuda_narrow_scratch(const cuda_device *device, const tn_workload *workload)
{
    if (workload->width > WIDTH_LIMIT)
        return 0;
    return narrow_layout(device, workload->rows, workload->width, workload->vocabulary).size;
}
