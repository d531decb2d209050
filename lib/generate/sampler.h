/* The host's side of sampling: it gathers a batch's draws, has the device make them, and downloads
 * what each row asked for. */
#ifndef GENERATE_SAMPLER_H
#define GENERATE_SAMPLER_H

#include "model/runner.h"

#define TN_DEFAULT_TEMPERATURE 0.8

/* What the model says comes after a sequence. */
typedef struct tn_prediction {
    bool is_made;
    int32_t id; /* as tn_sample_args has these two */
    double logprob;
    const float *logits; /* [config.vocabulary], only if no draw was wanted */
} tn_prediction;

/* Each array has a row for each sequence that the runner's batch can hold. */
typedef struct tn_sampler {
    tn_runner *runner;
    tn_sample_args args; /* its `tokens` may be lowered before the first run */
    float *device_logits;
    tn_draw *device_draws;

    /* The batch that is being put together. */
    tn_draw *draws; /* followed by their masks, as on the device */
    tn_prediction **predictions;
    size_t count, mask_count;

    int32_t *ids;
    double *logprobs;
    float *logits; /* the rows that were downloaded since tn_sampler_begin */
    size_t logit_rows;
} tn_sampler;

/* The runner must outlive it. */
tn_status tn_sampler_create(tn_runner *runner, tn_sampler **sampler) TN_CHECKED;
void tn_sampler_free(tn_sampler *sampler);
TN_OWNABLE(tn_sampler);

/* Reuses the memory of earlier predictions' logits. */
void tn_sampler_begin(tn_sampler *sampler);

/* For the batch's next picked row. `draw.allowed` is in the host's memory, and `draw.seen` is made
 * from the history. */
void tn_sampler_add(tn_sampler *sampler, tn_draw draw, const uint32_t *history, size_t count,
                    tn_prediction *prediction);

/* Runs the batch, and fills in the predictions. */
tn_status tn_sampler_run(tn_sampler *sampler) TN_CHECKED;

#endif
