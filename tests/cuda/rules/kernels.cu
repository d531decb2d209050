/* What the emulator does with kernels, good and bad. */
#include "rules.h"

#include <numeric>

template <typename... Parameters, typename... Arguments>
static void run(void (*kernel)(Parameters...), dim3 block, size_t shared_bytes,
                Arguments... arguments)
{
    launch(kernel, 1, block, shared_bytes, stream, arguments...);
    cudaStreamSynchronize(stream);
}

static void do_nothing()
{
}

/* A layout of CuTe's: an index is split into digits of the given sizes, lowest first, and each
 * digit is multiplied by its stride. Those below are from its
 * MMA_Traits<SM80_16x8x16_F16F16F16F16_TN> and its Copy_Traits for SM75_U32x4_LDSM_N and
 * SM75_U16x8_LDSM_T. The index is lane + 32 value. */
struct Digit {
    int size, stride;
};

static int place(std::initializer_list<Digit> layout, int value)
{
    int index = threadIdx.x + 32 * value, offset = 0;
    for (Digit digit : layout) {
        offset += index % digit.size * digit.stride;
        index /= digit.size;
    }
    return offset;
}

/* Small whole numbers, which bf16 holds exactly. */
static float arbitrary(int index)
{
    return index * index % 251 - 125;
}

TEST(mma_has_the_layouts_that_cute_states)
{
    auto kernel = [] {
        auto a_at = [](int value) {
            return arbitrary(place({{4, 32}, {8, 1}, {2, 16}, {2, 8}, {2, 128}}, value));
        };
        auto b_at = [](int value) {
            return arbitrary(300 + place({{4, 16}, {8, 1}, {2, 8}, {2, 64}}, value));
        };
        uint32_t a[4];
        for (int i = 0; i < 4; i++)
            a[i] = round_to_bf16_pair(a_at(2 * i), a_at(2 * i + 1));
        float sums[4] = {1, 1, 1, 1};
        mma_bf16(sums, a, round_to_bf16_pair(b_at(0), b_at(1)),
                 round_to_bf16_pair(b_at(2), b_at(3)));

        for (int value = 0; value < 4; value++) {
            int offset = place({{4, 32}, {8, 1}, {2, 16}, {2, 8}}, value);
            float expected = 1;
            for (int k = 0; k < 16; k++)
                expected += arbitrary(offset % 16 + 16 * k) * arbitrary(300 + offset / 16 + 8 * k);
            EXPECT(sums[value] == expected);
        }
    };
    run(+kernel, 32, 0);
}

TEST(ldmatrix_has_the_layouts_that_cute_states)
{
    auto kernel = [] {
        uint16_t *row = dynamic_shared<uint16_t>() + 8 * threadIdx.x;
        std::iota(row, row + 8, 8 * threadIdx.x);
        uint32_t plain[4], transposed[4];
        load_matrices<false>(plain, row);
        load_matrices<true>(transposed, row);
        for (int value = 0; value < 8; value++) {
            int shift = value % 2 * 16;
            EXPECT(uint16_t(plain[value / 2] >> shift) == place({{32, 2}, {2, 1}, {4, 64}}, value));
            EXPECT(uint16_t(transposed[value / 2] >> shift) ==
                   place({{4, 16}, {8, 1}, {2, 8}, {4, 64}}, value));
        }
    };
    run(+kernel, 32, 512);
    EXPECT(emulator::counts.bank_conflicts == 0);
}

static void load_rows(int stride)
{
    uint32_t matrices[4];
    load_matrices<false>(matrices, dynamic_shared<char>() + threadIdx.x * stride);
}

TEST(rows_in_the_same_banks_are_counted)
{
    run(load_rows, 32, 4096, 128);
    EXPECT(emulator::counts.bank_conflicts == 4);
}

REFUSES(a_misaligned_ldmatrix, "ldmatrix is misaligned")
{
    run(load_rows, 32, 4096, 8);
}

REFUSES(an_ldmatrix_past_shared_memory, "outside shared memory")
{
    run(load_rows, 32, 496, 16);
}

TEST(memory_that_nothing_wrote_holds_nan)
{
    auto kernel = [](const float *fresh) {
        EXPECT(isnan(*fresh) && isnan(*dynamic_shared<float>()));
        __syncthreads();
        *dynamic_shared<float>() = 1;
    };
    launch(+kernel, 2, 32, 4, stream, allocate<float>(1));
}

