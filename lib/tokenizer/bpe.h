/* Byte-pair encoding (BPE) of one word. */
#ifndef TOKENIZER_BPE_H
#define TOKENIZER_BPE_H

#include "tokenizer/vocab.h"

/* Given one id for each byte of a word, applies the vocabulary's merges in place: always the
 * lowest-ranked one that matches, at its leftmost position. Updates *count. In a vocabulary of
 * characters, each byte has its character's id. */
tn_status bpe_encode(const tn_vocab *vocab, uint32_t *ids, size_t *count) TN_CHECKED;

#endif
