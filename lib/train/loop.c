/* The training loop.
 *
 * last.safetensors is the one record of how far a run has come. A step's other files are written
 * before it, and final.safetensors after it. So whatever a kill leaves beyond it is written again,
 * with the same bytes, when the resumed run gets there:
 *
 *     best    ->    row of the log    ->    step-N    ->    last    ->    final
 *
 * best.safetensors holds its own loss, so even one from beyond `last` gives way only to a better.
 * Stopping adds no validation and no step-N, and a validation that it cuts short is made up for on
 * resuming. So it leaves no trace in the finished run. A failure is such a stop, unless it has left
 * the weights unsound. A new run also saves with its first best, which is pending until then.
 *
 * Saving copies nothing. On a CPU, a thread writes a step's files while the next step finds its
 * gradient, and the update waits for that thread. So a failure is known while the weights are still
 * there to be saved again. Only the sync and rename of `last` may take longer, on any device.
 *
 * Every process of a job runs this loop, and takes the same branches: they go by the leader's clock
 * and files, and stop together. Only the leader has a log. */
#include "train/loop.h"

#include "base/memory.h"
#include "train/clock.h"
#include "train/datasets.h"
#include "train/sample.h"
#include "train/validation.h"
#include "train/warnings.h"

#include <inttypes.h>
#include <stdio.h>

/* A file of weights that this process has written, to which an equal one can be linked. */
typedef struct written_weights {
    uint64_t step;
    char name[48];
} written_weights;

typedef struct training_loop {
    tn_trainer *trainer;
    tn_learner *learner;
    const tn_recipe *recipe;
    tn_run_folder *folder;
    tn_log *log;
    tn_clock *clock;
    tn_log_row row;                      /* of the latest step */
    tn_best best;                        /* that best.safetensors has */
    uint64_t saved_step;                 /* that last.safetensors has or is about to have, or 0 */
    bool goes_on;                        /* another step follows */
    bool is_over;                        /* every step has been taken */
    bool is_validated;                   /* the latest step was */
    bool owes_validation;                /* the latest step's was cut short */
    bool owes_best, owes_row, owes_save; /* what the latest step has yet to write */
    written_weights with_loss, without_loss;

    tn_background committing;
    tn_output *new_last;     /* which that commits */
    uint64_t committed_step; /* the saved_step if it fails */
} training_loop;

bool tn_is_over(const tn_plan *plan, uint64_t step, double seconds)
{
    return plan->steps ? step >= plan->steps : step > 0 && seconds >= plan->recipe.time;
}

/* In whole milliseconds, so that the log tells a resumed run exactly what this one saw. */
static double elapsed(const training_loop *loop)
{
    return round(1000 * tn_clock_read(loop->clock)) / 1000;
}

/* The leader's. Only a run that ends by the clock depends on it. */
static tn_status common_time(const training_loop *loop, double *seconds)
{
    *seconds = tn_trainer_leads(loop->trainer) ? elapsed(loop) : 0;
    return loop->learner->plan->steps ? TN_OK : tn_ranks_max(loop->learner->ranks, seconds);
}

static bool is_asked_to_stop(void *trainer)
{
    return tn_trainer_notify(trainer, TN_TRAINER_POLL);
}

/* A request in one process stops all of them, with the largest code. */
static tn_status poll_for_stop(tn_trainer *trainer)
{
    tn_trainer_notify(trainer, TN_TRAINER_POLL);
    double code = (double)trainer->stop_code;
    TN_TRY(tn_ranks_max(&trainer->ranks, &code));
    trainer->stop_code = (uint64_t)code;
    return TN_OK;
}

static bool is_due(uint64_t step, uint64_t interval)
{
    return interval > 0 && step % interval == 0;
}

static bool is_validation_due(const training_loop *loop)
{
    uint64_t interval = loop->recipe->eval_every;
    return interval > 0 && (loop->is_over || is_due(loop->learner->step, interval));
}

static tn_status save_weights(training_loop *loop, const char *path, double val_loss)
{
    uint64_t step = loop->learner->step;
    tn_location file = tn_run_folder_place(loop->folder, path);
    written_weights *equal = isnan(val_loss) ? &loop->without_loss : &loop->with_loss;
    /* A pending best may be saved again, and renaming a link over its own file would leave it. */
    bool is_linked = loop->log && path != loop->folder->best && *equal->name &&
                     equal->step == step &&
                     tn_link_file(tn_run_folder_place(loop->folder, equal->name), file);
    if (!is_linked)
        TN_TRY(tn_save_weights(loop->learner, file, val_loss));
    equal->step = step;
    snprintf(equal->name, sizeof equal->name, "%s", file.name);
    return TN_OK;
}

