/* A run's log.tsv; lmpipe-run(5) has its columns. */
#ifndef TRAIN_LOG_H
#define TRAIN_LOG_H

#include "base/file.h"
#include "train/data.h"

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

/* A NaN was not measured, and is written as an empty field. */
typedef struct tn_log_row {
    uint64_t step, tokens;
    double seconds, step_ms, lr, loss, grad_norm, val_loss, train_eval_loss;
    double margin, accuracy, val_margin, val_accuracy; /* columns of a DPO run alone */
    double dataset_losses[TN_DATASET_LIMIT];           /* the validation loss of each */
} tn_log_row;

tn_log_row tn_blank_row(uint64_t step, uint64_t tokens);
void tn_drop_validation(tn_log_row *row);
bool tn_has_validation(const tn_log_row *row);

/* The end of the rows that a checkpoint accounts for. */
typedef struct tn_log_mark {
    size_t bytes; /* 0 to begin a new log */
    /* Of the last of those rows: */
    uint64_t step;
    double seconds;
    bool lacks_validation;
    size_t validation_offset; /* of the tab before its val_loss */
    double margin, accuracy;
} tn_log_mark;

/* Finds the end of the last whole row up to `step`. A missing log is an empty one. */
tn_status tn_log_find(const char *path, uint64_t step, tn_log_mark *mark) TN_CHECKED;

/* Whether the file starts as a log does, as far as it goes. */
bool tn_is_log(const char *path);

typedef struct tn_log tn_log;

/* Drops all that follows the mark. The path must outlive the log. */
tn_status tn_log_open(tn_location file, tn_log_mark mark, const tn_data *data,
                      tn_log **log) TN_CHECKED;
/* Goes on in a copy of the file. */
tn_status tn_log_reopen(tn_log *log, tn_location file) TN_CHECKED;
void tn_log_free(tn_log *log);
TN_OWNABLE(tn_log);

/* Others can read the row at once. It survives a power cut only after tn_log_sync. */
tn_status tn_log_append(tn_log *log, const tn_log_row *row) TN_CHECKED;
tn_status tn_log_sync(tn_log *log) TN_CHECKED;

/* Gives this row's validation to the last row that the log was opened with, which lacks one. */
tn_status tn_log_amend(tn_log *log, const tn_log_row *row) TN_CHECKED;

#endif
