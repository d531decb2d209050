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
    TN_IS_LIST = 32,      /* its member is a tn_path_list, and its setter adds to that */
};

extern const tn_class tn_trainer_class;

/* The next setting that has the mark, or NULL. The first comes after NULL. */
const tn_setting *tn_next_setting(const tn_setting *previous, unsigned mark);

bool tn_has_value(const void *trainer, const tn_setting *setting);

/* Its values, by index, and then NULL. Only a list has more than one. */
const char *tn_setting_value(const tn_trainer *trainer, const tn_setting *setting, size_t index,
                             char digits[TN_FIELD_DIGITS]);

/* Sets the member from a copy of the value, without calling the setting's setter. */
tn_status tn_store_setting(tn_trainer *trainer, const tn_setting *setting,
                           const char *value) TN_CHECKED;

/* The setting, or the one that has a value in its place: epochs for steps. NULL if none has. */
const tn_setting *tn_chosen_instead(const tn_trainer *trainer, const tn_setting *setting);

/* Copies into `trainer` each TN_IN_CONFIG setting that only the other has a value for. If it names
 * `data`, it has named its whole mixture. */
tn_status tn_fill_gaps(tn_trainer *trainer, const tn_trainer *other) TN_CHECKED;

#endif
