/* The trainer's settings, presets and properties. */
#include "train/settings.h"

#include "base/host.h"
#include "base/memory.h"
#include "model/config_table.h"
#include "train/block.h"
#include "train/config_file.h"
#include "train/datasets.h"

enum {
    LOCAL = TN_IN_CONFIG,
    FREE = LOCAL | TN_SAME_IN_ALL,
    LENGTH = FREE | TN_IN_CHECKPOINT,
    FIXED = LENGTH | TN_UNCHANGEABLE,
    BATCH_LIMIT = 1 << 24,
};

static const double STEP_LIMIT = 1e11;

static const char *const preset_names[] = {
    "quick", "nanogpt-cpu", "quadtrix-cpu", "quadtrix-gpu", "gpt2-124m", "multi30k", NULL};

/* In the order of their names, as configuration files. */
static const char *const presets[] = {
    "arch = llama\n layers = 2\n heads = 2\n width = 64\n ffn = 192\n context = 64\n dropout = 0\n"
    "batch = 12\n steps = 600\n optimizer = muon\n lr = 6e-3\n embed-lr = 0.1\n muon-lr = 0.025\n"
    "beta1 = 0.8\n beta2 = 0.95\n weight-decay = 0.05\n eval-every = 600\n save-every = 600\n"
    "weight-init = unit\n",

    "arch = gpt2\n layers = 4\n heads = 4\n width = 128\n context = 64\n dropout = 0\n"
    "batch = 12\n steps = 2000\n optimizer = adamw\n schedule = cosine\n lr = 1e-3\n"
    "warmup = 100\n beta2 = 0.99\n weight-decay = 0.1\n clip = 1\n",

    "arch = quadtrix\n layers = 4\n heads = 4\n width = 64\n context = 32\n dropout = 0.1\n"
    "batch = 16\n steps = 7000\n optimizer = adamw\n schedule = constant\n lr = 1e-3\n"
    "warmup = 0\n beta2 = 0.999\n weight-decay = 0.01\n clip = 0\n eval-every = 3500\n",

    "arch = quadtrix\n layers = 10\n heads = 4\n width = 96\n context = 256\n dropout = 0.1\n"
    "batch = 48\n steps = 7000\n optimizer = adamw\n schedule = constant\n lr = 1e-3\n"
    "warmup = 0\n beta2 = 0.999\n weight-decay = 0.01\n clip = 0\n",

    "arch = gpt2\n layers = 12\n heads = 12\n width = 768\n context = 1024\n dropout = 0\n"
    "batch = 512\n accumulate = 16\n steps = 18865\n optimizer = adamw\n schedule = cosine\n"
    "lr = 6e-4\n min-lr = 0\n warmup = 700\n beta2 = 0.95\n weight-decay = 0.1\n clip = 1\n"
    "eval-every = 250\n",

    "arch = encdec\n layers = 3\n heads = 4\n width = 128\n ffn = 256\n tie = true\n"
    "dropout = 0.2\n batch-tokens = 3072\n epochs = 12\n optimizer = muon\n lr = 0.015\n"
    "muon-lr = 0.015\n warmup = 100\n",
};

/* Settings that say one thing in different ways. Each list ends with NULL. */
static const char *const alternatives[][4] = {{"steps", "epochs", "time"},
                                              {"batch", "batch-tokens"}};

static const char *const truth_names[] = {"false", "true", NULL};

static size_t row_of(const tn_setting *setting)
{
    return (size_t)(setting - tn_trainer_class.settings);
}

const tn_setting *tn_next_setting(const tn_setting *previous, unsigned mark)
{
    for (size_t i = previous ? row_of(previous) + 1 : 0; i < tn_trainer_class.setting_count; i++)
        if (tn_trainer_class.settings[i].marks & mark)
            return &tn_trainer_class.settings[i];
    return NULL;
}

