/* A source and its translation as an encoder-decoder example (teacher forcing). One token, the
 * tokenizer's end of text, marks every end; the shards do not hold it.
 *
 *     the encoder reads       s1 s2 s3 MARK
 *     the decoder reads       MARK t1 t2
 *     and must predict        t1 t2 MARK
 *
 * The model's context bounds each of these, mark included. A source that is truncated still ends
 * with the mark. A translation that is truncated does not, since it has not ended. */
#ifndef DATA_PAIR_H
#define DATA_PAIR_H

#include "data/shards.h"
#include "graph/batch.h"

static inline tn_status tn_pair_mark(const tn_vocab *vocab, uint32_t *mark)
{
    *mark = tn_vocab_special(vocab, TN_END_OF_TEXT);
    if (*mark == TN_NO_TOKEN)
        return tn_fail(TN_ERROR_DATA,
                       "the tokenizer has no end-of-text token, which an encoder-decoder needs");
    return TN_OK;
}

/* A pair being put together. Starts as {0}. */
typedef struct tn_pair {
    size_t context;
    uint32_t mark;
    uint64_t source_length, target_length; /* before truncation, and without marks */
    uint32_t *source;                      /* [context] */
    uint32_t *inputs;                      /* [context + 1] */
    int32_t *targets;                      /* [context] */
} tn_pair;

tn_status tn_pair_open(tn_pair *pair, const tn_vocab *vocab, size_t context) TN_CHECKED;
void tn_pair_release(tn_pair *pair);

void tn_pair_clear(tn_pair *pair);
/* A token that is given joins the source; a target, the translation. */
void tn_pair_add(tn_pair *pair, uint32_t id, tn_role role);
/* Clears it, and adds a document. */
tn_status tn_pair_read(tn_pair *pair, tn_shards *shards, tn_split split, uint64_t index) TN_CHECKED;

/* The context that would hold it whole: its longer side, with the mark. */
uint64_t tn_pair_length(const tn_pair *pair);

/* Valid until the pair changes. Every row has a target, and neither side is empty. */
tn_example tn_pair_example(tn_pair *pair);

#endif