/* All learn whether the leader could write it, before they take it for the best. */
static tn_status save_best(training_loop *loop, double val_loss)
{
    TN_TRY(save_weights(loop, loop->folder->best, val_loss));
    loop->folder->keeps_pending |= loop->learner->step > 0;
    TN_TRY(tn_ranks_barrier(loop->learner->ranks));
    loop->best = (tn_best){loop->learner->step, isnan(val_loss) ? INFINITY : val_loss};
    loop->owes_best = false;
    return TN_OK;
}

static tn_status validate(training_loop *loop, tn_log_row *row)
{
    tn_log_row validated = *row;
    tn_stop_check stop = {is_asked_to_stop, loop->trainer};
    TN_TRY(tn_learner_validate(loop->learner, stop, &validated));
    TN_TRY(poll_for_stop(loop->trainer));
    *row = validated;
    loop->owes_best = row->val_loss < loop->best.val_loss;
    if (loop->owes_best)
        loop->trainer->best = (tn_best){loop->learner->step, row->val_loss};
    loop->is_validated = !isnan(row->val_loss);
    loop->owes_validation = !tn_has_validation(row) && loop->trainer->stop_code > 0;
    return TN_OK;
}

static tn_status save_best_if_unmeasured(training_loop *loop)
{
    return isfinite(loop->best.val_loss) ? TN_OK : save_best(loop, NAN);
}

static tn_status keep_weights(training_loop *loop)
{
    TN_FREED char *path = NULL;
    TN_TRY(tn_run_folder_step_path(loop->folder, loop->learner->step, &path));
    TN_TRY(save_weights(loop, path, NAN));
    return loop->log ? tn_run_folder_prune(loop->folder, loop->learner->step, loop->recipe->keep)
                     : TN_OK;
}

static bool is_save_planned(const training_loop *loop)
{
    return loop->is_over || is_due(loop->learner->step, loop->recipe->save_every);
}

static tn_status save_side_files(training_loop *loop)
{
    if (loop->log)
        TN_TRY(tn_log_sync(loop->log));
    return is_save_planned(loop) && loop->recipe->keep > 0 ? keep_weights(loop) : TN_OK;
}

static tn_status commit_last(void *state)
{
    training_loop *loop = state;
    TN_OWNED(tn_output) *output = TN_TAKE(loop->new_last);
    return output ? tn_output_commit(output) : TN_OK;
}

static tn_status await_commit(training_loop *loop)
{
    tn_status status = tn_background_wait(&loop->committing);
    if (status != TN_OK)
        loop->saved_step = loop->committed_step;
    return status;
}

static tn_status save_last(training_loop *loop)
{
    tn_run_folder *folder = loop->folder;
    TN_TRY(tn_write_state(loop->learner, tn_run_folder_place(folder, folder->last),
                          loop->trainer->notes, &loop->new_last));
    loop->committed_step = loop->saved_step;
    if (loop->new_last && loop->goes_on && !folder->is_pending)
        tn_background_start(&loop->committing, commit_last, loop);
    else
        TN_TRY(commit_last(loop));
    if (folder->is_pending) {
        TN_TRY(tn_run_folder_take_over(folder));
        TN_TRY(tn_log_reopen(loop->log, tn_run_folder_place(folder, folder->log)));
    }
    TN_TRY(tn_ranks_barrier(loop->learner->ranks));
    loop->saved_step = loop->learner->step;
    return TN_OK;
}

static tn_status append_row(training_loop *loop, const tn_log_row *row)
{
    if (loop->log)
        TN_TRY(tn_log_append(loop->log, row));
    loop->owes_row = false;
    return TN_OK;
}

/* best.safetensors must be this run's for `last` to replace anything. */
static tn_status write_owed_files(void *state)
{
    training_loop *loop = state;
    if (loop->owes_best)
        TN_TRY(save_best(loop, loop->row.val_loss));
    if (loop->owes_row)
        TN_TRY(append_row(loop, &loop->row));
    if (!loop->owes_save)
        return TN_OK;
    TN_TRY(save_best_if_unmeasured(loop));
    TN_TRY(await_commit(loop));
    TN_TRY(save_side_files(loop));
    return save_last(loop);
}

/* Only one thread can talk to a GPU, or to the other processes. */
static tn_status save(training_loop *loop)
{
    tn_learner *learner = loop->learner;
    TN_TRY(tn_learner_check_weights(learner));
    if (!loop->goes_on || !learner->model->device->is_host || learner->ranks->launcher)
        return write_owed_files(loop);
    tn_background_start(&learner->saving, write_owed_files, loop);
    return TN_OK;
}

