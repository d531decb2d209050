/* A list of token ids, or of other 32-bit symbols, that grows. */
#ifndef BASE_IDS_H
#define BASE_IDS_H

#include "base/error.h"

#include <stdint.h>

/* Starts as {0}. */
typedef struct tn_ids {
    uint32_t *data;
    size_t count, capacity;
} tn_ids;

tn_status tn_ids_append(tn_ids *ids, const uint32_t *more, size_t count) TN_CHECKED;
/* Appends copies of the value until there are at least `count`. */
tn_status tn_ids_fill(tn_ids *ids, size_t count, uint32_t value) TN_CHECKED;
void tn_ids_release(tn_ids *ids);

#endif
