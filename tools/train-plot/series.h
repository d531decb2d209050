/* Min-max downsampling: any number of rows in fixed memory. Neighbouring rows share a bin, which
 * keeps their extremes, so that a spike of one step in millions still shows. */
#ifndef TRAIN_PLOT_SERIES_H
#define TRAIN_PLOT_SERIES_H

#include "train-plot/rows.h"

enum {
    BIN_LIMIT = 512 /* about a pixel each */
};

/* Starts as {0}. */
typedef struct tally {
    double count, sum, least, most;
} tally;

void tally_add(tally *to, double value); /* ignores NaN */
double tally_mean(tally values);         /* NaN if there are none */

/* Of one quantity. */
typedef struct bin {
    tally values;
    double first;
} bin;

/* Starts as {0}. */
typedef struct series {
    size_t row_count, bin_count;
    unsigned halvings;    /* a bin takes 2^halvings rows */
    size_t width;         /* how many quantities are kept, from the first */
    bin (*of)[BIN_LIMIT]; /* [width], from the first row on */
} series;

/* `width` is the same for every row. */
tn_status series_add(series *to, const log_row *row, size_t width) TN_CHECKED;
void series_release(series *rows);

/* A weighted moving average around one bin, over a window that is `share` of the whole series wide.
 */
double smoothed(const series *from, quantity which, size_t index, double share);

#endif
