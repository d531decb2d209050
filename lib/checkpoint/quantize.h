/* q8_0 for a matrix whose columns do not matter alike. */
#ifndef CHECKPOINT_QUANTIZE_H
#define CHECKPOINT_QUANTIZE_H

#include <stddef.h>

/* As tn_convert from fp32, for one row. importance[i] is the mean square of what values[i] will
 * multiply. Each block's scale is chosen to lessen sum_i importance[i] error[i]^2. */
void quantize_row(char *blocks, const float *values, const float *importance, size_t count);

#endif
