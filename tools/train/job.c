/* Reading, checking and allocating all that a run needs, before its folder is changed. */
#include "job.h"

#include "agreement.h"
#include "config_file.h"
#include "data/shard_writer.h"
#include "train/defaults.h"

#include <inttypes.h>

void train_job_release(train_job *job)
{
    tn_ranks_disconnect(&job->ranks);
    tn_learner_free(job->learner);
    tn_device_free(job->device);
    tn_data_release(&job->data);
    temporary_spool_release(&job->temporary);
    tn_checkpoint_free(job->base);
    tn_run_folder_free(job->folder);
    kept_settings_release(&job->kept);
    train_settings_release(&job->settings);
    tn_ranks_leave(&job->ranks);
}

/* With --print-config the leader works alone. */
static tn_status wait_for_leader(train_job *job)
{
    return job->settings.print_config ? TN_OK : tn_ranks_meet(&job->ranks);
}

static bool is_config_file(const char *path)
{
    TN_SCOPED(train_settings) settings = blank_settings();
    return read_config_file(&(command_line){&train_command, &settings}, path) == TN_OK;
}

/* These two names are common enough for a folder to hold somebody else's. */
static tn_status refuse_other_files(const tn_run_folder *folder)
{
    const char *other = NULL;
    if (tn_file_exists(folder->log) && !tn_is_log(folder->log))
        other = folder->log;
    if (tn_file_exists(folder->config) && !is_config_file(folder->config))
        other = folder->config;
    if (other)
        return tn_fail(TN_ERROR_DATA,
                       "%s: is not a run's, and would be replaced; move it, or use another -o",
                       other);
    return TN_OK;
}

static tn_status prepare_to_start(train_job *job)
{
    train_settings *settings = &job->settings;
    const tn_run_folder *folder = job->folder;
    bool has_weights = false;
    if (!settings->force && !settings->print_config && tn_file_exists(folder->path)) {
        TN_TRY(tn_run_folder_has_checkpoint(folder, &has_weights));
        if (!has_weights)
            TN_TRY(refuse_other_files(folder));
    }
    if (has_weights && !settings->resume)
        return tn_fail(TN_ERROR_DATA,
                       "%s: already holds a checkpoint; use --resume to go on, --force to start "
                       "again, or another -o",
                       folder->path);
    if (has_weights && (tn_file_exists(folder->final) || !tn_file_exists(folder->config)))
        return tn_fail(TN_ERROR_DATA,
                       "%s: is missing, so the run cannot be resumed; use --init to train its "
                       "weights further, or --force to start again",
                       folder->last);
    return settings->resume ? inherit_unsaved_settings(settings, folder, has_weights) : TN_OK;
}

bool has_results(const tn_run_folder *folder)
{
    return tn_file_exists(folder->final) && tn_file_exists(folder->best);
}

/* The path that the run recorded may be relative to another folder, or the run may have moved. */
static tn_status find_recorded_data(train_job *job, bool changes_length)
{
    train_settings *settings = &job->settings;
    const tn_run_folder *folder = job->folder;
    if (!settings->data || tn_file_exists(settings->data))
        return TN_OK;
    if (strcmp(basename(settings->data), basename(folder->spool)) == 0 &&
        tn_file_exists(folder->spool)) {
        settings->data = folder->spool;
        return TN_OK;
    }
    job->needs_no_data = !changes_length && !settings->print_config && has_results(folder);
    if (job->needs_no_data)
        return TN_OK;
    return tn_fail(TN_ERROR_DATA,
                   "%s: was trained on %s, which is not there; name the shard directory after "
                   "--resume",
                   folder->path, settings->data);
}

static tn_status prepare_to_resume(train_job *job)
{
    train_settings *settings = &job->settings;
    const tn_run_folder *folder = job->folder;
    bool names_data = settings->data != NULL;
    bool changes_length = chosen_instead(settings, find_option(&train_command, "steps")) != NULL;
    TN_TRY(tn_checkpoint_open(folder->last, &job->base));
    TN_TRY(tn_saved_step(job->base, folder->last, &job->step));
    TN_TRY(tn_log_find(folder->log, job->step, &job->mark));
    TN_TRY(inherit_settings(settings, folder, job->base, &job->kept));
    return names_data ? TN_OK : find_recorded_data(job, changes_length);
}

