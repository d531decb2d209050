/* sample's command line, and opening the model and the engine as it asks. */
#include "sample/settings.h"

#include "common/tool.h"
#include "sample/constraint_files.h"

#include <unistd.h>

#define RECORDS(name) SETTING_OF(sample_settings, records, name)

static const option_spec options[] = {
    {TN_TEXT_FIELD("prompt", sample_settings, prompt), 'p', "TEXT",
     "the prompt (default: standard input)", .heading = "Prompts"},
    {TN_TEXT_FIELD("input", sample_settings, input), 'i', "FILE",
     "read the prompt from FILE, or - for stdin; appended to -p"},
    {TN_FLAG_FIELD("lines", sample_settings, lines),
     .help = "one prompt per line, and one line of output for each"},
    {TN_FLAG_FIELD("chat", sample_settings, chat), .help = "wrap each prompt in the chat template"},
    PROMPT_OPTIONS(sample_settings, model),

    {RECORDS("jsonl"), .value_name = "FIELD",
     .help = "read JSON Lines; FIELD is the prompt or conversation", .heading = "Records"},
    {RECORDS("csv"), .value_name = "COLUMN", .help = "read CSV or TSV; COLUMN is the prompt"},
    {RECORDS("format"), .value_name = "TEXT",
     .help = "prompt template, in which {name} is a record's field"},
    {RECORDS("records"), .value_name = "csv|tsv|jsonl", .help = "format of the records"},
    {RECORDS("into"), .value_name = "KEY", .help = "name of the output field (default: output)"},
    {RECORDS("bad-records"), .value_name = "error|skip",
     .help = "stop at a malformed record, or skip and count it"},

    LENGTH_OPTIONS(sample_settings, model, "256"),
    {SETTING_OF(sample_settings, model.engine, "ignore-eot"),
     .help = "do not stop at the end-of-text (EOS) token"},

    CHOICE_OPTIONS(sample_settings, model),

    {SETTING_OF(sample_settings, model.engine, "choice"), .value_name = "TEXT",
     .help = "output one of the given texts; may be repeated", .heading = "Constraints"},
    {{.name = "choices"},
     .value_name = "FILE",
     .help = "output one of FILE's lines",
     read_choices,
     .reads_file = true},
    {SETTING_OF(sample_settings, model.engine, "regex"), .value_name = "PATTERN",
     .help = "output a full match of this regular expression"},
    {{.name = "schema"},
     .value_name = "FILE",
     .help = "output JSON that is valid under this JSON Schema",
     read_schema,
     .reads_file = true},

    {SETTING_OF(sample_settings, model.engine, "echo"), .help = "print the prompt too",
     .heading = "Output"},
    {TN_FLAG_FIELD("ids", sample_settings, ids), .help = "print token ids instead of text"},
    {TN_FLAG_FIELD("logprobs", sample_settings, logprobs),
     .help = "print each token's log-probability"},
    {TN_FLAG_FIELD("stream", sample_settings, stream), .help = "read and write token streams"},
    {TN_FLAG_FIELD("stats", sample_settings, stats),
     .help = "print token counts, tokens per second and the seed"},

    DEVICE_SETTINGS(sample_settings, model.lm),
};

static const command_spec command = {
    .summary = "Continue a prompt with a trained model, answer records, or translate lines.",
    .usages = (const char *const[]){"[options] CHECKPOINT", NULL},
    .example = "tok < input.txt | shard | xargs train | xargs sample -p 'ROMEO:'",
    .options = options,
    .option_count = TN_COUNT(options),
};

static tn_status check_record_options(const command_line *line, const sample_settings *settings)
{
    static const char *const details[] = {"records", "into", "bad-records"};
    static const char *const others[] = {"lines", "stream", "ids", "echo"};
    for (size_t i = 0; i < TN_COUNT(details) && !settings->has_records; i++)
        if (was_given(line, details[i]))
            return usage_error("--%s needs --jsonl, --csv or --format", details[i]);
    for (size_t i = 0; i < TN_COUNT(others); i++)
        TN_TRY(refuse_together(line,
                               (const char *const[]){"jsonl", "csv", "format", others[i], NULL}));
    return TN_OK;
}

