/* The "13a" tokenisation of BLEU, named after the version of NIST's mteval script that WMT used. */
#ifndef SCORE_MTEVAL_H
#define SCORE_MTEVAL_H

#include "base/ids.h"

/* Rewrites code points so that white space separates the tokens. */
tn_status tn_tokenize_13a(tn_ids *text) TN_CHECKED;

#endif