tn_status open_folder(train_job *job)
{
    const train_settings *settings = &job->settings;
    TN_TRY(tn_run_folder_name(settings->output ? settings->output : "run", &job->folder));
    if (!settings->print_config && leads(job))
        TN_TRY(tn_run_folder_lock(job->folder));
    TN_TRY(wait_for_leader(job));
    job->is_resuming = settings->resume && tn_file_exists(job->folder->last);
    return job->is_resuming ? prepare_to_resume(job) : prepare_to_start(job);
}

tn_status open_data(train_job *job)
{
    train_settings *settings = &job->settings;
    if (!settings->data)
        return usage_error("%s names no data; give a shard directory", job->folder->path);
    job->reads_stdin = strcmp(settings->data, "-") == 0;
    if (!job->reads_stdin)
        return tn_data_open(&job->data, settings->data, settings->data, settings->val_data);
    if (settings->print_config) {
        TN_TRY(temporary_spool_write(&job->temporary));
        return tn_data_open(&job->data, "stdin", job->temporary.path, settings->val_data);
    }
    if (leads(job)) {
        TN_TRY(tn_shards_check_destination(job->folder->spool));
        TN_TRY(spool_stdin(job->folder->new_spool));
        job->folder->has_new_spool = true;
    }
    TN_TRY(wait_for_leader(job));
    settings->data = job->folder->spool;
    return tn_data_open(&job->data, "stdin", job->folder->new_spool, settings->val_data);
}

static tn_status open_model_to_fine_tune(train_job *job)
{
    const char *path = job->settings.init;
    if (!job->settings.print_config && tn_run_folder_owns(job->folder, path))
        return tn_fail(TN_ERROR_ARGUMENT,
                       "%s: would be removed before the new run has saved; use another -o", path);
    TN_TRY(tn_checkpoint_open(path, &job->base));
    if (!tn_vocab_equal(tn_checkpoint_vocab(job->base), tn_shards_vocab(job->data.shards)))
        return tn_fail(TN_ERROR_DATA,
                       "%s: made with another tokenizer than the model's; use tok -v %s",
                       job->data.name, path);
    return keep_origin(&job->kept, path);
}

tn_status make_plan(train_job *job)
{
    train_settings *settings = &job->settings;
    if (job->is_resuming)
        TN_TRY(tn_check_same_data(job->base, job->folder->last, &job->data));
    else if (settings->init)
        TN_TRY(open_model_to_fine_tune(job));
    /* Fine-tuning draws no weights. A run that drew its own keeps saying how, even once resumed. */
    if (settings->init)
        tn_unchoose(&settings->recipe.weight_init, sizeof settings->recipe.weight_init);

    const tn_config *base = job->base ? tn_checkpoint_config(job->base) : NULL;
    TN_TRY(tn_plan_make(&settings->recipe, &job->data, base, &job->plan));
    if (job->plan.steps > 0 && job->plan.steps < job->step)
        return tn_fail(TN_ERROR_ARGUMENT,
                       "%s: is already at step %" PRIu64 ", so it cannot end after %" PRIu64
                       " steps",
                       job->folder->path, job->step, job->plan.steps);
    settings->recipe = job->plan.recipe;
    settings->device.name = settings->device.name ? settings->device.name : "auto";
    TN_DEFAULT(settings->device.precision, TN_PRECISION_AUTO);
    return keep_settings(&job->kept, settings);
}

tn_status open_device(train_job *job)
{
    tn_device_request request = job->settings.device;
    TN_DEFAULT(request.threads, 0);
    tn_ranks_share_host(&job->ranks, &request);
    return tn_device_open(&request, &job->device);
}

tn_status make_learner(train_job *job)
{
    TN_TRY(open_device(job));
    TN_TRY(agree_on_device(&job->ranks, job->device));
    TN_TRY(tn_ranks_connect(&job->ranks, job->device));
    TN_TRY(tn_learner_create(&job->plan, &job->data, job->device, &job->ranks, &job->learner));
    if (!job->base)
        return tn_model_initialize(job->learner->model, job->plan.recipe.seed);
    TN_OWNED(tn_checkpoint) *base = TN_TAKE(job->base);
    TN_TRY(tn_checkpoint_verify(base));
    return job->is_resuming ? tn_restore(base, job->folder->last, job->learner)
                            : tn_checkpoint_load_weights(base, job->learner->model);
}
