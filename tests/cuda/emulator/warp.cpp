/* The instructions that a warp executes together.
 *
 * The tensor cores' operands are made of 8 x 8 matrices of 16-bit numbers, one register each: lane
 * l holds columns 2 (l % 4) and 2 (l % 4) + 1 of row l / 4, the first in the low half. The
 * emulator's tests hold these layouts to the ones that CuTe states. */
#include "grid.h"

#include "base/dtype.h"

namespace emulator
{

template <typename Operands>
static Operands &of_lane(void *const operands[], int lane)
{
    return *static_cast<Operands *>(operands[lane]);
}

static void require_full_mask(unsigned mask, Site site)
{
    EMULATOR_REQUIRE(mask == ~0u, "%s:%d: a warp operation's mask is partial", site.file,
                     site.line);
}

struct Shuffle {
    uint64_t offered, received;
    int source_lane;
};

static void execute_shuffle(void *const operands[])
{
    for (int lane = 0; lane < warp_lanes; lane++) {
        Shuffle &own = of_lane<Shuffle>(operands, lane);
        own.received = of_lane<Shuffle>(operands, own.source_lane).offered;
    }
}

uint64_t shuffle(unsigned mask, uint64_t value, int source_lane, Site site)
{
    require_full_mask(mask, site);
    Shuffle operands = {value, 0, source_lane & (warp_lanes - 1)};
    execute_in_warp(execute_shuffle, &operands, site);
    return operands.received;
}

static void execute_ballot(void *const operands[])
{
    unsigned votes = 0;
    for (int lane = 0; lane < warp_lanes; lane++)
        votes |= of_lane<unsigned>(operands, lane) << lane;
    for (int lane = 0; lane < warp_lanes; lane++)
        of_lane<unsigned>(operands, lane) = votes;
}

unsigned ballot(unsigned mask, bool vote, Site site)
{
    require_full_mask(mask, site);
    unsigned votes = vote;
    execute_in_warp(execute_ballot, &votes, site);
    return votes;
}

struct Product {
    float *sums;
    const uint32_t *a;
    uint32_t b[2];
};

static void unpack(uint32_t pair, float &first, float &second)
{
    first = tn_bf16_to_float(pair & 0xffff);
    second = tn_bf16_to_float(pair >> 16);
}

/* mma.m16n8k16: sums[16 x 8] += a[16 x 16] b[16 x 8]. The registers of a are its top left, bottom
 * left, top right and bottom right; those of b are its top and bottom, each transposed. A lane's
 * sums are a pair in the top half, then a pair in the bottom half. */
static void execute_product(void *const operands[])
{
    float a[16][16], b[16][8];
    for (int lane = 0; lane < warp_lanes; lane++) {
        const Product &own = of_lane<Product>(operands, lane);
        int row = lane / 4, column = lane % 4 * 2;
        for (int i = 0; i < 4; i++) {
            float *pair = &a[row + i % 2 * 8][column + i / 2 * 8];
            unpack(own.a[i], pair[0], pair[1]);
        }
        for (int i = 0; i < 2; i++)
            unpack(own.b[i], b[column + i * 8][row], b[column + i * 8 + 1][row]);
    }
    for (int row = 0; row < 16; row++) {
        float sums[8] = {};
#pragma GCC unroll 16
        for (int k = 0; k < 16; k++)
#pragma GCC unroll 8
            for (int column = 0; column < 8; column++)
                sums[column] += a[row][k] * b[k][column];
        for (int column = 0; column < 8; column++) {
            Product &owner = of_lane<Product>(operands, row % 8 * 4 + column / 2);
            owner.sums[row / 8 * 2 + column % 2] += sums[column];
        }
    }
}

void multiply_fragments(float sums[4], const uint32_t a[4], uint32_t b0, uint32_t b1, Site site)
{
    Product operands = {sums, a, {b0, b1}};
    execute_in_warp(execute_product, &operands, site);
}

struct Load {
    uint32_t *fragments;
    const uint16_t *row;
};

/* ldmatrix.x4: lanes 8m to 8m + 7 name the rows of matrix m. A matrix is read in one cycle if its
 * rows lie in eight different groups of four banks. */
template <bool transposed>
static void execute_load(void *const operands[])
{
    for (int m = 0; m < 4; m++) {
        uint16_t matrix[8][8];
        unsigned bank_groups = 0;
        for (int row = 0; row < 8; row++) {
            const uint16_t *source = of_lane<Load>(operands, 8 * m + row).row;
            memcpy(matrix[row], source, sizeof matrix[row]);
            bank_groups |= 1u << (reinterpret_cast<uintptr_t>(source) / 16 % 8);
        }
        counts.matrix_loads++;
        counts.bank_conflicts += bank_groups != 0xff;
        for (int lane = 0; lane < warp_lanes; lane++) {
            int row = lane / 4, column = lane % 4 * 2;
            uint32_t low = transposed ? matrix[column][row] : matrix[row][column];
            uint32_t high = transposed ? matrix[column + 1][row] : matrix[row][column + 1];
            of_lane<Load>(operands, lane).fragments[m] = low | high << 16;
        }
    }
}

void load_fragments(uint32_t fragments[4], const void *row, bool transposed, Site site)
{
    require_shared_chunk(row, "a row of ldmatrix");
    Load operands = {fragments, static_cast<const uint16_t *>(row)};
    execute_in_warp(transposed ? execute_load<true> : execute_load<false>, &operands, site);
}

} // namespace emulator
