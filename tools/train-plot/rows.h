/* Reading a log.tsv: as train writes it, even with half a last row, or as a spreadsheet saves it
 * again. */
#ifndef TRAIN_PLOT_ROWS_H
#define TRAIN_PLOT_ROWS_H

#include "base/input.h"

/* The log's columns, then what is derived from them. */
typedef enum quantity {
    STEP,
    TOKENS,
    SECONDS,
    STEP_MS,
    LR,
    LOSS,
    GRAD_NORM,
    VAL_LOSS,
    TRAIN_EVAL_LOSS,
    LOGGED_COUNT,
    STEP_TOKENS = LOGGED_COUNT,
    THROUGHPUT,
    GAP,
    CHANGE,
    QUANTITY_COUNT
} quantity;

typedef struct log_row {
    double of[QUANTITY_COUNT]; /* finite, or NaN for none */
    bool had_non_finite;       /* a field such as "inf", which is a NaN here too */
} log_row;

enum {
    FIELD_LIMIT = 256 /* later fields of a row are not looked at */
};

/* Starts as {input}. */
typedef struct row_reader {
    tn_input *input;
    char separator, decimal_mark; /* 0 until the file has shown them */
    size_t field_count;
    quantity columns[FIELD_LIMIT]; /* LOGGED_COUNT for one that is not ours */
    double least_step;
} row_reader;

/* The next row, whose step is above the one before. At the end, its step is NaN. */
tn_status read_row(row_reader *reader, log_row *row) TN_CHECKED;

#endif
