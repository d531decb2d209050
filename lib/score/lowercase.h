/* Unicode's lower case, as Python's str.lower gives it. */
#ifndef SCORE_LOWERCASE_H
#define SCORE_LOWERCASE_H

#include "base/bytes.h"
#include "base/ids.h"

typedef struct tn_lowercaser tn_lowercaser;

tn_status tn_lowercaser_create(tn_lowercaser **lowercaser) TN_CHECKED;
void tn_lowercaser_free(tn_lowercaser *lowercaser);
TN_OWNABLE(tn_lowercaser);

/* Appends the code points of well-formed UTF-8, in lower case. */
tn_status tn_lowercase(tn_lowercaser *lowercaser, tn_span text, tn_ids *codes) TN_CHECKED;

#endif
