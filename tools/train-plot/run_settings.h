/* What a run's folder says beside its log: the lines of its config, and its model. */
#ifndef TRAIN_PLOT_RUN_SETTINGS_H
#define TRAIN_PLOT_RUN_SETTINGS_H

#include "base/bytes.h"

/* Starts as {0}. Each buffer holds a key and its value, then the next, each ending with a NUL. */
typedef struct run_settings {
    tn_buffer config, model;
    size_t parameters, vocab_size; /* 0 if there is no checkpoint */
    uint64_t vocab_hash;           /* of its tokens' bytes, in the order of their ids */
} run_settings;

/* A file that is absent is passed over, and one that cannot be read gets a warning. */
tn_status read_run_settings(const char *folder, run_settings *settings) TN_CHECKED;
void run_settings_release(run_settings *settings);

/* The config's next key, or NULL. The first comes after NULL. */
const char *next_key(const run_settings *settings, const char *previous);

/* From the config, or for a block setting that was not given, from the model. NULL if unknown. */
const char *setting_value(const run_settings *settings, const char *key);

#endif
