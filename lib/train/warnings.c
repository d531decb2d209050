/* Warnings about truncated examples, idle processes and a stale best checkpoint. */
#include "train/warnings.h"

#include <inttypes.h>

/* `which` says which conversations were counted. */
static tn_status warn_of_truncation(tn_trainer *trainer, tn_truncation_count count,
                                    const char *which)
{
    if (count.truncated > 0)
        TN_TRY(tn_buffer_print(
            &trainer->warnings,
            "%" PRIu64 " of %s%" PRIu64
            " conversations are longer than the context of %zu, and are truncated\n",
            count.truncated, which, count.conversations, trainer->recipe.context));
    if (count.without_targets > 0)
        TN_TRY(
            tn_buffer_print(&trainer->warnings,
                            "%" PRIu64 " of %s%" PRIu64
                            " conversations have no reply within the context, and teach nothing\n",
                            count.without_targets, which, count.conversations));
    return TN_OK;
}

static void warn_of_unvalidated(const tn_trainer *trainer)
{
    const tn_data *data = &trainer->data;
    if (trainer->val_data_path || data->val_tokens == 0 || trainer->recipe.eval_every == 0)
        return;
    for (size_t i = 0; i < data->train_count; i++)
        if (data->datasets[i].val_tokens == 0)
            tn_warn("%s: has no validation split, so the validation loss leaves it out",
                    data->datasets[i].name);
}

tn_status tn_warn_before_run(tn_trainer *trainer)
{
    const tn_data *data = &trainer->data;
    if (trainer->plan.batch < trainer->processes)
        TN_TRY(tn_buffer_print(&trainer->warnings,
                               "a batch of %zu leaves some of the %zu processes idle\n",
                               trainer->plan.batch, trainer->processes));
    if (tn_trainer_leads(trainer))
        warn_of_unvalidated(trainer);
    tn_truncation_count count;
    TN_TRY(tn_loader_survey(&trainer->learner->loader, &count));
    TN_TRY(warn_of_truncation(trainer, count,
                              count.conversations < data->conversations ? "the first " : ""));
    uint64_t long_pairs = 0;
    for (size_t i = 0; i < data->train_count; i++)
        long_pairs += tn_buckets_longer_than(&data->datasets[i].pairs, trainer->recipe.context);
    if (long_pairs == 0)
        return TN_OK;
    return tn_buffer_print(&trainer->warnings,
                           "%" PRIu64 " of %" PRIu64
                           " pairs are longer than the context of %zu, and are truncated\n",
                           long_pairs, data->pair_count, trainer->recipe.context);
}

tn_status tn_warn_after_run(tn_trainer *trainer)
{
    if (trainer->data.conversations <= TN_SURVEY_LIMIT)
        return TN_OK;
    return warn_of_truncation(trainer, trainer->learner->truncation, "the shuffled ");
}

tn_status tn_warn_of_stale_best(const tn_trainer *trainer, bool is_validated)
{
    const tn_run_folder *folder = &trainer->folder;
    uint64_t best = trainer->best.step, step = trainer->row.step, earlier_end;
    if (!tn_trainer_leads(trainer) || best == step)
        return TN_OK;
    TN_TRY(tn_run_folder_earlier_end(folder, &earlier_end));
    const char *reason = NULL;
    if (!isfinite(trainer->best.val_loss))
        reason = "and is damaged or not this run's";
    else if (!is_validated)
        reason = "and the latest step was not validated";
    else if (best == 0)
        reason = "since training never improved on the model that it began from";
    else if (best <= earlier_end && earlier_end < step)
        reason = "since making the run longer did not improve on it";
    if (reason)
        tn_warn("%s: is from step %" PRIu64 ", %s; the weights of step %" PRIu64 " are in %s",
                folder->best, best, reason, step,
                trainer->is_finished ? folder->final : folder->last);
    return TN_OK;
}
