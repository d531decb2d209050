/* Sliding-window evaluation: the loss of sequences of any length, in constant memory.
 *
 * A sequence is seen through windows of `context` tokens that start at multiples of `stride`. Each
 * token but the first is scored once, in the first window that predicts it.
 * With context 4 and stride 2:
 *
 *     tokens     0 1 2 3 4 5 6 7
 *     window 0   . x x x x             . is only read
 *     window 1       . . . x x         x is scored, from the tokens before it in the window
 *     window 2           . . . x
 *
 * For an encoder-decoder a sequence is a pair, and one window: its translation and the end token
 * are scored, as far as the context goes. */
#ifndef SCORE_WINDOWS_H
#define SCORE_WINDOWS_H

#include "data/shards.h"
#include "model/runner.h"

typedef struct tn_score {
    uint64_t tokens; /* the targets that were scored */
    uint64_t bytes;  /* of text that they stand for; a special token stands for none */
    double loss_sum; /* in nats */
    bool was_stopped;
    uint64_t truncated_pairs; /* that did not fit the context */
} tn_score;

typedef struct tn_scored_token {
    uint64_t sequence, position; /* both from 0 */
    uint32_t id;
    float loss;
} tn_scored_token;

/* All may be left 0. */
typedef struct tn_score_options {
    size_t context; /* 0 for the model's; no more than that, nor than the runner's rows */
    size_t stride;  /* 0 for the context; no more than that */
    /* Called after each batch, with the totals so far. Returns false to stop the scoring. */
    bool (*progress)(void *state, const tn_score *score);
    /* Called for each target, in order. */
    tn_status (*observe)(void *state, const tn_scored_token *token);
    void *state;
    /* To divide the work among ranks: window i is scored if i % rank_count == rank. */
    size_t rank, rank_count;
    /* If this tokenizer adds BOS, plain text gets it as in training: before the sequence, in place
     * of each end of text among the inputs, and pinned at the start of every window. */
    const tn_vocab *bos_from;
} tn_score_options;

/* Scores a split: plain text as one sequence, and each conversation as a sequence of its own, in
 * which only replies are targets; pairs likewise. With a `limit` other than 0, it reads only about
 * that many tokens, in windows or documents that are spread evenly and are always the same ones.
 *
 * The runner has no KV cache, and its batch is overwritten. A split may have no targets at all. */
tn_status tn_score_split(tn_runner *runner, tn_shards *shards, tn_split split, uint64_t limit,
                         const tn_score_options *options, tn_score *score) TN_CHECKED;

/* An encoder-decoder takes pairs and nothing else, and no other model takes them. `name` is the
 * data's. */
tn_status tn_check_content(const tn_config *config, tn_content content,
                           const char *name) TN_CHECKED;

/* Scoring tokens that arrive piece by piece. */
typedef struct tn_windows tn_windows;

/* The runner and the vocabulary must outlive it, and nothing else may use the runner's batch. */
tn_status tn_windows_create(tn_runner *runner, const tn_vocab *vocab,
                            const tn_score_options *options, tn_windows **windows) TN_CHECKED;
void tn_windows_free(tn_windows *windows);
TN_OWNABLE(tn_windows);

/* Says that the sequence being added is plain text, not a conversation. */
void tn_windows_mark_text(tn_windows *windows);

/* Appends to the current sequence. Only tokens whose role is TN_ROLE_TARGET are scored. */
tn_status tn_windows_add(tn_windows *windows, const uint32_t *ids, size_t count,
                         tn_role role) TN_CHECKED;
tn_status tn_windows_end_sequence(tn_windows *windows) TN_CHECKED;
/* Adds the sequences that tn_score_split would score. No sequence may be open. */
tn_status tn_windows_add_split(tn_windows *windows, tn_shards *shards, tn_split split,
                               uint64_t limit) TN_CHECKED;

/* Windows wait until they fill a batch. This scores those that are waiting, so that the totals
 * cover every sequence that has ended. */
tn_status tn_windows_flush(tn_windows *windows) TN_CHECKED;
const tn_score *tn_windows_totals(const tn_windows *windows);

#endif
