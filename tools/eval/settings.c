/* eval's command line. */
#include "common/compute.h"
#include "eval/eval.h"

#include <unistd.h>

static const char *const task_names[] = {"loss", "lambada", "choice", "bleu", "exact", NULL};

/* An option's marks are the measurements to which it does not apply. */
enum {
    NOT_LOSS = 1 << TASK_LOSS,
    NOT_LAMBADA = 1 << TASK_LAMBADA,
    NOT_CHOICE = 1 << TASK_CHOICE,
    NOT_BLEU = 1 << TASK_BLEU,
    NOT_EXACT = 1 << TASK_EXACT,
    NOT_LINES = NOT_EXACT << 1,
    NOT_FIELD = NOT_LINES << 1, /* --jsonl or --csv */
    NEEDS_MODEL = NOT_BLEU | NOT_EXACT,
    NEEDS_RECORDS = NOT_LOSS | NOT_BLEU | NOT_LINES,
    ONLY_LOSS = ~NOT_LOSS & 0xff,
    ONLY_CHOICE = ~NOT_CHOICE & 0xff,
    ONLY_BLEU = ~NOT_BLEU & 0xff,
    ONLY_EXACT = ~NOT_EXACT & 0xff,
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
     .help = "loss (default), lambada, choice, exact or bleu", .heading = "Task",
     .marks = NOT_LINES | NOT_FIELD},
    {TN_FLAG_FIELD("lines", eval_settings, lines),
     .help = "score each line on its own, and print a row for it"},
    {SCORER("jsonl"), .value_name = "FIELD",
     .help = "read JSON Lines, and score FIELD of each record", .marks = NOT_LINES},
    {SCORER("csv"), .value_name = "COLUMN", .help = "read CSV or TSV, and score COLUMN of each row",
     .marks = NOT_LINES},
    {SCORER("fields"), .value_name = "A,B", .help = "the two fields to compare, for --task exact",
     .marks = ONLY_EXACT},
    {SCORER("lowercase"), .help = "ignore case, for --task exact and bleu",
     .marks = ONLY_BLEU & ONLY_EXACT},
    BASE_SETTING(eval_settings, lm, .marks = NOT_BLEU),
    CONTEXT_SETTING(eval_settings, lm, .marks = NEEDS_MODEL),
    {SCORER("stride"), .value_name = "N",
     .help = "stride of the sliding window (default: the context)", .marks = ONLY_LOSS},

    {SCORER("part"), .value_name = "NAME", .help = "split of a shard directory: train or val",
     .heading = "Data", .marks = ONLY_LOSS},
    {SCORER("limit"), .value_name = "N", .help = "score only N tokens, records or examples",
     .marks = NOT_LINES | NOT_BLEU},
    {SCORER("delimiter"), .value_name = "TEXT",
     .help = "text between a context and a choice (default: a space)", .marks = ONLY_CHOICE},
    {SCORER("too-long"), .value_name = "ACTION",
     .help = "for input past the context: truncate (default), skip or error",
     .marks = NOT_LOSS | NEEDS_MODEL},
    {SCORER("records"), .value_name = "csv|tsv|jsonl", .help = "format of the records",
     .marks = NEEDS_RECORDS},
    {SCORER("bad-records"), .value_name = "error|skip",
     .help = "stop at a malformed record, or skip and count it", .marks = NEEDS_RECORDS},

    {.field.name = "ref",
     .value_name = "FILE",
     .help = "reference translations; may be repeated",
     .action = add_reference,
     .heading = "Translations",
     .marks = ONLY_BLEU},
    {SCORER("tokenize"), .value_name = "NAME", .help = "BLEU's tokenizer: 13a (default), or none",
     .marks = ONLY_BLEU},
    {TN_FLAG_FIELD("raw", eval_settings, raw), .help = "do not undo sample's backslash escapes",
     .marks = ONLY_BLEU},

    {TN_FLAG_FIELD("per-token", eval_settings, per_token),
     .help = "print each token's log-probability, not the totals", .heading = "Output",
     .marks = ONLY_LOSS},
    {TN_FLAG_FIELD("per-example", eval_settings, per_example),
     .help = "print each record with its result, not the totals", .marks = NEEDS_RECORDS},
    {SCORER("into"), .value_name = "NAME", .help = "prefix the added fields with NAME_",
     .marks = NEEDS_RECORDS},
    {TN_FLAG_FIELD("json", eval_settings, json), .help = "print JSON"},

    DEVICE_SETTINGS(eval_settings, lm),
};

