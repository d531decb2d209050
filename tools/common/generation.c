/* Setting up a model and its engine from a command line, and reporting on their work. */
#include "common/generation.h"

#include <inttypes.h>
#include <stdio.h>

tn_status create_generation(generation *model)
{
    TN_TRY(tn_lm_create(&model->lm));
    TN_TRY(tn_set(model->lm, "verify", "if-quick"));
    return tn_engine_create(&model->engine);
}

tn_status open_engine(generation *model)
{
    model->lengths.context = (size_t)tn_get_number(model->lm, "context");
    TN_TRY_AT(tn_engine_open(model->engine, model->lm), "a --context of %zu",
              model->lengths.context);
    return TN_OK;
}

void generation_release(generation *model)
{
    tn_engine_free(model->engine);
    tn_lm_free(model->lm);
}

bool has_no_token_limit(const generation *model)
{
    return tn_get_number(model->engine, "tokens") == (double)SIZE_MAX;
}

tn_status check_beam_options(const command_line *line, const generation *model)
{
    if (!was_given(line, "beam") && was_given(line, "length-penalty"))
        return usage_error("--length-penalty applies only to --beam");
    if (was_given(line, "beam") && has_no_token_limit(model))
        return usage_error("--beam writes nothing until it ends, so -n cannot be inf");
    static const char *const random[] = {"temperature", "top-k", "top-p", "min-p"};
    for (size_t i = 0; i < TN_COUNT(random) && tn_get_number(model->engine, "temperature") > 0; i++)
        TN_TRY(refuse_together(line, (const char *const[]){"beam", random[i], NULL}));
    return refuse_together(line, (const char *const[]){"beam", "repeat-penalty", NULL});
}

tn_status set_index(const generation *model, uint64_t index)
{
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRIu64, index);
    return tn_set(model->engine, "index", digits);
}

tn_status check_prompt_length(tn_length_check *lengths, const tn_request *request, bool *skip)
{
    return tn_check_length(lengths, (size_t)tn_get_number(request, "prompt-length"), skip);
}

static double rate_of(const tn_engine *engine, const char *tokens, const char *seconds)
{
    double time = tn_get_number(engine, seconds);
    return time > 0 ? tn_get_number(engine, tokens) / time : 0;
}

tn_status report_statistics(const generation *model)
{
    const char *seed = tn_get(model->engine, "seed");
    if (!seed)
        return tn_fail_memory();
    fprintf(stderr,
            "prompt_tokens\t%.0f\nprompt_tokens_per_second\t%.1f\n"
            "tokens\t%.0f\ntokens_per_second\t%.1f\nseed\t%s\n",
            tn_get_number(model->engine, "prefill-tokens"),
            rate_of(model->engine, "prefill-tokens", "prefill-seconds"),
            tn_get_number(model->engine, "generated-tokens"),
            rate_of(model->engine, "decode-tokens", "decode-seconds"), seed);
    return TN_OK;
}