bool tn_has_value(const void *trainer, const tn_setting *setting)
{
    const void *member = (const char *)trainer + setting->field.offset;
    if (setting->field.type == TN_FIELD_TEXT && !*(const char *const *)member)
        return false;
    bool is_mode = setting->field.type == TN_FIELD_FLAG && !(setting->marks & TN_IN_CONFIG);
    return is_mode || setting->access == TN_READ_ONLY ||
           tn_is_chosen(member, tn_field_size(&setting->field));
}

const tn_setting *tn_chosen_instead(const tn_trainer *trainer, const tn_setting *setting)
{
    for (size_t i = 0; i < TN_COUNT(alternatives); i++) {
        const tn_setting *chosen = NULL;
        bool is_among = false;
        for (const char *const *name = alternatives[i]; *name; name++) {
            const tn_setting *other = tn_find_setting(&tn_trainer_class, *name);
            is_among |= other == setting;
            chosen = tn_has_value(trainer, other) ? other : chosen;
        }
        if (is_among)
            return chosen;
    }
    return tn_has_value(trainer, setting) ? setting : NULL;
}

const char *tn_setting_value(const tn_trainer *trainer, const tn_setting *setting, size_t index,
                             char digits[TN_FIELD_DIGITS])
{
    if (setting->marks & TN_IS_LIST) {
        const tn_path_list *list = (const void *)((const char *)trainer + setting->field.offset);
        return index < list->count ? list->items[index] : NULL;
    }
    return index == 0 && tn_has_value(trainer, setting)
               ? tn_field_text(&setting->field, trainer, digits)
               : NULL;
}

tn_status tn_store_setting(tn_trainer *trainer, const tn_setting *setting, const char *value)
{
    char *copy, **kept = &trainer->handle.texts[row_of(setting)];
    TN_TRY(tn_format(&copy, "%s", value));
    free(*kept);
    *kept = copy;
    return tn_field_parse(&setting->field, copy, trainer);
}

tn_status tn_fill_gaps(tn_trainer *trainer, const tn_trainer *other)
{
    bool names_data = trainer->data_path != NULL;
    for (const tn_setting *setting = NULL; (setting = tn_next_setting(setting, TN_IN_CONFIG));) {
        if (tn_chosen_instead(trainer, setting) || (names_data && setting->set == tn_add_data))
            continue;
        char digits[TN_FIELD_DIGITS];
        const char *value;
        for (size_t i = 0; (value = tn_setting_value(other, setting, i, digits)); i++)
            TN_TRY(setting->marks & TN_IS_LIST ? setting->set(trainer, value)
                                               : tn_store_setting(trainer, setting, value));
    }
    return TN_OK;
}

/* A setting replaces its alternative from another source. From the same one, it is a mistake. */
static tn_status set_alternative(tn_trainer *trainer, const char *name, const char *value)
{
    const tn_setting *setting = tn_find_setting(&tn_trainer_class, name);
    const tn_setting *rival = tn_chosen_instead(trainer, setting);
    bool replaces = rival && rival != setting;
    if (replaces && trainer->sources[row_of(rival)] == trainer->source)
        return tn_fail_usage("cannot be used together with `%s`", rival->field.name);
    TN_TRY(tn_field_parse(&setting->field, value, trainer));
    if (replaces)
        tn_unchoose((char *)trainer + rival->field.offset, tn_field_size(&rival->field));
    return TN_OK;
}

#define ALTERNATIVE_SETTER(function, name)                                                         \
    static tn_status function(void *trainer, const char *value)                                    \
    {                                                                                              \
        return set_alternative(trainer, name, value);                                              \
    }
ALTERNATIVE_SETTER(set_steps, "steps")
ALTERNATIVE_SETTER(set_epochs, "epochs")
ALTERNATIVE_SETTER(set_time, "time")
ALTERNATIVE_SETTER(set_batch, "batch")
ALTERNATIVE_SETTER(set_batch_tokens, "batch-tokens")

