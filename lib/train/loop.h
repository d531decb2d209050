/* The training loop: steps, validations and saves, in an order that a kill cannot harm. */
#ifndef TRAIN_LOOP_H
#define TRAIN_LOOP_H

#include "train/run_folder.h"
#include "train/saves.h"

typedef struct tn_loop_options {
    tn_notes settings;         /* kept in last.safetensors */
    tn_log_mark log_mark;      /* where the log goes on; the same in every process */
    uint64_t stop_after;       /* a step, or UINT64_MAX */
    bool validates_first;      /* at step 0 */
    bool (*should_stop)(void); /* once true, it stays so; the run is then saved */
    void (*report)(void *state, const tn_log_row *row); /* called with each row of the log */
    void *state;
} tn_loop_options;

typedef struct tn_outcome {
    bool is_finished;
    tn_best best;
} tn_outcome;

/* Whether a run that has come so far has nothing left to do. */
bool tn_is_over(const tn_plan *plan, uint64_t step, double seconds);

/* Trains from the learner's step on. The folder is locked, and holds this run's files or none. */
tn_status tn_train(tn_learner *learner, const tn_run_folder *folder, const tn_loop_options *options,
                   tn_outcome *outcome) TN_CHECKED;

#endif
