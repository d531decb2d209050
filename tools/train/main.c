/* train: a shard directory in, a run folder out.
 *
 * Everything is read, checked and allocated first. Only `take_over_folder` and the loop after it
 * change what the folder held.
 *
 * Under a launcher every process runs all of this, but only the leader writes or speaks. */
#include "agreement.h"
#include "base/file.h"
#include "common/signals.h"
#include "common/tool.h"
#include "config_file.h"
#include "format/shard_writer.h"
#include "profile.h"
#include "report.h"
#include "resume.h"
#include "spool.h"
#include "train/defaults.h"

#include <inttypes.h>
#include <signal.h>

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
    tn_trainer *trainer;
} train_job;

static void train_job_release(train_job *job)
{
    tn_ranks_disconnect(&job->ranks);
    tn_trainer_free(job->trainer);
    tn_device_free(job->device);
    tn_data_release(&job->data);
    temporary_spool_release(&job->temporary);
    tn_checkpoint_free(job->base);
    tn_run_folder_free(job->folder);
    kept_settings_release(&job->kept);
    train_settings_release(&job->settings);
    tn_ranks_leave(&job->ranks);
}

static bool leads(const train_job *job)
{
    return tn_ranks_leads(&job->ranks);
}

/* With --print-config the leader works alone. */
static tn_status wait_for_leader(train_job *job)
{
    return job->settings.print_config ? TN_OK : tn_ranks_meet(&job->ranks);
}

