/* Random texts that are hard to tokenize, and small vocabularies to try on them. */
#ifndef UNIT_TEXTS_H
#define UNIT_TEXTS_H

#include "tokenizer/vocab_builder.h"

/* `count` fragments: letters, digits, spaces, contractions, special tokens, bytes that are not
 * UTF-8. The caller releases the buffer. */
tn_buffer awkward_text(uint64_t seed, size_t count);

typedef enum sample_rules {
    RULES_GPT2,
    RULES_GPT2_BY_PCRE2,
    RULES_EACH_DIGIT,
    RULES_DIGIT_RUNS,
    RULES_LLAMA, /* with whole words, a first token and a chat template */
    RULES_TEKKEN,
    RULES_OTHER_PATTERN,
    RULES_COUNT,
} sample_rules;

/* Its merges join fragments across any boundary, so a misplaced one changes the ids. It has
 * overlapping added tokens, early and late. */
tn_vocab *sample_vocab(sample_rules rules);

#endif
