/* The public engine handle: its settings, and sizing its KV cache. */
#include "generate/engine.h"

#include "base/memory.h"

#include <math.h>
#include <unistd.h>

enum {
    STOP_LIMIT = 256
};

static const tn_engine defaults = {
    .options = {.sampling = {.repeat_penalty = 1,
                             .temperature = TN_DEFAULT_TEMPERATURE,
                             .top_p = 1},
                .tokens = 256,
                .length_penalty = 1,
                .prefix_cache = true},
    .parallel = 32,
};

static tn_status set_token_limit(void *handle, const char *value)
{
    tn_engine *engine = handle;
    if (strcmp(value, "inf") != 0)
        return tn_field_parse(&tn_find_setting(engine->handle.class, "tokens")->field, value,
                              engine);
    engine->options.tokens = SIZE_MAX;
    return TN_OK;
}

static tn_status add_stop(void *handle, const char *value)
{
    tn_engine *engine = handle;
    if (value[0] == '\0')
        return tn_fail(TN_ERROR_ARGUMENT, "the text is empty");
    if (engine->options.stop_count == STOP_LIMIT)
        return tn_fail(TN_ERROR_ARGUMENT, "given more often than the limit of %d", STOP_LIMIT);
    if (engine->options.stop_count == 0)
        engine->stop_texts.size = 0;
    TN_TRY(tn_buffer_append(&engine->stop_texts, value, strlen(value) + 1));
    engine->options.stop_count++;
    return TN_OK;
}

static tn_status set_template(void *handle, const char *value)
{
    return tn_chat_choose(&((tn_engine *)handle)->choice, value);
}

static tn_status add_template_variable(void *handle, const char *value)
{
    return tn_chat_set_variable(&((tn_engine *)handle)->choice, value);
}

static tn_status reset(void *handle, const char *name)
{
    tn_handle *engine = handle;
    const tn_setting *setting = tn_find_setting(engine->class, name);
    if (!setting || setting->access != TN_ANY_TIME || setting->set == reset)
        return tn_fail(TN_ERROR_ARGUMENT, "'%.64s' is not a setting that can be reset", name);
    const tn_field *field = &setting->field;
    size_t size = field->type == TN_FIELD_FLAG     ? sizeof(bool)
                  : field->type == TN_FIELD_CHOICE ? sizeof(int)
                                                   : sizeof(uint64_t);
    memcpy((char *)handle + field->offset, (const char *)&defaults + field->offset, size);
    engine->is_set[setting - engine->class->settings] = false;
    return TN_OK;
}

static const tn_setting settings[] = {
    {TN_COUNT_FIELD("unfinished", tn_engine, unfinished, 0, 0), TN_READ_ONLY},
    {TN_COUNT_FIELD("generated-tokens", tn_engine, generated_tokens, 0, 0), TN_READ_ONLY},
    {TN_COUNT_FIELD("prefill-tokens", tn_engine, prefill_tokens, 0, 0), TN_READ_ONLY},
    {TN_COUNT_FIELD("decode-tokens", tn_engine, decode_tokens, 0, 0), TN_READ_ONLY},
    {TN_REAL_FIELD("prefill-seconds", tn_engine, prefill_seconds, 0, 0), TN_READ_ONLY},
    {TN_REAL_FIELD("decode-seconds", tn_engine, decode_seconds, 0, 0), TN_READ_ONLY},
    {TN_FLAG_FIELD("has-template", tn_engine, has_template), TN_READ_ONLY},

    {TN_COUNT_FIELD("parallel", tn_engine, parallel, 1, TN_BEAM_LIMIT)},
    {TN_FLAG_FIELD("skip-unknown", tn_engine, skip_unknown)},
    {TN_COUNT_FIELD("prefill-chunk", tn_engine, prefill_chunk, 0, INFINITY), TN_ANY_TIME},

    {TN_COUNT_FIELD("index", tn_engine, options.index, 0, INFINITY), TN_ANY_TIME},
    {TN_COUNT_FIELD("seed", tn_engine, options.seed, 0, INFINITY), TN_ANY_TIME},
    {TN_COUNT_FIELD("tokens", tn_engine, options.tokens, 0, INFINITY), TN_ANY_TIME,
     set_token_limit},
    {TN_COUNT_FIELD("stop", tn_engine, options.stop_count, 0, 0), TN_ANY_TIME, add_stop},
    {TN_FLAG_FIELD("ignore-eot", tn_engine, options.ignore_eot), TN_ANY_TIME},
    {TN_REAL_FIELD("temperature", tn_engine, options.sampling.temperature, 0, 1000), TN_ANY_TIME},
    {TN_COUNT_FIELD("top-k", tn_engine, options.sampling.top_k, 0, INFINITY), TN_ANY_TIME},
    {TN_REAL_FIELD("top-p", tn_engine, options.sampling.top_p, 0, 1), TN_ANY_TIME},
    {TN_REAL_FIELD("min-p", tn_engine, options.sampling.min_p, 0, 1), TN_ANY_TIME},
    {TN_REAL_FIELD("repeat-penalty", tn_engine, options.sampling.repeat_penalty, 0.01, 100),
     TN_ANY_TIME},
    {TN_COUNT_FIELD("beam", tn_engine, options.beam, 1, TN_BEAM_LIMIT), TN_ANY_TIME},
    {TN_REAL_FIELD("length-penalty", tn_engine, options.length_penalty, -10, 10), TN_ANY_TIME},
    {TN_COUNT_FIELD("choice", tn_engine, constraint.choice_count, 0, 0), TN_ANY_TIME,
     tn_add_choice},
    {TN_TEXT_FIELD("regex", tn_engine, constraint.regex), TN_ANY_TIME, tn_set_regex},
    {TN_TEXT_FIELD("schema", tn_engine, constraint.schema), TN_ANY_TIME, tn_set_schema},
    {TN_CHOICE_FIELD("template", tn_engine, choice.format, tn_chat_format_names), TN_ANY_TIME,
     set_template},
    {TN_COUNT_FIELD("template-var", tn_engine, choice.variable_count, 0, 0), TN_ANY_TIME,
     add_template_variable},
    {TN_TEXT_FIELD("system", tn_engine, options.system), TN_ANY_TIME},
    {TN_FLAG_FIELD("echo", tn_engine, options.echo), TN_ANY_TIME},
    {TN_FLAG_FIELD("logprobs", tn_engine, options.logprobs), TN_ANY_TIME},
    {TN_FLAG_FIELD("prefix-cache", tn_engine, options.prefix_cache), TN_ANY_TIME},
    {{.name = "reset"}, TN_ANY_TIME, reset},
};

