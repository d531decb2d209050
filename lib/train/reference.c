/* A DPO run's reference. It is scored before the first step, and last.safetensors keeps one number
 * for each pair, so no second model is ever in memory. */
#include "train/reference.h"

#include "base/memory.h"
#include "train/defaults.h"
#include "train/resume.h"

tn_status tn_plan_dpo(tn_trainer *trainer)
{
    tn_recipe *recipe = &trainer->recipe;
    if (!trainer->data.is_preferences)
        return TN_IS_CHOSEN(recipe->dpo_beta)
                   ? tn_fail_usage("`dpo-beta` needs preferences, which tok --preferences makes")
                   : TN_OK;
    if (!trainer->base && !trainer->last)
        return tn_fail_usage("%s holds preferences, and DPO needs `init`, the model to tune",
                             trainer->data.name);
    if (TN_IS_CHOSEN(recipe->label_smoothing) && recipe->label_smoothing > 0)
        return tn_fail_usage("`label-smoothing` does not apply to DPO");
    TN_DEFAULT(recipe->dpo_beta, 0.1);
    TN_DEFAULT(recipe->dropout, 0); /* the reference is scored without it */
    return TN_OK;
}

/* Lists the pairs that lack a score, among those that the steps to come and the validations read.
 */
static tn_status find_missing(const tn_trainer *trainer, uint64_t **indices, size_t *count)
{
    const tn_plan *plan = &trainer->plan;
    const tn_loader *loader = &trainer->learner->loader;
    const tn_dpo *dpo = trainer->learner->dpo;
    TN_FREED bool *is_read = NULL;
    TN_TRY(TN_ALLOC(is_read, dpo->count));
    TN_TRY(TN_ALLOC(*indices, dpo->count));
    uint64_t end = plan->steps ? plan->steps * plan->batch : UINT64_MAX;
    tn_loader_mark_read(loader, trainer->row.step * plan->batch, end, is_read);
    *count = 0;
    for (uint64_t i = 0; i < dpo->count; i++)
        if (isnan(dpo->references[i]) &&
            (i < dpo->train_count ? is_read[i] : plan->recipe.eval_every > 0))
            (*indices)[(*count)++] = i;
    return TN_OK;
}

tn_status tn_recall_reference(tn_trainer *trainer, const tn_checkpoint *last)
{
    tn_dpo *dpo = trainer->learner->dpo;
    TN_TRY(tn_checkpoint_load_array(last, TN_DPO_REFERENCES, dpo->references, dpo->count));
    TN_FREED uint64_t *indices = NULL;
    size_t count;
    TN_TRY(find_missing(trainer, &indices, &count));
    if (count == 0)
        return TN_OK;
    if (!trainer->init || !tn_file_exists(trainer->init))
        trainer->init = trainer->base_path; /* a new adapter's reference is its base */
    tn_status status = trainer->init
                           ? tn_open_origin(trainer, tn_noted_origin(trainer), &trainer->base)
                           : TN_ERROR_ARGUMENT;
    /* The origin's fingerprint reads only some of the weights, and these stay in use as the base.
     */
    if (status == TN_OK && tn_checkpoint_lora(last)->rank > 0 &&
        tn_source_digest(trainer->base) != tn_checkpoint_base(last)->digest)
        status = TN_ERROR_ARGUMENT;
    if (status != TN_ERROR_ARGUMENT)
        return status;
    return tn_fail(TN_ERROR_DATA,
                   "%s: now reads pairs that its reference has not scored, and that has moved or "
                   "changed; name the model that it began from with `init`",
                   trainer->folder.path);
}

static bool report_progress(void *state, size_t done)
{
    tn_trainer *trainer = state;
    trainer->scored_pairs = done;
    return !tn_trainer_notify(trainer, TN_TRAINER_REFERENCE);
}

tn_status tn_score_reference(tn_trainer *trainer)
{
    tn_dpo *dpo = trainer->learner->dpo;
    TN_FREED uint64_t *indices = NULL;
    TN_FREED double *ratios = NULL;
    size_t count;
    TN_TRY(find_missing(trainer, &indices, &count));
    if (count == 0)
        return TN_OK;
    TN_TRY(TN_ALLOC(ratios, count));
    trainer->reference_pairs = count;
    tn_dpo_scoring scoring = {indices, ratios, count, report_progress, trainer};
    scoring.was_stopped = !report_progress(trainer, 0);
    if (!scoring.was_stopped)
        TN_TRY(tn_dpo_score(dpo, trainer->ranks.world, &scoring));
    if (scoring.was_stopped)
        return tn_fail(TN_ERROR_SYSTEM, "stopped while scoring the reference");
    /* Each ratio is 0 in all processes but the one that scored it. */
    for (size_t i = 0; i < count; i += TN_SYNC_NUMBERS)
        TN_TRY(tn_ranks_sum(&trainer->ranks, ratios + i, tn_min(TN_SYNC_NUMBERS, count - i)));
    for (size_t i = 0; i < count; i++) {
        if (isnan(ratios[i]))
            return tn_fail(TN_ERROR_DATA, "%s: its scores are not finite", trainer->init);
        dpo->references[indices[i]] = (float)ratios[i];
    }
    return TN_OK;
}
