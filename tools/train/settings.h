/* train's settings, and the one table that declares them. */
#ifndef TRAIN_SETTINGS_H
#define TRAIN_SETTINGS_H

#include "common/options.h"
#include "graph/device.h"
#include "train/recipe.h"

typedef struct train_settings {
    tn_recipe recipe;
    tn_device_request device;
    const char *data, *val_data, *init, *output;
    uint64_t stop_after;
    bool resume, force, print_config, profile;

    /* Where each option came from: the flags are source 0, and files and presets count from 1. */
    unsigned sources[OPTION_LIMIT];
    unsigned source, source_count;
    tn_buffer texts; /* pointers to the values read from files, which are owned here */
} train_settings;

/* An option's marks. */
enum {
    IN_CONFIG = 1,     /* written to the run's config */
    IN_CHECKPOINT = 2, /* kept in last.safetensors */
    UNCHANGEABLE = 4,  /* by --resume */
    ONLY_A_FLAG = 8,   /* not read from files */
};

extern const command_spec train_command;

/* With nothing chosen. */
train_settings blank_settings(void);
void train_settings_release(train_settings *settings);

/* Whether the option's member has a value. */
bool has_value(const train_settings *settings, const option_spec *option);
void copy_value(train_settings *to, const train_settings *from, const option_spec *option);

/* The option, or the one that has a value in its place: --epochs for --steps. NULL if none has. */
const option_spec *chosen_instead(const train_settings *settings, const option_spec *option);

#endif
