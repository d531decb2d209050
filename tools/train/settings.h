/* train's options. */
#ifndef TRAIN_TOOL_SETTINGS_H
#define TRAIN_TOOL_SETTINGS_H

#include "common/options.h"

#include <tensor/trainer.h>

typedef struct train_settings {
    tn_trainer *trainer;
} train_settings;

extern const command_spec train_command;

#endif
