/* GEMV with q4_0 weights. To keep up with memory it must take half the instructions of q8_0's.
 *
 * So a vector is loaded with the nibbles of a whole group of blocks, and they are never put in
 * order. Each of the four nibbles of its 16-bit elements is masked out where it is, and A is
 * arranged to match. A block's sum is then in four lanes, and one conversion and one vector of
 * scales serve the group. The 8 that was added to each weight is taken off by starting at -8
 * sum(A).
 *
 * A line's last group ends with the line. If it overlaps the one before, A is 0 for those blocks.
 */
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

/* How many blocks of this group belong to the one before. */
INLINE size_t overlap(size_t group, size_t blocks)
{
    return tn_max((group + 1) * GROUP_BLOCKS, blocks) - blocks;
}

/* Element j of a block is its bytes 2j and 2j + 1: weights 2j, 16 + 2j, 2j + 1 and 17 + 2j. */
INLINE void arrange_group(arranged_group *to, const float *cells, size_t skipped)
{
    typedef uint32_t half_block __attribute__((vector_size(CPU_QUANT_BLOCK)));
    typedef uint16_t elements __attribute__((vector_size(CPU_QUANT_BLOCK / 2)));
    UNROLLED
    for (size_t block = 0; block < GROUP_BLOCKS; block++) {
        UNROLLED
        for (size_t nibble = 0; nibble < 4; nibble++) {
            half_block pairs = {0};
            if (block >= skipped)
                memcpy(&pairs, cells + (2 * (block - skipped) + nibble % 2) * CPU_QUANT_CELLS / 2,
                       sizeof pairs);
            elements picked = __builtin_convertvector(pairs >> nibble / 2 * 16, elements);
            memcpy((elements *)&to->by_nibble[nibble] + block, &picked, sizeof picked);
        }
    }
}

/* In a pass of its own, since loading a vector that was just stored in pieces stalls. */
INLINE void start_group(arranged_group *group)
{
    integers start = {0};
    UNROLLED
    for (size_t nibble = 0; nibble < 4; nibble++)
        start = multiply_pairs(group->by_nibble[nibble], (integers)((shorts){0} - 8), start);
    group->start = start;
}

/* Adds one group's products with `rows` rows, a constant, whose parts of A are `stride` apart. */
INLINE void q4_0_gemv_group(const char *blocks, const arranged_group *a, size_t stride, size_t rows,
                            vector sums[GEMV_ROWS])
{
    nibble_quads quads = (nibble_quads)nibbles_of_group(blocks);
    vector scales = from_f16(scales_of_group(blocks));
    UNROLLED
    for (size_t i = 0; i < rows; i++, a += stride) {
        integers exact = a->start;
        UNROLLED
        for (int nibble = 0; nibble < 4; nibble++)
            exact = multiply_pairs((integers)(nibble < 3 ? quads >> 4 * nibble & 15 : quads >> 12),
                                   a->by_nibble[nibble], exact);
        sums[i] = fused(__builtin_convertvector(exact, vector), scales, sums[i]);
    }
}

/* As gemv_multiply. `state` is A, arranged: [m, groups]. */
INLINE void q4_0_gemv_multiply(const cpu_quantized_gemm_args *gemm, const void *state,
                               gemv_tile tile)
{
    const char *first = gemm->b + tile.column * gemm->b_stride;
    size_t groups = tn_divide_up(gemm->blocks, GROUP_BLOCKS), apart = tile.spacing * gemm->b_stride;
    const arranged_group *a = (const arranged_group *)state + tile.row * groups;
    gemv_sums sums = {0};
    for (size_t group = 0; group < groups; group++) {
        gemv_prefetch(tile, first, gemm->b_stride, group * GROUP_BYTES, GROUP_BYTES);
        const char *blocks =
            first + group * GROUP_BYTES - overlap(group, gemm->blocks) * TN_Q4_BLOCK_BYTES;
        UNROLLED
        for (size_t j = 0; j < tile.columns; j++)
            q4_0_gemv_group(blocks + j * apart, a + group, groups, tile.rows, sums[j]);
    }
    blocks_gemv_store(gemm, tile, sums);
}

static void q4_0_gemv_slice(const cpu_quantized_gemm_args *gemm)
{
    arranged_group arranged[ARRANGED_GROUPS];
    size_t groups = tn_divide_up(gemm->blocks, GROUP_BLOCKS);
    for (size_t row = 0; row < gemm->m; row++)
        for (size_t group = 0; group < groups; group++)
            arrange_group(&arranged[row * groups + group],
                          gemm->a + row * gemm->a_stride + group * GROUP_BLOCKS * CPU_QUANT_CELLS,
                          overlap(group, gemm->blocks));
    for (size_t i = 0; i < gemm->m * groups; i++)
        start_group(&arranged[i]);
    /* Streams on every processor: their lines share the loads of A and the loop's own work. */
    blocks_gemv(gemm, q4_0_gemv_multiply, arranged, true);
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
