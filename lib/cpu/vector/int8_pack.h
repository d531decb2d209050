/* Packing for GEMM in int8: rotating, and rounding to cells of four integers. int8_kernels.h has
 * the method. Cell i of a block holds its rotated numbers i, 16 + i, 32 + i and 48 + i. */
#ifndef CPU_VECTOR_INT8_PACK_H
#define CPU_VECTOR_INT8_PACK_H

#include "cpu/int8_kernels.h"
#include "cpu/vector/vector.h"

/* In each lane, the sum plus the four products of two cells' integers. If UNSIGNED_A is 1, each of
 * a's is stored with 128 added. */
INLINE integers multiply_quads(integers a, integers b, integers sum);

enum {
    BLOCK = CPU_INT8_BLOCK,
    BLOCK_CELLS = BLOCK / 4,
    BLOCK_VECTORS = BLOCK / LANES,
    PANEL = CPU_INT8_PANEL,
    WORK_STRIDE = CPU_INT8_SCRATCH / CPU_INT8_SLICE, /* spread over the cache's sets */
};

/* Number 8 i + j of a block is multiplied by element (i, j) of the Hadamard matrix of order 8. That
 * is a bent function, so a block of equal numbers stays flat. Without it, they would make a spike.
 */
static const float signs[8][8] = {
    {1, 1, 1, 1, 1, 1, 1, 1},     {1, -1, 1, -1, 1, -1, 1, -1}, {1, 1, -1, -1, 1, 1, -1, -1},
    {1, -1, -1, 1, 1, -1, -1, 1}, {1, 1, 1, 1, -1, -1, -1, -1}, {1, -1, 1, -1, -1, 1, -1, 1},
    {1, 1, -1, -1, -1, -1, 1, 1}, {1, -1, -1, 1, -1, 1, 1, -1},
};

/* The fast Walsh-Hadamard transform in each lane, across `count` vectors, a constant. */
INLINE void hadamard_across(vector *v, size_t count)
{
    UNROLLED
    for (size_t bit = 0; bit < 4; bit++) {
        size_t half = (size_t)1 << bit;
        UNROLLED
        for (size_t i = 0; i < count; i++) {
            if (i & half || half >= count)
                continue;
            vector sum = v[i] + v[i + half];
            v[i + half] = v[i] - v[i + half];
            v[i] = sum;
        }
    }
}

#if LANES == 16
#define PARTNERS(n)                                                                                \
    0 ^ (n), 1 ^ (n), 2 ^ (n), 3 ^ (n), 4 ^ (n), 5 ^ (n), 6 ^ (n), 7 ^ (n), 8 ^ (n), 9 ^ (n),      \
        10 ^ (n), 11 ^ (n), 12 ^ (n), 13 ^ (n), 14 ^ (n), 15 ^ (n)
#elif LANES == 8
#define PARTNERS(n) 0 ^ (n), 1 ^ (n), 2 ^ (n), 3 ^ (n), 4 ^ (n), 5 ^ (n), 6 ^ (n), 7 ^ (n)
#else
#define PARTNERS(n) 0 ^ (n), 1 ^ (n), 2 ^ (n), 3 ^ (n)
#endif

INLINE vector butterfly(vector a, vector partners, int32_t half)
{
    return fused(a, choose((lane_numbers() & half) != 0, splat(-1), splat(1)), partners);
}

/* The same among the lanes of one vector. */
INLINE vector hadamard_within(vector a)
{
    a = butterfly(a, SHUFFLE(a, a, PARTNERS(1)), 1);
    a = butterfly(a, SHUFFLE(a, a, PARTNERS(2)), 2);
#if LANES >= 8
    a = butterfly(a, SHUFFLE(a, a, PARTNERS(4)), 4);
#endif
#if LANES >= 16
    a = butterfly(a, SHUFFLE(a, a, PARTNERS(8)), 8);
#endif
    return a;
}

/* The largest magnitude so far, in each lane. A maximum can lose a NaN, so `taint` keeps it. One
 * rotated number of each block is enough for that, since each depends on all. */
typedef struct magnitude {
    vector largest, taint;
} magnitude;

