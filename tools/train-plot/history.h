/* What is kept of one run's log: its curves and its key numbers. */
#ifndef TRAIN_PLOT_HISTORY_H
#define TRAIN_PLOT_HISTORY_H

#include "common/recent_loss.h"
#include "train-plot/run_settings.h"
#include "train-plot/series.h"

typedef struct history {
    const char *name;
    run_settings settings;     /* if the name is a folder's */
    series steps, validations; /* from the first step that is drawn */
    /* Over the whole log: */
    log_row latest; /* each quantity's last value */
    log_row best;   /* the first with the lowest validation loss */
    recent_loss recent;
    size_t non_finite_count;
    tally step_ms, step_tokens;
} history;

/* `name` is a run's folder, a log, or "-", and is borrowed. `run` starts as zeros. The log's
 * sources join the list. */
tn_status read_history(const char *name, size_t first_drawn, source_list *sources,
                       history *run) TN_CHECKED;
void history_release(history *run);

#endif
