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
 * resuming. So it leaves no trace in the finished run.
 *
 * Every process of a job runs this loop, and takes the same branches: they go by the leader's clock
 * and files, and stop together. Only the leader has a log. */
#include "train/loop.h"

#include "base/host.h"
#include "base/memory.h"
#include "train/warnings.h"

typedef struct training_loop {
    tn_trainer *trainer;
    tn_learner *learner;
    const tn_recipe *recipe;
    const tn_run_folder *folder;
    tn_log *log;
    double started;       /* the start time, not counting the time spent stopped */
    bool is_over;         /* every step has been taken */
    bool owes_validation; /* the latest step's was cut short */
} training_loop;

bool tn_is_over(const tn_plan *plan, uint64_t step, double seconds)
{
    return plan->steps ? step >= plan->steps : step > 0 && seconds >= plan->recipe.time;
}

/* In whole milliseconds, so that the log tells a resumed run exactly what this one saw. */
static double elapsed(const training_loop *loop)
{
    return round(1000 * (tn_seconds() - loop->started)) / 1000;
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

static tn_status validate(training_loop *loop, tn_log_row *row)
{
    TN_TRY(
        tn_learner_validate(loop->learner, (tn_stop_check){is_asked_to_stop, loop->trainer}, row));
    TN_TRY(poll_for_stop(loop->trainer));
    loop->owes_validation = isnan(row->val_loss) && loop->trainer->stop_code > 0;
    if (!(row->val_loss < loop->trainer->best.val_loss))
        return TN_OK;
    loop->trainer->best = (tn_best){row->step, row->val_loss};
    return tn_save_weights(loop->learner, loop->folder->best, row->val_loss);
}

static tn_status save_best_if_unmeasured(training_loop *loop)
{
    if (isfinite(loop->trainer->best.val_loss))
        return TN_OK;
    loop->trainer->best.step = loop->learner->step;
    return tn_save_weights(loop->learner, loop->folder->best, NAN);
}

static tn_status keep_weights(const training_loop *loop)
{
    TN_FREED char *path = NULL;
    TN_TRY(tn_run_folder_step_path(loop->folder, loop->learner->step, &path));
    TN_TRY(tn_save_weights(loop->learner, path, NAN));
    return loop->log ? tn_run_folder_prune(loop->folder, loop->learner->step, loop->recipe->keep)
                     : TN_OK;
}

static tn_status save(training_loop *loop, bool is_planned)
{
    TN_TRY(tn_learner_check_weights(loop->learner));
    TN_TRY(save_best_if_unmeasured(loop));
    if (loop->log)
        TN_TRY(tn_log_sync(loop->log));
    if (is_planned && loop->recipe->keep > 0)
        TN_TRY(keep_weights(loop));
    return tn_save_state(loop->learner, loop->folder->last, loop->trainer->notes);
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
    tn_log_row row;
    double seconds;
    TN_TRY(common_time(loop, &seconds));
    TN_TRY(tn_learner_step(loop->learner, seconds, &row));
    TN_TRY(common_time(loop, &seconds));
    loop->is_over = tn_is_over(loop->learner->plan, row.step, seconds);
    if (is_validation_due(loop))
        TN_TRY(validate(loop, &row));
    TN_TRY(record(loop, &row));

    TN_TRY(poll_for_stop(loop->trainer));
    *goes_on = may_go_on(loop);
    bool is_planned = loop->is_over || is_due(row.step, loop->recipe->save_every);
    return is_planned || !*goes_on ? save(loop, is_planned) : TN_OK;
}

static tn_status take_steps(tn_trainer *trainer, tn_log *log)
{
    tn_learner *learner = trainer->learner;
    double seconds = trainer->log_mark.seconds;
    training_loop loop = {.trainer = trainer,
                          .learner = learner,
                          .recipe = &trainer->plan.recipe,
                          .folder = &trainer->folder,
                          .log = log,
                          .started = tn_seconds() - seconds,
                          .is_over = tn_is_over(&trainer->plan, learner->step, seconds)};
    TN_TRY(validate_before_steps(&loop));

    TN_TRY(poll_for_stop(trainer));
    bool goes_on = may_go_on(&loop);
    if (!goes_on && learner->step > 0)
        TN_TRY(save_best_if_unmeasured(&loop));
    if (loop.is_over && loop.recipe->keep > 0)
        TN_TRY(keep_weights(&loop));
    while (goes_on)
        TN_TRY(take_step(&loop, &goes_on));
    if (!loop.is_over || loop.owes_validation)
        return TN_OK;
    TN_TRY(tn_save_weights(learner, loop.folder->final, NAN));
    trainer->is_finished = true;
    return TN_OK;
}

tn_status tn_train(tn_trainer *trainer)
{
    const tn_run_folder *folder = &trainer->folder;
    TN_OWNED(tn_log) *log = NULL;
    if (tn_trainer_leads(trainer)) {
        TN_TRY(tn_run_folder_take_over(folder, tn_buffer_span(&trainer->config_text),
                                       trainer->is_resuming));
        TN_TRY(tn_log_open(folder->log, trainer->log_mark, &log));
        TN_TRY(tn_run_folder_prune(folder, trainer->learner->step, UINT64_MAX));
        trainer->best = tn_read_best(folder->best, true);
    }
    TN_TRY(tn_ranks_broadcast(&trainer->ranks, &trainer->best, sizeof trainer->best));
    if (trainer->profiles)
        TN_TRY(tn_profile_start(trainer->device, &trainer->profile));
    TN_TRY(take_steps(trainer, log));
    if (trainer->profiles)
        TN_TRY(tn_profile_write(trainer->profile, &trainer->profile_text));
    TN_TRY(tn_warn_after_run(trainer));
    return poll_for_stop(trainer); /* a request may have come during the last save */
}
