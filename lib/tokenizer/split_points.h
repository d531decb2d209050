/* Where a long text may be cut without changing its ids. */
#ifndef TOKENIZER_SPLIT_POINTS_H
#define TOKENIZER_SPLIT_POINTS_H

#include "tokenizer/pretokenizer.h"

enum {
    CUT_CONTEXT = TN_SPELLING_LIMIT + 4 /* bytes read on each side of a place */
};

/* The first place in [from, to) where the two sides, split separately, give the words of the whole;
 * or `to`, if none is known. The text must extend CUT_CONTEXT bytes beyond both bounds. */
size_t find_split_point(pretokenizer *splitter, tn_span text, size_t from, size_t to);

#endif
