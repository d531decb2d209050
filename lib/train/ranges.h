/* Lists of ranges of a model's flat layout, and buffers that hold only those. */
#ifndef TRAIN_RANGES_H
#define TRAIN_RANGES_H

#include "base/size.h"
#include "model/model.h"

/* They do not overlap, and may be in any order. */
typedef struct tn_ranges {
    const tn_range *items;
    size_t count;
} tn_ranges;

/* What two ranges have in common, which may be nothing. */
static inline tn_range tn_intersection(tn_range a, tn_range b)
{
    size_t start = tn_max(a.start, b.start), end = tn_min(a.start + a.count, b.start + b.count);
    return (tn_range){start, end > start ? end - start : 0};
}

/* Where the flat layout's element `offset` lies in a buffer that holds these ranges end to end,
 * less what they have of `gap`. */
static inline size_t tn_packed_offset(tn_ranges ranges, tn_range gap, size_t offset)
{
    size_t before = 0;
    for (const tn_range *range = ranges.items; range < ranges.items + ranges.count; range++) {
        bool is_inside = offset >= range->start && offset - range->start < range->count;
        tn_range passed = {range->start, is_inside ? offset - range->start : range->count};
        before += passed.count - tn_intersection(passed, gap).count;
        if (is_inside)
            break;
    }
    return before;
}

/* The size of that buffer. */
static inline size_t tn_packed_size(tn_ranges ranges, tn_range gap)
{
    return tn_packed_offset(ranges, gap, SIZE_MAX);
}

#endif
