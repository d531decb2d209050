/* A list of ids that grows. */
#include "base/ids.h"

#include "base/memory.h"

#include <string.h>

tn_status tn_ids_append(tn_ids *ids, const uint32_t *more, size_t count)
{
    TN_TRY(TN_RESERVE(ids->data, ids->capacity, ids->count + count));
    if (count > 0)
        memcpy(ids->data + ids->count, more, count * sizeof *more);
    ids->count += count;
    return TN_OK;
}

tn_status tn_ids_fill(tn_ids *ids, size_t count, uint32_t value)
{
    TN_TRY(TN_RESERVE(ids->data, ids->capacity, count));
    while (ids->count < count)
        ids->data[ids->count++] = value;
    return TN_OK;
}

void tn_ids_release(tn_ids *ids)
{
    free(ids->data);
    *ids = (tn_ids){0};
}
