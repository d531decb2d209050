/* train: a shard directory in, a run folder out.
 *
 * Everything is read, checked and allocated first, in job.c. Only `take_over_folder` and the loop
 * after it change what the folder held.
 *
 * Under a launcher every process runs all of this, but only the leader writes or speaks. */
#include "agreement.h"
#include "base/file.h"
#include "common/signals.h"
#include "common/tool.h"
#include "config_file.h"
#include "job.h"
#include "profile.h"
#include "report.h"

#include <inttypes.h>
#include <signal.h>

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
    TN_TRY(report_start(report, job->learner));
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
    TN_TRY(make_learner(job));
    TN_TRY(tn_learner_check_data(job->learner));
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
    TN_TRY(tn_train(job->learner, job->folder, &options, &outcome));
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
