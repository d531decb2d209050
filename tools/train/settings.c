/* train's options and presets. */
#include "settings.h"

#include "common/compute.h"
#include "config_file.h"

#include <stdlib.h>

enum {
    FREE = IN_CONFIG,
    LENGTH = IN_CONFIG | IN_CHECKPOINT,
    FIXED = IN_CONFIG | IN_CHECKPOINT | UNCHANGEABLE,
    BATCH_LIMIT = 1 << 24,
};

static const double STEP_LIMIT = 1e11;

static const char *const preset_names[] = {
    "quick", "nanogpt-cpu", "quadtrix-cpu", "quadtrix-gpu", "gpt2-124m", "multi30k", NULL};

/* In the order of their names, as configuration files. */
static const char *const presets[] = {
    "arch = llama\n layers = 2\n heads = 2\n width = 64\n ffn = 192\n context = 64\n dropout = 0\n"
    "batch = 12\n steps = 600\n optimizer = muon\n lr = 6e-3\n embed-lr = 0.1\n muon-lr = 0.025\n"
    "beta1 = 0.8\n beta2 = 0.95\n weight-decay = 0.05\n eval-every = 600\n save-every = 600\n",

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

/* Options that say one thing in different ways. Each list ends with NULL. */
static const char *const alternatives[][4] = {{"steps", "epochs", "time"},
                                              {"batch", "batch-tokens"}};

static const char *const truth_names[] = {"false", "true", NULL};

static size_t member_size(const option_spec *option)
{
    return option->field.type == TN_FIELD_CHOICE ? sizeof(int) : sizeof(uint64_t);
}

bool has_value(const train_settings *settings, const option_spec *option)
{
    const void *member = (const char *)settings + option->field.offset;
    if (option->field.type == TN_FIELD_TEXT)
        return *(const char *const *)member != NULL;
    return tn_is_chosen(member, member_size(option));
}

void copy_value(train_settings *to, const train_settings *from, const option_spec *option)
{
    size_t offset = option->field.offset;
    memcpy((char *)to + offset, (const char *)from + offset, member_size(option));
}

const option_spec *chosen_instead(const train_settings *settings, const option_spec *option)
{
    for (size_t i = 0; i < TN_COUNT(alternatives); i++) {
        const option_spec *chosen = NULL;
        bool is_among = false;
        for (const char *const *name = alternatives[i]; *name; name++) {
            const option_spec *other = find_option(&train_command, *name);
            is_among |= other == option;
            chosen = has_value(settings, other) ? other : chosen;
        }
        if (is_among)
            return chosen;
    }
    return has_value(settings, option) ? option : NULL;
}

/* An option replaces its alternative from another source. From the same one, it is a mistake. */
static tn_status set_alternative(command_line *line, const char *name, const char *value)
{
    train_settings *settings = line->settings;
    const option_spec *option = find_option(&train_command, name);
    const option_spec *rival = chosen_instead(settings, option);
    if (rival && rival != option) {
        if (settings->sources[rival - train_command.options] == settings->source)
            return usage_error("cannot be used together with --%s", rival->field.name);
        tn_unchoose((char *)settings + rival->field.offset, member_size(rival));
    }
    settings->sources[option - train_command.options] = settings->source;
    return tn_field_parse(&option->field, value, settings);
}

static tn_status set_steps(command_line *line, const char *value)
{
    return set_alternative(line, "steps", value);
}

static tn_status set_epochs(command_line *line, const char *value)
{
    return set_alternative(line, "epochs", value);
}

static tn_status set_time(command_line *line, const char *value)
{
    return set_alternative(line, "time", value);
}

static tn_status set_batch(command_line *line, const char *value)
{
    return set_alternative(line, "batch", value);
}

static tn_status set_batch_tokens(command_line *line, const char *value)
{
    return set_alternative(line, "batch-tokens", value);
}

static tn_status set_no_tie(command_line *line, const char *value)
{
    (void)value;
    return apply_option(line, find_option(&train_command, "tie"), "false");
}

static tn_status set_preset(command_line *line, const char *value)
{
    static const tn_field name = {"preset", TN_FIELD_CHOICE, .choices = preset_names};
    int index = 0;
    TN_TRY(tn_field_parse(&name, value, &index));
    return read_config_text(line, presets[index]);
}

#define COUNT(name, member, least, most)                                                           \
    TN_COUNT_FIELD(name, train_settings, recipe.member, least, most), .value_name = "N"
#define REAL(name, member, least, most)                                                            \
    TN_REAL_FIELD(name, train_settings, recipe.member, least, most), .value_name = "X"
#define CHOICE(name, member, names)                                                                \
    TN_CHOICE_FIELD(name, train_settings, recipe.member, names), .value_name = "NAME"
#define PATH(name, member, kind) TN_TEXT_FIELD(name, train_settings, member), .value_name = kind
#define FLAG(name, member) TN_FLAG_FIELD(name, train_settings, member), .marks = ONLY_A_FLAG

/* clang-format off */
static const option_spec options[] = {
    {PATH("output", output, "RUN"), .letter = 'o', .heading = "Files",
     .help = "the run's folder (default: run)"},
    {PATH("data", data, "DIR"), .marks = FREE, .help = "the same as the operand"},
    {PATH("val-data", val_data, "DIR"), .marks = FREE, .help = "validate on these shards instead"},
    {FLAG("resume", resume), .help = "go on with the run in RUN, or start it"},
    {FLAG("force", force), .help = "replace the run in RUN"},
    {{.name = "config"}, 'c', "FILE", "read settings, as key = value", read_config_file,
     .marks = ONLY_A_FLAG, .reads_file = true},
    {{.name = "preset"}, 0, "NAME", "quick, nanogpt-cpu, quadtrix-cpu, quadtrix-gpu, gpt2-124m or multi30k", set_preset},
    {FLAG("print-config", print_config), .help = "show every setting, and do not train"},

    {CHOICE("arch", architecture, tn_architecture_names), .marks = FIXED, .heading = "Model",
     .help = "gpt2, quadtrix, llama or encdec"},
    {COUNT("layers", layers, 1, TN_LAYER_LIMIT), .marks = FIXED, .help = "blocks"},
    {COUNT("heads", heads, 1, TN_WIDTH_LIMIT), .marks = FIXED, .help = "attention heads"},
    {COUNT("kv-heads", kv_heads, 1, TN_WIDTH_LIMIT), .marks = FIXED,
     .help = "heads of keys and values (default: as --heads)"},
    {COUNT("width", width, 1, TN_WIDTH_LIMIT), .marks = FIXED, .help = "channels a token"},
    {COUNT("ffn", ffn, 1, TN_FFN_LIMIT), .marks = FIXED, .help = "channels in the feed-forward layer"},
    {COUNT("context", context, 1, TN_CONTEXT_LIMIT), .marks = FIXED, .help = "tokens a sequence"},
    {REAL("dropout", dropout, 0, 0.99), .marks = FIXED, .help = "share of activations to drop"},
    {TN_CHOICE_FIELD("tie", train_settings, recipe.tied, truth_names), .marks = FIXED,
     .help = "use the table of tokens as the output layer"},
    {{.name = "no-tie"}, .help = "give the output layer its own weights", set_no_tie,
     .marks = ONLY_A_FLAG},
    {CHOICE("weight-init", weight_init, tn_weight_init_names), .marks = FIXED,
     .help = "starting weights: classic, or of unit variance"},
    {PATH("init", init, "CHECKPOINT"), .marks = FREE, .help = "fine-tune this model"},

    {COUNT("batch", batch, 1, BATCH_LIMIT), .action = set_batch, .marks = FIXED, .heading = "Batch",
     .help = "sequences a step"},
    {COUNT("batch-tokens", batch_tokens, 1, BATCH_LIMIT), .action = set_batch_tokens,
     .marks = FIXED, .help = "or tokens a step, at most"},
    {COUNT("accumulate", accumulate, 1, BATCH_LIMIT), .marks = FIXED,
     .help = "take the batch in N parts, to save memory"},
    {TN_CHOICE_FIELD("recompute", train_settings, recipe.recompute, truth_names), .marks = FREE,
     .help = "run each block again in backward, to save memory"},
    {COUNT("zero", zero, 0, 1), .marks = FREE,
     .help = "1 (default): processes share out the optimizer's state"},

    {COUNT("steps", steps, 1, STEP_LIMIT), .action = set_steps, .marks = LENGTH,
     .heading = "Length", .help = "optimizer steps"},
    {REAL("epochs", epochs, 1e-9, 1e9), .action = set_epochs, .marks = LENGTH,
     .help = "or passes over the data"},
    {TN_REAL_FIELD("time", train_settings, recipe.time, 1e-3, 1e9), .value_name = "SECONDS",
     .action = set_time, .marks = LENGTH, .help = "or time, to which the schedule is fitted"},
    {TN_COUNT_FIELD("stop-after", train_settings, stop_after, 1, STEP_LIMIT), .value_name = "N",
     .help = "save and exit at step N of the full schedule"},

    {COUNT("seed", seed, 0, 1e19), .marks = FIXED, .heading = "Run",
     .help = "for the weights, the shuffle and dropout (default: 1)"},
    {COUNT("save-every", save_every, 0, STEP_LIMIT), .marks = FREE,
     .help = "steps between saves (0: only on stopping)"},
    {COUNT("keep", keep, 0, STEP_LIMIT), .marks = FREE,
     .help = "keep the weights of the latest N saves"},
    {COUNT("eval-every", eval_every, 0, STEP_LIMIT), .marks = FREE,
     .help = "steps between validations (0: never)"},
    {COUNT("eval-tokens", eval_tokens, 0, 1e18), .marks = FIXED,
     .help = "tokens that a validation reads (0: all)"},
    {FLAG("profile", profile), .help = "show the time by operation at the end"},

    {CHOICE("optimizer", optimizer, tn_optimizer_names), .marks = FIXED, .heading = "Optimizer",
     .help = "muon, adamw, adam or sgd"},
    {CHOICE("schedule", schedule, tn_schedule_names), .marks = FIXED,
     .help = "constant, cosine, linear, wsd or inverse-sqrt"},
    {REAL("lr", lr, 0, 1e38), .marks = FIXED, .help = "peak learning rate"},
    {REAL("min-lr", min_lr, 0, 1e38), .marks = FIXED,
     .help = "rate to decay to"},
    {REAL("embed-lr", embed_lr, 0, 1e38), .marks = FIXED,
     .help = "peak rate of the embeddings"},
    {REAL("muon-lr", muon_lr, 0, 1e38), .marks = FIXED,
     .help = "peak rate of the blocks' matrices under Muon"},
    {COUNT("warmup", warmup, 0, STEP_LIMIT), .marks = FIXED,
     .help = "steps over which the rate rises"},
    {REAL("cooldown", cooldown, 1e-9, 1), .marks = FIXED,
     .help = "share of wsd in which the rate falls (default: 0.7)"},
    {REAL("momentum", momentum, 0, 0.999999), .marks = FIXED, .help = "of SGD and Muon (default: 0.9)"},
    {REAL("beta1", beta1, 0, 0.999999), .marks = FIXED, .help = "of Adam (default: 0.9)"},
    {REAL("beta2", beta2, 0, 0.999999), .marks = FIXED, .help = "of Adam (default: 0.99)"},
    {REAL("weight-decay", weight_decay, 0, 1e6), .marks = FIXED,
     .help = "of matrices, not of biases and norms"},
    {REAL("clip", clip, 0, 1e38), .marks = FIXED,
     .help = "largest gradient norm (default: 1; 0: no limit)"},
    {REAL("label-smoothing", label_smoothing, 0, 1), .marks = FIXED,
     .help = "share of each target spread over all tokens"},

    DEVICE_OPTIONS(train_settings, device, .marks = FREE),
};
/* clang-format on */

const command_spec train_command = {
    .summary = "Train a transformer on a shard directory, or on a token stream (-), and print the\n"
               "path of its best checkpoint. What is not given is chosen from the data.",
    .usages = (const char *const[]){"[-o RUN] [options] DIR", "[-o RUN] --resume [DIR]", NULL},
    .example = "tok < input.txt | shard | xargs train | xargs sample -p 'ROMEO:'",
    .options = options,
    .option_count = TN_COUNT(options),
};

train_settings blank_settings(void)
{
    train_settings settings = {.stop_after = UINT64_MAX};
    tn_unchoose(&settings.recipe, sizeof settings.recipe);
    tn_unchoose(&settings.device.precision, sizeof settings.device.precision);
    tn_unchoose(&settings.device.threads, sizeof settings.device.threads);
    return settings;
}

void train_settings_release(train_settings *settings)
{
    char **texts = (char **)settings->texts.data;
    for (size_t i = 0; i < settings->texts.size / sizeof *texts; i++)
        free(texts[i]);
    tn_buffer_release(&settings->texts);
}
