/* Running gnuplot. */
#ifndef TRAIN_PLOT_GNUPLOT_H
#define TRAIN_PLOT_GNUPLOT_H

#include "base/bytes.h"

/* Appends what the script draws to `picture`. The user's start-up files are not read. */
tn_status run_gnuplot(tn_span script, tn_buffer *picture) TN_CHECKED;

#endif
