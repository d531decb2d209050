/* What train tells the user: before, during and after. */
#ifndef TRAIN_REPORT_H
#define TRAIN_REPORT_H

#include "settings.h"
#include "train/loop.h"

/* --print-config. */
tn_status print_config(const train_settings *settings, const tn_plan *plan, const tn_data *data,
                       tn_device *device, tn_ranks *ranks) TN_CHECKED;

typedef struct run_report {
    const tn_learner *learner;
    double loss; /* averaged over the latest steps */
} run_report;

/* States the model, recipe and device, warns about the data, and starts the progress line. */
tn_status report_start(run_report *report, tn_learner *learner) TN_CHECKED;

/* For tn_loop_options, with a run_report as its state. */
void report_row(void *state, const tn_log_row *row);

void report_end(const run_report *report, const tn_outcome *outcome);

#endif
