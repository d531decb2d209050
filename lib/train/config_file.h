/* Settings as lines of `key = value`; lmpipe-run(5) has the syntax. */
#ifndef TRAIN_CONFIG_FILE_H
#define TRAIN_CONFIG_FILE_H

#include "train/trainer.h"

/* Both apply the lines in order, up to the first that fails. */
tn_status tn_read_config_file(tn_trainer *trainer, const char *path) TN_CHECKED;
tn_status tn_read_config_text(tn_trainer *trainer, const char *text) TN_CHECKED;

/* Names, in one warning, the settings given directly whose values a later file or preset changed.
 */
tn_status tn_warn_of_lost_flags(const tn_trainer *trainer) TN_CHECKED;

/* Appends each setting that has a value and is marked TN_IN_CONFIG. */
tn_status tn_write_config(const tn_trainer *trainer, tn_buffer *text) TN_CHECKED;

/* In quotes, with escapes, if it has a space, a control character, # or ". */
tn_status tn_append_config_value(tn_buffer *text, const char *value) TN_CHECKED;

#endif
