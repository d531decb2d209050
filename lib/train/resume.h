/* Resume policy: whether a run starts or resumes, and which settings it must keep.
 *
 * `config` has all the settings, and may have been edited or lost. last.safetensors has those that
 * shape the weights, as notes, and a resumed run is held to them. */
#ifndef TRAIN_RESUME_H
#define TRAIN_RESUME_H

#include "train/trainer.h"

/* Decides from the folder, and refuses one that a new run may not replace. On resuming, opens
 * last.safetensors as `base`, and inherits the run's settings. Sets is_finished if the run is over
 * and its data is gone. */
tn_status tn_start_or_resume(tn_trainer *trainer) TN_CHECKED;

/* Add to the trainer's notes: its settings, and the fingerprint of the model named by `init`, which
 * is known to be a checkpoint. */
tn_status tn_note_settings(tn_trainer *trainer) TN_CHECKED;
tn_status tn_note_origin(tn_trainer *trainer) TN_CHECKED;

/* That fingerprint, or "none". */
const char *tn_noted_origin(const tn_trainer *trainer);

/* Opens the model named by `init`, and fails unless it has that fingerprint. */
tn_status tn_open_origin(const tn_trainer *trainer, const char *origin,
                         tn_source **source) TN_CHECKED;

#endif
