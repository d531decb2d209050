/* The table: for each run its key numbers, its latest validation loss on each source, and then
 * the settings in which the runs differ. */
#ifndef TRAIN_PLOT_TABLE_H
#define TRAIN_PLOT_TABLE_H

#include "train-plot/history.h"

enum {
    SETTING_COLUMN_LIMIT = 256
};

/* What numbers are counted in. */
typedef struct unit {
    double size;
    const char *suffix;
} unit;

typedef struct table {
    const history *runs;
    const source_list *sources;
    size_t run_count, first_setting, column_count;
    const char *keys[SETTING_COLUMN_LIMIT]; /* of the last columns; borrowed from the runs */
    unit time_unit;                         /* for the table and the charts alike */
} table;

void make_table(const history *runs, size_t count, const source_list *sources, table *made);

/* Says which of the training losses the columns show. */
extern const char TABLE_CAPTION[];

/* For people, and not yet escaped. Row 0 has the headings, and row i + 1 run i: a rounded number,
 * the end of a setting, or "-". */
typedef struct cell {
    char text[32];
} cell;
cell cell_of(const char *text);
cell table_cell(const table *shown, size_t row, size_t column);

/* In characters. */
size_t column_width(const table *shown, size_t column);

/* A table that is too wide is shown in blocks of columns, one under another. This is the end of the
 * block that begins at `first`, given the characters on a line and those before each column. */
size_t block_end(const table *shown, size_t first, size_t room, size_t gap);

/* The letter that stands for a run in a terminal. */
static inline char run_letter(size_t index)
{
    return (char)('a' + index % 26);
}

/* For people, in a terminal of that width. The runs' names are in the last block, or in each. */
tn_status write_aligned_table(const table *shown, size_t width, bool repeats_names,
                              tn_buffer *to) TN_CHECKED;

/* To stdout, with tabs and all the digits, for programs. */
tn_status print_tabbed_table(const table *shown) TN_CHECKED;

#endif
