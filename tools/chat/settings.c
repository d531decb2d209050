/* chat's command line. */
#include "chat/settings.h"

#include "common/compute.h"
#include "common/sampling.h"

static const option_spec options[] = {
    TEMPLATE_OPTIONS(chat_settings, template),
    CONTEXT_OPTION(chat_settings, context),
    TOO_LONG_OPTION(chat_settings, too_long),
    {TN_FLAG_FIELD("stats", chat_settings, stats), .help = "report counts, rates and the seed"},
    LENGTH_OPTIONS(chat_settings, tokens, stops),
    SAMPLING_OPTIONS(chat_settings, sampling, seed),
    BEAM_OPTIONS(chat_settings, beam, length_penalty),
    DEVICE_OPTIONS(chat_settings, device),
};

static const command_spec command = {
    .summary = "Talk with a trained model. From a pipe, each line is a turn.",
    .usages = (const char *const[]){"[options] CHECKPOINT", NULL},
    .example = "chat --system 'Answer in one sentence.' run/best.safetensors",
    .options = options,
    .option_count = TN_COUNT(options),
};

tn_status read_settings(int argc, char **argv, chat_settings *settings)
{
    *settings = (chat_settings){
        .tokens = DEFAULT_TOKENS, .sampling = DEFAULT_SAMPLING, .length_penalty = 1};
    command_line line = {&command, settings};
    TN_TRY(parse_command_line(&line, argc, argv));
    if (line.operand_count == 0)
        return usage_error("name a checkpoint, such as run/best.safetensors");
    if (line.operand_count > 1)
        return usage_error("one checkpoint is all it takes; messages come from standard input");
    settings->checkpoint = line.operands[0];
    TN_TRY(check_beam_options(&line, &settings->sampling, settings->tokens));
    return settle_seed(&line, &settings->seed);
}
