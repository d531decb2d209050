/* Text to token ids. */
#ifndef TOKENIZER_ENCODER_H
#define TOKENIZER_ENCODER_H

#include "base/ids.h"
#include "tokenizer/chunks.h"
#include "tokenizer/vocab.h"

typedef enum tn_spelled_specials {
    TN_SPECIALS_ARE_TEXT, /* the only safe choice for text that a user typed */
    TN_SPECIALS_ARE_TOKENS,
} tn_spelled_specials;

/* One thread's working state. The vocabulary must outlive it. */
typedef struct tn_encoder tn_encoder;

tn_status tn_encoder_create(const tn_vocab *vocab, tn_spelled_specials specials,
                            tn_encoder **encoder) TN_CHECKED;
void tn_encoder_free(tn_encoder *encoder);
TN_OWNABLE(tn_encoder);

/* Appends the ids of a whole text, which may be any bytes. */
tn_status tn_encode(tn_encoder *encoder, tn_span text, tn_ids *ids) TN_CHECKED;

/* Likewise for a part of one. */
tn_status tn_encode_part(tn_encoder *encoder, tn_span text, tn_text_start start,
                         tn_ids *ids) TN_CHECKED;

/* The text between two added tokens, less the white space that they take by their lstrip and
 * rstrip. Either may be TN_NO_TOKEN. */
tn_span tn_text_between(const tn_vocab *vocab, uint32_t before, tn_span text, uint32_t after);

/* Some vocabularies lack some bytes or characters, and tn_encode then fails, naming one. After this
 * call it leaves them out instead, as the original tokenizers do, and counts their bytes. */
void tn_encoder_skip_unknown(tn_encoder *encoder);
uint64_t tn_encoder_skipped(const tn_encoder *encoder);

#endif
