/* Lists of ranges of a model's flat layout, and buffers that hold only those. */
#ifndef TRAIN_RANGES_H
#define TRAIN_RANGES_H

#include "model/model.h"

/* They do not overlap, and may be in any order. */
typedef struct tn_ranges {
    const tn_range *items;
    size_t count;
} tn_ranges;

/* Where the flat layout's element `offset` lies in a buffer that holds these ranges end to end. */
static inline size_t tn_packed_offset(tn_ranges ranges, size_t offset)
{
    size_t before = 0;
    for (const tn_range *range = ranges.items; range < ranges.items + ranges.count; range++) {
        if (offset >= range->start && offset - range->start < range->count)
            return before + offset - range->start;
        before += range->count;
    }
    return before;
}

/* The size of that buffer. */
static inline size_t tn_packed_size(tn_ranges ranges)
{
    return tn_packed_offset(ranges, SIZE_MAX);
}

#endif
