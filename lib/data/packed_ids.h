/* Token ids as files hold them: two bytes each where the vocabulary allows, otherwise four. */
#ifndef DATA_PACKED_IDS_H
#define DATA_PACKED_IDS_H

#include "tokenizer/vocab.h"

static inline uint32_t ids_width(const tn_vocab *vocab)
{
    return tn_vocab_size(vocab) <= 1 << 16 ? 2 : 4;
}

/* The stored side need not be aligned. */
void ids_pack(void *to, size_t width, const uint32_t *ids, size_t count);
void ids_unpack(uint32_t *ids, const void *from, size_t width, size_t count);

/* Fails, naming the id but not the file, unless all are in the vocabulary. */
tn_status ids_check(const uint32_t *ids, size_t count, size_t vocab_size) TN_CHECKED;

#endif
