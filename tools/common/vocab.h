/* The -v VOCAB option. */
#ifndef COMMON_VOCAB_H
#define COMMON_VOCAB_H

#include "tokenizer/vocab.h"

/* From a tokenizer.json, a folder of tokenizer files, or a checkpoint. NULL means the bytes. */
tn_status load_vocab(const char *path, tn_vocab **vocab) TN_CHECKED;

#endif
