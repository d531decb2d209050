/* How an encoder-decoder is shown a source and its translation. One token, the tokenizer's end of
 * text, marks every end; the shards do not hold it.
 *
 *     the encoder reads       s1 s2 s3 MARK
 *     the decoder reads       MARK t1 t2
 *     and must predict        t1 t2 MARK
 *
 * The model's context bounds each of these, mark included. A source that is cut still ends with the
 * mark. A translation that is cut does not, since it has not ended. */
#ifndef INFER_PAIR_H
#define INFER_PAIR_H

#include "text/vocab.h"

static inline tn_status tn_pair_mark(const tn_vocab *vocab, uint32_t *mark)
{
    *mark = tn_vocab_special(vocab, TN_END_OF_TEXT);
    if (*mark == TN_NO_TOKEN)
        return tn_fail(TN_ERROR_DATA,
                       "the tokenizer has no end-of-text token, which an encoder-decoder needs");
    return TN_OK;
}

#endif
