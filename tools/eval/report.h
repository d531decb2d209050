/* Printing figures, as tab-separated text or as JSON. */
#ifndef EVAL_REPORT_H
#define EVAL_REPORT_H

#include "eval/eval.h"

typedef enum figure_kind {
    FIGURE_REAL,
    FIGURE_COUNT,
    FIGURE_TEXT,
} figure_kind;

typedef struct figure {
    const char *name;
    double value;
    figure_kind kind;
    tn_span text;
} figure;

/* The scorer's totals for the task: a line for each name and value, or one JSON object. */
tn_status print_totals(const eval_settings *settings) TN_CHECKED;
/* The same on stderr, for when stdout has the records. */
tn_status note_totals(const eval_settings *settings) TN_CHECKED;

/* The values alone on one line, or one JSON object. */
tn_status print_row(const figure *figures, size_t count, bool as_json) TN_CHECKED;

void warn_of_divergence(const char *checkpoint);
/* `record` is a noun such as "line". */
void warn_of_too_long(const eval_settings *settings, const char *record);

#endif
