/* The q4_0 weight type, as in ggml: a block is an f16 scale, then 16 bytes. Byte i holds weight i
 * in its low four bits and weight 16 + i in its high four, each as an integer plus 8. */
#ifndef BASE_Q4_0_H
#define BASE_Q4_0_H

#include <stddef.h>

enum {
    TN_Q4_BLOCK = 32,
    TN_Q4_BLOCK_BYTES = 2 + TN_Q4_BLOCK / 2,
};

/* For its row in tn_dtypes. */
void q4_0_widen(float *to, const void *from, size_t count);
void q4_0_quantize(void *to, const float *from, const float *importance, size_t count);

#endif
