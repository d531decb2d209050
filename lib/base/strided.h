/* Arrays of floats with several axes, in the host's memory, and the way to walk over them. */
#ifndef BASE_STRIDED_H
#define BASE_STRIDED_H

#include <stdbool.h>
#include <stddef.h>

enum {
    TN_AXIS_LIMIT = 8
};

/* Element [i, j, ...] is data[i * strides[0] + j * strides[1] + ...]. A stride of 0 repeats. */
typedef struct tn_strided {
    float *data;
    size_t rank;
    size_t lengths[TN_AXIS_LIMIT], strides[TN_AXIS_LIMIT];
} tn_strided;

/* Saturates at SIZE_MAX. */
size_t tn_strided_count(const tn_strided *array);

/* An array of the same shape whose elements follow one another from `data`. */
tn_strided tn_strided_dense(const tn_strided *shape, float *data);
bool tn_strided_is_dense(const tn_strided *array);
bool tn_strided_same_shape(const tn_strided *a, const tn_strided *b);

/* Views. Broadcasting repeats the axes of length 1, and the whole along new first axes. */
tn_strided tn_strided_broadcast(const tn_strided *array, const tn_strided *shape);
tn_strided tn_strided_transpose(const tn_strided *array, size_t axis, size_t other_axis);

/* Where item number `index` begins, of the items that the first `axes` axes count. */
size_t tn_strided_offset(const tn_strided *array, size_t axes, size_t index);

/* Two arrays of one shape, cut into runs along which both strides are constant. Run r holds the
 * elements from r * length on, in the order of a dense array. */
typedef struct tn_runs {
    size_t count, length;
    size_t axes; /* that count the runs, for tn_strided_offset */
    size_t steps[2];
} tn_runs;

tn_runs tn_strided_runs(const tn_strided *a, const tn_strided *b);

/* to = from, and to += factor * from. They have one shape, and `to` does not repeat. */
void tn_strided_copy(const tn_strided *to, const tn_strided *from);
void tn_strided_add(const tn_strided *to, const tn_strided *from, float factor);

/* Adds each element of `from` to sums[its offset in `places`], which may repeat. */
void tn_strided_sum(double *sums, const tn_strided *places, const tn_strided *from);

/* Such as "[2, 3]". */
typedef struct tn_shape_text {
    char text[TN_AXIS_LIMIT * 22 + 2];
} tn_shape_text;

tn_shape_text tn_strided_describe(const tn_strided *array);

#endif
