/* Making and writing replies. */
#include "chat/session.h"

#include "base/file.h"
#include "base/host.h"
#include "base/random.h"
#include "chat/terminal.h"
#include "common/escape.h"
#include "common/tool.h"
#include "infer/prompt.h"
#include "infer/reply.h"

#include <stdlib.h>
#include <unistd.h>

/* A reply that is being made. */
typedef struct draft {
    tn_reply filter;
    tn_buffer text; /* what has been written */
    uint64_t key;   /* of its random numbers */
    size_t token_count;
    bool has_ended;
} draft;

static void draft_release(draft *reply)
{
    tn_reply_release(&reply->filter);
    tn_buffer_release(&reply->text);
}

static tn_status settle_style(const loaded_model *loaded, tn_chat_format format,
                              tn_chat_style *style)
{
    static const char *const descriptions[] = {
        [TN_CHAT_CHATML] = "ChatML",
        [TN_CHAT_TRANSCRIPT] = "a transcript (User: ..., Assistant: ...)",
        [TN_CHAT_NONE] = "plain continuation: the model goes on from what you type",
    };
    bool is_base = format == TN_CHAT_AUTO && tn_vocab_chat_template(loaded->vocab).size == 0;
    tn_status status = choose_style(loaded, is_base ? TN_CHAT_NONE : format, style);
    if (status != TN_OK && format == TN_CHAT_AUTO) {
        warn("%s; --template chooses another", tn_error_message());
        status = choose_style(loaded, TN_CHAT_NONE, style);
    }
    TN_TRY(status);
    note("%susing %s", is_base ? "the model has no chat template; " : "",
         descriptions[style->format]);
    return TN_OK;
}

tn_status open_session(session *talk, const chat_settings *settings, const loaded_model *loaded)
{
    bool is_watched = isatty(STDIN_FILENO) || isatty(STDOUT_FILENO);
    *talk = (session){settings, loaded,
                      .escapes = ESCAPE_UNPRINTABLE | (is_watched ? 0 : ESCAPE_SEPARATORS)};
    tn_chat_style style;
    TN_TRY(settle_style(loaded, settings->template.format, &style));
    TN_TRY_AT(
        tn_dialogue_open(&talk->dialogue, loaded->model, loaded->vocab, &style, settings->context),
        "a --context of %zu", settings->context);
    TN_TRY(tn_sampler_create(&settings->sampling, tn_vocab_size(loaded->vocab), &talk->sampler));
    TN_SCOPED(tn_history) empty = {0};
    return adopt_history(talk, &empty);
}

void session_release(session *talk)
{
    tn_dialogue_release(&talk->dialogue);
    tn_sampler_free(talk->sampler);
    free(talk->own_file);
}

static tn_status warn_of_unknown(const session *talk, tn_span text, const char *name)
{
    tn_encoder *encoder = talk->dialogue.encoder;
    uint64_t before = tn_encoder_skipped(encoder);
    TN_SCOPED(tn_ids) ids = {0};
    TN_TRY(tn_encode(encoder, text, &ids));
    if (tn_encoder_skipped(encoder) > before)
        warn("bytes of the %s left out because the vocabulary has no token for them: %" PRIu64,
             name, tn_encoder_skipped(encoder) - before);
    return TN_OK;
}

tn_status adopt_history(session *talk, tn_history *history)
{
    const char *system = talk->settings->template.system;
    if (system && !history->system.data)
        TN_TRY(tn_buffer_append(&history->system, system, strlen(system)));
    TN_TRY(warn_of_unknown(talk, tn_buffer_span(&history->system), "system prompt"));
    return tn_dialogue_swap_history(&talk->dialogue, history);
}

tn_status check_message(const session *talk, tn_span message, bool *skip)
{
    length_check length = {talk->settings->too_long, talk->settings->context};
    size_t tokens;
    TN_TRY(warn_of_unknown(talk, message, "message"));
    TN_TRY(tn_dialogue_measure(&talk->dialogue, message, &tokens));
    TN_TRY(check_length(&length, tokens, skip));
    warn_of_lengths(&length, "message");
    return TN_OK;
}

/* Past stdio, whose buffer would cut characters in two. */
static tn_status show(const session *talk, draft *reply, tn_span text)
{
    TN_SCOPED(tn_buffer) shown = {0};
    TN_TRY(tn_buffer_append(&reply->text, text.data, text.size));
    TN_TRY(append_escaped(&shown, text, talk->escapes));
    return tn_write_fully(STDOUT_FILENO, "stdout", shown.data, shown.size);
}

static tn_status choose_token(session *talk, draft *reply)
{
    const tn_vocab *vocab = talk->loaded->vocab;
    const tn_slot *slot = talk->dialogue.slot;
    uint32_t id;
    tn_draw draw = {slot->logits, slot->tokens, slot->count,
                    tn_random_uniform(reply->key, reply->token_count)};
    TN_TRY_AT(tn_sample(talk->sampler, &draw, &id), "%s", talk->loaded->path);
    talk->totals.stepped_tokens += reply->token_count > 0;
    reply->has_ended = tn_is_end_token(vocab, id);
    if (reply->has_ended)
        return TN_OK;

    tn_span piece = tn_vocab_piece(vocab, id), ready;
    if (reply->token_count++ == 0)
        piece = tn_chat_first_piece(&talk->dialogue.style, piece);
    talk->totals.new_tokens++;
    TN_TRY(tn_reply_add(&reply->filter, piece, &ready));
    TN_TRY(show(talk, reply, ready));
    reply->has_ended = reply->filter.has_stopped;
    return tn_dialogue_add_token(&talk->dialogue, id);
}

static tn_status advance(session *talk, draft *reply)
{
    bool takes_prompt = reply->token_count == 0;
    double started = tn_seconds();
    size_t computed;
    TN_TRY(tn_dialogue_compute(&talk->dialogue, &computed));
    if (!tn_dialogue_is_waiting(&talk->dialogue))
        TN_TRY(choose_token(talk, reply));
    talk->totals.prompt_tokens += takes_prompt ? computed : 0;
    *(takes_prompt ? &talk->totals.prompt_seconds : &talk->totals.step_seconds) +=
        tn_seconds() - started;
    return TN_OK;
}

tn_status answer(session *talk, tn_span message)
{
    const chat_settings *settings = talk->settings;
    tn_dialogue *dialogue = &talk->dialogue;
    size_t first = dialogue->first;
    TN_TRY(tn_dialogue_ask(dialogue, message));

    uint64_t key = tn_random(tn_random(settings->seed, TN_RANDOM_SAMPLING), talk->replies++);
    TN_SCOPED(draft) reply = {{settings->stops.texts, settings->stops.count}, .key = key};
    while (!reply.has_ended && reply.token_count < settings->tokens && !was_interrupted())
        TN_TRY(advance(talk, &reply));
    TN_TRY(show(talk, &reply, tn_reply_rest(&reply.filter)));
    TN_TRY(tn_write_fully(STDOUT_FILENO, "stdout", "\n", 1));

    if (dialogue->style.format != TN_CHAT_NONE) {
        if (!reply.has_ended && reply.token_count == settings->tokens)
            note("the reply was cut at %zu tokens; -n allows more", settings->tokens);
        if (dialogue->first > first)
            note("the context is full, so the oldest turns were dropped");
    }
    return tn_history_add(&dialogue->history, (tn_turn){TN_ASSISTANT, tn_buffer_span(&reply.text)});
}