static tn_status check_usage(const command_line *line, const sample_settings *settings)
{
    if (line->operand_count == 0)
        return usage_error("name a checkpoint, such as run/best.safetensors");
    if (line->operand_count > 1)
        return usage_error(
            "one checkpoint is all it takes; a prompt goes after -p, and a file after -i");
    static const char *const exclusive[][4] = {
        {"stream", "lines"},  {"stream", "ids"},  {"stream", "logprobs"},
        {"echo", "logprobs"}, {"stream", "chat"}, {"echo", "schema"},
    };
    for (size_t i = 0; i < TN_COUNT(exclusive); i++)
        TN_TRY(refuse_together(line, exclusive[i]));
    if (settings->prompt && settings->lines && !settings->input)
        return usage_error("--prompt and --lines cannot be used together without -i");
    if (settings->prompt && settings->stream && settings->input)
        return usage_error("a token stream cannot follow -p");
    TN_TRY(check_record_options(line, settings));
    TN_TRY(check_beam_options(line, &settings->model));
    if (settings->lines && settings->logprobs && has_no_token_limit(&settings->model))
        return usage_error("--lines holds --logprobs until a line ends, so -n cannot be inf");
    if (!settings->chat && (was_given(line, "system") || was_given(line, "template") ||
                            was_given(line, "template-var")))
        return usage_error("--system, --template and --template-var apply only with --chat");
    return settings->stream ? refuse_terminal_output("pipe it to 'tok -d'") : TN_OK;
}

/* An encoder-decoder translates by lines. */
static tn_status choose_input(const command_line *line, sample_settings *settings)
{
    settings->translates = tn_get_number(settings->model.lm, "encoder") == 1;
    if (settings->translates && was_given(line, "echo"))
        return usage_error("--echo does not apply to an encoder-decoder; use paste");
    if (settings->translates && settings->chat)
        return usage_error("--chat does not apply to an encoder-decoder");
    if (settings->translates)
        settings->lines = !settings->stream && !settings->has_records;
    bool needs_input =
        settings->has_records || (!settings->prompt && (settings->lines || !isatty(STDIN_FILENO)));
    if (!settings->input && needs_input)
        settings->input = "-";
    if (settings->constraint_took_stdin && settings->input && strcmp(settings->input, "-") == 0)
        return usage_error("standard input cannot hold both the constraint and the prompts");
    return TN_OK;
}

static tn_status declare_added_keys(const sample_settings *settings)
{
    TN_TRY(tn_set(settings->records, "adds", "output"));
    TN_TRY(tn_set(settings->records, "adds", "finish_reason"));
    return settings->logprobs ? tn_set(settings->records, "adds", "logprob") : TN_OK;
}

/* An empty request that never runs shows what the model cannot do, before any input is read. */
static tn_status try_request(sample_settings *settings)
{
    const generation *model = &settings->model;
    tn_request *request;
    if (settings->chat)
        TN_TRY(tn_engine_submit_chat(model->engine, NULL, NULL, NULL, 0, &request));
    else
        TN_TRY_AT(tn_engine_submit(model->engine, "", 0, &request), "%s", model->checkpoint);
    settings->token_limit = tn_get_number(request, "tokens");
    tn_request_free(request);
    return TN_OK;
}

tn_status read_settings(int argc, char **argv, sample_settings *settings)
{
    generation *model = &settings->model;
    command_line line = {&command, settings};
    TN_TRY(create_generation(model));
    TN_TRY(tn_records_create(&settings->records));
    TN_TRY(parse_command_line(&line, argc, argv));
    settings->has_records =
        was_given(&line, "jsonl") || was_given(&line, "csv") || was_given(&line, "format");
    settings->has_schema = was_given(&line, "schema");
    settings->has_constraint = settings->has_schema || was_given(&line, "regex") ||
                               was_given(&line, "choice") || was_given(&line, "choices");
    TN_TRY(check_usage(&line, settings));
    TN_TRY(tn_lm_open(model->lm, model->checkpoint = line.operands[0]));
    TN_TRY(choose_input(&line, settings));
    TN_TRY(declare_added_keys(settings));

    TN_TRY(tn_set(model->engine, "logprobs", settings->logprobs ? "true" : "false"));
    if (!has_many_prompts(settings))
        TN_TRY(tn_set(model->engine, "parallel", "1"));
    TN_TRY(open_engine(model));
    TN_TRY(try_request(settings));
    if (tn_get_number(model->engine, "choice") == 1)
        warn("there is only one choice, so every output is that text; repeat --choice for each, or "
             "give --choices a file with one on each line");
    return TN_OK;
}

void sample_settings_release(sample_settings *settings)
{
    tn_records_free(settings->records);
    generation_release(&settings->model);
}
