/* The arena's free list: gaps in order of address, with neighbours coalesced. */
#include "base/arena.h"

#include "base/memory.h"

#include <stdbool.h>
#include <string.h>

size_t tn_arena_piece_size(size_t bytes)
{
    return tn_round_up(tn_max(bytes, 1), TN_ALIGNMENT);
}

/* A gap ends at a piece or at the end of a block. Room for that many is made beforehand, so that
 * giving back cannot fail. */
static tn_status reserve_gaps(tn_arena *arena)
{
    return TN_RESERVE(arena->gaps, arena->gap_capacity,
                      arena->piece_count + arena->block_count + 1);
}

static void remove_gap(tn_arena *arena, size_t index)
{
    arena->gap_count--;
    memmove(&arena->gaps[index], &arena->gaps[index + 1],
            (arena->gap_count - index) * sizeof *arena->gaps);
}

tn_status tn_arena_add_block(tn_arena *arena, void *start, size_t size)
{
    TN_TRY(TN_RESERVE(arena->blocks, arena->block_capacity, arena->block_count + 1));
    TN_TRY(reserve_gaps(arena));
    tn_arena_range block = {start, size, arena->block_count};
    arena->blocks[arena->block_count++] = block;
    arena->gaps[arena->gap_count++] = block;
    return TN_OK;
}

tn_status tn_arena_take(tn_arena *arena, size_t bytes, void **piece)
{
    *piece = NULL;
    TN_TRY(reserve_gaps(arena));
    size_t size = tn_arena_piece_size(bytes);
    for (size_t i = 0; i < arena->gap_count; i++) {
        tn_arena_range *gap = &arena->gaps[i];
        if (gap->size < size)
            continue;
        *piece = gap->start;
        gap->start += size;
        gap->size -= size;
        arena->piece_count++;
        if (gap->block == 0)
            arena->high_water =
                tn_max(arena->high_water, (size_t)(gap->start - arena->blocks[0].start));
        if (gap->size == 0)
            remove_gap(arena, i);
        break;
    }
    return TN_OK;
}

static size_t block_of(const tn_arena *arena, const void *piece)
{
    size_t index = 0;
    while ((uintptr_t)piece - (uintptr_t)arena->blocks[index].start >= arena->blocks[index].size)
        index++;
    return index;
}

static bool comes_before(const tn_arena_range *a, const tn_arena_range *b)
{
    return a->block != b->block ? a->block < b->block : a->start < b->start;
}

static void join_with_next(tn_arena *arena, size_t index)
{
    tn_arena_range *gap = &arena->gaps[index];
    if (index + 1 < arena->gap_count && gap[1].block == gap->block &&
        gap[1].start == gap->start + gap->size) {
        gap->size += gap[1].size;
        remove_gap(arena, index + 1);
    }
}

void tn_arena_give_back(tn_arena *arena, void *piece, size_t bytes)
{
    tn_arena_range gap = {piece, tn_arena_piece_size(bytes), block_of(arena, piece)};
    size_t index = arena->gap_count++;
    for (; index > 0 && comes_before(&gap, &arena->gaps[index - 1]); index--)
        arena->gaps[index] = arena->gaps[index - 1];
    arena->gaps[index] = gap;
    arena->piece_count--;
    join_with_next(arena, index);
    if (index > 0)
        join_with_next(arena, index - 1);
}

void tn_arena_release(tn_arena *arena)
{
    free(arena->blocks);
    free(arena->gaps);
    *arena = (tn_arena){0};
}
