/* Where a long text may be split into chunks without changing its ids. */
#ifndef TOKENIZER_SPLIT_POINTS_H
#define TOKENIZER_SPLIT_POINTS_H

#include "tokenizer/pretokenizer.h"

enum {
    SPLIT_CONTEXT = TN_SPELLING_LIMIT + 4 /* bytes read on each side of a split point */
};

/* The first position in [from, to) whose two sides, pre-tokenized separately, give the same words
 * as the whole; or `to`, if none is known. The text must extend SPLIT_CONTEXT bytes beyond both
 * bounds. */
size_t find_split_point(pretokenizer *splitter, tn_span text, size_t from, size_t to);

#endif
