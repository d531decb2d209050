/* Setting up a conversation, and checking what goes into it. */
#include "chat/session.h"

#include "common/escape.h"
#include "common/tool.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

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

static tn_status create_search(session *talk)
{
    const chat_settings *settings = talk->settings;
    tn_beam_options options = {settings->beam, settings->length_penalty, settings->tokens,
                               .stops = settings->stops.texts, settings->stops.count};
    return tn_beam_create(talk->dialogue.generator, 1, talk->loaded->vocab, &options, &talk->beam);
}

tn_status open_session(session *talk, const chat_settings *settings, const loaded_model *loaded)
{
    bool is_watched = isatty(STDIN_FILENO) || isatty(STDOUT_FILENO);
    *talk = (session){settings, loaded,
                      .escapes = ESCAPE_UNPRINTABLE | (is_watched ? 0 : ESCAPE_SEPARATORS)};
    tn_chat_style style;
    TN_TRY(settle_style(loaded, settings->template.format, &style));
    TN_TRY_AT(tn_dialogue_open(&talk->dialogue, loaded->model, loaded->vocab, &style,
                               settings->context, settings->beam),
              "a --context of %zu", settings->context);
    TN_TRY(tn_sampler_create(&settings->sampling, tn_vocab_size(loaded->vocab), &talk->sampler));
    if (settings->beam)
        TN_TRY(create_search(talk));
    TN_SCOPED(tn_history) empty = {0};
    return adopt_history(talk, &empty);
}

void session_release(session *talk)
{
    tn_beam_free(talk->beam);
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
