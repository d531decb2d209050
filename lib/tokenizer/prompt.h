/* The tokens with which a text begins and ends, for a model that reads or writes it. */
#ifndef TOKENIZER_PROMPT_H
#define TOKENIZER_PROMPT_H

#include "tokenizer/encoder.h"

/* The token that starts a sequence: the tokenizer's BOS, or else its end of text, which separates
 * documents in training, or else id 0. */
static inline uint32_t tn_start_token(const tn_vocab *vocab)
{
    uint32_t begin = tn_vocab_special(vocab, TN_BEGIN_TEXT);
    uint32_t end = tn_vocab_special(vocab, TN_END_OF_TEXT);
    return begin != TN_NO_TOKEN ? begin : end != TN_NO_TOKEN ? end : 0;
}

/* Whether a model that writes this token has finished. */
static inline bool tn_is_end_token(const tn_vocab *vocab, uint32_t id)
{
    uint32_t stops[TN_STOP_TOKEN_LIMIT];
    for (size_t i = tn_vocab_stop_tokens(vocab, stops); i-- > 0;)
        if (stops[i] == id)
            return true;
    return false;
}

/* Whether the start token must go before these: there are none, or the tokenizer puts it before
 * every text and it is not there yet. */
static inline bool tn_needs_start_token(const tn_vocab *vocab, const tn_ids *ids)
{
    uint32_t begin = tn_vocab_special(vocab, TN_BEGIN_TEXT);
    return ids->count == 0 || (begin != TN_NO_TOKEN && ids->data[0] != begin);
}

#endif
