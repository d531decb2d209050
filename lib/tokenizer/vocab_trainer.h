/* Training a BPE or character vocabulary. Memory grows with the distinct words, not the corpus. */
#ifndef TOKENIZER_VOCAB_TRAINER_H
#define TOKENIZER_VOCAB_TRAINER_H

#include "tokenizer/batcher.h"

enum {
    TN_LEAST_BPE_SIZE = 259 /* the bytes and the special tokens */
};

typedef struct tn_vocab_trainer tn_vocab_trainer;

tn_status tn_vocab_trainer_create(tn_spelled_specials specials, int threads,
                                  tn_vocab_trainer **trainer) TN_CHECKED;
void tn_vocab_trainer_free(tn_vocab_trainer *trainer);
TN_OWNABLE(tn_vocab_trainer);

tn_chunk_sink tn_vocab_trainer_sink(tn_vocab_trainer *trainer);

/* Neither result depends on the number of threads. */

/* The default vocabulary, then merges within GPT-2's words: `size` tokens, or fewer if the corpus
 * runs out of pairs. */
tn_status tn_train_bpe(tn_vocab_trainer *trainer, size_t size, tn_vocab **vocab) TN_CHECKED;

/* The characters seen, in order, then the special tokens. Bytes that are not UTF-8 and NUL, which
 * cannot be a JSON key for every reader, get no token and are counted. */
tn_status tn_train_characters(tn_vocab_trainer *trainer, tn_vocab **vocab,
                              uint64_t *left_out) TN_CHECKED;

#endif
