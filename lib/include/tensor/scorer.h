/* Measuring a model: loss, log-likelihoods, benchmarks, exact match, BLEU and chrF.
 * See tn_scorer_create(3). */
#ifndef TENSOR_SCORER_H
#define TENSOR_SCORER_H

#include <tensor/lm.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tn_scorer tn_scorer;

/* What a piece of an example is. */
typedef enum tn_scorer_role {
    TN_SCORER_CONTEXT = 0,   /* read, but not scored: a prompt or a source */
    TN_SCORER_TARGET = 1,    /* scored: a continuation, a wrong choice or an output */
    TN_SCORER_REFERENCE = 2, /* the right choice, or what an output should be */
} tn_scorer_role;

/* What has just been scored. Later versions may add more, which an observer must ignore. */
typedef enum tn_scorer_event {
    TN_SCORED_TOKEN = 0,
    TN_SCORED_EXAMPLE = 1,
    TN_SCORED_BATCH = 2,
} tn_scorer_event;

/* Reads the results from the scorer's properties. Any status but TN_OK ends the scoring. */
typedef tn_status tn_scorer_observer(void *state, tn_scorer *scorer, tn_scorer_event event);

/* Create it, give it any settings with tn_set, and open it on a model that is open and outlives it.
 * The tasks bleu and exact take NULL for the model. */
tn_status tn_scorer_create(tn_scorer **scorer);
tn_status tn_scorer_open(tn_scorer *scorer, tn_lm *lm);
void tn_scorer_free(tn_scorer *scorer);

tn_status tn_scorer_observe(tn_scorer *scorer, tn_scorer_observer *observer, void *state);

/* Scores all of a shard directory, a token stream, a text or a file of records, and flushes. */
tn_status tn_scorer_add_file(tn_scorer *scorer, const char *path);

/* An example is added piece by piece, and then ended. Only the task loss takes ids. */
tn_status tn_scorer_add_text(tn_scorer *scorer, tn_scorer_role role, const char *text, size_t size);
tn_status tn_scorer_add_ids(tn_scorer *scorer, tn_scorer_role role, const uint32_t *ids,
                            size_t count);
tn_status tn_scorer_end_example(tn_scorer *scorer);

/* Examples wait until they fill a batch. This scores the rest, so that the totals cover all. */
tn_status tn_scorer_flush(tn_scorer *scorer);

#ifdef __cplusplus
}
#endif

#endif
