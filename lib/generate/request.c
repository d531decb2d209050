/* The public request handle: its properties, its output, and how it finishes. */
#include "base/memory.h"
#include "generate/engine.h"
#include "tokenizer/prompt.h"

#include <math.h>
#include <stdio.h>

static const char *const finish_names[] = {"none",      "end",   "stop", "length",
                                           "cancelled", "error", NULL};

static const tn_setting settings[] = {
    {TN_FLAG_FIELD("finished", tn_request, is_finished), TN_READ_ONLY},
    {TN_CHOICE_FIELD("finish-reason", tn_request, finish_reason, finish_names), TN_READ_ONLY},
    {TN_FLAG_FIELD("complete", tn_request, is_complete), TN_READ_ONLY},
    {TN_REAL_FIELD("logprob", tn_request, logprob, 0, 0), TN_READ_ONLY},
    {TN_FLAG_FIELD("paused", tn_request, is_paused), TN_ANY_TIME},
    {TN_COUNT_FIELD("prompt-length", tn_request, prompt_length, 0, 0), TN_READ_ONLY},
    {TN_COUNT_FIELD("unknown-bytes", tn_request, unknown_bytes, 0, 0), TN_READ_ONLY},
    {TN_COUNT_FIELD("dropped-messages", tn_request, dialogue.dropped, 0, 0), TN_READ_ONLY},
    {TN_COUNT_FIELD("tokens", tn_request, options.tokens, 0, 0), TN_READ_ONLY},
    {TN_CHOICE_FIELD("template", tn_request, dialogue.format, tn_chat_format_names), TN_READ_ONLY},
};

static bool has_value(const void *request, const tn_setting *setting)
{
    return setting->field.offset != offsetof(tn_request, logprob) ||
           ((const tn_request *)request)->options.logprobs;
}

static const tn_class request_class = {"request", settings, TN_COUNT(settings),
                                       .has_value = has_value};

tn_status tn_request_create(const tn_request_options *options, tn_span stop_texts,
                            tn_request **result)
{
    TN_OWNED(tn_request) *request = NULL;
    TN_TRY(TN_ALLOC(request, 1));
    request->handle = (tn_handle){&request_class, .is_open = true};
    request->options = *options;
    TN_TRY(tn_buffer_append(&request->stop_texts, stop_texts.data, stop_texts.size));
    TN_TRY(TN_ALLOC(request->stops, options->stop_count));
    for (size_t i = 0, at = 0; i < options->stop_count; at += request->stops[i++].size + 1)
        request->stops[i] = tn_span_of(request->stop_texts.data + at);
    request->reply = (tn_reply){request->stops, options->stop_count};
    *result = TN_TAKE(request);
    return TN_OK;
}

static void drop_constraint(tn_request *request)
{
    tn_choice_search_free(TN_TAKE(request->search));
    tn_guide_free(TN_TAKE(request->guide));
    request->choices = NULL;
}

void tn_request_free(tn_request *request)
{
    if (!request)
        return;
    if (request->engine)
        tn_engine_remove(request);
    drop_constraint(request);
    tn_buffer_release(&request->stop_texts);
    free(request->stops);
    tn_ids_release(&request->prompt);
    tn_dialogue_release(&request->dialogue);
    tn_reply_release(&request->reply);
    tn_buffer_release(&request->text);
    tn_buffer_release(&request->logprobs);
    tn_ids_release(&request->ids);
    tn_handle_release(&request->handle);
    free(request);
}

static void mark_finished(tn_request *request, tn_finish_reason reason)
{
    if (request->engine)
        tn_engine_remove(request);
    request->is_complete = request->guide && request->is_decoding && reason == TN_FINISH_END;
    drop_constraint(request);
    request->is_finished = true;
    request->finish_reason = reason;
}

void tn_request_fail(tn_request *request, tn_status status)
{
    if (request->is_finished)
        return;
    request->status = status;
    snprintf(request->error, sizeof request->error, "%s", tn_error_message());
    mark_finished(request, TN_FINISH_ERROR);
}

void tn_request_finish(tn_request *request, tn_finish_reason reason)
{
    if (request->is_finished)
        return;
    tn_span rest = tn_reply_rest(&request->reply);
    tn_status status = rest.size ? tn_buffer_append(&request->text, rest.data, rest.size) : TN_OK;
    if (status == TN_OK)
        mark_finished(request, reason);
    else
        tn_request_fail(request, status);
}

void tn_request_cancel(tn_request *request)
{
    if (request)
        tn_request_finish(request, TN_FINISH_CANCELLED);
}

static tn_status add_output(tn_request *request, uint32_t id, double logprob, tn_span text)
{
    if (request->options.logprobs)
        TN_TRY(tn_buffer_append(&request->logprobs, &logprob, sizeof logprob));
    TN_TRY(tn_ids_append(&request->ids, &id, 1));
    return tn_buffer_append(&request->text, text.data, text.size);
}

tn_status tn_request_echo(tn_request *request, const tn_vocab *vocab, const tn_ids *ids)
{
    for (size_t i = 0; request->options.echo && i < ids->count; i++)
        TN_TRY(add_output(request, ids->data[i], NAN, tn_vocab_piece(vocab, ids->data[i])));
    return TN_OK;
}

tn_status tn_request_add(tn_request *request, uint32_t id, double logprob)
{
    const tn_vocab *vocab = request->engine->lm->vocab;
    const tn_chat_template *template = request->dialogue.template;
    bool is_end = tn_is_end_token(vocab, id) || (template && id == template->turn_end);
    request->logprob += logprob;
    if (!request->options.ignore_eot && is_end) {
        tn_request_finish(request, TN_FINISH_END);
        return TN_OK;
    }
    tn_span piece = tn_vocab_piece(vocab, id), own = piece, ready;
    if (request->generated++ == 0 && template && template->spaces_reply)
        tn_span_skip(&own, tn_span_of(" "));
    if (request->guide)
        TN_TRY(tn_guide_add(request->guide, own));
    request->engine->generated_tokens++;
    TN_TRY(tn_reply_add(&request->reply, request->options.echo ? piece : own, &ready));
    TN_TRY(add_output(request, id, logprob, ready));

    /* Where only an end token can follow, the step for it is needed only for its log-probability.
     */
    bool is_at_limit = request->generated == request->options.tokens;
    if (request->guide && request->guide->is_final && (is_at_limit || !request->options.logprobs))
        tn_request_finish(request, TN_FINISH_END);
    else if (request->reply.has_stopped || is_at_limit)
        tn_request_finish(request, request->reply.has_stopped ? TN_FINISH_STOP : TN_FINISH_LENGTH);
    return TN_OK;
}

tn_status tn_request_add_hypothesis(tn_request *request, const tn_hypothesis *result)
{
    for (size_t i = 0; i < result->count && !request->is_finished; i++)
        TN_TRY(tn_request_add(request, result->tokens[i].id, result->tokens[i].logprob));
    return TN_OK;
}

tn_status tn_request_read(tn_request *request, const char **text, size_t *size,
                          const uint32_t **ids, const double **logprobs, size_t *count)
{
    TN_TRY(tn_expect_open(request));
    if (text)
        *text = request->text.size > 0 ? request->text.data : "";
    if (size)
        *size = request->text.size;
    if (ids)
        *ids = request->ids.data;
    if (logprobs)
        *logprobs = (const void *)request->logprobs.data;
    if (count)
        *count = request->ids.count;
    request->text.size = request->ids.count = request->logprobs.size = 0;
    return request->status == TN_OK ? TN_OK : tn_fail(request->status, "%s", request->error);
}