INLINE void measure(magnitude *so_far, const vector *v, size_t count)
{
    vector largest = (vector)((integers)v[0] & INT32_MAX);
    UNROLLED
    for (size_t i = 1; i < count; i++)
        largest = larger(largest, (vector)((integers)v[i] & INT32_MAX));
    so_far->largest = larger(so_far->largest, largest);
    so_far->taint = fused(v[0], splat(0), so_far->taint);
}

/* Its least value keeps 127 / largest finite. */
INLINE magnitude no_magnitude(void)
{
    return (magnitude){splat(0x1p-100f), splat(0)};
}

/* The transform multiplies lengths by 8. */
INLINE vector scale_of(magnitude size)
{
    return size.largest * (1.0f / (127 * 8)) + size.taint;
}

/* Cells from four vectors that lie `step` apart. Adding 2^23 + 128 rounds a number, and leaves it
 * in the float's low byte with 128 added. */
INLINE vector round_to_cells(const float *from, size_t step, vector factor, bool is_a)
{
    words cells = (words)splat(0x1p23f) ^ (UNSIGNED_A && is_a ? 0 : 0x80808080);
    UNROLLED
    for (size_t i = 0; i < 4; i++)
        cells ^= (words)fused(load(from + i * step, LANES), factor, splat(0x1p23f + 128)) << 8 * i;
    return (vector)cells;
}

INLINE void rotate_block(float *to, const float *from, size_t count, magnitude *size)
{
    vector v[BLOCK_VECTORS];
    UNROLLED
    for (size_t i = 0; i < BLOCK_VECTORS; i++)
        v[i] = load(from + i * LANES, count - tn_min(count, i * LANES)) *
               load((const float *)signs + i * LANES, LANES);
    hadamard_across(v, BLOCK_VECTORS);
    UNROLLED
    for (size_t i = 0; i < BLOCK_VECTORS; i++) {
        v[i] = hadamard_within(v[i]);
        store(to + i * LANES, v[i], LANES);
    }
    measure(size, v, BLOCK_VECTORS);
}

/* Makes the cells of one K-major line, and returns their scale. */
static float pack_line(float *cells, const float *from, size_t depth, bool is_a)
{
    _Alignas(vector) float rotated[CPU_INT8_SLICE];
    magnitude size = no_magnitude();
    size_t k = 0;
    for (; k + BLOCK <= depth; k += BLOCK)
        rotate_block(rotated + k, from + k, BLOCK, &size);
    if (k < depth)
        rotate_block(rotated + k, from + k, depth - k, &size);
    size = (magnitude){splat(largest_lane(size.largest)), splat(sum_of_lanes(size.taint))};
    vector factor = splat(127 / size.largest[0]);
    for (k = 0; k < depth; k += BLOCK, cells += BLOCK_CELLS) {
        UNROLLED
        for (size_t i = 0; i < BLOCK_CELLS; i += LANES)
            store(cells + i, round_to_cells(rotated + k + i, BLOCK_CELLS, factor, is_a), LANES);
    }
    return scale_of(size)[0];
}

static void pack_rows(const cpu_int8_packing *job)
{
    for (size_t line = 0; line < job->lines; line++)
        job->scales[line * job->stride] = pack_line(
            job->cells + line * job->stride, job->from + line * job->from_stride, job->depth, true);
}

/* Where LANES lines' first cells lie in their panel. */
INLINE size_t place_in_panels(const cpu_int8_packing *job, size_t line)
{
    return line / PANEL * PANEL * job->stride + line % PANEL;
}

/* Writes what follows the cells of LANES lines. */
static void finish_lines(const cpu_int8_packing *job, size_t line, vector scales)
{
    size_t place = place_in_panels(job, line);
    size_t count = UNSIGNED_A && !job->is_a ? tn_round_up(job->depth, BLOCK) / 4 : 0;
    integers sums[4] = {0}, offsets = (integers)((words){0} + 0x80808080);
    for (const float *cells = job->cells + place; count > 0; count -= 4) {
        UNROLLED
        for (size_t i = 0; i < 4; i++, cells += PANEL)
            sums[i] = multiply_quads(offsets, (integers)load(cells, LANES), sums[i]);
    }
    store(job->scales + place, scales, LANES);
    store(job->scales + place + PANEL, (vector)(-sums[0] - sums[1] - sums[2] - sums[3]), LANES);
}

