/* tn_lm_load and tn_lm_generate: one request at a time, on an engine that the model keeps. */
#include "base/arguments.h"
#include "base/host.h"
#include "base/memory.h"
#include "generate/engine.h"

struct tn_lm_generation {
    tn_engine *engine;
    bool reached_end;
};

static void free_generation(struct tn_lm_generation *generation)
{
    tn_engine_free(generation->engine);
    free(generation);
}

static tn_status open_engine(tn_lm *lm)
{
    TN_OWNED(tn_engine) *engine = NULL;
    TN_TRY(tn_engine_create(&engine));
    TN_TRY(tn_set(engine, "parallel", "1"));
    TN_TRY_AT(tn_engine_open(engine, lm), "a context of %zu", lm->context);
    TN_TRY(TN_ALLOC(lm->generation, 1));
    lm->generation->engine = TN_TAKE(engine);
    lm->free_generation = free_generation;
    return TN_OK;
}

static tn_status load(const char *path, const tn_lm_options *given, tn_lm **result)
{
    tn_lm_options options = TN_LM_OPTIONS_INIT;
    if (!path || !result)
        return api_refuse("the path or the place for the model is NULL");
    TN_TRY(API_READ_OPTIONS(options, given, context));
    TN_TRY(api_check_range("threads", (double)options.threads, 0, TN_THREAD_LIMIT));

    TN_OWNED(tn_lm) *lm = NULL;
    TN_TRY(tn_lm_create(&lm));
    TN_TRY(tn_set(lm, "device", options.device ? options.device : "auto"));
    lm->request.threads = options.threads;
    TN_TRY(tn_lm_open(lm, path));
    TN_TRY(api_check_range("the context", (double)options.context, 0, (double)lm->context));
    lm->context = options.context ? options.context : lm->context;
    TN_TRY(open_engine(lm));
    *result = TN_TAKE(lm);
    return TN_OK;
}

tn_status tn_lm_load(const char *path, const tn_lm_options *options, tn_lm **lm)
{
    if (lm)
        *lm = NULL;
    TN_TRY_AT(load(path, options, lm), "%s", __func__);
    return TN_OK;
}

/* By default a translation is greedy, unless an option that narrows a draw asks for one. */
static tn_status read_options(const tn_lm *lm, const tn_lm_generate_options *given,
                              tn_request_options *result)
{
    tn_lm_generate_options options = TN_LM_GENERATE_OPTIONS_INIT;
    TN_TRY(API_READ_OPTIONS(options, given, seed));
    bool asks_to_draw = options.top_k > 0 || options.top_p < 1 || options.min_p > 0;
    if (options.temperature == -1)
        options.temperature = lm->config.has_encoder && !asks_to_draw ? 0 : TN_DEFAULT_TEMPERATURE;
    TN_TRY(api_check_range("the temperature", options.temperature, 0, 1000));
    TN_TRY(api_check_range("top_p", options.top_p, 0, 1));
    TN_TRY(api_check_range("min_p", options.min_p, 0, 1));
    TN_TRY(api_check_range("repeat_penalty", options.repeat_penalty, 0.01, 100));
    tn_sampling sampling = {options.repeat_penalty, options.temperature, options.top_k,
                            options.top_p, options.min_p};
    *result = (tn_request_options){sampling, options.seed, .tokens = options.tokens};
    return TN_OK;
}

static tn_status generate(tn_lm *lm, tn_span prompt, const tn_lm_generate_options *given,
                          tn_lm_writer *writer, void *state)
{
    if (!lm || !prompt.data || !writer)
        return api_refuse("the model, the prompt or the writer is NULL");
    TN_TRY(tn_expect_open(lm));
    tn_request_options options;
    TN_TRY(read_options(lm, given, &options));
    if (!lm->generation)
        TN_TRY(open_engine(lm));

    TN_OWNED(tn_request) *request = NULL;
    TN_TRY(tn_submit_text(lm->generation->engine, &options, prompt, &request));
    if (lm->config.has_encoder && request->prompt_length > lm->context)
        return tn_fail(TN_ERROR_DATA, "the source has %zu tokens, and the context holds %zu",
                       request->prompt_length - 1, lm->context - 1);
    while (!request->is_finished) {
        tn_span text;
        TN_TRY(tn_engine_step(lm->generation->engine));
        TN_TRY(tn_request_read(request, &text.data, &text.size, NULL, NULL, NULL));
        if (text.size > 0 && writer(state, text.data, text.size) != 0)
            return TN_OK;
    }
    lm->generation->reached_end = request->finish_reason == TN_FINISH_END;
    return TN_OK;
}

tn_status tn_lm_generate(tn_lm *lm, const char *prompt, size_t size,
                         const tn_lm_generate_options *options, tn_lm_writer *writer, void *state)
{
    if (lm && lm->generation)
        lm->generation->reached_end = false;
    TN_TRY_AT(generate(lm, (tn_span){prompt, size}, options, writer, state), "%s", __func__);
    return TN_OK;
}

int tn_lm_reached_end(const tn_lm *lm)
{
    return lm && lm->generation && lm->generation->reached_end;
}
