/* The tokens of a text of any size, some at a time. */
#ifndef EVAL_TEXT_H
#define EVAL_TEXT_H

#include "base/input.h"
#include "tokenizer/encoder.h"

/* Starts as {input, vocab}. */
typedef struct text_reader {
    tn_input *input;
    const tn_vocab *vocab;
    struct tn_bulk *encoder;
    tn_ids ids; /* from the latest call; there may be none */
    bool has_ended;
} text_reader;

tn_status read_more_tokens(text_reader *reader) TN_CHECKED;
void text_reader_release(text_reader *reader);

#endif
