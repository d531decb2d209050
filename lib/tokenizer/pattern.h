/* The pre-tokenizer patterns of tokenizer.json, run by PCRE2. */
#ifndef TOKENIZER_PATTERN_H
#define TOKENIZER_PATTERN_H

#include "base/bytes.h"

#define PATTERN_GPT2                                                                               \
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"

/* Llama 3 has "{1,3}" for `digits`. */
#define PATTERN_LLAMA(digits)                                                                      \
    "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|\\p{N}" digits                     \
    "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"

/* Mistral's, since Nemo. */
#define PATTERN_TEKKEN                                                                             \
    "[^\\r\\n\\p{L}\\p{N}]?[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]*[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]+|"   \
    "[^\\r\\n\\p{L}\\p{N}]?[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]+[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]*|"   \
    "\\p{N}| ?[^\\s\\p{L}\\p{N}]+[\\r\\n/]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"

/* Whether it is a letter, a mark or a digit that Unicode 15 or 16 added. */
bool is_newer_word_character(uint32_t code);

/* One per thread. */
typedef struct text_pattern text_pattern;

/* Refuses, by name, any syntax that PCRE2 might read otherwise than the original's engine. */
tn_status text_pattern_compile(const char *source, text_pattern **pattern) TN_CHECKED;
void text_pattern_free(text_pattern *pattern);
TN_OWNABLE(text_pattern);

/* The first match at or after `from` in well-formed UTF-8. If there is none, an empty span at the
 * end of the text. */
tn_status text_pattern_find(text_pattern *pattern, tn_span text, size_t from,
                            tn_span *match) TN_CHECKED;

#endif