static tn_status set_no_tie(void *trainer, const char *value)
{
    bool is_untied = false;
    TN_TRY(tn_field_parse(&(tn_field){"no-tie", TN_FIELD_FLAG}, value, &is_untied));
    return tn_handle_set(trainer, "tie", truth_names[!is_untied]);
}

static tn_status set_arch(void *trainer, const char *value)
{
    return tn_find_arch(value, &((tn_trainer *)trainer)->recipe.arch);
}

static tn_status set_config(void *trainer, const char *path)
{
    return tn_read_config_file(trainer, path);
}

static tn_status set_preset(void *trainer, const char *value)
{
    static const tn_field name = {"preset", TN_FIELD_CHOICE, .choices = preset_names};
    int index = 0;
    TN_TRY(tn_field_parse(&name, value, &index));
    return tn_read_config_text(trainer, presets[index]);
}

#define COUNT(name, member, least, most)                                                           \
    TN_COUNT_FIELD(name, tn_trainer, recipe.member, least, most)
#define REAL(name, member, least, most) TN_REAL_FIELD(name, tn_trainer, recipe.member, least, most)
#define CHOICE(name, member, names) TN_CHOICE_FIELD(name, tn_trainer, recipe.member, names)
#define TEXT(name, member) TN_TEXT_FIELD(name, tn_trainer, member)
#define FLAG(name, member) TN_FLAG_FIELD(name, tn_trainer, member), .marks = TN_NOT_IN_FILES
#define BLOCK(type, name, help, ...)                                                               \
    {TN_##type##_FIELD(name, tn_trainer, recipe.block.__VA_ARGS__), .marks = FIXED},
#define PROPERTY(name, type, member)                                                               \
    {name, TN_FIELD_##type, offsetof(tn_trainer, member)}, TN_READ_ONLY

/* A run's config and its checkpoint's notes are written in this order. */
static const tn_setting settings[] = {
    {TEXT("output", output)},
    {TEXT("data", data_path), .set = tn_set_data, .marks = LOCAL},
    {TEXT("also-data", also_data.items), .set = tn_add_data, .marks = LOCAL | TN_IS_LIST},
    {TEXT("weights", weights), .set = tn_set_weights, .marks = FIXED},
    {TEXT("val-data", val_data_path), .marks = LOCAL},
    {TEXT("also-val", also_val.items), .set = tn_add_val, .marks = LOCAL | TN_IS_LIST},
    {FLAG("resume", resume)},
    {FLAG("force", force)},
    {{"config"}, .set = set_config, .marks = TN_NOT_IN_FILES},
    {{"preset"}, .set = set_preset},
    {FLAG("rechoose", rechooses)},
    {FLAG("print-config", only_plans)},

    {TEXT("arch", recipe.arch), .set = set_arch, .marks = FIXED},
    {COUNT("layers", layers, 1, TN_LAYER_LIMIT), .marks = FIXED},
    {COUNT("heads", heads, 1, TN_WIDTH_LIMIT), .marks = FIXED},
    {COUNT("kv-heads", kv_heads, 1, TN_WIDTH_LIMIT), .marks = FIXED},
    {COUNT("width", width, 1, TN_WIDTH_LIMIT), .marks = FIXED},
    {COUNT("ffn", ffn, 1, TN_FFN_LIMIT), .marks = FIXED},
    {COUNT("context", context, 1, TN_CONTEXT_LIMIT), .marks = FIXED},
    {REAL("dropout", dropout, 0, 0.99), .marks = FIXED},
    {CHOICE("tie", tied, truth_names), .marks = FIXED},
    {{"no-tie"}, .set = set_no_tie, .marks = TN_NOT_IN_FILES},
    {CHOICE("weight-init", weight_init, tn_weight_init_names), .marks = FIXED},
    {TEXT("init", init), .marks = LOCAL},
    /* clang-format off */
    TN_CONFIG_TABLE(TN_SKIP_ROW, BLOCK)
    /* clang-format on */

    {COUNT("lora", lora, 1, TN_LORA_RANK_LIMIT), .marks = FIXED},
    {REAL("lora-alpha", lora_alpha, TN_LEAST_LORA_ALPHA, TN_LORA_ALPHA_LIMIT), .marks = FIXED},
    {TEXT("lora-targets", lora_targets), .marks = FIXED},
    {TEXT("base", base_path)},
    {REAL("dpo-beta", dpo_beta, 1e-6, 1e3), .marks = FIXED},

    {COUNT("batch", batch, 1, BATCH_LIMIT), .set = set_batch, .marks = FIXED},
    {COUNT("batch-tokens", batch_tokens, 1, BATCH_LIMIT), .set = set_batch_tokens, .marks = FIXED},
    {COUNT("accumulate", accumulate, 0, BATCH_LIMIT), .marks = FIXED},
    {CHOICE("recompute", recompute, truth_names), .marks = FREE},
    {COUNT("zero", zero, 0, 1), .marks = FREE},
    {TN_REAL_FIELD("rank-timeout", tn_trainer, rank_timeout, 0, 1e9), .marks = TN_SAME_IN_ALL},

    {COUNT("steps", steps, 1, STEP_LIMIT), .set = set_steps, .marks = LENGTH},
    {REAL("epochs", epochs, 1e-9, 1e9), .set = set_epochs, .marks = LENGTH},
    {REAL("time", time, 1e-3, 1e9), .set = set_time, .marks = LENGTH},
    {REAL("flops", flops, 1e6, 1e19), .marks = FREE},
    {TN_COUNT_FIELD("stop-after", tn_trainer, stop_after, 1, STEP_LIMIT), .marks = TN_SAME_IN_ALL},

    {COUNT("seed", seed, 0, 1e19), .marks = FIXED},
    {COUNT("save-every", save_every, 0, STEP_LIMIT), .marks = FREE},
    {COUNT("keep", keep, 0, STEP_LIMIT), .marks = FREE},
    {COUNT("eval-every", eval_every, 0, STEP_LIMIT), .marks = FREE},
    {COUNT("eval-tokens", eval_tokens, 0, 1e18), .marks = FIXED},
    {TEXT("sample", sample_prompt)},
    {FLAG("profile", profiles)},

    {CHOICE("optimizer", optimizer, tn_optimizer_names), .marks = FIXED},
    {CHOICE("schedule", schedule, tn_schedule_names), .marks = FIXED},
    {REAL("lr", lr, 0, 1e38), .marks = FIXED},
    {REAL("min-lr", min_lr, 0, 1e38), .marks = FIXED},
    {REAL("embed-lr", embed_lr, 0, 1e38), .marks = FIXED},
    {REAL("muon-lr", muon_lr, 0, 1e38), .marks = FIXED},
    {COUNT("warmup", warmup, 0, STEP_LIMIT), .marks = FIXED},
    {REAL("cooldown", cooldown, 1e-9, 1), .marks = FIXED},
    {REAL("momentum", momentum, 0, 0.999999), .marks = FIXED},
    {REAL("beta1", beta1, 0, 0.999999), .marks = FIXED},
    {REAL("beta2", beta2, 0, 0.999999), .marks = FIXED},
    {REAL("weight-decay", weight_decay, 0, 1e6), .marks = FIXED},
    {REAL("clip", clip, 0, 1e38), .marks = FIXED},
    {REAL("label-smoothing", label_smoothing, 0, 1), .marks = FIXED},

    {TEXT("device", request.name), .marks = LOCAL},
    {TN_CHOICE_FIELD("precision", tn_trainer, request.precision, tn_precision_names),
     .marks = FIXED & ~TN_SAME_IN_ALL}, /* processes compare their devices' precisions instead */
    {TN_COUNT_FIELD("threads", tn_trainer, request.threads, 1, TN_THREAD_LIMIT), .marks = LOCAL},

    {PROPERTY("best-path", TEXT, folder.best)},
    {PROPERTY("last-path", TEXT, folder.last)},
    {PROPERTY("final-path", TEXT, folder.final)},
    {PROPERTY("log-path", TEXT, folder.log)},
    {PROPERTY("config-name", TEXT, config_name)},
    {PROPERTY("log-has-gap", FLAG, log_has_gap)},
    {PROPERTY("warnings", TEXT, warnings.data)},

    {PROPERTY("data-name", TEXT, data.name)},
    {PROPERTY("datasets", TEXT, dataset_table.data)},
    {PROPERTY("spooled-tokens", COUNT, spooled_tokens)},
    {PROPERTY("reference-pairs", COUNT, reference_pairs)},
    {PROPERTY("scored-pairs", COUNT, scored_pairs)},
    {PROPERTY("train-tokens", COUNT, data.tokens)},
    {PROPERTY("val-tokens", COUNT, data.val_tokens)},
    {PROPERTY("config-text", TEXT, config_text.data)},
    {PROPERTY("vocabulary", COUNT, plan.config.vocabulary)},
    {PROPERTY("total-steps", COUNT, plan.steps)},
    {PROPERTY("epoch-steps", REAL, plan.epoch_steps)},
    {PROPERTY("batch-examples", COUNT, plan.batch)},
    {PROPERTY("bucketed", FLAG, plan.is_bucketed)},

    {PROPERTY("device-description", TEXT, device_description)},
    {TN_CHOICE_FIELD("device-precision", tn_trainer, precision, tn_precision_names), TN_READ_ONLY},
    {PROPERTY("suggested-flops", REAL, suggested_flops)},
    {PROPERTY("parameters", COUNT, footprint.parameters)},
    {PROPERTY("lora-parameters", COUNT, footprint.lora_parameters)},
    {PROPERTY("memory-bytes", COUNT, footprint.total_bytes)},
    {PROPERTY("optimizer-bytes", COUNT, footprint.optimizer_bytes)},
    {PROPERTY("rank", COUNT, rank)},
    {PROPERTY("processes", COUNT, processes)},
    {PROPERTY("must-report", FLAG, must_report)},

    {PROPERTY("step", COUNT, row.step)},
    {PROPERTY("tokens", COUNT, row.tokens)},
    {PROPERTY("seconds", REAL, row.seconds)},
    {PROPERTY("step-ms", REAL, row.step_ms)},
    {PROPERTY("step-lr", REAL, row.lr)},
    {PROPERTY("loss", REAL, row.loss)},
    {PROPERTY("grad-norm", REAL, row.grad_norm)},
    {PROPERTY("val-loss", REAL, row.val_loss)},
    {PROPERTY("train-eval-loss", REAL, row.train_eval_loss)},
    {PROPERTY("margin", REAL, row.margin)},
    {PROPERTY("accuracy", REAL, row.accuracy)},
    {PROPERTY("val-margin", REAL, row.val_margin)},
    {PROPERTY("val-accuracy", REAL, row.val_accuracy)},

    {PROPERTY("finished", FLAG, is_finished)},
    {PROPERTY("stop-code", COUNT, stop_code)},
    {PROPERTY("best-step", COUNT, best.step)},
    {PROPERTY("best-val-loss", REAL, best.val_loss)},
    {PROPERTY("sample-text", TEXT, sample_text.data)},
    {PROPERTY("profile-text", TEXT, profile_text.data)},
};
_Static_assert(TN_COUNT(settings) <= TN_SETTING_LIMIT, "a handle has room for every row");

static void note_source(void *handle, const tn_setting *setting)
{
    tn_trainer *trainer = handle;
    trainer->sources[row_of(setting)] = trainer->source;
}

const tn_class tn_trainer_class = {"trainer", settings, TN_COUNT(settings),
                                   .after_set = note_source, .has_value = tn_has_value};
