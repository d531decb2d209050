/* Normalizers, which rewrite text before it is split into words. */
#ifndef TOKENIZER_NORMALIZER_H
#define TOKENIZER_NORMALIZER_H

#include "tokenizer/vocab.h"

/* One per thread. Starts as {0}. */
typedef struct normalizer {
    tn_buffer texts[2]; /* each step reads one and writes the other */
    tn_buffer codes;
} normalizer;

void normalizer_release(normalizer *state);

/* Replaces *text by its normal form, which is valid until the next call. Bytes that are not UTF-8
 * stay as they are. Prepend is left out unless `prepends`. */
tn_status normalize(normalizer *state, const tn_rules *rules, bool prepends,
                    tn_span *text) TN_CHECKED;

/* Whether a character becomes one character, *code, and joins nothing before it. */
bool normalize_alone(const tn_rules *rules, uint32_t *code);

/* Appends the text, with each `from` in it changed to `to`. */
tn_status append_replaced(tn_buffer *result, tn_span text, tn_span from, tn_span to) TN_CHECKED;

/* The two characters of a TN_STEP_REPLACE or a TN_STEP_DECODE_REPLACE. */
void replacement_of(tn_step step, tn_span *from, tn_span *to);

#endif
