/* Token ids as files hold them. */
#include "data/packed_ids.h"

#include <inttypes.h>

void ids_pack(void *to, size_t width, const uint32_t *ids, size_t count)
{
    if (width == sizeof *ids && count > 0) {
        memcpy(to, ids, count * width);
        return;
    }
#pragma omp simd
    for (size_t i = 0; i < count; i++) {
        uint16_t narrow = (uint16_t)ids[i];
        memcpy((char *)to + i * sizeof narrow, &narrow, sizeof narrow);
    }
}

void ids_unpack(uint32_t *ids, const void *from, size_t width, size_t count)
{
    if (width == sizeof *ids && count > 0) {
        memcpy(ids, from, count * width);
        return;
    }
#pragma omp simd
    for (size_t i = 0; i < count; i++) {
        uint16_t narrow;
        memcpy(&narrow, (const char *)from + i * sizeof narrow, sizeof narrow);
        ids[i] = narrow;
    }
}

tn_status ids_check(const uint32_t *ids, size_t count, size_t vocab_size)
{
    uint32_t largest = 0;
#pragma omp simd reduction(max : largest)
    for (size_t i = 0; i < count; i++)
        largest = ids[i] > largest ? ids[i] : largest;
    if (largest >= vocab_size)
        return tn_fail(TN_ERROR_DATA, "id %" PRIu32 " is outside the vocabulary of %zu tokens",
                       largest, vocab_size);
    return TN_OK;
}
