/* Token and position embeddings. */
#include "items.cuh"
#include "weights.cuh"

template <typename T, int N>
static __global__ void embed(tn_embedding_args args)
{
    cell at = this_cell<N>(args.width);
    if (at.row >= args.rows)
        return;
    pack<N> y =
        load_weights<N>(args.token_table, (size_t)args.tokens[at.row] * args.width + at.column);
    y *= args.scale;
    if (args.position_table.data)
        y += load_weights<N>(args.position_table,
                             (size_t)args.positions[at.row] * args.width + at.column);
    drop(y, args.dropout, at);
    T *place = (T *)args.y + at.row * (args.stride ? args.stride : args.width) + at.column;
    if (args.stride)
        y += load<N>(place);
    store(place, y);
}

tn_status cuda_embedding(tn_device *base, const tn_embedding_args *args)
{
    cuda_device *device = cuda_of(base);
    bool packed =
        can_pack({args->width, args->stride}, {args->y, address_to_pack(args->token_table),
                                               address_to_pack(args->position_table)});
    CUDA_TRY(device, launch_items(device, KERNEL_FOR(embed, device->activation_type, packed),
                                  args->rows * packs_in(args->width, packed), *args));
    return TN_OK;
}

/*     dtable[ids[r]] += scale * dropout(dy[r])
 *
 * In the given order, the rows with one id form a run. This is a segmented sum, without atomics.
 * One token may be a sixth of a batch, so the work is split into spans of equal length, not into
 * runs. A run that begins in a span is added to the table by that span alone. A span that begins in
 * the middle of a run stores its partial sum as a carry, and a second kernel adds the carries in
 * order. */
constexpr size_t SPAN = 16;

struct scatter {
    float *table;   /* [ids, width] */
    float *carries; /* [spans, width] */
    const void *dy;
    const int32_t *ids, *order;
    float scale;
    tn_dropout dropout;
    size_t rows, width, stride, spans;

    __device__ __forceinline__ int32_t id_at(size_t place) const
    {
        return ids[order[place]];
    }

    __device__ __forceinline__ bool continues(size_t span, int32_t id) const
    {
        return span > 0 && id_at(span * SPAN - 1) == id;
    }

    template <int N>
    __device__ __forceinline__ void add(int32_t id, size_t column, pack<N> sums) const
    {
        float *place = table + (size_t)id * width + column;
        sums *= scale;
        sums += load<N>(place);
        store(place, sums);
    }
};

/* A thread for each pack of each span. */
template <typename T, int N>
static __global__ void add_spans(scatter args)
{
    auto [span, column] = this_cell<N>(args.width);
    if (span >= args.spans)
        return;
    size_t place = span * SPAN, end = place + SPAN < args.rows ? place + SPAN : args.rows;
    for (bool first = true; place < end; first = false) {
        int32_t id = args.id_at(place);
        pack<N> sums = {};
        for (; place < end && args.id_at(place) == id; place++) {
            size_t row = (size_t)args.order[place];
            pack<N> d = load<N>((const T *)args.dy + row * args.stride + column);
            drop(d, args.dropout, {row, column});
            sums += d;
        }
        if (first && args.continues(span, id))
            store(args.carries + span * args.width + column, sums);
        else
            args.add(id, column, sums);
    }
}

/* Of the spans that continue a run, the first adds up all their carries. */
template <int N>
static __global__ void add_carries(scatter args)
{
    auto [span, column] = this_cell<N>(args.width);
    if (span >= args.spans)
        return;
    int32_t id = args.id_at(span * SPAN);
    if (!args.continues(span, id) || args.continues(span - 1, id))
        return;

    /* Finding the end beforehand lets the loads below overlap. */
    size_t last = span, end = args.spans;
    while (end - last > 1) {
        size_t middle = (last + end) / 2;
        if (args.id_at(middle * SPAN) == id)
            last = middle;
        else
            end = middle;
    }
    pack<N> sums = {};
#pragma unroll 8
    for (size_t other = span; other < end; other++)
        sums += load<N>(args.carries + other * args.width + column);
    args.add(id, column, sums);
}

static tn_status add_to_table(cuda_device *device, scatter args, tn_gradient gradient,
                              size_t table_rows)
{
    if (!gradient.data)
        return TN_OK;
    if (!gradient.accumulate)
        TN_TRY(cuda_zero(device, gradient.data, table_rows * args.width * sizeof(float)));
    args.table = (float *)gradient.data;
    bool packed = can_pack({args.width, args.stride}, {args.table, args.dy});
    size_t items = args.spans * packs_in(args.width, packed);
    CUDA_TRY(device, launch_items(device, KERNEL_FOR(add_spans, device->activation_type, packed),
                                  items, args));
    CUDA_TRY(device,
             launch_items(device, packed ? &add_carries<PACK> : &add_carries<1>, items, args));
    return TN_OK;
}

tn_status cuda_embedding_backward(tn_device *base, const tn_embedding_args *args,
                                  const tn_embedding_gradients *gradients)
{
    cuda_device *device = cuda_of(base);
    tn_workload sizes = {.rows = args->rows, .width = args->width};
    void *carries;
    TN_TRY(cuda_scratch(device, cuda_embedding_scratch(&sizes), &carries));
    scatter by_token = {
        .carries = (float *)carries,
        .dy = gradients->y,
        .ids = args->tokens,
        .order = gradients->token_order,
        .scale = args->scale,
        .dropout = args->dropout,
        .rows = args->rows,
        .width = args->width,
        .stride = args->stride ? args->stride : args->width,
        .spans = tn_divide_up(args->rows, SPAN),
    };
    scatter by_position = by_token;
    by_position.ids = args->positions;
    by_position.order = gradients->position_order;
    by_position.scale = 1;
    TN_TRY(add_to_table(device, by_token, gradients->token_table, args->vocabulary));
    return add_to_table(device, by_position, gradients->position_table, args->context);
}

size_t cuda_embedding_scratch(const tn_workload *workload)
{
    return tn_size_product(tn_divide_up(workload->rows, SPAN),
                           tn_size_product(workload->width, sizeof(float)));
}
