/* Printing figures, as tab-separated text or as JSON. */
#ifndef EVAL_REPORT_H
#define EVAL_REPORT_H

#include "base/bytes.h"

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

/* A line for each name and value, or one JSON object. */
tn_status print_summary(const figure *figures, size_t count, bool as_json) TN_CHECKED;

/* The values alone on one line, or one JSON object. */
tn_status print_row(const figure *figures, size_t count, bool as_json) TN_CHECKED;

void warn_of_divergence(const char *checkpoint);

/* Tells the progress line how much work there is: this (0 if unknown), or less under --limit. */
void expect_total(uint64_t limit, double total);

#endif
