/* The examples of benchmarks. They are encoded as by EleutherAI's lm-evaluation-harness, so that
 * scores can be compared with published ones. */
#ifndef SCORE_QUESTION_H
#define SCORE_QUESTION_H

#include "tokenizer/encoder.h"

enum {
    TN_CHOICE_LIMIT = 1024
};

/* Starts as {0}, and may be reused. */
typedef struct tn_question {
    tn_buffer context;
    tn_buffer choices[TN_CHOICE_LIMIT];
    size_t choice_count;
    size_t label; /* the right choice */
    /* As in Winogrande: each choice is given to the model, and `context` is scored after it. */
    bool choices_come_first;
} tn_question;

void tn_question_release(tn_question *question);

/* What a choice's log-probability is divided by, to normalise it: its length in characters. */
size_t tn_choice_length(const tn_question *question, size_t choice);

/* Replaces `ids` with the tokens of the context, the delimiter and a choice. The first *given of
 * them are the context's: at least one, and all if there is nothing to score. */
tn_status tn_encode_choice(tn_encoder *encoder, const tn_vocab *vocab, const tn_question *question,
                           size_t choice, tn_span delimiter, tn_ids *ids, size_t *given) TN_CHECKED;

#endif
