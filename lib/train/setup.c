/* Opening a trainer: the folder, the data, the plan, the device and the learner, in that order. */
#include "train/setup.h"

#include "tokenizer/vocab_builder.h"
#include "train/agreement.h"
#include "train/config_file.h"
#include "train/datasets.h"
#include "train/defaults.h"
#include "train/loop.h"
#include "train/lora.h"
#include "train/reference.h"
#include "train/reshape.h"
#include "train/resume.h"
#include "train/warnings.h"

#include <inttypes.h>

static tn_status check_settings(const tn_trainer *trainer)
{
    if (trainer->resume && trainer->force)
        return tn_fail_usage("`resume` and `force` cannot be used together");
    if (!trainer->data_path && !trainer->resume)
        return tn_fail_usage("name a shard directory, or - for a stream on stdin");
    const char *paths[] = {trainer->data_path, trainer->val_data_path, trainer->init};
    for (size_t i = 0; i < TN_COUNT(paths); i++)
        if (paths[i] && !*paths[i])
            return tn_fail_usage("a path is empty");
    if (!*trainer->output || strcmp(trainer->output, "-") == 0)
        return tn_fail_usage("`output` needs the name of a folder, not '%s'", trainer->output);
    return TN_OK;
}

static tn_status open_folder(tn_trainer *trainer)
{
    TN_TRY(tn_run_folder_name(&trainer->folder, trainer->output));
    if (!trainer->only_plans) {
        if (tn_trainer_leads(trainer))
            TN_TRY(tn_run_folder_lock(&trainer->folder));
        TN_TRY(tn_ranks_barrier(&trainer->ranks));
    }
    return tn_start_or_resume(trainer);
}

static tn_status refuse_own_file(const tn_trainer *trainer, const char *path)
{
    if (!trainer->only_plans && tn_run_folder_owns(&trainer->folder, path))
        return tn_fail(TN_ERROR_ARGUMENT,
                       "%s: would be removed with the run that holds it; use another `output`",
                       path);
    return TN_OK;
}

static tn_status open_model_to_fine_tune(tn_trainer *trainer)
{
    const char *path = trainer->init;
    TN_TRY(refuse_own_file(trainer, path));
    TN_TRY(tn_source_open_to_run(path, trainer->base_path, &trainer->base));
    TN_TRY(refuse_own_file(trainer, tn_source_path(trainer->base))); /* an adapter's base */
    if (!tn_vocab_covers(tn_source_vocab(trainer->base), tn_shards_vocab(trainer->data.shards)))
        return tn_fail(TN_ERROR_DATA,
                       "%s: made with another tokenizer than the model's; use tok -v %s",
                       trainer->data.name, path);
    return tn_note_origin(trainer);
}

/* A fine-tuned model keeps its tokenizer. A run that began without BOS goes on without it. */
static tn_status choose_tokenizer(tn_trainer *trainer)
{
    static const char BOS_KEY[] = "adds-bos";
    tn_data *data = &trainer->data;
    const tn_vocab *given = tn_shards_vocab(data->shards);
    const tn_vocab *own = trainer->last   ? tn_checkpoint_vocab(trainer->last)
                          : trainer->base ? tn_source_vocab(trainer->base)
                                          : given;
    TN_TRY(tn_vocab_after_training(own, given, &data->vocab));
    data->adds_bos = !data->is_chat && !data->is_pairs &&
                     tn_vocab_special(data->vocab, TN_BEGIN_TEXT) != TN_NO_TOKEN &&
                     (!trainer->is_resuming || tn_checkpoint_note(trainer->last, BOS_KEY));
    return data->adds_bos ? tn_notes_add(&trainer->notes, BOS_KEY, "1") : TN_OK;
}

/* Being lean changes a run's bytes, so one that began otherwise goes on as it began. */
static tn_status choose_leanness(tn_trainer *trainer)
{
    static const char KEY[] = "lean";
    trainer->plan.is_lean = trainer->is_resuming ? tn_checkpoint_note(trainer->last, KEY) != NULL
                                                 : trainer->init || trainer->data.is_chat;
    return trainer->plan.is_lean ? tn_notes_add(&trainer->notes, KEY, "1") : TN_OK;
}

