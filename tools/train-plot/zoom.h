/* Fitting a loss axis to the part where several runs differ. */
#ifndef TRAIN_PLOT_ZOOM_H
#define TRAIN_PLOT_ZOOM_H

#include "train-plot/figure.h"

/* The highest loss to show, of these curves. All runs fall steeply and alike at first, which would
 * flatten the rest. */
double zoomed_top(const figure *page, const curve *curves, size_t count);

#endif