static tn_status read_arguments(train_settings *settings, int argc, char **argv)
{
    command_line line = {&train_command, settings};
    TN_TRY(parse_command_line(&line, argc, argv));
    TN_TRY(refuse_together(&line, (const char *[]){"resume", "force", NULL}));
    if (line.operand_count > 1)
        return usage_error("expected one shard directory, not %zu", line.operand_count);
    if (line.operand_count == 1)
        settings->data = line.operands[0];
    if (!settings->data && !settings->resume)
        return usage_error("name a shard directory, or - for a stream on stdin");
    const char *paths[] = {settings->data, settings->val_data, settings->init};
    for (size_t i = 0; i < TN_COUNT(paths); i++)
        if (paths[i] && !*paths[i])
            return usage_error("a path is empty");
    return settings->output ? check_output_folder(settings->output) : TN_OK;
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

static bool has_results(const tn_run_folder *folder)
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

static tn_status open_folder(train_job *job)
{
    const train_settings *settings = &job->settings;
    TN_TRY(tn_run_folder_name(settings->output ? settings->output : "run", &job->folder));
    if (!settings->print_config && leads(job))
        TN_TRY(tn_run_folder_lock(job->folder));
    TN_TRY(wait_for_leader(job));
    job->is_resuming = settings->resume && tn_file_exists(job->folder->last);
    return job->is_resuming ? prepare_to_resume(job) : prepare_to_start(job);
}

static tn_status open_data(train_job *job)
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

static tn_status make_plan(train_job *job)
{
    train_settings *settings = &job->settings;
    if (job->is_resuming)
        TN_TRY(tn_check_same_data(job->base, job->folder->last, &job->data));
    else if (settings->init)
        TN_TRY(open_model_to_fine_tune(job));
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

static tn_status open_device(train_job *job)
{
    tn_device_request request = job->settings.device;
    TN_DEFAULT(request.threads, 0);
    tn_ranks_share_host(&job->ranks, &request);
    return tn_device_open(&request, &job->device);
}

static tn_status make_trainer(train_job *job)
{
    TN_TRY(open_device(job));
    TN_TRY(agree_on_device(&job->ranks, job->device));
    TN_TRY(tn_ranks_connect(&job->ranks, job->device));
    TN_TRY(tn_trainer_create(&job->plan, &job->data, job->device, &job->ranks, &job->trainer));
    if (!job->base)
        return tn_model_initialize(job->trainer->model, job->plan.recipe.seed);
    TN_OWNED(tn_checkpoint) *base = TN_TAKE(job->base);
    TN_TRY(tn_checkpoint_verify(base));
    return job->is_resuming ? tn_restore(base, job->folder->last, job->trainer)
                            : tn_checkpoint_load_weights(base, job->trainer->model);
}

/* final.safetensors goes first: a run that is being made longer is no longer complete. */
static tn_status take_over_folder(train_job *job)
{
    const tn_run_folder *folder = job->folder;
    TN_SCOPED(tn_buffer) text = {0};
    TN_OWNED(tn_output) *config = NULL;
    TN_TRY(write_config(&job->settings, &text));
    TN_TRY(tn_output_create(folder->config, &config));
    TN_TRY(tn_output_write(config, text.data, text.size));
    TN_TRY(job->is_resuming ? tn_remove_file(folder->final) : tn_run_folder_clear(folder));
    if (job->reads_stdin)
        TN_TRY(tn_run_folder_adopt_spool(folder));
    return tn_output_commit(config);
}

/* In `train 2>&1 | tee` the signal ends our reader too, and that must not cost us the save. */
static bool should_stop(void)
{
    if (!caught_signal())
        return false;
    signal(SIGPIPE, SIG_IGN);
    return true;
}

static void report_unless_stopping(void *report, const tn_log_row *row)
{
    if (!should_stop())
        report_row(report, row);
}

static tn_status announce(train_job *job, run_report *report)
{
    TN_TRY(report_start(report, job->trainer));
    if (job->mark.step != job->step)
        warn("%s: the rows up to step %" PRIu64 " are not all there", job->folder->log, job->step);
    return TN_OK;
}

/* A signal that stopped one process is the way that all of them end. */
static tn_status share_signal(tn_ranks *ranks)
{
    double number = caught_signal();
    TN_TRY(tn_ranks_largest(ranks, &number));
    if (number > 0 && !caught_signal())
        raise((int)number);
    return TN_OK;
}

static tn_status train(train_job *job)
{
    run_report report;
    TN_TRY(make_trainer(job));
    TN_TRY(tn_trainer_check_data(job->trainer));
    if (leads(job))
        TN_TRY(announce(job, &report));
    TN_TRY(tn_ranks_meet(&job->ranks));
    TN_TRY(check_stop_signals());
    catch_stop_signals();
    if (leads(job))
        TN_TRY(take_over_folder(job));
    tn_loop_options options = {.settings = {job->kept.notes, job->kept.count},
                               .log_mark = job->mark,
                               .stop_after = job->settings.stop_after,
                               .validates_first = job->settings.init != NULL,
                               .should_stop = should_stop,
                               .report = report_unless_stopping,
                               .state = &report};
    tn_outcome outcome;
    if (job->settings.profile)
        profile_start(job->device);
    TN_TRY(tn_train(job->trainer, job->folder, &options, &outcome));
    if (leads(job))
        report_end(&report, &outcome);
    if (leads(job) && job->settings.profile)
        profile_print();
    return share_signal(&job->ranks);
}

/* The leader's files say how far the run has come. */
static tn_status find_progress(train_job *job, bool *is_finished)
{
    *is_finished = job->is_resuming && tn_is_over(&job->plan, job->step, job->mark.seconds) &&
                   has_results(job->folder);
    TN_TRY(tn_ranks_follow(&job->ranks, &job->mark, sizeof job->mark));
    return tn_ranks_follow(&job->ranks, is_finished, sizeof *is_finished);
}

static tn_status print_best(const train_job *job)
{
    return leads(job) && !caught_signal() ? print("%s\n", job->folder->best) : TN_OK;
}

static tn_status do_job(train_job *job)
{
    if (job->settings.print_config && !leads(job))
        return TN_OK;
    TN_TRY(open_folder(job));
    if (job->needs_no_data)
        return print_best(job);
    TN_TRY(open_data(job));
    TN_TRY(make_plan(job));
    if (job->settings.print_config) {
        TN_TRY(open_device(job));
        return print_config(&job->settings, &job->plan, &job->data, job->device, &job->ranks);
    }
    bool is_finished;
    TN_TRY(agree_on_run(&job->ranks, &job->settings, &job->kept, &job->data, job->step));
    TN_TRY(find_progress(job, &is_finished));
    if (!is_finished)
        TN_TRY(train(job));
    return print_best(job);
}

/* A launcher kills the rest when one exits with a status other than 0, and reports that status. So
 * they leave it to the leader, even after a signal: it may have yet to say that the save failed. */
static bool leaves_status_to_leader;

static tn_status end_job(train_job *job, tn_status status)
{
    tn_ranks *ranks = &job->ranks;
    status = tn_ranks_settle(ranks, status == TN_OK ? flush_output() : status);
    if (ranks->is_torn)
        tn_ranks_abort(ranks, tn_ranks_must_speak(ranks) ? report_failure(status) : 1);
    leaves_status_to_leader = !leads(job);
    return leads(job) ? status : TN_OK;
}

/* --help exits at once, so the arguments are read before the others are joined. */
static tn_status run(int argc, char **argv)
{
    TN_SCOPED(train_job) job = {.settings = blank_settings()};
    tn_status status = read_arguments(&job.settings, argc, argv);
    tn_status joined = tn_ranks_join(&job.ranks);
    if (joined != TN_OK)
        status = joined;
    return end_job(&job, status == TN_OK ? do_job(&job) : status);
}

int main(int argc, char **argv)
{
    int exit_status = tool_main(argc, argv, run);
    return leaves_status_to_leader ? 0 : exit_status;
}
