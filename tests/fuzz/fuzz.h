/* What the fuzzers share. Each gives one parser a file of libFuzzer's making. A refusal is a right
 * answer; a crash, a leak, a hang, a huge allocation or a broken promise is a finding. */
#ifndef FUZZ_FUZZ_H
#define FUZZ_FUZZ_H

#include "tokenizer/vocab.h"

#include <stdlib.h>

#define PROMISE(condition) ((condition) ? (void)0 : abort())

/* Each fuzzer defines this. The current folder is its own. */
tn_status fuzz(tn_span input) TN_CHECKED;

void put_file(const char *path, tn_span contents);

/* Empties the folder, and fills it from an input of entries, each "\n@@@@" NAME "\n" CONTENTS. */
void put_folder(const char *path, tn_span input);

/* Uses a vocabulary that a parser has accepted. */
tn_status try_vocab(const tn_vocab *vocab) TN_CHECKED;

#endif
