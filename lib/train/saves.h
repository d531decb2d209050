/* A run's checkpoints: the notes and optimizer state that each adds to the weights.
 * Every process of a job calls the functions that save, and the leader writes. */
#ifndef TRAIN_SAVES_H
#define TRAIN_SAVES_H

#include "train/learner.h"

/* Starts as {0}. It copies the values, and borrows the keys. */
typedef struct tn_notes {
    tn_note *items;
    size_t count, capacity;
} tn_notes;

tn_status tn_notes_add(tn_notes *notes, const char *key, const char *value) TN_CHECKED;
void tn_notes_release(tn_notes *notes);

/* The weights and their step; their validation loss too, unless that is NaN. */
tn_status tn_save_weights(tn_learner *learner, tn_location file, double val_loss) TN_CHECKED;

typedef struct tn_best {
    uint64_t step;
    double val_loss; /* INFINITY if none was measured */
} tn_best;

/* What tn_save_weights recorded. A file that is missing or damaged has no loss, and so will be
 * replaced; one that cannot be read is a failure. Only with `verifies` is all of it read. */
tn_status tn_read_best(const char *path, bool verifies, tn_best *best) TN_CHECKED;

/* All that resuming needs, and the caller's `settings`. The leader gets an output to commit. */
tn_status tn_write_state(tn_learner *learner, tn_location file, tn_notes settings,
                         tn_output **output) TN_CHECKED;

/* These read what tn_write_state wrote. `path` is for messages. */
tn_status tn_saved_progress(const tn_checkpoint *saved, const char *path,
                            tn_log_row *row) TN_CHECKED;
tn_status tn_check_same_data(const tn_checkpoint *saved, const char *path,
                             const tn_data *data) TN_CHECKED;
tn_status tn_restore(const tn_checkpoint *saved, const char *path, tn_learner *learner) TN_CHECKED;

#endif