static tn_status open_device(tn_trainer *trainer)
{
    tn_device_request request = trainer->request;
    TN_DEFAULT(request.threads, 0);
    tn_ranks_share_host(&trainer->ranks, &request);
    return trainer->device ? TN_OK : tn_device_open(&request, &trainer->device);
}

static bool is_quantized(const tn_model *model)
{
    for (size_t i = 0; i < model->parameter_count; i++)
        if (tn_dtype_is_quantized(model->parameters[i].value.blocks[0].matrix.dtype))
            return true;
    return false;
}

/* auto becomes int8 for the jobs that were measured to be faster so, and as good. A recipe from a
 * preset, a file or an earlier run stays as it was. So does QLoRA, which is chosen to save memory:
 * the packed copies of its base would be larger than the base. */
static tn_status choose_precision(tn_trainer *trainer)
{
    enum {
        LEAST_TOKENS = 1024 /* in a micro-batch, to earn back the packing of the weights */
    };
    const tn_plan *plan = &trainer->plan;
    TN_DEFAULT(trainer->request.precision, TN_PRECISION_AUTO);
    bool is_new = !trainer->is_resuming && trainer->source_count == 0;
    bool is_measured = !plan->config.has_encoder && !trainer->data.is_preferences &&
                       (plan->lora.rank > 0 || !plan->is_fine_tuning);
    bool is_qlora = trainer->base && is_quantized(tn_source_model(trainer->base));
    size_t micro_batches =
        tn_max(tn_least_micro_batches(&plan->recipe), (size_t)trainer->ranks.world.size);
    if (trainer->request.precision != TN_PRECISION_AUTO || !is_new || !is_measured || is_qlora ||
        tn_plan_rows(plan, micro_batches) < LEAST_TOKENS)
        return TN_OK;
    TN_TRY(open_device(trainer));
    tn_device *device = trainer->device;
    if (device->int8_width > 0 && plan->config.width >= device->int8_width)
        trainer->request.precision = device->precision = TN_PRECISION_INT8;
    return TN_OK;
}

/* Afterwards the settings hold every choice that was made. */
static tn_status make_plan(tn_trainer *trainer)
{
    tn_plan *plan = &trainer->plan;
    if (trainer->is_resuming)
        TN_TRY(tn_check_same_data(trainer->last, trainer->folder.last, &trainer->data));
    else if (trainer->init)
        TN_TRY(open_model_to_fine_tune(trainer));
    TN_TRY(choose_tokenizer(trainer));
    TN_TRY(choose_leanness(trainer));
    TN_TRY(tn_plan_lora(trainer));
    TN_TRY(tn_plan_dpo(trainer));
    plan->is_fine_tuning = strcmp(tn_noted_origin(trainer), "none") != 0;
    /* Fine-tuning initializes no weights. A run from scratch keeps this setting when it resumes. */
    if (trainer->init)
        tn_unchoose(&trainer->recipe.weight_init, sizeof trainer->recipe.weight_init);

    const tn_config *base = trainer->last   ? tn_checkpoint_config(trainer->last)
                            : trainer->base ? &tn_source_model(trainer->base)->config
                                            : NULL;
    if (!trainer->is_resuming)
        trainer->suggested_flops = defaults_suggested_flops(&trainer->recipe, base != NULL);
    TN_TRY(tn_plan_make(&trainer->recipe, &trainer->data, base, plan));
    if (plan->steps > 0 && plan->steps < trainer->row.step)
        return tn_fail(TN_ERROR_ARGUMENT,
                       "%s: is already at step %" PRIu64 ", so it cannot end after %" PRIu64
                       " steps",
                       trainer->folder.path, trainer->row.step, plan->steps);
    trainer->recipe = plan->recipe;
    trainer->request.name = trainer->request.name ? trainer->request.name : "auto";
    TN_TRY(choose_precision(trainer));
    TN_TRY(tn_write_config(trainer, &trainer->config_text));
    TN_TRY(tn_note_settings(trainer));
    /* Only the block settings that were given are recorded, so that the others follow a new `arch`
     * or `width` when the config is used again. All can be read. */
    trainer->recipe.block = plan->config;
    return TN_OK;
}

