/* The public trainer handle. setup.c does the work of opening, and loop.c that of running. */
#include "train/trainer.h"

#include "base/memory.h"
#include "train/datasets.h"
#include "train/loop.h"
#include "train/settings.h"
#include "train/setup.h"

#include <fcntl.h>

tn_status tn_trainer_create(tn_trainer **result)
{
    if (!result)
        return tn_fail(TN_ERROR_ARGUMENT, "the place for the trainer is NULL");
    TN_TRY(TN_ALLOC(*result, 1));
    tn_trainer *trainer = *result;
    *trainer = (tn_trainer){.handle.class = &tn_trainer_class,
                            .output = "run",
                            .stop_after = UINT64_MAX,
                            .rank_timeout = 600,
                            .ranks = TN_SINGLE_PROCESS,
                            .processes = 1,
                            .row = tn_blank_row(0, 0),
                            .best.val_loss = INFINITY};
    tn_unchoose(&trainer->recipe, sizeof trainer->recipe);
    tn_unchoose(&trainer->request.precision, sizeof trainer->request.precision);
    tn_unchoose(&trainer->request.threads, sizeof trainer->request.threads);
    return TN_OK;
}

static tn_status join(tn_trainer *trainer)
{
    if (trainer->has_joined)
        return TN_OK;
    trainer->has_joined = true;
    tn_status status = tn_ranks_join(&trainer->ranks);
    trainer->rank = (size_t)trainer->ranks.world.rank;
    trainer->processes = (size_t)trainer->ranks.world.size;
    return status;
}

tn_status tn_trainer_finish(tn_trainer *trainer, tn_status status)
{
    if (!trainer)
        return tn_fail(TN_ERROR_ARGUMENT, "the trainer is NULL");
    if (trainer->has_ended)
        return status == TN_OK ? trainer->failure : status;
    tn_status joined = join(trainer);
    trainer->has_ended = true;
    trainer->can_run = false;
    trainer->failure = tn_ranks_finish(&trainer->ranks, joined == TN_OK ? status : joined);
    trainer->must_report = trainer->ranks.must_abort && tn_ranks_must_report(&trainer->ranks);
    return trainer->failure;
}

void tn_trainer_free(tn_trainer *trainer)
{
    if (!trainer)
        return;
    tn_ranks *ranks = &trainer->ranks;
    if (trainer->has_joined && tn_trainer_finish(trainer, TN_OK) != TN_OK && ranks->must_abort)
        tn_ranks_abort(ranks, trainer->failure == TN_ERROR_ARGUMENT ? 2 : 1);
    tn_ranks_disconnect(ranks);
    tn_learner_free(trainer->learner);
    tn_device_free(trainer->device);
    free(trainer->profile);
    tn_data_release(&trainer->data);
    if (trainer->temporary_spool)
        tn_remove_spool(AT_FDCWD, trainer->temporary_spool);
    free(trainer->temporary_spool);
    tn_checkpoint_free(trainer->last);
    tn_source_free(trainer->base);
    tn_run_folder_release(&trainer->folder);
    tn_notes_release(&trainer->notes);
    tn_buffer_release(&trainer->relative_base);
    for (size_t i = 0; i < TN_COUNT(trainer->replaced_flags); i++)
        tn_buffer_release(&trainer->replaced_flags[i]);
    tn_buffer_release(&trainer->config_text);
    tn_buffer_release(&trainer->warnings);
    tn_buffer_release(&trainer->profile_text);
    tn_buffer_release(&trainer->sample_text);
    tn_buffer_release(&trainer->dataset_table);
    tn_path_list_release(&trainer->also_data);
    tn_path_list_release(&trainer->also_val);
    tn_ranks_leave(ranks);
    tn_handle_release(&trainer->handle);
    free(trainer);
}

tn_status tn_trainer_observe(tn_trainer *trainer, tn_trainer_observer *observer, void *state)
{
    if (!trainer)
        return tn_fail(TN_ERROR_ARGUMENT, "the trainer is NULL");
    trainer->observer = observer;
    trainer->observer_state = state;
    return TN_OK;
}

bool tn_trainer_notify(tn_trainer *trainer, tn_trainer_event event)
{
    if (trainer->observer) {
        locale_t ours = uselocale(trainer->callers_locale);
        int code = trainer->observer(trainer->observer_state, trainer, event);
        uselocale(ours);
        if (trainer->stop_code == 0)
            trainer->stop_code = code < 0 ? 1 : (uint64_t)code;
    }
    return trainer->stop_code > 0;
}

/* A run's files have decimal points in any locale. A failure ends the run in every process. */
static tn_status carry_out(tn_trainer *trainer, tn_status (*work)(tn_trainer *))
{
    trainer->callers_locale = tn_use_c_locale();
    tn_status status = join(trainer);
    if (status == TN_OK)
        status = work(trainer);
    tn_restore_locale(trainer->callers_locale);
    return status == TN_OK ? TN_OK : tn_trainer_finish(trainer, status);
}

tn_status tn_trainer_open(tn_trainer *trainer, const char *data)
{
    TN_TRY(tn_expect_unopened(trainer));
    if (trainer->has_ended)
        return tn_fail(TN_ERROR_ARGUMENT, "the trainer has finished");
    if (data)
        TN_TRY(tn_set(trainer, "data", data));
    trainer->handle.is_open = true;
    TN_TRY(carry_out(trainer, tn_set_up_run));
    trainer->can_run = !trainer->only_plans;
    return TN_OK;
}

tn_status tn_trainer_run(tn_trainer *trainer)
{
    TN_TRY(tn_expect_open(trainer));
    if (!trainer->can_run)
        return tn_fail(TN_ERROR_ARGUMENT,
                       "a trainer runs only once, after opening without `print-config`; create "
                       "another, with `resume`");
    trainer->can_run = false;
    tn_buffer_release(&trainer->warnings);
    return trainer->is_finished ? TN_OK : carry_out(trainer, tn_train);
}
