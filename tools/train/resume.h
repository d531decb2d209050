/* The settings that a run keeps, and taking them up again.
 *
 * `config` has them all, and may have been edited or lost. last.safetensors has those that shape
 * the weights, and is what a resumed run is held to. */
#ifndef TRAIN_RESUME_H
#define TRAIN_RESUME_H

#include "settings.h"
#include "train/run_folder.h"
#include "train/saves.h"

/* Starts as {0}. */
typedef struct kept_settings {
    tn_note notes[OPTION_LIMIT];
    size_t count;
} kept_settings;

tn_status keep_settings(kept_settings *kept, const train_settings *settings) TN_CHECKED;
void kept_settings_release(kept_settings *kept);

/* Adds which model the run starts from: the checkpoint at `path`, which is known to be sound. */
tn_status keep_origin(kept_settings *kept, const char *path) TN_CHECKED;

/* What keep_origin added, or "none". */
const char *kept_origin(const kept_settings *kept);

/* Gives the run's settings to those that have no value, and refuses any that may not differ.
 * The run's origin goes into `kept`. */
tn_status inherit_settings(train_settings *settings, const tn_run_folder *folder,
                           const tn_checkpoint *last, kept_settings *kept) TN_CHECKED;

/* For a run that was killed before its first save, and starts afresh. If it left weights, it is
 * held to `config`, so that they are made again. If not, a recipe that is given replaces that
 * whole. */
tn_status inherit_unsaved_settings(train_settings *settings, const tn_run_folder *folder,
                                   bool has_weights) TN_CHECKED;

#endif
