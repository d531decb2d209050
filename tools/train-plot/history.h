/* What is kept of one run's log: its curves and its key numbers. */
#ifndef TRAIN_PLOT_HISTORY_H
#define TRAIN_PLOT_HISTORY_H

#include "train-plot/series.h"

enum {
    RECENT_STEPS = 20
};

typedef struct history {
    const char *name;
    series steps, validations; /* from the first step that is drawn */
    /* Over the whole log: */
    log_row latest; /* each quantity's last value */
    log_row best;   /* the first with the lowest validation loss */
    double recent_losses[RECENT_STEPS];
    size_t loss_count, non_finite_count;
    tally step_ms, step_tokens;
} history;

/* `name` is a run's folder, a log, or "-", and is borrowed. `run` starts as zeros. */
tn_status read_history(const char *name, size_t first_drawn, history *run) TN_CHECKED;

/* The mean over the last RECENT_STEPS. */
double recent_loss(const history *run);

#endif