/* A panel's lines past the last repeat it. */
static void pack_k_major(const cpu_int8_packing *job)
{
    size_t cells = tn_round_up(job->depth, BLOCK) / 4;
    for (size_t line = 0; line < tn_round_up(job->lines, PANEL); line += LANES) {
        float scales[LANES], *to = job->cells + place_in_panels(job, line);
        for (size_t i = 0; i < LANES; i++) {
            const float *from = job->from + tn_min(line + i, job->lines - 1) * job->from_stride;
            scales[i] = pack_line(job->scratch + i * cells, from, job->depth, job->is_a);
        }
        for (size_t cell = 0; cell < cells; cell += LANES) {
            vector square[LANES];
            UNROLLED
            for (size_t i = 0; i < LANES; i++)
                square[i] = load(job->scratch + i * cells + cell, LANES);
            transpose(square);
            UNROLLED
            for (size_t i = 0; i < LANES; i++)
                store(to + (cell + i) * PANEL, square[i], LANES);
        }
        finish_lines(job, line, load(scales, LANES));
    }
}

/* In an MN-major operand a lane is a line, so the transform needs no shuffles. It is two of order
 * 8. This is the first, over the rows from k on, for `count` lines. */
INLINE void rotate_rows(const cpu_int8_packing *job, size_t k, size_t rows, size_t line,
                        size_t count)
{
    vector v[8];
    const float *from = job->from + k * job->from_stride + line;
    UNROLLED
    for (size_t i = 0; i < 8; i++, from += job->from_stride) {
        __builtin_prefetch(from + 8 * job->from_stride);
        v[i] = i < rows ? load(from, count) * signs[k / 8 % 8][i] : splat(0);
    }
    hadamard_across(v, 8);
    UNROLLED
    for (size_t i = 0; i < 8; i++)
        store(job->scratch + (k + i) * WORK_STRIDE + line, v[i], LANES);
}

/* The second, in place, over every eighth row of a block. */
INLINE void finish_rotating(float *block, magnitude *size)
{
    for (size_t first = 0; first < 8; first++, block += WORK_STRIDE) {
        vector v[8];
        UNROLLED
        for (size_t i = 0; i < 8; i++)
            v[i] = load(block + 8 * i * WORK_STRIDE, LANES);
        hadamard_across(v, 8);
        UNROLLED
        for (size_t i = 0; i < 8; i++)
            store(block + 8 * i * WORK_STRIDE, v[i], LANES);
        measure(size, v, 8);
    }
}

static void pack_mn_major(const cpu_int8_packing *packing)
{
    const cpu_int8_packing copy = *packing, *job = &copy; /* which no store can change */
    size_t lines = tn_round_up(job->lines, PANEL);
    magnitude sizes[CPU_INT8_BAND / LANES];
    for (size_t line = 0; line < lines; line += LANES)
        sizes[line / LANES] = no_magnitude();
    for (size_t block = 0; block < job->depth; block += BLOCK) {
        for (size_t k = block; k < block + BLOCK; k += 8) {
            size_t line = 0, rows = job->depth - tn_min(k, job->depth);
            for (; rows >= 8 && line + LANES <= job->lines; line += LANES)
                rotate_rows(job, k, 8, line, LANES);
            for (; line < lines; line += LANES)
                rotate_rows(job, k, rows, line, job->lines - tn_min(line, job->lines));
        }
        for (size_t line = 0; line < lines; line += LANES)
            finish_rotating(job->scratch + block * WORK_STRIDE + line, &sizes[line / LANES]);
    }
    for (size_t line = 0; line < lines; line += LANES) {
        vector factor = 127 / sizes[line / LANES].largest;
        float *to = job->cells + place_in_panels(job, line);
        for (size_t block = 0; block < job->depth; block += BLOCK) {
            for (size_t i = 0; i < BLOCK_CELLS; i++, to += PANEL) {
                const float *from = job->scratch + (block + i) * WORK_STRIDE + line;
                store(to, round_to_cells(from, BLOCK_CELLS * WORK_STRIDE, factor, job->is_a),
                      LANES);
            }
        }
        finish_lines(job, line, scale_of(sizes[line / LANES]));
    }
}

#endif
