/* BLEU and chrF. Both add up counts of n-grams over the corpus, and only then divide. */
#include "score/bleu.h"

#include "base/memory.h"
#include "score/lowercase.h"
#include "score/mteval.h"
#include "score/ngrams.h"
#include "score/spaces.h"

#include <math.h>

enum {
    WORD_ORDERS = 4,
    CHARACTER_ORDERS = TN_ORDER_LIMIT,
};

/* At n - 1: the n-grams of the hypotheses (the translations), those of the references, and those
 * that match. */
typedef struct ngram_counts {
    uint64_t hypothesis[TN_ORDER_LIMIT], reference[TN_ORDER_LIMIT], matched[TN_ORDER_LIMIT];
} ngram_counts;

struct tn_bleu {
    tn_tokenization tokenization;
    tn_lowercaser *lowercaser; /* or NULL */
    ngram_counts of_words, of_characters;
    tn_ids words[1 + TN_REFERENCE_LIMIT], characters[1 + TN_REFERENCE_LIMIT];
};

tn_status tn_bleu_create(const tn_bleu_options *options, tn_bleu **result)
{
    TN_OWNED(tn_bleu) *bleu = NULL;
    TN_TRY(TN_ALLOC(bleu, 1));
    bleu->tokenization = options->tokenization;
    if (options->lowercase)
        TN_TRY(tn_lowercaser_create(&bleu->lowercaser));
    *result = TN_TAKE(bleu);
    return TN_OK;
}

void tn_bleu_free(tn_bleu *bleu)
{
    if (!bleu)
        return;
    for (size_t i = 0; i < TN_COUNT(bleu->words); i++) {
        tn_ids_release(&bleu->words[i]);
        tn_ids_release(&bleu->characters[i]);
    }
    tn_lowercaser_free(bleu->lowercaser);
    free(bleu);
}

/*     BLEU = 100 min(1, exp(1 - reference words / hypothesis words)) (p1 p2 p3 p4)^(1/4)
 *
 * where pn is the clipped n-gram precision, and the first factor is the brevity penalty. With
 * exponential smoothing, the first order without a match counts half of one, the next a quarter. */
double tn_bleu_score(const tn_bleu *bleu)
{
    const ngram_counts *counts = &bleu->of_words;
    if (counts->matched[0] == 0 || counts->hypothesis[WORD_ORDERS - 1] == 0)
        return 0;
    double log_score = fmin(0, 1 - (double)counts->reference[0] / (double)counts->hypothesis[0]);
    double smoothing = 1;
    for (size_t n = 0; n < WORD_ORDERS; n++) {
        double matched = counts->matched[n] ? (double)counts->matched[n] : (smoothing /= 2);
        log_score += log(matched / (double)counts->hypothesis[n]) / WORD_ORDERS;
    }
    return 100 * exp(log_score);
}

/*     chrF = 100 * 5 P R / (4 P + R)
 *
 * where precision and recall are means over the orders that both sides have. */
static double chrf_of(const ngram_counts *counts)
{
    double precision = 0, recall = 0, orders = 0;
    for (size_t n = 0; n < CHARACTER_ORDERS && counts->hypothesis[n] && counts->reference[n]; n++) {
        precision += (double)counts->matched[n] / (double)counts->hypothesis[n];
        recall += (double)counts->matched[n] / (double)counts->reference[n];
        orders++;
    }
    if (precision == 0)
        return 0;
    precision /= orders;
    recall /= orders;
    return 100 * (5 * precision * recall / (4 * precision + recall));
}

double tn_chrf_score(const tn_bleu *bleu)
{
    return chrf_of(&bleu->of_characters);
}

/* The length that counts is that of the reference nearest in length; of two, the shorter. */
static tn_status count_words(ngram_counts *totals, tn_ids *texts, size_t count)
{
    TN_TRY(tn_intern_words(texts, count));
    size_t hypothesis = texts[0].count, reference = 0, nearest = SIZE_MAX;
    for (size_t i = 1; i < count; i++) {
        size_t length = texts[i].count;
        size_t distance = tn_max(length, hypothesis) - tn_min(length, hypothesis);
        if (distance < nearest || (distance == nearest && length < reference)) {
            nearest = distance;
            reference = length;
        }
    }
    totals->reference[0] += reference;
    for (size_t n = 0; n < WORD_ORDERS; n++)
        totals->hypothesis[n] += tn_ngram_count(&texts[0], n + 1);
    return tn_match_ngrams(&texts[0], &texts[1], count - 1, WORD_ORDERS, totals->matched);
}

/* Only the reference that gives this translation the best chrF counts, and only in the orders that
 * it is long enough to have. */
static tn_status count_characters(ngram_counts *totals, const tn_ids *texts, size_t count)
{
    ngram_counts best = {0};
    for (size_t i = 1; i < count; i++) {
        ngram_counts counts = {0};
        TN_TRY(tn_match_ngrams(&texts[0], &texts[i], 1, CHARACTER_ORDERS, counts.matched));
        for (size_t n = 0; n < CHARACTER_ORDERS; n++) {
            counts.reference[n] = tn_ngram_count(&texts[i], n + 1);
            counts.hypothesis[n] = counts.reference[n] ? tn_ngram_count(&texts[0], n + 1) : 0;
        }
        if (i == 1 || chrf_of(&counts) > chrf_of(&best))
            best = counts;
    }
    for (size_t n = 0; n < CHARACTER_ORDERS; n++) {
        totals->hypothesis[n] += best.hypothesis[n];
        totals->reference[n] += best.reference[n];
        totals->matched[n] += best.matched[n];
    }
    return TN_OK;
}

static tn_status decode(tn_span text, tn_ids *codes)
{
    for (size_t at = 0; at < text.size;) {
        uint32_t code;
        at += utf8_decode(text, at, &code);
        TN_TRY(tn_ids_append(codes, &code, 1));
    }
    return TN_OK;
}

static tn_status prepare(const tn_bleu *bleu, tn_span text, tn_ids *words, tn_ids *characters)
{
    words->count = characters->count = 0;
    TN_TRY(bleu->lowercaser ? tn_lowercase(bleu->lowercaser, text, words) : decode(text, words));
    for (size_t i = 0; i < words->count; i++)
        if (!is_space(words->data[i]))
            TN_TRY(tn_ids_append(characters, &words->data[i], 1));
    return bleu->tokenization == TN_TOKENIZE_13A ? tn_tokenize_13a(words) : TN_OK;
}

tn_status tn_bleu_add(tn_bleu *bleu, const tn_span *texts, size_t count)
{
    for (size_t i = 0; i < count; i++)
        TN_TRY(prepare(bleu, texts[i], &bleu->words[i], &bleu->characters[i]));
    TN_TRY(count_words(&bleu->of_words, bleu->words, count));
    return count_characters(&bleu->of_characters, bleu->characters, count);
}
