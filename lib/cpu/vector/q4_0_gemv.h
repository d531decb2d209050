/* GEMV with q4_0 weights. To keep up with memory it must take half the instructions of q8_0's.
 *
 * So a vector is loaded with the nibbles of a whole group of blocks, and they are never put in
 * order. Each of the four nibbles of its 16-bit elements is masked out where it is, and A is
 * arranged to match. A block's sum is then in four lanes, and one conversion and one vector of
 * scales serve the group. The 8 that was added to each weight is taken off by starting at -8
 * sum(A). */
#ifndef CPU_VECTOR_Q4_0_GEMV_H
#define CPU_VECTOR_Q4_0_GEMV_H

#include "cpu/vector/scaled_blocks.h"

enum {
    GROUP_BLOCKS = LANES / 4,
    GROUP_BYTES = GROUP_BLOCKS * TN_Q4_BLOCK_BYTES,
};

/* The instruction set defines these. Block i of the group has lanes 4i to 4i + 3 of each. */
INLINE integers nibbles_of_group(const char *blocks);
INLINE halves scales_of_group(const char *blocks);

typedef uint16_t nibble_quads __attribute__((vector_size(4 * LANES)));

/* A group's part of one row of A. */
typedef struct arranged_group {
    integers by_nibble[4], start;
} arranged_group;

enum {
    ARRANGED_GROUPS = (64 << 10) / sizeof(arranged_group)
};

/* Element j of a block is its bytes 2j and 2j + 1: weights 2j, 16 + 2j, 2j + 1 and 17 + 2j. */
INLINE void arrange_group(arranged_group *to, const float *cells)
{
    uint32_t halves_of_blocks[2][GROUP_BLOCKS][CPU_QUANT_CELLS / 2];
    UNROLLED
    for (size_t i = 0; i < 2 * GROUP_BLOCKS; i++)
        memcpy(halves_of_blocks[i % 2][i / 2], cells + i * CPU_QUANT_CELLS / 2,
               sizeof **halves_of_blocks);
    to->start = (integers){0};
    UNROLLED
    for (size_t nibble = 0; nibble < 4; nibble++) {
        words pairs[2];
        memcpy(pairs, halves_of_blocks[nibble % 2], sizeof pairs);
        halves picked[2] = {__builtin_convertvector(pairs[0] >> nibble / 2 * 16, halves),
                            __builtin_convertvector(pairs[1] >> nibble / 2 * 16, halves)};
        memcpy(&to->by_nibble[nibble], picked, sizeof picked);
        to->start = multiply_pairs(to->by_nibble[nibble], (integers)((shorts){0} - 8), to->start);
    }
}

/* As blocks_gemv_line. `arranged` is [m, groups]. */
INLINE void q4_0_gemv_line(const cpu_quantized_gemm_args *gemm, const arranged_group *arranged,
                           size_t column, size_t row, size_t rows)
{
    const char *block = gemm->b + column * gemm->b_stride;
    size_t groups = gemm->blocks / GROUP_BLOCKS;
    vector sums[GEMV_ROWS] = {0};
    for (size_t group = 0; group < groups; group++, block += GROUP_BYTES) {
        gemv_prefetch(block, 0, 1, 0, GROUP_BYTES);
        nibble_quads quads = (nibble_quads)nibbles_of_group(block);
        vector scales = from_f16(scales_of_group(block));
        UNROLLED
        for (size_t i = 0; i < rows; i++) {
            const arranged_group *a = arranged + (row + i) * groups + group;
            integers exact = a->start;
            UNROLLED
            for (int nibble = 0; nibble < 4; nibble++)
                exact =
                    multiply_pairs((integers)(nibble < 3 ? quads >> 4 * nibble & 15 : quads >> 12),
                                   a->by_nibble[nibble], exact);
            sums[i] = fused(__builtin_convertvector(exact, vector), scales, sums[i]);
        }
    }
    const float *a = gemm->a + row * gemm->a_stride;
    for (size_t i = groups * GROUP_BLOCKS; i < gemm->blocks; i++, block += TN_Q4_BLOCK_BYTES)
        blocks_gemv_block(TN_Q4_0, block, a + i * CPU_QUANT_CELLS, gemm->a_stride, rows, sums);
    UNROLLED
    for (size_t i = 0; i < rows; i++) {
        float *c = gemm->c + (row + i) * gemm->stride + column;
        float sum = sum_of_lanes(sums[i]) * gemm->steps[(row + i) * gemm->a_stride];
        *c = sum + (gemm->accumulate ? *c : 0);
    }
}

static void q4_0_gemv_slice(const cpu_quantized_gemm_args *gemm)
{
    arranged_group arranged[ARRANGED_GROUPS];
    size_t groups = gemm->blocks / GROUP_BLOCKS;
    for (size_t row = 0; row < gemm->m; row++)
        for (size_t group = 0; group < groups; group++)
            arrange_group(&arranged[row * groups + group],
                          gemm->a + row * gemm->a_stride + group * GROUP_BLOCKS * CPU_QUANT_CELLS);
    for (size_t column = 0; column < gemm->n; column++) {
        size_t row = 0;
        for (; row + GEMV_ROWS <= gemm->m; row += GEMV_ROWS)
            q4_0_gemv_line(gemm, arranged, column, row, GEMV_ROWS);
        for (; row + 2 <= gemm->m; row += 2)
            q4_0_gemv_line(gemm, arranged, column, row, 2);
        if (row < gemm->m)
            q4_0_gemv_line(gemm, arranged, column, row, 1);
    }
}

/* As much of K at a time as can be arranged. Lines shorter than a group go block by block. */
static void q4_0_gemv_in_groups(const cpu_quantized_gemm_args *gemm)
{
    if (gemm->blocks < GROUP_BLOCKS) {
        q4_0_gemv(gemm);
        return;
    }
    cpu_quantized_gemm_args slice = *gemm;
    size_t step = ARRANGED_GROUPS / gemm->m * GROUP_BLOCKS;
    for (size_t done = 0; done < gemm->blocks; done += step) {
        slice.a = gemm->a + done * CPU_QUANT_CELLS;
        slice.b = gemm->b + done * TN_Q4_BLOCK_BYTES;
        slice.blocks = tn_min(step, gemm->blocks - done);
        q4_0_gemv_slice(&slice);
        slice.accumulate = true;
    }
}

#endif
