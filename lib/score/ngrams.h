/* Clipped counts of the n-grams that a text shares with its references, in linear time. */
#ifndef SCORE_NGRAMS_H
#define SCORE_NGRAMS_H

#include "base/ids.h"

enum {
    TN_ORDER_LIMIT = 6
};

/* Turns the code points of each text into its words, split at white space. Equal words get
 * equal numbers, in all the texts. */
tn_status tn_intern_words(tn_ids *texts, size_t count) TN_CHECKED;

/* For each n from 1 to `orders`, adds to matches[n - 1] how many of the text's n-grams are in the
 * references. None counts more often than it occurs in a single reference. */
tn_status tn_match_ngrams(const tn_ids *text, const tn_ids *references, size_t reference_count,
                          size_t orders, uint64_t *matches) TN_CHECKED;

static inline size_t tn_ngram_count(const tn_ids *text, size_t order)
{
    return text->count >= order ? text->count - order + 1 : 0;
}

#endif
