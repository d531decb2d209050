/* eval's command line. */
#include "common/compute.h"
#include "eval/eval.h"

#include <unistd.h>

static const char *const task_names[] = {"loss", "lambada", "choice", "bleu", NULL};

/* An option's marks are the measurements to which it does not apply. */
enum {
    NOT_LOSS = 1 << TASK_LOSS,
    NOT_LAMBADA = 1 << TASK_LAMBADA,
    NOT_CHOICE = 1 << TASK_CHOICE,
    NOT_BLEU = 1 << TASK_BLEU,
    NOT_LINES = NOT_BLEU << 1,
    ONLY_LOSS = ~NOT_LOSS & 0xff,
    ONLY_CHOICE = ~NOT_CHOICE & 0xff,
    ONLY_BLEU = ~NOT_BLEU & 0xff,
};

static tn_status add_reference(command_line *line, const char *value)
{
    eval_settings *settings = line->settings;
    if (settings->reference_count == TN_REFERENCE_LIMIT)
        return tn_fail(TN_ERROR_ARGUMENT, "given more often than the limit of %d",
                       TN_REFERENCE_LIMIT);
    settings->references[settings->reference_count++] = value;
    return TN_OK;
}

#define SCORER(setting) SETTING_OF(eval_settings, scorer, setting)

static const option_spec options[] = {
    {TN_CHOICE_FIELD("task", eval_settings, task, task_names), .value_name = "NAME",
     .help = "loss (default), lambada, choice or bleu", .heading = "Measurement",
     .marks = NOT_LINES},
    {TN_FLAG_FIELD("lines", eval_settings, lines),
     .help = "score each line alone, and write a row for it"},
    CONTEXT_SETTING(eval_settings, lm, .marks = NOT_BLEU),
    {SCORER("stride"), .value_name = "N", .help = "tokens between windows (default: the context)",
     .marks = ONLY_LOSS},

    {SCORER("part"), .value_name = "NAME", .help = "train or val, of a shard directory",
     .heading = "Data", .marks = ONLY_LOSS},
    {SCORER("limit"), .value_name = "N", .help = "score only this many tokens, or examples",
     .marks = NOT_LINES | NOT_BLEU},
    {SCORER("delimiter"), .value_name = "TEXT",
     .help = "between a context and a choice (default: a space)", .marks = ONLY_CHOICE},
    {SCORER("too-long"), .value_name = "ACTION", .help = "truncate (default), skip or error",
     .marks = NOT_LOSS | NOT_BLEU},

    {.field.name = "ref",
     .value_name = "FILE",
     .help = "reference translations; may be repeated",
     .action = add_reference,
     .heading = "Translations",
     .marks = ONLY_BLEU},
    {SCORER("lowercase"), .help = "ignore case", .marks = ONLY_BLEU},
    {SCORER("tokenize"), .value_name = "NAME", .help = "13a (default), or none for tokenised text",
     .marks = ONLY_BLEU},
    {TN_FLAG_FIELD("raw", eval_settings, raw), .help = "backslashes are text, not sample's escapes",
     .marks = ONLY_BLEU},

    {TN_FLAG_FIELD("per-token", eval_settings, per_token),
     .help = "write a row for each token instead", .heading = "Output", .marks = ONLY_LOSS},
    {TN_FLAG_FIELD("json", eval_settings, json), .help = "write JSON"},

    DEVICE_SETTINGS(eval_settings, lm),
};

static const command_spec command = {
    .summary = "Measure a model on a shard directory, a text or a token stream, line by line, or\n"
               "on a benchmark; or score its translations.",
    .usages = (const char *const[]){"[options] CHECKPOINT [DIR | FILE | -]",
                                    "--lines [options] CHECKPOINT [FILE | -]",
                                    "--task lambada|choice [options] CHECKPOINT [FILE | -]",
                                    "--task bleu --ref FILE [options] [FILE | -]", NULL},
    .example = "ckpt-eval run/best.safetensors shards",
    .options = options,
    .option_count = TN_COUNT(options),
};

static tn_status refuse_inapplicable(const command_line *line, const eval_settings *settings)
{
    unsigned mark = settings->lines ? NOT_LINES : 1U << settings->task;
    for (size_t i = 0; i < TN_COUNT(options); i++)
        if (line->given[i] && options[i].marks & mark)
            return usage_error("--%s does not apply to %s%s", options[i].field.name,
                               settings->lines ? "--lines" : "--task ",
                               settings->lines ? "" : task_names[settings->task]);
    return TN_OK;
}

static tn_status settle_translations(const command_line *line, eval_settings *settings)
{
    settings->data = line->operand_count ? line->operands[0] : "-";
    const char *suffix = strrchr(settings->data, '.');
    if (line->operand_count > 1 || (suffix && strcmp(suffix, ".safetensors") == 0))
        return usage_error("--task bleu takes one file of translations, and no checkpoint");
    if (settings->reference_count == 0)
        return usage_error("--task bleu needs reference translations: --ref FILE");
    if (line->operand_count == 0 && isatty(STDIN_FILENO))
        return usage_error("name a file of translations, or pipe them from sample");
    size_t readers = strcmp(settings->data, "-") == 0;
    for (size_t i = 0; i < settings->reference_count; i++)
        readers += strcmp(settings->references[i], "-") == 0;
    return readers > 1 ? usage_error("only one of the texts can be standard input") : TN_OK;
}

tn_status read_settings(int argc, char **argv, eval_settings *settings)
{
    TN_TRY(tn_lm_create(&settings->lm));
    TN_TRY(tn_scorer_create(&settings->scorer));
    command_line line = {&command, settings};
    TN_TRY(parse_command_line(&line, argc, argv));
    TN_TRY(refuse_inapplicable(&line, settings));
    TN_TRY(tn_set(settings->scorer, "task",
                  settings->lines ? "likelihood" : task_names[settings->task]));
    if (settings->task == TASK_BLEU)
        return settle_translations(&line, settings);
    if (line.operand_count == 0)
        return usage_error("name a checkpoint, such as run/best.safetensors");
    if (line.operand_count > 2)
        return usage_error("one checkpoint and one input are all it takes; join more with tok");
    if (line.operand_count == 1 && !settings->lines && isatty(STDIN_FILENO))
        return usage_error("name the data to measure on, after the checkpoint");
    settings->checkpoint = line.operands[0];
    settings->data = line.operand_count == 2 ? line.operands[1] : "-";
    settings->has_split = was_given(&line, "part");
    return TN_OK;
}

void eval_settings_release(eval_settings *settings)
{
    tn_scorer_free(settings->scorer);
    tn_lm_free(settings->lm);
}
