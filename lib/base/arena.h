/* An arena allocator: first fit in a few large blocks, whose pieces are reused once freed.
 *
 * Its free list is kept apart from the blocks, which may therefore lie on a GPU. Blocks never move,
 * and the first piece that fits is always taken, so the same requests get the same addresses. */
#ifndef BASE_ARENA_H
#define BASE_ARENA_H

#include "base/error.h"

typedef struct tn_arena_range {
    char *start;
    size_t size;
    size_t block; /* the index of the block that it lies in */
} tn_arena_range;

/* Starts as {0}. The blocks are its user's, to add and to release. */
typedef struct tn_arena {
    tn_arena_range *blocks;
    size_t block_count, block_capacity;
    tn_arena_range *gaps; /* what is free, in order of block and address */
    size_t gap_count, gap_capacity;
    size_t piece_count;
    size_t high_water; /* how far into the first block any piece has reached */
} tn_arena;

/* What a request for `bytes` takes from a block. */
size_t tn_arena_piece_size(size_t bytes);

tn_status tn_arena_add_block(tn_arena *arena, void *start, size_t size) TN_CHECKED;

/* Sets *piece to NULL if no gap is large enough. */
tn_status tn_arena_take(tn_arena *arena, size_t bytes, void **piece) TN_CHECKED;
void tn_arena_give_back(tn_arena *arena, void *piece, size_t bytes);

void tn_arena_release(tn_arena *arena);

#endif
