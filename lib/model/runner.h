/* Running a model on batches, to get gradients, scores, logits or tokens.
 *
 * Fill runner->batch with tn_batch_clear and tn_batch_add, then call one of the four. */
#ifndef MODEL_RUNNER_H
#define MODEL_RUNNER_H

#include "model/kv_cache.h"

typedef struct tn_runner_options {
    size_t rows, sequences; /* a batch's capacity, and that of its sources */
    tn_kv_cache *cache;     /* or NULL; it must outlive the runner */
    float dropout;          /* the rest apply only to gradients */
    float smoothing;        /* label smoothing */
    bool recompute;
    bool classifies_all_rows; /* even those with no target: more work, and other rounding */
    bool saves_less;          /* for backward, at a small cost in time: see tn_tape_shrink */
    bool is_dpo;              /* the loss is DPO's, on each micro-batch's pairs */
    bool is_ragged;           /* batches differ in shape, so on a GPU they are padded */
} tn_runner_options;

typedef struct tn_runner {
    tn_model *model;
    tn_runner_options options;
    tn_batch *batch;
    tn_tape *tape;
    double *loss_total; /* on the device */
    uint64_t serial;    /* unique among runners, for replay keys */
} tn_runner;

/* A bound on the device memory that gradients of such batches take, beyond the model's own. The
 * model need not have been placed. */
tn_status tn_runner_training_bytes(tn_model *model, tn_device *device,
                                   const tn_runner_options *options, size_t *bytes) TN_CHECKED;

/* The model must have been placed, and must outlive the runner. */
tn_status tn_runner_create(tn_model *model, const tn_runner_options *options,
                           tn_runner **runner) TN_CHECKED;
void tn_runner_free(tn_runner *runner);
TN_OWNABLE(tn_runner);

/* Gradient accumulation takes an optimizer step's batch in several of these. */
typedef struct tn_micro_batch {
    uint64_t dropout_key; /* the same throughout the step */
    float loss_scale;     /* one over the number of targets in the whole step */
    bool is_first;        /* gradients and the loss are overwritten, instead of being added to */
    tn_watcher watcher;   /* may be left 0 */
    tn_dpo_args dpo;      /* the same in each one; `values` is not read */
} tn_micro_batch;

/* The host's part of tn_run_gradients: checks, pads, sorts and uploads the batch. It may be done
 * beforehand, while the device is still busy; the micro-batch's own key and scale are then not
 * read. Nothing can be added to the batch afterwards. */
tn_status tn_runner_stage(tn_runner *runner, uint64_t dropout_key, float loss_scale) TN_CHECKED;

/* Forward and backward, into model->gradients. It does not wait for the device.
 * An empty micro-batch adds nothing, but zeroes them if it is the first. */
tn_status tn_run_gradients(tn_runner *runner, tn_micro_batch micro_batch) TN_CHECKED;

/* The sum of the targets' losses since the step's first micro-batch. */
tn_status tn_runner_loss(tn_runner *runner, double *sum) TN_CHECKED;

/* For each of batch->picked_count rows, in order: the loss of its target in nats, and the likeliest
 * token unless `best` is NULL. */
tn_status tn_run_scores(tn_runner *runner, float *losses, int32_t *best) TN_CHECKED;

/* Fills [batch->picked_count, config.vocabulary]. With no picked rows it is a prefill that only
 * fills the KV cache. */
tn_status tn_run_logits(tn_runner *runner, float *logits) TN_CHECKED;

/* Leaves the picked rows' logits in `logits`, on the device, and samples from them. It does not
 * wait for the device. The runner needs a KV cache, and each call the same arguments but for
 * `rows`, which is not read.
 *
 * On a GPU a batch that only decodes is padded to one of a few sizes, and replayed. So the arrays
 * need room for the batch's capacity of sequences, and the draws past its own must be unwanted. */
tn_status tn_run_sampling(tn_runner *runner, float *logits, tn_sample_args sample) TN_CHECKED;

/* An encoder-decoder with a cache encodes each source once, before decoding:
 *
 *  1. Clear runner->batch. Add to runner->batch->sources an example for each source, with its
 *     `tokens`, `count` and `cache_start`.
 *  2. Call this. It fills `count` rows of the cache from each `cache_start`, with the keys and
 *     values that cross-attention reads.
 *  3. Decode as with any model, in other rows of the cache. Each example names its source's rows
 *     by `source_start` and `source_count`.
 *
 * More sources may be encoded between any two steps. data/pair.h says which tokens start and end
 * the two sides. */
tn_status tn_run_encoder(tn_runner *runner) TN_CHECKED;

#endif