static void forget_template(void *handle, const tn_setting *changed)
{
    if (changed->set == set_template || changed->set == add_template_variable ||
        changed->set == reset)
        tn_chat_template_free(TN_TAKE(((tn_engine *)handle)->template));
}

static const tn_class engine_class = {"engine", settings, TN_COUNT(settings), forget_template};

tn_status tn_engine_create(tn_engine **engine)
{
    if (!engine)
        return tn_fail(TN_ERROR_ARGUMENT, "the place for the engine is NULL");
    *engine = NULL;
    uint32_t seed; /* 32 bits, so that it is short enough to type */
    if (getentropy(&seed, sizeof seed) != 0)
        return tn_fail_errno("cannot get a fresh seed");
    TN_TRY(TN_ALLOC(*engine, 1));
    **engine = defaults;
    (*engine)->handle.class = &engine_class;
    (*engine)->options.seed = seed;
    TAILQ_INIT(&(*engine)->queue);
    return TN_OK;
}

/* Leaves only the settings. */
static void close_engine(tn_engine *engine)
{
    tn_generator_free(TN_TAKE(engine->generator));
    tn_encoder_free(TN_TAKE(engine->encoder));
    tn_chat_template_free(TN_TAKE(engine->template));
}

void tn_engine_free(tn_engine *engine)
{
    if (!engine)
        return;
    while (engine->unfinished > 0)
        tn_request_cancel(TAILQ_FIRST(&engine->queue));
    close_engine(engine);
    tn_buffer_release(&engine->stop_texts);
    tn_constraint_settings_release(&engine->constraint);
    tn_chat_choice_release(&engine->choice);
    tn_handle_release(&engine->handle);
    free(engine);
}

/* The cache's rows, sources' included, are numbered in 31 bits. */
static size_t most_slots(const tn_lm *lm)
{
    return tn_min(INT32_MAX / (2 * tn_round_up(lm->context, TN_PAGE_ROWS)), TN_BEAM_LIMIT);
}

/* A GPU takes little longer over a step of many sequences than of few, so by default it gets as
 * many as it has memory for. The default is not lowered: admission keeps the cache in bounds. */
static tn_status choose_parallel(const tn_engine *engine, const tn_lm *lm, size_t *parallel)
{
    size_t width = tn_slots_needed(&engine->options), fitting = 0;
    if (!lm->model->device->is_host && !tn_was_set(&engine->handle, "parallel"))
        TN_TRY(tn_generator_fitting_slots(lm->model, lm->context, &fitting));
    size_t wanted = tn_max(engine->parallel, fitting / width);
    *parallel = tn_max(1, tn_min(wanted, most_slots(lm) / width));
    return TN_OK;
}

tn_status tn_engine_open(tn_engine *engine, tn_lm *lm)
{
    TN_TRY(tn_expect_unopened(engine));
    TN_TRY(tn_expect_open(lm));
    close_engine(engine); /* whatever a failed attempt left */
    size_t width = tn_slots_needed(&engine->options), parallel;
    TN_TRY(choose_parallel(engine, lm, &parallel));
    TN_TRY(tn_generator_create(lm->model, parallel * width, lm->context, &engine->generator));
    engine->generator->sampler->args.tokens = tn_vocab_size(lm->vocab);
    TN_TRY(tn_encoder_create(lm->vocab, TN_SPECIALS_ARE_TEXT, &engine->encoder));
    if (engine->skip_unknown)
        tn_encoder_skip_unknown(engine->encoder);
    engine->lm = lm;
    engine->parallel = parallel;
    engine->has_template = tn_vocab_chat_template(lm->vocab).size > 0;
    engine->handle.is_open = true;
    return TN_OK;
}
