/* The inside of the public scorer, and the tasks that stand behind it. */
#ifndef SCORE_SCORER_H
#define SCORE_SCORER_H

#include "data/records.h"
#include "lm/lm.h"
#include "lm/too_long.h"
#include "score/bleu.h"
#include "score/continuations.h"
#include "score/lowercase.h"
#include "score/question.h"
#include "score/windows.h"

#include <tensor/records.h>
#include <tensor/scorer.h>

typedef enum tn_task {
    TN_TASK_LOSS,
    TN_TASK_LIKELIHOOD,
    TN_TASK_LAMBADA,
    TN_TASK_CHOICE,
    TN_TASK_BLEU,
    TN_TASK_EXACT,
} tn_task;

typedef struct tn_tally {
    double count, sum, sum_of_squares;
} tn_tally;

typedef struct tn_example_result {
    uint64_t index, tokens, choice;
    double logprob;
    bool is_correct, is_correct_norm;
} tn_example_result;

/* How files of records are read, and the records that wait for their results. */
typedef struct tn_record_file {
    const char *jsonl, *csv, *fields, *into;
    tn_record_syntax syntax;
    tn_bad_record_policy bad_records;
    bool per_example;
    char *compared[2]; /* the names in `fields` */

    tn_record **queue;
    size_t reported, queued, queued_bytes, queue_capacity;

    const char *example_record, *first_skipped;
    uint64_t skipped;
    char first_skipped_text[sizeof((tn_record_reading *)0)->first_skipped];
} tn_record_file;

struct tn_scorer {
    tn_handle handle;

    tn_task task;
    size_t stride;
    uint64_t limit; /* 0 for none */
    tn_split split;
    const char *delimiter;
    tn_length_check lengths;
    tn_bleu_options bleu_options;
    tn_record_file file;

    /* Properties. */
    struct {
        uint64_t tokens, examples, expected, not_utf8, nulls;
        double loss, perplexity, perplexity_stderr, bits_per_byte, bleu, chrf;
        double accuracy, accuracy_stderr, accuracy_norm, accuracy_norm_stderr;
    } totals;
    struct {
        uint64_t position, id;
        double logprob;
    } token;
    tn_example_result example;

    tn_lm *lm;
    tn_scorer_observer *observer;
    void *observer_state;
    bool is_busy;           /* scoring is under way, or it failed */
    tn_status failure;      /* how it failed */
    tn_status batch_status; /* of the latest batch, or its observer */
    bool is_mid_example;
    uint64_t room; /* targets or examples that `limit` still allows */
    tn_encoder *encoder;
    tn_ids ids;
    const tn_input *input; /* the text or benchmark being read, or NULL */

    /* The task loss. */
    tn_runner *runner;
    tn_windows *windows;
    uint64_t pair_targets;
    bool has_unreported_example;

    /* The other tasks. For bleu and exact, the choices are an output and its references. */
    tn_question question;
    size_t reference_count;
    size_t given; /* how many of `ids` are the context's */
    uint64_t examples_ended;
    tn_continuations *waiting;
    struct tn_candidate *candidates; /* one for each that is waiting */
    size_t candidate_count, candidate_capacity;
    tn_tally correct, correct_norm, word_loss;
    tn_bleu *bleu;
    tn_lowercaser *lowercaser; /* for exact, if it ignores case */
};
TN_OWNABLE(tn_scorer);

static inline tn_status tn_scorer_notify(tn_scorer *scorer, tn_scorer_event event)
{
    return scorer->observer ? scorer->observer(scorer->observer_state, scorer, event) : TN_OK;
}

/* Sets the property "expected" to `total` (0 if unknown), or to `limit` if that ends it sooner. */
static inline void tn_scorer_expect(tn_scorer *scorer, double total)
{
    bool is_limited = scorer->limit > 0 && (total == 0 || total > (double)scorer->limit);
    scorer->totals.expected = is_limited ? scorer->limit : (uint64_t)total;
}

/* loss.c */
tn_status tn_loss_open(tn_scorer *scorer) TN_CHECKED;
tn_status tn_loss_add(tn_scorer *scorer, const uint32_t *ids, size_t count,
                      tn_role role) TN_CHECKED;
/* Adds the beginning-of-text token, if the tokenizer puts one before every text. */
tn_status tn_loss_begin_text(tn_scorer *scorer) TN_CHECKED;
tn_status tn_loss_end_example(tn_scorer *scorer) TN_CHECKED;
tn_status tn_loss_add_file(tn_scorer *scorer, const char *path) TN_CHECKED;
tn_status tn_loss_flush(tn_scorer *scorer) TN_CHECKED;

/* benchmark.c. scorer->question is checked, which may refuse it, and then queued. */
tn_status tn_benchmark_check(tn_scorer *scorer, bool *skip) TN_CHECKED;
tn_status tn_benchmark_queue(tn_scorer *scorer, bool skip) TN_CHECKED;
/* For the task exact, which has nothing to queue. */
tn_status tn_benchmark_add_match(tn_scorer *scorer, bool match) TN_CHECKED;
tn_status tn_benchmark_flush(tn_scorer *scorer) TN_CHECKED;

/* A benchmark leaves out an example that is skipped. The task likelihood reports it in its turn. */
static inline bool tn_benchmark_reports(const tn_scorer *scorer, bool skip)
{
    return !skip || scorer->task == TN_TASK_LIKELIHOOD;
}

/* record_file.c */
tn_status tn_record_file_open(tn_record_file *file) TN_CHECKED;
void tn_record_file_release(tn_record_file *file);
tn_status tn_record_file_add(tn_scorer *scorer, const char *path) TN_CHECKED;
/* Tells the observer of scorer->example, with its record if one waits. */
tn_status tn_scorer_report_example(tn_scorer *scorer) TN_CHECKED;

#endif
