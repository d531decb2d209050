/* Turning text, token ids or a conversation into a request in the engine's queue. */
#include "base/arguments.h"
#include "data/pair.h"
#include "generate/engine.h"
#include "tokenizer/prompt.h"

static tn_status check_submission(const tn_engine *engine, bool has_prompt, tn_request **request)
{
    if (request)
        *request = NULL;
    if (!request || !has_prompt)
        return api_refuse("the prompt or the place for the request is NULL");
    return tn_expect_open(engine);
}

/* An encoder-decoder's defaults differ: it decodes greedily, to the translation's end. */
static tn_request_options current_options(const tn_engine *engine)
{
    const tn_handle *handle = &engine->handle;
    tn_request_options options = engine->options;
    if (!engine->lm->config.has_encoder)
        return options;
    if (!tn_was_set(handle, "tokens"))
        options.tokens = engine->lm->context;
    if (!tn_was_set(handle, "temperature") && !tn_was_set(handle, "top-k") &&
        !tn_was_set(handle, "top-p") && !tn_was_set(handle, "min-p"))
        options.sampling.temperature = 0;
    return options;
}

static tn_status create_request(const tn_engine *engine, tn_request_options options,
                                tn_request **request)
{
    if (engine->lm->config.has_encoder) {
        options.tokens = tn_min(options.tokens, engine->lm->context);
        options.prefix_cache = false; /* the decoder's rows depend on the source */
    }
    if (options.beam > engine->generator->slot_count)
        return api_refuse("a `beam` of %zu must be set before the engine is opened", options.beam);
    if (options.beam && options.tokens == SIZE_MAX)
        return api_refuse("`beam` writes nothing until it ends, so `tokens` cannot be inf");
    return tn_request_create(&options, tn_buffer_span(&engine->stop_texts), request);
}

/* With no prompt there is nothing to answer. */
static void enqueue(tn_engine *engine, tn_request *request)
{
    engine->options.index++;
    if (request->prompt.count == 0 || request->options.tokens == 0) {
        tn_request_finish(request, request->prompt.count ? TN_FINISH_LENGTH : TN_FINISH_END);
        return;
    }
    request->engine = engine;
    TAILQ_INSERT_TAIL(&engine->queue, request, link);
    engine->unfinished++;
}

/* An empty source stays empty: a model that is asked to translate nothing makes something up. */
static tn_status set_source(const tn_lm *lm, tn_request *request, const tn_ids *ids)
{
    uint32_t mark;
    TN_TRY(tn_pair_mark(lm->vocab, &mark));
    request->prompt_length = ids->count + 1;
    TN_TRY(tn_ids_append(&request->prompt, ids->data, tn_min(ids->count, lm->context - 1)));
    return tn_ids_append(&request->prompt, &mark, ids->count > 0);
}

/* A beginning-of-text token is pinned: models that expect one go astray without it. */
static tn_status set_prompt(const tn_lm *lm, tn_request *request, const tn_ids *ids)
{
    uint32_t start = tn_start_token(lm->vocab);
    TN_TRY(tn_ids_append(&request->prompt, &start, tn_needs_start_token(lm->vocab, ids)));
    TN_TRY(tn_ids_append(&request->prompt, ids->data, ids->count));
    request->prompt_length = request->prompt.count;
    request->pinned = tn_vocab_special(lm->vocab, TN_BEGIN_TEXT) != TN_NO_TOKEN;
    return TN_OK;
}

static tn_status submit_ids(tn_engine *engine, const tn_request_options *options, const tn_ids *ids,
                            tn_request **result)
{
    const tn_lm *lm = engine->lm;
    TN_OWNED(tn_request) *request = NULL;
    TN_TRY(create_request(engine, *options, &request));
    TN_TRY(tn_constrain_request(engine, request));
    TN_TRY(tn_request_echo(request, lm->vocab, ids));
    TN_TRY(lm->config.has_encoder ? set_source(lm, request, ids) : set_prompt(lm, request, ids));
    enqueue(engine, request);
    *result = TN_TAKE(request);
    return TN_OK;
}

tn_status tn_submit_text(tn_engine *engine, const tn_request_options *options, tn_span text,
                         tn_request **request)
{
    TN_SCOPED(tn_ids) ids = {0};
    uint64_t skipped = tn_encoder_skipped(engine->encoder);
    TN_TRY(tn_encode(engine->encoder, text, &ids));
    TN_TRY(submit_ids(engine, options, &ids, request));
    (*request)->unknown_bytes = tn_encoder_skipped(engine->encoder) - skipped;
    return TN_OK;
}

