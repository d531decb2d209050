/* The q8_0 weight type, as in ggml: a block is an f16 scale, then 32 signed bytes. */
#ifndef BASE_Q8_0_H
#define BASE_Q8_0_H

#include <stddef.h>

enum {
    TN_Q8_BLOCK = 32,
    TN_Q8_BLOCK_BYTES = 2 + TN_Q8_BLOCK,
};

/* For its row in tn_dtypes. */
void q8_0_widen(float *to, const void *from, size_t count);
void q8_0_quantize(void *to, const float *from, const float *importance, size_t count);

#endif