TEST(a_copy_lands_only_when_its_group_is_waited_for)
{
    auto kernel = [](const float *from) {
        float *first = dynamic_shared<float>() + 8 * threadIdx.x, *second = first + 4;
        *first = *second = 5;
        copy_async_16(first, from);
        commit_copies();
        copy_async_16(second, from, false);
        commit_copies();
        EXPECT(isnan(*first) && isnan(*second));
        wait_copies<1>();
        EXPECT(*first == 7 && isnan(*second));
        wait_copies<0>();
        EXPECT(*second == 0);
    };
    run(+kernel, 32, 1024, upload<float>({7, 7, 7, 7}));
}

static void start_a_copy(const float *from)
{
    copy_async_16(dynamic_shared<char>(), from);
}

REFUSES(ending_with_a_copy_in_flight, "copies in flight")
{
    run(start_a_copy, 32, 16, allocate<float>(4));
}

REFUSES(a_copy_from_past_an_allocation, "not inside an allocation")
{
    run(start_a_copy, 32, 16, allocate<float>(3));
}

TEST(a_warp_runs_to_its_barrier_before_another_starts)
{
    auto kernel = [] {
        float *values = dynamic_shared<float>();
        float neighbour = __shfl_xor_sync(~0u, float(threadIdx.x), 1);
        values[threadIdx.x] = neighbour;
        __syncwarp();
        EXPECT(isnan(values[32]) == (threadIdx.x < 32));
        __syncthreads();
        EXPECT(values[32] == 33);
    };
    run(+kernel, 64, 256);
}

static void meet_if_below(unsigned limit)
{
    if (threadIdx.x < limit)
        __syncthreads();
}

REFUSES(a_barrier_that_a_warp_misses, "divergent __syncthreads")
{
    run(meet_if_below, 64, 0, 32);
}

REFUSES(a_barrier_that_a_lane_misses, "divergent warp")
{
    run(meet_if_below, 64, 0, 63);
}

REFUSES(lanes_at_different_shuffles, "divergent warp")
{
    auto kernel = [] {
        if (threadIdx.x < 16)
            __shfl_sync(~0u, 1, 0);
        else
            __shfl_sync(~0u, 2, 0);
    };
    run(+kernel, 32, 0);
}

REFUSES(a_partial_mask, "mask is partial")
{
    run(
        +[] { __shfl_sync(0xffff, 1, 0); }, 32, 0);
}

REFUSES(a_misaligned_vector, "misaligned")
{
    run(
        +[](float *to) { *reinterpret_cast<float4 *>(to + 2) = {}; }, 32, 0, allocate<float>(8));
}

REFUSES(a_block_of_part_of_a_warp, "whole warps")
{
    run(do_nothing, 48, 0);
}

REFUSES(a_block_of_33_warps, "whole warps")
{
    run(do_nothing, dim3(32, 33), 0);
}

REFUSES(a_grid_that_is_too_tall, "out of range")
{
    launch(do_nothing, dim3(1, 65536), 32, 0, stream);
}

REFUSES(an_empty_grid, "out of range")
{
    launch(do_nothing, 0, 32, 0, stream);
}

REFUSES(over_48_kb_of_shared_memory_without_opting_in, "opted in")
{
    emulator::launch_grid(stream, {nullptr, do_nothing, 1, 32, 48 * 1024 + 1});
}

REFUSES(over_99_kb_of_shared_memory, "101377 bytes of shared memory, but sm_86 allows")
{
    run(do_nothing, 32, 99 * 1024);
    run(do_nothing, 32, 99 * 1024 + 1);
}

REFUSES(a_host_pointer_as_an_argument, "points to host memory")
{
    float on_host;
    run(
        +[](float *) {}, 32, 0, &on_host);
}

#if __has_builtin(__builtin_clear_padding)
REFUSES(a_host_pointer_inside_an_argument, "points to host memory")
{
    struct Arguments {
        bool flag;
        float *data;
    };
    float on_host;
    run(
        +[](Arguments) {}, 32, 0, Arguments{true, &on_host});
}
#endif
