/* Beam search, in `width` consecutive slots of a generator.
 *
 * The first has the prompt, or the source, and the others are empty. Run the generator and step, in
 * turn, until the search has ended. One run serves all the searches that share the generator. */
#ifndef GENERATE_BEAM_H
#define GENERATE_BEAM_H

#include "generate/generator.h"
#include "tokenizer/vocab.h"

enum {
    TN_BEAM_LIMIT = 256
};

typedef struct tn_beam_options {
    size_t width;          /* from 1 to TN_BEAM_LIMIT */
    double length_penalty; /* a result's score is its log-probability / length^this */
    /* A result ends at this length, or with an end token, or with the token that completes a stop
     * string. Its length counts that token. */
    size_t limit;
    bool ignores_end_tokens;
    const tn_span *stops;
    size_t stop_count;
} tn_beam_options;

typedef struct tn_beam_token {
    uint32_t id;
    double logprob;
} tn_beam_token;

typedef struct tn_hypothesis {
    tn_beam_token *tokens;
    size_t count, capacity;
    double total; /* of their log-probabilities */
} tn_hypothesis;

typedef struct tn_beam tn_beam;

/* The generator, the vocabulary and the stop strings must outlive it. */
tn_status tn_beam_create(tn_generator *generator, tn_slot *slots, const tn_vocab *vocab,
                         const tn_beam_options *options, tn_beam **beam) TN_CHECKED;
void tn_beam_free(tn_beam *beam);
TN_OWNABLE(tn_beam);

/* *result is NULL until the search ends, and then the best hypothesis that it found. */
tn_status tn_beam_step(tn_beam *beam, const tn_hypothesis **result) TN_CHECKED;

#endif
