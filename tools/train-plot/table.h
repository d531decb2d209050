/* The table of key numbers, one row per run. */
#ifndef TRAIN_PLOT_TABLE_H
#define TRAIN_PLOT_TABLE_H

#include "common/progress.h"
#include "train-plot/history.h"

enum {
    TABLE_COLUMNS = 10
};

/* For people: a column's heading, and a run's number in it, rounded, or "-". */
const char *table_heading(size_t column);
short_text table_cell(const history *run, size_t column);

/* The letter that stands for a run in a terminal. */
static inline char run_letter(size_t index)
{
    return (char)('a' + index % 26);
}

/* To stdout: in columns for people, or with tabs and all the digits for programs. */
tn_status print_aligned_table(const history *runs, size_t count) TN_CHECKED;
tn_status print_tabbed_table(const history *runs, size_t count) TN_CHECKED;

#endif
