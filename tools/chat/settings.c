/* chat's command line. */
#include "chat/settings.h"

static const option_spec options[] = {
    PROMPT_OPTIONS(chat_settings, model),
    {TN_FLAG_FIELD("stats", chat_settings, stats),
     .help = "print token counts, tokens per second and the seed"},
    LENGTH_OPTIONS(chat_settings, model, "inf; in a pipe 256"),
    CHOICE_OPTIONS(chat_settings, model),
    DEVICE_SETTINGS(chat_settings, model.lm),
};

static const command_spec command = {
    .summary = "Chat with a model. From a pipe, each line is one user message.",
    .usages = (const char *const[]){"[options] CHECKPOINT", NULL},
    .example = "chat --system 'Answer in one sentence.' run/best.safetensors",
    .options = options,
    .option_count = TN_COUNT(options),
};

tn_status read_settings(int argc, char **argv, chat_settings *settings)
{
    generation *model = &settings->model;
    command_line line = {&command, settings};
    TN_TRY(create_generation(model));
    TN_TRY(parse_command_line(&line, argc, argv));
    if (line.operand_count == 0)
        return usage_error("name a checkpoint, such as run/best.safetensors");
    if (line.operand_count > 1)
        return usage_error("one checkpoint is all it takes; messages come from standard input");
    TN_TRY(check_beam_options(&line, model));
    settings->has_system = was_given(&line, "system");
    settings->keeps_token_limit = was_given(&line, "tokens") || was_given(&line, "beam");

    TN_TRY(tn_lm_open(model->lm, model->checkpoint = line.operands[0]));
    if (tn_get_number(model->lm, "encoder") == 1)
        return tn_fail(TN_ERROR_UNSUPPORTED,
                       "%s: is an encoder-decoder, which translates; use sample",
                       model->checkpoint);
    TN_TRY(tn_set(model->engine, "parallel", "1"));
    TN_TRY(tn_set(model->engine, "skip-unknown", "true"));
    TN_TRY(tn_set(model->engine, "prefill-chunk", "256")); /* so that Ctrl-C is soon obeyed */
    return open_engine(model);
}

void chat_settings_release(chat_settings *settings)
{
    generation_release(&settings->model);
}
