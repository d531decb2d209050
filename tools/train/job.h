/* All that one run of train holds, and the steps that put it together. */
#ifndef TRAIN_JOB_H
#define TRAIN_JOB_H

#include "resume.h"
#include "spool.h"

typedef struct train_job {
    tn_ranks ranks;
    train_settings settings;
    kept_settings kept;
    tn_run_folder *folder;
    bool is_resuming, reads_stdin;
    bool needs_no_data;  /* it is finished, and its data is gone */
    tn_checkpoint *base; /* the run's last, the model to fine-tune, or NULL */
    uint64_t step;       /* that the run has reached, */
    tn_log_mark mark;    /* and its log */
    temporary_spool temporary;
    tn_data data;
    tn_plan plan;
    tn_device *device;
    tn_learner *learner;
} train_job;

void train_job_release(train_job *job);

static inline bool leads(const train_job *job)
{
    return tn_ranks_leads(&job->ranks);
}

/* Called in this order. None of them changes what the run's folder held. */

/* Locks the folder, and finds whether to start or to resume, and with which settings. */
tn_status open_folder(train_job *job) TN_CHECKED;
tn_status open_data(train_job *job) TN_CHECKED;
tn_status make_plan(train_job *job) TN_CHECKED;
/* Opens the device, and gives the model its first weights or its saved ones. */
tn_status make_learner(train_job *job) TN_CHECKED;

/* The device alone, in place of the learner, for --print-config. */
tn_status open_device(train_job *job) TN_CHECKED;

/* Whether the folder has what a finished run leaves. */
bool has_results(const tn_run_folder *folder);

#endif
