/* Row gather and scatter (the KV cache store), and elementwise addition. */
#include "items.cuh"

template <typename T, int N>
static __global__ void copy_rows(tn_copy_rows_args args)
{
    cell at = this_cell<N>(args.width);
    if (at.row >= args.rows)
        return;
    size_t to_row =
        tn_paged_row(args.to_pages, args.to_rows ? (size_t)args.to_rows[at.row] : at.row);
    size_t from_row = args.from_rows ? (size_t)args.from_rows[at.row] : at.row;
    T *to = (T *)args.to + to_row * args.to_stride + at.column;
    const T *from = (const T *)args.from + from_row * args.from_stride + at.column;
    if constexpr (N == 1) {
        *to = *from;
    } else {
        FOR_EACH (i, (int)(N * sizeof(T) / sizeof(uint4)))
            ((uint4 *)to)[i] = ((const uint4 *)from)[i];
    }
}

tn_status cuda_copy_rows(tn_device *base, const tn_copy_rows_args *args)
{
    cuda_device *device = cuda_of(base);
    bool packed =
        can_pack({args->width, args->to_stride, args->from_stride}, {args->to, args->from});
    CUDA_TRY(device, launch_items(device, KERNEL_FOR(copy_rows, device->activation_type, packed),
                                  args->rows * packs_in(args->width, packed), *args));
    return TN_OK;
}

template <typename T, int N>
static __global__ void add(void *to, const void *from, size_t count)
{
    size_t first = this_item() * N;
    if (first >= count)
        return;
    pack<N> sums = load<N>((const T *)to + first);
    sums += load<N>((const T *)from + first);
    store((T *)to + first, sums);
}

tn_status cuda_add(tn_device *base, void *to, const void *from, size_t count)
{
    cuda_device *device = cuda_of(base);
    bool packed = can_pack({count}, {to, from});
    CUDA_TRY(device, launch_items(device, KERNEL_FOR(add, device->activation_type, packed),
                                  packs_in(count, packed), to, from, count));
    return TN_OK;
}
