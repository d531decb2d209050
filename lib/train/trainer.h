/* The inside of the public trainer handle: a run's settings, and all that it holds.
 *
 * Under a launcher every process has a trainer and makes the same calls. Only the leader writes. */
#ifndef TRAIN_TRAINER_H
#define TRAIN_TRAINER_H

#include "base/handle.h"
#include "checkpoint/convert.h"
#include "train/profile.h"
#include "train/run_folder.h"
#include "train/saves.h"

#include <locale.h>
#include <tensor/trainer.h>

struct tn_trainer {
    tn_handle handle;

    /* The settings. One that is NULL, or has all its bits set, has no value. */
    tn_recipe recipe;
    tn_device_request request;
    tn_path_list also_data, also_val;
    const char *data_path, *val_data_path, *init, *output, *lora_targets, *base_path;
    const char *weights, *sample_prompt;
    uint64_t stop_after;
    double rank_timeout;
    bool resume, force, only_plans, profiles, rechooses;
    /* Where each came from: tn_set is source 0, and files and presets count from 1. */
    unsigned sources[TN_SETTING_LIMIT];
    unsigned source, source_count;
    tn_buffer replaced_flags[TN_SETTING_LIMIT]; /* values from source 0 that another replaced */
    /* The last file or preset that gave a width, or 0, and the recipe as that left it. */
    unsigned shape_source;
    tn_recipe first_shape;

    tn_trainer_observer *observer;
    void *observer_state;
    locale_t callers_locale; /* while opening or running, which use the C locale */
    uint64_t stop_code;      /* 0 until the run has been asked to stop */

    tn_ranks ranks;
    size_t rank, processes;
    bool has_joined, has_ended, can_run;
    tn_status failure;
    bool must_report;

    /* What opening finds and makes. */
    tn_run_folder folder;
    bool is_resuming, is_finished;
    tn_checkpoint *last;     /* if it is resuming */
    tn_source *base;         /* or else the model to fine-tune, if there is one */
    tn_buffer relative_base; /* a LoRA run keeps its base open; this leads there from the folder */
    tn_log_mark log_mark;
    bool log_has_gap;
    double suggested_flops;
    char *temporary_spool;
    uint64_t spooled_tokens;
    uint64_t reference_pairs, scored_pairs; /* that DPO's reference must score, and has */
    tn_data data;
    tn_plan plan;
    tn_buffer config_text;
    const char *config_name;
    tn_notes notes; /* the settings that last.safetensors keeps */
    tn_device *device;
    const char *device_description;
    tn_precision precision;
    tn_footprint footprint;
    tn_learner *learner;
    tn_buffer warnings;

    /* How far the run has come. */
    tn_log_row row;
    tn_best best;
    tn_profile *profile;
    tn_buffer profile_text, sample_text, dataset_table;
};
TN_OWNABLE(tn_trainer);

static inline bool tn_trainer_leads(const tn_trainer *trainer)
{
    return tn_ranks_leads(&trainer->ranks);
}

/* Calls the observer, and returns whether this process has been asked to stop, now or before. */
bool tn_trainer_notify(tn_trainer *trainer, tn_trainer_event event);

#endif