/* The leader's files say how far the run has come. */
static tn_status find_progress(tn_trainer *trainer)
{
    tn_log_mark *mark = &trainer->log_mark;
    trainer->is_finished = trainer->is_resuming &&
                           tn_is_over(&trainer->plan, trainer->row.step, mark->seconds) &&
                           tn_run_folder_has_results(&trainer->folder);
    TN_TRY(tn_ranks_broadcast(&trainer->ranks, mark, sizeof *mark));
    trainer->log_has_gap = mark->step != trainer->row.step;
    return tn_ranks_broadcast(&trainer->ranks, &trainer->is_finished, sizeof trainer->is_finished);
}

static tn_status plan_for_device(tn_trainer *trainer)
{
    TN_TRY(open_device(trainer));
    trainer->device_description = trainer->device->description;
    trainer->precision = trainer->device->precision;
    if (trainer->device->is_host)
        trainer->suggested_flops = 0;
    if (trainer->plan.lora.rank > 0 && !trainer->device->is_host) {
        TN_TRY(tn_open_base(trainer));
        trainer->plan.base = tn_source_model(trainer->base);
    }
    return tn_learner_footprint(&trainer->plan, trainer->device, &trainer->ranks,
                                &trainer->footprint);
}

/* Those of step 0, unless the run is resuming and has no use for them. */
static tn_status load_first_weights(tn_trainer *trainer)
{
    tn_model *model = trainer->learner->model;
    if (trainer->plan.lora.rank > 0)
        return tn_load_base(trainer);
    TN_OWNED(tn_source) *base = TN_TAKE(trainer->base);
    if (!base)
        return trainer->is_resuming ? TN_OK : tn_model_initialize(model, trainer->recipe.seed);
    TN_TRY(tn_source_verify(base));
    return tn_source_load_weights(base, model);
}

static tn_status make_learner(tn_trainer *trainer)
{
    const tn_plan *plan = &trainer->plan;
    tn_ranks *ranks = &trainer->ranks;
    TN_TRY(tn_agree_on_device(ranks, trainer->device));
    TN_TRY(tn_ranks_connect(ranks, trainer->device, trainer->rank_timeout));
    TN_TRY(tn_learner_check_memory(plan, trainer->device, ranks->world, &trainer->footprint));
    TN_TRY(tn_learner_create(plan, &trainer->data, trainer->device, ranks, &trainer->learner));
    TN_OWNED(tn_checkpoint) *last = TN_TAKE(trainer->last);
    if (last)
        TN_TRY(tn_checkpoint_verify(last));
    if (last && trainer->learner->dpo)
        TN_TRY(tn_recall_reference(trainer, last));
    TN_TRY(load_first_weights(trainer));
    if (trainer->learner->dpo)
        TN_TRY(tn_score_reference(trainer));
    return last ? tn_restore(last, trainer->folder.last, trainer->learner) : TN_OK;
}

static tn_status recall_outcome(tn_trainer *trainer)
{
    TN_TRY(tn_read_best(trainer->folder.best, false, &trainer->best));
    return tn_warn_of_stale_best(trainer, !trainer->log_mark.lacks_validation);
}

tn_status tn_set_up_run(tn_trainer *trainer)
{
    TN_TRY(check_settings(trainer));
    if (trainer->only_plans && !tn_trainer_leads(trainer))
        return TN_OK;
    TN_TRY(tn_warn_of_lost_flags(trainer));
    TN_TRY(tn_review_shape(trainer));
    TN_TRY(open_folder(trainer));
    if (trainer->is_finished)
        return recall_outcome(trainer);
    TN_TRY(tn_open_datasets(trainer));
    TN_TRY(make_plan(trainer));
    if (trainer->only_plans)
        return plan_for_device(trainer);
    TN_TRY(tn_agree_on_run(trainer));
    TN_TRY(find_progress(trainer));
    if (trainer->is_finished)
        return recall_outcome(trainer);
    TN_TRY(plan_for_device(trainer));
    TN_TRY(make_learner(trainer));
    TN_TRY(tn_learner_check_data(trainer->learner));
    TN_TRY(tn_tabulate_datasets(trainer));
    TN_TRY(tn_warn_before_run(trainer));
    return tn_ranks_barrier(&trainer->ranks);
}
