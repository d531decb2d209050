/* Host memory. Every allocation of the library goes through here. */
#ifndef BASE_MEMORY_H
#define BASE_MEMORY_H

#include "base/error.h"
#include "base/size.h"

#include <stdlib.h>

/* Points `pointer` at `count` zeroed elements, to be released with free(). Yields a status. */
#define TN_ALLOC(pointer, count)                                                                   \
    (((pointer) = (__typeof__(pointer))tn_alloc(count, sizeof *(pointer))) ? TN_OK                 \
                                                                           : TN_ERROR_MEMORY)

/* Grows an array, by doubling, until `capacity` is at least `count`. Yields a status. */
#define TN_RESERVE(pointer, capacity, count)                                                       \
    ((count) <= (capacity) ? TN_OK : tn_grow(&(pointer), &(capacity), count, sizeof *(pointer)))

/* TN_FREED float *row = NULL; calls free(row) at the end of the scope. */
#define TN_FREED __attribute__((cleanup(tn_free_pointer)))

void *tn_alloc(size_t count, size_t element_size);
tn_status tn_grow(void *array_address, size_t *capacity, size_t count,
                  size_t element_size) TN_CHECKED;
void tn_free_pointer(void *pointer_address);

/* A formatted string, to be released with free(). */
tn_status tn_format(char **text, const char *format, ...) TN_PRINTF(2) TN_CHECKED;

/* Large blocks for tensors: aligned to TN_ALIGNMENT, not zeroed, on huge pages where the system
 * offers them, released with free(). */
enum {
    TN_ALIGNMENT = 256
};
tn_status tn_alloc_block(size_t bytes, void **block) TN_CHECKED;

#endif
