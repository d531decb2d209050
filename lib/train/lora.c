/* A run that trains a LoRA adapter: its settings, and its base. */
#include "train/lora.h"

#include "train/defaults.h"

static tn_status check_targets(const tn_trainer *trainer, const tn_lora_config *own)
{
    TN_OWNED(tn_model) *model = NULL;
    TN_SCOPED(tn_buffer) targets = {0};
    TN_TRY(tn_model_create(&tn_source_model(trainer->base)->config, &model));
    TN_TRY(tn_model_adapt(model, &(tn_lora_config){own->rank, own->alpha, trainer->lora_targets}));
    TN_TRY(tn_lora_targets(model, &targets));
    if (strcmp(targets.data, own->targets) != 0)
        return tn_fail(TN_ERROR_ARGUMENT, "`lora-targets` is %.200s, but the adapter has %.200s",
                       trainer->lora_targets, own->targets);
    return TN_OK;
}

/* The model to fine-tune is an adapter, which goes on training. */
static tn_status keep_adapter(tn_trainer *trainer, const tn_lora_config *own)
{
    tn_recipe *recipe = &trainer->recipe;
    TN_DEFAULT(recipe->lora, own->rank);
    TN_DEFAULT(recipe->lora_alpha, own->alpha);
    if (recipe->lora != own->rank)
        return tn_fail(TN_ERROR_ARGUMENT,
                       "`lora` is %zu, but the adapter has a rank of %zu; to start another, merge "
                       "this one with ckpt-convert",
                       recipe->lora, own->rank);
    if (recipe->lora_alpha != own->alpha)
        return tn_fail(TN_ERROR_ARGUMENT, "`lora-alpha` is %g, but the adapter has %g",
                       recipe->lora_alpha, own->alpha);
    if (trainer->lora_targets)
        return check_targets(trainer, own);
    trainer->lora_targets = own->targets;
    return TN_OK;
}

tn_status tn_plan_lora(tn_trainer *trainer)
{
    tn_recipe *recipe = &trainer->recipe;
    bool was_adapter = trainer->last && tn_checkpoint_lora(trainer->last)->rank > 0;
    if (TN_IS_CHOSEN(recipe->lora) && !trainer->base && !trainer->last)
        return tn_fail_usage("`lora` needs `init`, the model to adapt");
    if (trainer->base && tn_source_lora(trainer->base)->rank > 0)
        TN_TRY(keep_adapter(trainer, tn_source_lora(trainer->base)));
    else if (trainer->base_path && !was_adapter)
        return tn_fail_usage("`base` is for resuming a LoRA run, or for `init` with an adapter");
    if (trainer->last && was_adapter != TN_IS_CHOSEN(recipe->lora))
        return tn_fail(TN_ERROR_ARGUMENT, "%s: holds %s adapter, so it cannot be resumed %s `lora`",
                       trainer->folder.last, was_adapter ? "an" : "no",
                       was_adapter ? "without" : "with");
    if (!TN_IS_CHOSEN(recipe->lora)) {
        if (TN_IS_CHOSEN(recipe->lora_alpha))
            return tn_fail_usage("`lora-alpha` needs `lora`");
        return trainer->lora_targets ? tn_fail_usage("`lora-targets` needs `lora`") : TN_OK;
    }
    TN_DEFAULT(recipe->lora_alpha, 2 * (double)recipe->lora);
    trainer->lora_targets = trainer->lora_targets ? trainer->lora_targets : TN_ALL_LINEAR;
    trainer->plan.lora = (tn_lora_config){recipe->lora, recipe->lora_alpha, trainer->lora_targets};
    return TN_OK;
}

tn_status tn_open_base(tn_trainer *trainer)
{
    if (trainer->base)
        return TN_OK;
    return tn_source_open_to_run(trainer->folder.last, trainer->base_path, &trainer->base);
}

/* Only the leader saves, and the others may have no run folder. */
tn_status tn_load_base(tn_trainer *trainer)
{
    tn_learner *learner = trainer->learner;
    TN_TRY(tn_open_base(trainer));
    TN_TRY(tn_source_verify(trainer->base));
    TN_TRY(tn_model_initialize(learner->model, trainer->recipe.seed));
    TN_TRY(tn_source_load_weights(trainer->base, learner->model));
    if (!tn_trainer_leads(trainer))
        return TN_OK;
    TN_TRY(tn_source_path_from(trainer->base, trainer->folder.path, &trainer->relative_base));
    learner->base =
        (tn_base_reference){trainer->relative_base.data, tn_source_digest(trainer->base)};
    return TN_OK;
}
