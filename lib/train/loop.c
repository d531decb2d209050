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

typedef struct training_loop {
    tn_learner *learner;
    const tn_recipe *recipe;
    const tn_run_folder *folder;
    const tn_loop_options *options;
    tn_log *log;
    double started; /* when the run would have begun, had it never stopped */
    tn_best best;
    bool is_over;         /* every step has been taken */
    bool owes_validation; /* the latest step's was cut short */
    bool is_stopping;     /* some process has been asked to */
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
               : tn_ranks_follow(loop->learner->ranks, seconds, sizeof *seconds);
}

static tn_status ask_about_stopping(training_loop *loop)
{
    double is_stopping = loop->options->should_stop();
    TN_TRY(tn_ranks_largest(loop->learner->ranks, &is_stopping));
    loop->is_stopping = is_stopping > 0;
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
    TN_TRY(tn_learner_validate(loop->learner, loop->options->should_stop, row));
    TN_TRY(ask_about_stopping(loop));
    loop->owes_validation = isnan(row->val_loss) && loop->is_stopping;
    if (!(row->val_loss < loop->best.val_loss))
        return TN_OK;
    loop->best = (tn_best){row->step, row->val_loss};
    return tn_save_weights(loop->learner, loop->folder->best, row->val_loss);
}

static tn_status save_best_if_unmeasured(training_loop *loop)
{
    if (isfinite(loop->best.val_loss))
        return TN_OK;
    loop->best.step = loop->learner->step;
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
    return tn_save_state(loop->learner, loop->folder->last, loop->options->settings);
}

static tn_status record(training_loop *loop, tn_log_row *row)
{
    if (!loop->log)
        return TN_OK;
    row->seconds = elapsed(loop);
    TN_TRY(tn_log_append(loop->log, row));
    loop->options->report(loop->options->state, row);
    return TN_OK;
}

/* The validation of the step that the loop starts from: the weights to be fine-tuned, or one that
 * is owed. */
static tn_status validate_before_steps(training_loop *loop)
{
    const tn_loop_options *options = loop->options;
    tn_log_row row = tn_blank_row(loop->learner->step, loop->learner->tokens);
    bool is_missing =
        row.step == 0 ? options->validates_first
                      : options->log_mark.step == row.step && options->log_mark.lacks_validation;
    if (!is_missing || !is_validation_due(loop))
        return TN_OK;
    TN_TRY(validate(loop, &row));
    if (isnan(row.val_loss) || !loop->log)
        return TN_OK;
    if (row.step == 0)
        return record(loop, &row);
    options->report(options->state, &row);
    return tn_log_amend(loop->log, &row);
}

static bool may_go_on(const training_loop *loop)
{
    return !loop->is_over && loop->learner->step < loop->options->stop_after && !loop->is_stopping;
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

    TN_TRY(ask_about_stopping(loop));
    *goes_on = may_go_on(loop);
    bool is_planned = loop->is_over || is_due(row.step, loop->recipe->save_every);
    return is_planned || !*goes_on ? save(loop, is_planned) : TN_OK;
}

tn_status tn_train(tn_learner *learner, const tn_run_folder *folder, const tn_loop_options *options,
                   tn_outcome *outcome)
{
    TN_OWNED(tn_log) *log = NULL;
    tn_best best = {0};
    if (tn_ranks_leads(learner->ranks)) {
        TN_TRY(tn_log_open(folder->log, options->log_mark, &log));
        TN_TRY(tn_run_folder_prune(folder, learner->step, UINT64_MAX));
        best = tn_read_best(folder->best);
    }
    TN_TRY(tn_ranks_follow(learner->ranks, &best, sizeof best));
    training_loop loop = {.learner = learner,
                          .recipe = &learner->plan->recipe,
                          .folder = folder,
                          .options = options,
                          .log = log,
                          .started = tn_seconds() - options->log_mark.seconds,
                          .best = best};
    loop.is_over = tn_is_over(learner->plan, learner->step, options->log_mark.seconds);
    TN_TRY(validate_before_steps(&loop));

    TN_TRY(ask_about_stopping(&loop));
    bool goes_on = may_go_on(&loop);
    if (!goes_on && learner->step > 0)
        TN_TRY(save_best_if_unmeasured(&loop));
    if (loop.is_over && loop.recipe->keep > 0)
        TN_TRY(keep_weights(&loop));
    while (goes_on)
        TN_TRY(take_step(&loop, &goes_on));
    *outcome = (tn_outcome){loop.is_over && !loop.owes_validation, loop.best};
    return outcome->is_finished ? tn_save_weights(learner, folder->final, NAN) : TN_OK;
}