static tn_status publish(tn_trainer *trainer, const tn_log_row *row)
{
    trainer->row = *row;
    TN_TRY(tn_tabulate_datasets(trainer));
    tn_trainer_notify(trainer, TN_TRAINER_LOG_ROW);
    return TN_OK;
}

/* The log gets a validation only once its new best is saved. If not, resuming makes up for it. */
static tn_status record(training_loop *loop, tn_log_row *row)
{
    row->seconds = elapsed(loop);
    if (!loop->owes_best)
        TN_TRY(append_row(loop, row));
    return publish(loop->trainer, row);
}

/* Validates the weights to be fine-tuned, or repeats a validation that a stop cut short. */
static tn_status validate_before_steps(training_loop *loop)
{
    tn_log_mark mark = loop->trainer->log_mark;
    tn_log_row row = tn_blank_row(loop->learner->step, loop->learner->tokens);
    bool is_missing = row.step == 0 ? loop->trainer->init != NULL
                                    : mark.step == row.step && mark.lacks_validation;
    if (!is_missing || !is_validation_due(loop))
        return TN_OK;
    TN_TRY(validate(loop, &row));
    if (!tn_has_validation(&row))
        return TN_OK;
    if (loop->owes_best)
        TN_TRY(save_best(loop, row.val_loss));
    if (row.step == 0)
        TN_TRY(record(loop, &row));
    else
        TN_TRY(publish(loop->trainer, &row));
    if (row.step > 0 && loop->log)
        TN_TRY(tn_log_amend(loop->log, &row));
    tn_show_sample(loop->trainer);
    return TN_OK;
}

static bool may_go_on(const training_loop *loop)
{
    return !loop->is_over && loop->learner->step < loop->trainer->stop_after &&
           loop->trainer->stop_code == 0;
}

/* Waits for other processes have a time limit, except in validating, sampling and saving. */
static tn_status take_step(training_loop *loop)
{
    tn_learner *learner = loop->learner;
    uint64_t before = learner->step;
    double seconds;
    learner->ranks->is_timed = true;
    TN_TRY(common_time(loop, &seconds));
    tn_stop_check stop = {is_asked_to_stop, loop->trainer};
    tn_status status = tn_learner_step(learner, seconds, stop, &loop->row);
    TN_TRY(tn_background_wait(&learner->saving));
    TN_TRY(status);
    loop->trainer->best = loop->best;
    if (learner->step > before) {
        loop->owes_row = true;
        loop->is_validated = false;
        TN_TRY(common_time(loop, &seconds));
        loop->is_over = tn_is_over(learner->plan, learner->step, seconds);
        learner->ranks->is_timed = !is_validation_due(loop) && !loop->is_over;
        if (is_validation_due(loop))
            TN_TRY(validate(loop, &loop->row));
        TN_TRY(record(loop, &loop->row));
        if (is_validation_due(loop) || loop->is_over)
            tn_show_sample(loop->trainer);
    }

    if (!loop->committing.is_running)
        TN_TRY(await_commit(loop));
    TN_TRY(poll_for_stop(loop->trainer));
    learner->ranks->is_timed = false;
    loop->goes_on = may_go_on(loop);
    bool has_first_best = loop->saved_step == 0 && loop->is_validated;
    loop->owes_save = (is_save_planned(loop) || has_first_best || !loop->goes_on) &&
                      learner->step > loop->saved_step;
    return loop->owes_best || loop->owes_save ? save(loop) : TN_OK;
}

static tn_status save_final(training_loop *loop)
{
    bool has_loss = loop->learner->plan->is_lean && loop->best.step == loop->learner->step &&
                    isfinite(loop->best.val_loss);
    return save_weights(loop, loop->folder->final, has_loss ? loop->best.val_loss : NAN);
}

static tn_status take_steps(training_loop *loop)
{
    TN_TRY(validate_before_steps(loop));
    TN_TRY(poll_for_stop(loop->trainer));
    loop->goes_on = may_go_on(loop);
    if (!loop->goes_on && loop->learner->step > 0)
        TN_TRY(save_best_if_unmeasured(loop));
    if (loop->is_over && loop->recipe->keep > 0)
        TN_TRY(keep_weights(loop));
    while (loop->goes_on)
        TN_TRY(take_step(loop));
    TN_TRY(await_commit(loop));
    if (!loop->is_over || loop->owes_validation)
        return TN_OK;
    TN_TRY(save_final(loop));
    loop->trainer->is_finished = true;
    return TN_OK;
}

