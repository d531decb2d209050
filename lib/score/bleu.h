/* BLEU and chrF of a corpus of translations, as sacreBLEU 2 computes them by default. */
#ifndef SCORE_BLEU_H
#define SCORE_BLEU_H

#include "base/bytes.h"

enum {
    TN_REFERENCE_LIMIT = 16,
    TN_SEGMENT_LIMIT = 1 << 20, /* bytes */
};

typedef enum tn_tokenization {
    TN_TOKENIZE_13A,
    TN_TOKENIZE_NONE, /* only white space separates words */
} tn_tokenization;

typedef struct tn_bleu_options {
    tn_tokenization tokenization; /* for BLEU; chrF has no words */
    bool lowercase;
} tn_bleu_options;

typedef struct tn_bleu tn_bleu;

tn_status tn_bleu_create(const tn_bleu_options *options, tn_bleu **bleu) TN_CHECKED;
void tn_bleu_free(tn_bleu *bleu);
TN_OWNABLE(tn_bleu);

/* Counts one translation, texts[0], against the references after it, of which there is at least
 * one. All are well-formed UTF-8, and within the limits above. */
tn_status tn_bleu_add(tn_bleu *bleu, const tn_span *texts, size_t count) TN_CHECKED;

/* From 0 to 100. */
double tn_bleu_score(const tn_bleu *bleu);
double tn_chrf_score(const tn_bleu *bleu);

#endif