tn_status tn_engine_submit(tn_engine *engine, const char *text, size_t size, tn_request **request)
{
    TN_TRY(check_submission(engine, text || size == 0, request));
    tn_request_options options = current_options(engine);
    return tn_submit_text(engine, &options, (tn_span){text ? text : "", size}, request);
}

tn_status tn_engine_submit_ids(tn_engine *engine, const uint32_t *ids, size_t count,
                               tn_request **request)
{
    TN_TRY(check_submission(engine, ids || count == 0, request));
    size_t vocabulary = tn_vocab_size(engine->lm->vocab);
    for (size_t i = 0; i < count; i++)
        if (ids[i] >= vocabulary)
            return api_refuse("the id %u is outside the vocabulary of %zu", ids[i], vocabulary);
    tn_request_options options = current_options(engine);
    return submit_ids(engine, &options, &(tn_ids){(uint32_t *)ids, count}, request);
}

static tn_status prepare_template(tn_engine *engine)
{
    if (engine->lm->config.has_encoder)
        return tn_fail(TN_ERROR_UNSUPPORTED, "is an encoder-decoder, which cannot chat");
    if (engine->choice.format == TN_CHAT_AUTO && !engine->has_template)
        return tn_fail(TN_ERROR_UNSUPPORTED,
                       "has no chat template; train it on conversations, or choose a `template`");
    if (engine->template)
        return TN_OK;
    return tn_chat_template_create(engine->lm->vocab, &engine->choice, &engine->template);
}

static tn_status add_message(tn_history *history, const char *role, const char *text,
                             const size_t *size)
{
    if (!role || !text)
        return api_refuse("the role or the text is NULL");
    tn_turn turn = {.content = {text, size ? *size : strlen(text)}};
    TN_TRY(tn_speaker_named(tn_span_of(role), &turn.speaker));
    return tn_history_add(history, turn);
}

/* Counts those of the last message's own text, or else of the system prompt's. */
static tn_status count_unknown_bytes(const tn_engine *engine, tn_request *request)
{
    const tn_history *history = &request->dialogue.history;
    tn_span text = history->count > 0 ? tn_history_turn(history, history->count - 1).content
                                      : tn_buffer_span(&history->system);
    TN_SCOPED(tn_ids) ids = {0};
    uint64_t skipped = tn_encoder_skipped(engine->encoder);
    TN_TRY(tn_encode(engine->encoder, text, &ids));
    request->unknown_bytes = tn_encoder_skipped(engine->encoder) - skipped;
    return TN_OK;
}

tn_status tn_engine_submit_chat(tn_engine *engine, const char *const *roles,
                                const char *const *texts, const size_t *sizes, size_t count,
                                tn_request **result)
{
    TN_TRY(check_submission(engine, (roles && texts) || count == 0, result));
    const tn_lm *lm = engine->lm;
    TN_OWNED(tn_request) *request = NULL;
    TN_TRY(create_request(engine, engine->options, &request));
    tn_dialogue *dialogue = &request->dialogue;
    TN_TRY_AT(prepare_template(engine), "%s", lm->path);
    *dialogue = (tn_dialogue){engine->encoder, lm->context, tn_start_token(lm->vocab),
                              tn_chat_template_share(engine->template), engine->template->format};
    TN_TRY(tn_constrain_request(engine, request));
    for (size_t i = 0; i < count; i++)
        TN_TRY_AT(add_message(&dialogue->history, roles[i], texts[i], sizes ? &sizes[i] : NULL),
                  "message %zu", i + 1);
    const char *system = engine->options.system;
    if (system && !dialogue->history.system.data)
        TN_TRY(tn_buffer_append(&dialogue->history.system, system, strlen(system)));
    if (engine->skip_unknown)
        TN_TRY(count_unknown_bytes(engine, request));

    TN_TRY(tn_dialogue_encode(dialogue, &request->prompt));
    request->pinned = dialogue->head_length;
    request->prompt_length = dialogue->least_length;
    TN_TRY(tn_request_echo(request, lm->vocab, &request->prompt));
    enqueue(engine, request);
    *result = TN_TAKE(request);
    return TN_OK;
}
