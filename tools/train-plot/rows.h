/* Reading a log.tsv: as train writes it, even with half a last row, or as a spreadsheet saves it
 * again. */
#ifndef TRAIN_PLOT_ROWS_H
#define TRAIN_PLOT_ROWS_H

#include "base/input.h"

enum {
    SOURCE_LIMIT = 64
};

/* A source is a directory that has its own validation loss, in a column "val_loss:NAME". These are
 * the sources of all the logs, so that one has the same index in every run. Starts as {0}. */
typedef struct source_list {
    char *columns[SOURCE_LIMIT];
    size_t count;
    bool overflowed;
} source_list;

const char *source_name(const source_list *sources, size_t index);
void source_list_release(source_list *sources);

/* The log's columns, what is derived from them, and each source's validation loss. */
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
    FIRST_SOURCE,
    QUANTITY_COUNT = FIRST_SOURCE + SOURCE_LIMIT
} quantity;

typedef struct log_row {
    double of[QUANTITY_COUNT]; /* finite, or NaN for none */
    bool had_non_finite;       /* a field such as "inf", which is a NaN here too */
} log_row;

enum {
    FIELD_LIMIT = 256 /* later fields of a row are not looked at */
};

/* Starts as {input, sources}. */
typedef struct row_reader {
    tn_input *input;
    source_list *sources;
    char separator, decimal_mark; /* 0 until the file has shown them */
    size_t field_count;
    quantity columns[FIELD_LIMIT]; /* LOGGED_COUNT for one that is not ours */
    double least_step;
} row_reader;

/* The next row, whose step is above the one before. At the end, its step is NaN. */
tn_status read_row(row_reader *reader, log_row *row) TN_CHECKED;

#endif
