/* Byte-pair merging of one word. */
#ifndef TOKENIZER_BPE_H
#define TOKENIZER_BPE_H

#include "tokenizer/vocab.h"

/* Given one id for each byte of a word, applies the vocabulary's merges in place: always the
 * earliest-listed that fits, at its leftmost place. Updates *count. */
tn_status merge_word(const tn_vocab *vocab, uint32_t *ids, size_t *count) TN_CHECKED;

#endif
