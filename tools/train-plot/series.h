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

typedef struct bin {
    tally of[QUANTITY_COUNT];
    log_row first;
} bin;

/* Starts as {0}. */
typedef struct series {
    size_t row_count, bin_count;
    unsigned halvings; /* a bin takes 2^halvings rows */
    bin bins[BIN_LIMIT];
} series;

void series_add(series *to, const log_row *row);

/* A weighted moving average around one bin, over a window that is `share` of the whole series wide.
 */
double smoothed(const series *from, quantity which, size_t index, double share);

#endif
