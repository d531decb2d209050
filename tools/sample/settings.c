/* sample's command line. */
#include "sample/settings.h"

#include "common/compute.h"
#include "common/sampling.h"
#include "common/tool.h"

#include <unistd.h>

static const option_spec options[] = {
    {TN_TEXT_FIELD("prompt", sample_settings, prompt), 'p', "TEXT",
     "what to continue (default: standard input)", .heading = "Prompts"},
    {TN_FLAG_FIELD("lines", sample_settings, lines),
     .help = "one prompt a line, and one line of output each"},
    {TN_FLAG_FIELD("chat", sample_settings, chat), .help = "wrap each prompt in the chat template"},
    TEMPLATE_OPTIONS(sample_settings, template),
    CONTEXT_OPTION(sample_settings, context),
    TOO_LONG_OPTION(sample_settings, too_long),

    LENGTH_OPTIONS(sample_settings, tokens, stops),
    {TN_FLAG_FIELD("ignore-eot", sample_settings, ignore_eot),
     .help = "go on past the end-of-text token"},

    SAMPLING_OPTIONS(sample_settings, sampling, seed),
    BEAM_OPTIONS(sample_settings, beam, length_penalty),

    {TN_FLAG_FIELD("echo", sample_settings, echo), .help = "write the prompt too",
     .heading = "Output"},
    {TN_FLAG_FIELD("ids", sample_settings, ids), .help = "write decimal ids instead of text"},
    {TN_FLAG_FIELD("logprobs", sample_settings, logprobs),
     .help = "write each token's log-probability"},
    {TN_FLAG_FIELD("stream", sample_settings, stream), .help = "read and write token streams"},
    {TN_FLAG_FIELD("stats", sample_settings, stats), .help = "report counts, rates and the seed"},

    DEVICE_OPTIONS(sample_settings, device),
};

static const command_spec command = {
    .summary = "Continue a prompt with a trained model, or translate lines.",
    .usages = (const char *const[]){"[options] CHECKPOINT", NULL},
    .example = "tok < input.txt | shard | xargs train | xargs sample -p 'ROMEO:'",
    .options = options,
    .option_count = TN_COUNT(options),
};

tn_status read_settings(int argc, char **argv, sample_settings *settings)
{
    *settings = (sample_settings){
        .tokens = DEFAULT_TOKENS, .sampling = DEFAULT_SAMPLING, .length_penalty = 1};
    command_line line = {&command, settings};
    TN_TRY(parse_command_line(&line, argc, argv));
    if (line.operand_count == 0)
        return usage_error("name a checkpoint, such as run/best.safetensors");
    if (line.operand_count > 1)
        return usage_error("one checkpoint is all it takes; a prompt goes after -p");
    settings->checkpoint = line.operands[0];

    static const char *const exclusive[][4] = {
        {"prompt", "lines"},    {"stream", "lines"},  {"stream", "ids"},
        {"stream", "logprobs"}, {"echo", "logprobs"}, {"stream", "chat"},
    };
    for (size_t i = 0; i < TN_COUNT(exclusive); i++)
        TN_TRY(refuse_together(&line, exclusive[i]));
    TN_TRY(check_beam_options(&line, &settings->sampling, settings->tokens));
    if (settings->lines && settings->logprobs && settings->tokens == SIZE_MAX)
        return usage_error("--lines holds --logprobs until a line ends, so -n cannot be inf");
    settings->given.prompt = was_given(&line, "prompt");
    settings->given.tokens = was_given(&line, "tokens");
    settings->given.randomness = random_option_given(&line) != NULL;
    if (!settings->chat && (was_given(&line, "system") || was_given(&line, "template")))
        return usage_error("--system and --template apply only with --chat");
    if (settings->stream)
        TN_TRY(refuse_terminal_output("pipe it to 'tok -d'"));
    if (!settings->prompt && !settings->lines && isatty(STDIN_FILENO))
        settings->prompt = "";
    return settle_seed(&line, &settings->seed);
}
