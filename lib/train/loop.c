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
 * Every process of a job runs this loop, and takes the same branches: they go by the leader's clock
 * and files, and stop together. Only the leader has a log. */
#include "train/loop.h"

#include "base/memory.h"
#include "train/clock.h"
#include "train/warnings.h"

#include <inttypes.h>
#include <stdio.h>

typedef struct training_loop {
    tn_trainer *trainer;
    tn_learner *learner;
    const tn_recipe *recipe;
    tn_run_folder *folder;
    tn_log *log;
    tn_clock *clock;
    tn_log_row row;       /* of the latest step */
    uint64_t saved_step;  /* that last.safetensors has, or 0 */
    bool is_over;         /* every step has been taken */
    bool is_validated;    /* the latest step was */
    bool owes_validation; /* the latest step's was cut short */
    bool owes_row;        /* the latest step's is not in the log yet */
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

/* Only a run that ends by the clock depends on it. */
static tn_status common_time(const training_loop *loop, double *seconds)
{
    *seconds = elapsed(loop);
    return loop->learner->plan->steps
               ? TN_OK
               : tn_ranks_broadcast(loop->learner->ranks, seconds, sizeof *seconds);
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

static tn_status save_weights(const training_loop *loop, const char *path, double val_loss)
{
    return tn_save_weights(loop->learner, tn_run_folder_place(loop->folder, path), val_loss);
}

/* All learn whether the leader could write it, before they take it for the best. */
static tn_status save_best(training_loop *loop, double val_loss)
{
    TN_TRY(save_weights(loop, loop->folder->best, val_loss));
    loop->folder->keeps_pending |= loop->learner->step > 0;
    TN_TRY(tn_ranks_barrier(loop->learner->ranks));
    loop->trainer->best = (tn_best){loop->learner->step, isnan(val_loss) ? INFINITY : val_loss};
    return TN_OK;
}

/* The row gets its validation only once any new best is saved. If not, resuming makes up for it. */
static tn_status validate(training_loop *loop, tn_log_row *row)
{
    tn_log_row validated = *row;
    tn_stop_check stop = {is_asked_to_stop, loop->trainer};
    TN_TRY(tn_learner_validate(loop->learner, stop, &validated));
    TN_TRY(poll_for_stop(loop->trainer));
    if (validated.val_loss < loop->trainer->best.val_loss)
        TN_TRY(save_best(loop, validated.val_loss));
    *row = validated;
    loop->is_validated = !isnan(row->val_loss);
    loop->owes_validation = !loop->is_validated && loop->trainer->stop_code > 0;
    return TN_OK;
}

static tn_status save_best_if_unmeasured(training_loop *loop)
{
    return isfinite(loop->trainer->best.val_loss) ? TN_OK : save_best(loop, NAN);
}

static tn_status keep_weights(const training_loop *loop)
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

/* The weights must be sound, and best.safetensors this run's, for this to replace anything. */
static tn_status prepare_to_save(training_loop *loop)
{
    TN_TRY(tn_learner_check_weights(loop->learner));
    return save_best_if_unmeasured(loop);
}

static tn_status save_side_files(const training_loop *loop)
{
    if (loop->log)
        TN_TRY(tn_log_sync(loop->log));
    return is_save_planned(loop) && loop->recipe->keep > 0 ? keep_weights(loop) : TN_OK;
}

static tn_status save_last(training_loop *loop)
{
    tn_run_folder *folder = loop->folder;
    TN_TRY(tn_save_state(loop->learner, tn_run_folder_place(folder, folder->last),
                         loop->trainer->notes));
    if (folder->is_pending) {
        TN_TRY(tn_run_folder_take_over(folder));
        TN_TRY(tn_log_reopen(loop->log, tn_run_folder_place(folder, folder->log)));
    }
    TN_TRY(tn_ranks_barrier(loop->learner->ranks));
    loop->saved_step = loop->learner->step;
    return TN_OK;
}

static tn_status save(training_loop *loop)
{
    TN_TRY(prepare_to_save(loop));
    TN_TRY(save_side_files(loop));
    return save_last(loop);
}

static void publish(tn_trainer *trainer, const tn_log_row *row)
{
    trainer->row = *row;
    tn_trainer_notify(trainer, TN_TRAINER_LOG_ROW);
}

static tn_status record(training_loop *loop, tn_log_row *row)
{
    row->seconds = elapsed(loop);
    if (loop->log)
        TN_TRY(tn_log_append(loop->log, row));
    loop->owes_row = false;
    publish(loop->trainer, row);
    return TN_OK;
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
    if (isnan(row.val_loss))
        return TN_OK;
    if (row.step == 0)
        return record(loop, &row);
    publish(loop->trainer, &row);
    return loop->log ? tn_log_amend(loop->log, &row) : TN_OK;
}

static bool may_go_on(const training_loop *loop)
{
    return !loop->is_over && loop->learner->step < loop->trainer->stop_after &&
           loop->trainer->stop_code == 0;
}

static tn_status take_step(training_loop *loop, bool *goes_on)
{
    tn_learner *learner = loop->learner;
    uint64_t before = learner->step;
    double seconds;
    TN_TRY(common_time(loop, &seconds));
    TN_TRY(tn_learner_step(learner, seconds, (tn_stop_check){is_asked_to_stop, loop->trainer},
                           &loop->row));
    if (learner->step > before) {
        loop->owes_row = true;
        loop->is_validated = false;
        TN_TRY(common_time(loop, &seconds));
        loop->is_over = tn_is_over(learner->plan, learner->step, seconds);
        if (is_validation_due(loop))
            TN_TRY(validate(loop, &loop->row));
        TN_TRY(record(loop, &loop->row));
    }

    TN_TRY(poll_for_stop(loop->trainer));
    *goes_on = may_go_on(loop);
    bool has_first_best = loop->saved_step == 0 && loop->is_validated;
    bool must_save = is_save_planned(loop) || has_first_best || !*goes_on;
    return must_save && learner->step > loop->saved_step ? save(loop) : TN_OK;
}

static tn_status take_steps(training_loop *loop)
{
    TN_TRY(validate_before_steps(loop));
    TN_TRY(poll_for_stop(loop->trainer));
    bool goes_on = may_go_on(loop);
    if (!goes_on && loop->learner->step > 0)
        TN_TRY(save_best_if_unmeasured(loop));
    if (loop->is_over && loop->recipe->keep > 0)
        TN_TRY(keep_weights(loop));
    while (goes_on)
        TN_TRY(take_step(loop, &goes_on));
    if (!loop->is_over || loop->owes_validation)
        return TN_OK;
    TN_TRY(save_weights(loop, loop->folder->final, NAN));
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
    TN_TRY(prepare_to_save(loop));
    tn_status ignored __attribute__((unused)) = loop->owes_row ? record(loop, &loop->row) : TN_OK;
    ignored = save_side_files(loop);
    return save_last(loop);
}

/* Returns the failure, whose message then also says what was saved. */
static tn_status save_after_failure(training_loop *loop, tn_status status)
{
    tn_ranks *ranks = loop->learner->ranks;
    if (!tn_ranks_recover(ranks, &status))
        return status;
    char cause[2048];
    snprintf(cause, sizeof cause, "%s", tn_error_message());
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
                          .saved_step = learner->step,
                          .is_over = tn_is_over(&trainer->plan, learner->step, mark.seconds),
                          .is_validated = learner->step > 0 && !mark.lacks_validation};
    tn_status status = take_steps(&loop);
    /* The others learn here of a failure in the leader's last write. */
    if (status == TN_OK)
        status = poll_for_stop(trainer);
    *is_validated = loop.is_validated;
    return status == TN_OK ? TN_OK : save_after_failure(&loop, status);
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
    return tn_log_open(tn_run_folder_place(folder, folder->log), trainer->log_mark, log);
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
