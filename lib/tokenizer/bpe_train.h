/* BPE training: learning merges from word counts. */
#ifndef TOKENIZER_BPE_TRAIN_H
#define TOKENIZER_BPE_TRAIN_H

#include "tokenizer/vocab_builder.h"
#include "tokenizer/word_counts.h"

/* Adds tokens and merges to a builder whose first 256 tokens are the bytes, until it has `size`
 * tokens or no word has two. Each merge is of the most frequent pair; ties go to the
 * lower ids. So the result does not depend on the order of the words. */
tn_status bpe_train(const word_counts *words, size_t size, tn_vocab_builder *builder) TN_CHECKED;

#endif
