/* What eval's command line asks for, and the kinds of measurement. */
#ifndef EVAL_EVAL_H
#define EVAL_EVAL_H

#include "score/bleu.h"

#include <tensor/scorer.h>

typedef enum eval_task {
    TASK_LOSS,
    TASK_LAMBADA,
    TASK_CHOICE,
    TASK_BLEU,
    TASK_EXACT,
} eval_task;

typedef struct eval_settings {
    tn_lm *lm;
    tn_scorer *scorer;

    const char *checkpoint, *data;
    eval_task task;
    bool lines, per_token, per_example, json, raw;
    bool has_split;
    bool scores_field; /* --jsonl or --csv */
    bool has_diverged, on_terminal;
    const char *references[TN_REFERENCE_LIMIT];
    size_t reference_count;
} eval_settings;

/* Creates the handles, and gives them their settings. */
tn_status read_settings(int argc, char **argv, eval_settings *settings) TN_CHECKED;
void eval_settings_release(eval_settings *settings);

/* The scorer is open. */
tn_status measure_file(eval_settings *settings) TN_CHECKED;
tn_status measure_lines(const eval_settings *settings) TN_CHECKED;
tn_status measure_bleu(const eval_settings *settings) TN_CHECKED;

#endif
