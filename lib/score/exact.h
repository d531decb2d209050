/* Exact match: whether two answers are the same. */
#ifndef SCORE_EXACT_H
#define SCORE_EXACT_H

#include "base/json.h"
#include "score/lowercase.h"

/* White space at their ends is ignored, and so is case if there is a lowercaser. */
tn_status tn_texts_match(tn_lowercaser *lowercaser, tn_span a, tn_span b, bool *match) TN_CHECKED;

/* Two strings are compared as texts. A string beside another kind of value is first read as JSON,
 * since a table or a model gives 4 as "4". Numbers are compared by value, and objects whatever the
 * order of their keys. */
tn_status tn_values_match(tn_lowercaser *lowercaser, const tn_json *a, const tn_json *b,
                          bool *match) TN_CHECKED;

#endif
