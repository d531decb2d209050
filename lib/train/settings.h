/* The one table that declares the trainer's settings and properties. */
#ifndef TRAIN_SETTINGS_H
#define TRAIN_SETTINGS_H

#include "train/trainer.h"

/* A setting's marks. */
enum {
    TN_IN_CONFIG = 1,     /* written to the run's config */
    TN_IN_CHECKPOINT = 2, /* kept in last.safetensors */
    TN_UNCHANGEABLE = 4,  /* on resuming */
    TN_SAME_IN_ALL = 8,   /* processes of a job */
    TN_NOT_IN_FILES = 16, /* a configuration file may not set it */
};

extern const tn_class tn_trainer_class;

/* The next setting that has the mark, or NULL. The first comes after NULL. */
const tn_setting *tn_next_setting(const tn_setting *previous, unsigned mark);

bool tn_has_value(const void *trainer, const tn_setting *setting);

/* The setting, or the one that has a value in its place: epochs for steps. NULL if none has. */
const tn_setting *tn_chosen_instead(const tn_trainer *trainer, const tn_setting *setting);

/* Copies into `trainer` each TN_IN_CONFIG setting that only the other has a value for. */
tn_status tn_fill_gaps(tn_trainer *trainer, const tn_trainer *other) TN_CHECKED;

#endif
