/* Whether the end of a corpus, held out for validation, is like the rest of it. */
#ifndef DATA_SPLIT_CHECK_H
#define DATA_SPLIT_CHECK_H

#include "data/shards.h"

/* How a warning of that begins. */
#define TN_UNLIKE_TAIL                                                                             \
    "the end of the input, held out for validation, is unlike the rest, as when it is sorted or "  \
    "corpora are joined"

/* Sets *is_unlike if the validation split differs clearly from some part of the training split.
 * Splits too small to judge never do. Time and memory do not grow with the data. */
tn_status tn_compare_splits(tn_shards *shards, bool *is_unlike) TN_CHECKED;

#endif
