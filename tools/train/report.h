/* What train tells the user: before, during and after the run. */
#ifndef TRAIN_REPORT_H
#define TRAIN_REPORT_H

#include "base/error.h"
#include "common/recent_loss.h"

#include <stdbool.h>
#include <tensor/trainer.h>

/* A flag among the trainer's settings and properties. */
static inline bool is_true(const tn_trainer *trainer, const char *name)
{
    return tn_get_number(trainer, name) == 1;
}

/* --print-config. */
tn_status print_config(tn_trainer *trainer) TN_CHECKED;

/* States the model, recipe and device, warns about the data, and starts the progress line. */
void report_start(tn_trainer *trainer);

/* Shows the latest row of the log, whose loss joins `recent`. */
void report_row(tn_trainer *trainer, recent_loss *recent);

/* States the outcome, and prints --profile's table. */
void report_end(tn_trainer *trainer);

void report_sample(tn_trainer *trainer);

#endif
