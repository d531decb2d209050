/* sample's command line, and opening the model and the engine as it asks. */
#include "sample/settings.h"

#include "common/tool.h"

#include <unistd.h>

static const option_spec options[] = {
    {TN_TEXT_FIELD("prompt", sample_settings, prompt), 'p', "TEXT",
     "what to continue (default: standard input)", .heading = "Prompts"},
    {TN_FLAG_FIELD("lines", sample_settings, lines),
     .help = "one prompt a line, and one line of output each"},
    {TN_FLAG_FIELD("chat", sample_settings, chat), .help = "wrap each prompt in the chat template"},
    PROMPT_OPTIONS(sample_settings, model),

    LENGTH_OPTIONS(sample_settings, model),
    {SETTING_OF(sample_settings, model.engine, "ignore-eot"),
     .help = "go on past the end-of-text token"},

    CHOICE_OPTIONS(sample_settings, model),

    {SETTING_OF(sample_settings, model.engine, "echo"), .help = "write the prompt too",
     .heading = "Output"},
    {TN_FLAG_FIELD("ids", sample_settings, ids), .help = "write decimal ids instead of text"},
    {TN_FLAG_FIELD("logprobs", sample_settings, logprobs),
     .help = "write each token's log-probability"},
    {TN_FLAG_FIELD("stream", sample_settings, stream), .help = "read and write token streams"},
    {TN_FLAG_FIELD("stats", sample_settings, stats), .help = "report counts, rates and the seed"},

    DEVICE_SETTINGS(sample_settings, model.lm),
};

static const command_spec command = {
    .summary = "Continue a prompt with a trained model, or translate lines.",
    .usages = (const char *const[]){"[options] CHECKPOINT", NULL},
    .example = "tok < input.txt | shard | xargs train | xargs sample -p 'ROMEO:'",
    .options = options,
    .option_count = TN_COUNT(options),
};

static tn_status check_usage(const command_line *line, const sample_settings *settings)
{
    if (line->operand_count == 0)
        return usage_error("name a checkpoint, such as run/best.safetensors");
    if (line->operand_count > 1)
        return usage_error("one checkpoint is all it takes; a prompt goes after -p");
    static const char *const exclusive[][4] = {
        {"prompt", "lines"},    {"stream", "lines"},  {"stream", "ids"},
        {"stream", "logprobs"}, {"echo", "logprobs"}, {"stream", "chat"},
    };
    for (size_t i = 0; i < TN_COUNT(exclusive); i++)
        TN_TRY(refuse_together(line, exclusive[i]));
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
        settings->lines = !settings->stream;
    else if (!settings->prompt && !settings->lines && isatty(STDIN_FILENO))
        settings->prompt = "";
    return TN_OK;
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
    TN_TRY(parse_command_line(&line, argc, argv));
    TN_TRY(check_usage(&line, settings));
    TN_TRY(tn_lm_open(model->lm, model->checkpoint = line.operands[0]));
    TN_TRY(choose_input(&line, settings));

    /* A prefix from the cache could round differently, and so make a line depend on earlier ones.
     */
    TN_TRY(tn_set(model->engine, "prefix-cache", "false"));
    TN_TRY(tn_set(model->engine, "logprobs", settings->logprobs ? "true" : "false"));
    if (!has_many_prompts(settings))
        TN_TRY(tn_set(model->engine, "parallel", "1"));
    TN_TRY(open_engine(model));
    return try_request(settings);
}
