/* Settings as lines of `key = value`; lmpipe-run(5) has the syntax. */
#ifndef TRAIN_CONFIG_FILE_H
#define TRAIN_CONFIG_FILE_H

#include "settings.h"

/* Both apply the lines in order, as if they were flags. */
tn_status read_config_file(command_line *line, const char *path) TN_CHECKED;
tn_status read_config_text(command_line *line, const char *text) TN_CHECKED;

/* Appends each setting that has a value and is marked IN_CONFIG. */
tn_status write_config(const train_settings *settings, tn_buffer *text) TN_CHECKED;

#endif