/* What failed may fail again, so the log and the kept weights do not stand in the way of `last`. */
static tn_status save_if_sound(training_loop *loop)
{
    double is_unsound = loop->learner->is_unsound;
    TN_TRY(tn_ranks_max(loop->learner->ranks, &is_unsound));
    if (is_unsound > 0 || loop->learner->step == loop->saved_step)
        return TN_OK;
    TN_TRY(tn_learner_check_weights(loop->learner));
    tn_log_row *row = &loop->row;
    if (loop->owes_best)
        tn_drop_validation(row);
    TN_TRY(save_best_if_unmeasured(loop));
    loop->owes_best = loop->goes_on = false;
    tn_status ignored __attribute__((unused)) = loop->owes_row ? record(loop, row) : TN_OK;
    ignored = save_side_files(loop);
    return save_last(loop);
}

/* Returns the failure, whose message then also says what was saved. */
static tn_status save_after_failure(training_loop *loop, tn_status status)
{
    tn_ranks *ranks = loop->learner->ranks;
    ranks->is_timed = false;
    bool can_save = tn_ranks_recover(ranks, &status);
    char cause[2048];
    snprintf(cause, sizeof cause, "%s", tn_error_message());
    tn_status ignored __attribute__((unused)) = await_commit(loop);
    if (!can_save || tn_ranks_broadcast(ranks, &loop->saved_step, sizeof loop->saved_step) != TN_OK)
        return tn_fail(status, "%s", cause);
    uint64_t before = loop->saved_step;
    bool has_moved;
    if (save_if_sound(loop) == TN_OK && loop->saved_step > before)
        return tn_fail(status, "%s; saved at step %" PRIu64, cause, loop->saved_step);
    TN_TRY(tn_run_folder_check(loop->folder, &has_moved));
    if (loop->folder->is_pending && loop->folder->keeps_pending)
        return tn_fail(status, "%s; the new weights are in %s/" TN_RUN_PENDING, cause,
                       loop->folder->path);
    return tn_fail(status, "%s", cause);
}

static tn_status run_loop(tn_trainer *trainer, tn_log *log, bool *is_validated)
{
    tn_learner *learner = trainer->learner;
    tn_log_mark mark = trainer->log_mark;
    TN_SCOPED(tn_clock) clock = {0};
    tn_clock_start(&clock, mark.seconds, trainer->plan.steps == 0);
    training_loop loop = {.trainer = trainer,
                          .learner = learner,
                          .recipe = &trainer->plan.recipe,
                          .folder = &trainer->folder,
                          .log = log,
                          .clock = &clock,
                          .best = trainer->best,
                          .saved_step = learner->step,
                          .is_over = tn_is_over(&trainer->plan, learner->step, mark.seconds),
                          .is_validated = learner->step > 0 && !mark.lacks_validation};
    tn_status status = take_steps(&loop);
    /* The others learn here of a failure in the leader's last write. */
    if (status == TN_OK)
        status = poll_for_stop(trainer);
    *is_validated = loop.is_validated;
    if (status != TN_OK)
        status = save_after_failure(&loop, status);
    trainer->best = loop.best;
    return status;
}

static tn_status open_files(tn_trainer *trainer, tn_log **log)
{
    tn_run_folder *folder = &trainer->folder;
    tn_span config = tn_buffer_span(&trainer->config_text);
    if (trainer->is_resuming) {
        TN_TRY(tn_run_folder_follow(folder));
        TN_TRY(tn_read_best(folder->best, true, &trainer->best));
        TN_TRY(tn_run_folder_resume(folder, trainer->config_name, config, trainer->learner->step));
    } else {
        TN_TRY(tn_run_folder_start(folder, trainer->config_name, config));
    }
    return tn_log_open(tn_run_folder_place(folder, folder->log), trainer->log_mark, &trainer->data,
                       log);
}

tn_status tn_train(tn_trainer *trainer)
{
    TN_OWNED(tn_log) *log = NULL;
    if (tn_trainer_leads(trainer))
        TN_TRY(open_files(trainer, &log));
    TN_TRY(tn_ranks_broadcast(&trainer->ranks, &trainer->best, sizeof trainer->best));
    if (trainer->profiles)
        TN_TRY(tn_profile_start(trainer->device, &trainer->profile));
    bool is_validated;
    TN_TRY(run_loop(trainer, log, &is_validated));
    if (trainer->profiles)
        TN_TRY(tn_profile_write(trainer->profile, &trainer->profile_text));
    TN_TRY(tn_run_folder_follow(&trainer->folder));
    if (trainer->stop_code == 0)
        TN_TRY(tn_warn_of_stale_best(trainer, is_validated));
    return tn_warn_after_run(trainer);
}