static const command_spec command = {
    .summary = "Evaluate a model: loss and perplexity on shards, text, lines or records, or\n"
               "accuracy on a benchmark. Or score its outputs by exact match or BLEU.",
    .usages = (const char *const[]){"[options] CHECKPOINT [DIR | FILE | -]",
                                    "--lines [options] CHECKPOINT [FILE | -]",
                                    "--jsonl FIELD | --csv COLUMN [options] CHECKPOINT [FILE | -]",
                                    "--task lambada|choice [options] CHECKPOINT [FILE | -]",
                                    "--task exact --fields A,B [options] [FILE | -]",
                                    "--task bleu --ref FILE [options] [FILE | -]", NULL},
    .example = "ckpt-eval run/best.safetensors shards",
    .options = options,
    .option_count = TN_COUNT(options),
};

static tn_status refuse_inapplicable(const command_line *line, const eval_settings *settings)
{
    TN_TRY(refuse_together(line, (const char *const[]){"jsonl", "csv", NULL}));
    const char *filter = settings->lines            ? "lines"
                         : was_given(line, "jsonl") ? "jsonl"
                         : was_given(line, "csv")   ? "csv"
                                                    : NULL;
    unsigned mark = settings->lines ? NOT_LINES : filter ? NOT_FIELD : 1U << settings->task;
    for (size_t i = 0; i < TN_COUNT(options); i++)
        if (line->given[i] && options[i].marks & mark)
            return usage_error("--%s does not apply to --%s%s", options[i].field.name,
                               filter ? "" : "task ", filter ? filter : task_names[settings->task]);
    if (was_given(line, "into") && !settings->per_example)
        return usage_error("--into needs --per-example");
    return TN_OK;
}

/* For a task with no model. `content` is what its one file holds. */
static tn_status settle_outputs(const command_line *line, eval_settings *settings,
                                const char *content)
{
    settings->data = line->operand_count ? line->operands[0] : "-";
    const char *suffix = strrchr(settings->data, '.');
    if (line->operand_count > 1 || (suffix && strcmp(suffix, ".safetensors") == 0))
        return usage_error("--task %s takes one file of %s, and no checkpoint",
                           task_names[settings->task], content);
    if (line->operand_count == 0 && isatty(STDIN_FILENO))
        return usage_error("name a file of %s, or pipe them from sample", content);
    return TN_OK;
}

static tn_status settle_answers(const command_line *line, eval_settings *settings)
{
    if (!was_given(line, "fields"))
        return usage_error("--task exact needs the two fields to compare: --fields A,B");
    return settle_outputs(line, settings, "records");
}

static tn_status settle_translations(const command_line *line, eval_settings *settings)
{
    if (settings->reference_count == 0)
        return usage_error("--task bleu needs reference translations: --ref FILE");
    TN_TRY(settle_outputs(line, settings, "translations"));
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
    settings->scores_field = was_given(&line, "jsonl") || was_given(&line, "csv");
    settings->per_example |= settings->scores_field;
    TN_TRY(refuse_inapplicable(&line, settings));
    bool is_filter = settings->lines || settings->scores_field;
    TN_TRY(tn_set(settings->scorer, "task", is_filter ? "likelihood" : task_names[settings->task]));
    TN_TRY(tn_set(settings->scorer, "per-example", settings->per_example ? "true" : "false"));
    if (settings->task == TASK_EXACT)
        return settle_answers(&line, settings);
    if (settings->task == TASK_BLEU)
        return settle_translations(&line, settings);
    if (line.operand_count == 0)
        return usage_error("name a checkpoint, such as run/best.safetensors");
    if (line.operand_count > 2)
        return usage_error("one checkpoint and one input are all it takes; join more with tok");
    if (line.operand_count == 1 && !is_filter && isatty(STDIN_FILENO))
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
