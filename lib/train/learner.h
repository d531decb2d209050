/* A model in training: one optimizer step, and one validation.
 *
 * Each process of a job has a learner, and all make the same calls and get the same rows. */
#ifndef TRAIN_LEARNER_H
#define TRAIN_LEARNER_H

#include "base/background.h"
#include "model/runner.h"
#include "train/dpo.h"
#include "train/exchange.h"
#include "train/loader.h"
#include "train/log.h"
#include "train/optimizer.h"

/* How far a process has come in loading one step's batch. */
typedef struct tn_feed {
    tn_example_range examples;
    tn_range own;                   /* this process's share of them */
    size_t next;                    /* the first of those that no micro-batch has taken */
    size_t micro_batches, tokens;   /* loaded so far */
    double loss_scale;              /* one over the batch's targets, or over its pairs in DPO */
    tn_truncation_count truncation; /* the learner's, with this batch counted */
} tn_feed;

typedef struct tn_learner {
    const tn_plan *plan;
    const tn_data *data;
    tn_ranks *ranks;
    tn_model *model;
    tn_base_reference base; /* which the checkpoints of a LoRA adapter name */
    tn_runner *runner;
    tn_exchange exchange;
    tn_optimizer optimizer;
    tn_loader loader;
    tn_feed feed;
    tn_dpo *dpo; /* NULL unless the data is preferences */
    /* A save may be reading the model, the moments and the counts below. A step leaves them alone
     * until it has its gradient and has waited for this. */
    tn_background saving;
    uint64_t step, tokens; /* done so far, by all processes */
    bool is_unsound;       /* the weights have diverged, or a failure left them half updated */
    tn_truncation_count
        truncation; /* among the first epoch's examples that this process has read */
} tn_learner;

typedef struct tn_footprint {
    size_t parameters, lora_parameters; /* of the model, and of its adapter */
    size_t model_bytes;                 /* weights, gradients and optimizer state */
    size_t optimizer_bytes;             /* the last of those */
    size_t total_bytes;                 /* with the activations, and the backend's own needs */
} tn_footprint;

/* Of this process. Quick, and allocates nothing on the device. */
tn_status tn_learner_footprint(const tn_plan *plan, tn_device *device, tn_ranks *ranks,
                               tn_footprint *footprint) TN_CHECKED;

/* Fails if the footprint does not fit on the device. */
tn_status tn_learner_check_memory(const tn_plan *plan, tn_device *device, tn_world world,
                                  const tn_footprint *footprint) TN_CHECKED;

/* The arguments must outlive it, and the ranks be connected. Its weights have no values yet:
 * tn_model_initialize, tn_checkpoint_load_weights or tn_restore comes next. */
tn_status tn_learner_create(const tn_plan *plan, const tn_data *data, tn_device *device,
                            tn_ranks *ranks, tn_learner **learner) TN_CHECKED;
void tn_learner_free(tn_learner *learner);
TN_OWNABLE(tn_learner);

/* Reads the next batch and the start of the validation data, so that damage there is found before
 * the run begins. The rest is checked as it is read. */
tn_status tn_learner_check_data(tn_learner *learner) TN_CHECKED;

typedef struct tn_stop_check {
    bool (*is_asked)(void *state);
    void *state;
} tn_stop_check;

/* Takes the next step, which begins `seconds` into the run, and fills in the row up to grad_norm,
 * but for its `seconds`. Fails if the loss or the gradient is not finite. Checks `stop` between
 * micro-batches, and if that stops any process, all drop the step and stay as they were. */
tn_status tn_learner_step(tn_learner *learner, double seconds, tn_stop_check stop,
                          tn_log_row *row) TN_CHECKED;

/* Fails, and marks the weights unsound, if the value is not finite. `what` is as "the loss is". */
tn_status tn_learner_check_finite(tn_learner *learner, const char *what, double value) TN_CHECKED;

/* Gathers the master weights in every process, as saving needs. Fails if one is not finite, as
 * can happen a step before the loss shows it. */
tn_status tn_learner_check_weights(tn_learner *learner) TN_CHECKED;

#endif
