/* Reading prompts. */
#include "sample/prompts.h"

#include "common/lines.h"
#include "common/tool.h"
#include "generate/dialogue.h"
#include "tokenizer/prompt.h"

#include <inttypes.h>

enum {
    PROMPT_LIMIT = TN_LINE_LIMIT /* bytes of text, or tokens of a stream */
};

bool has_many_prompts(const sample_settings *settings)
{
    return (settings->lines || settings->stream) && !settings->prompt;
}

bool lacks_start(const prompt_source *source, const tn_ids *ids)
{
    return source->settings->chat ? ids->count == 0 : tn_needs_start_token(source->vocab, ids);
}

static tn_status prepare_template(prompt_source *source, const loaded_model *loaded)
{
    const template_request *request = &source->settings->template;
    TN_TRY(choose_style(loaded, request->format, &source->style));
    TN_TRY(tn_chat_encode_head(&source->style, source->encoder, system_prompt(request),
                               &source->head));
    return tn_check_system_prompt(source->head.count, source->settings->context);
}

tn_status open_prompts(prompt_source *source, const sample_settings *settings,
                       const loaded_model *loaded)
{
    *source = (prompt_source){settings, loaded->vocab,
                              .lengths = {settings->too_long, settings->context}};
    TN_TRY(tn_encoder_create(loaded->vocab, TN_SPECIALS_ARE_TEXT, &source->encoder));
    if (settings->chat)
        TN_TRY(prepare_template(source, loaded));
    if (settings->prompt)
        return TN_OK;

    TN_TRY(tn_input_open("-", TN_INPUT_TEXT, &source->input));
    if (settings->stream) {
        TN_TRY(tn_stream_reader_create(source->input, &source->stream));
        if (tn_stream_content(source->stream) == TN_CONTENT_PAIRS)
            return tn_fail(TN_ERROR_DATA, "stdin: holds pairs, which are not prompts");
        return check_tokenizer(loaded, tn_stream_vocab(source->stream), "stdin");
    }
    return refuse_token_stream(source->input, "a token stream, not text; use --stream");
}

void prompt_source_release(prompt_source *source)
{
    tn_stream_reader_free(source->stream);
    tn_input_free(source->input);
    tn_encoder_free(source->encoder);
    tn_ids_release(&source->head);
}

static tn_status read_document(prompt_source *source, tn_ids *ids)
{
    tn_run run = {0};
    while (!run.ends_document) {
        TN_TRY(tn_stream_read(source->stream, &run, &source->has_ended));
        if (source->has_ended)
            break;
        if (ids->count + run.count > PROMPT_LIMIT)
            return tn_fail(TN_ERROR_DATA, "stdin: a prompt is past the limit of %d tokens",
                           PROMPT_LIMIT);
        TN_TRY(tn_ids_append(ids, run.ids, run.count));
    }
    return TN_OK;
}

/* A message is its lines, whatever ends them, with newlines between. */
static tn_status read_message(tn_input *input, tn_buffer *message)
{
    for (;;) {
        tn_span line;
        TN_TRY(tn_input_line(input, &line));
        if (!line.data)
            return TN_OK;
        if (tn_input_offset(input) > PROMPT_LIMIT)
            return tn_fail(TN_ERROR_DATA, "stdin: larger than the limit of %d bytes", PROMPT_LIMIT);
        TN_TRY(tn_buffer_append(message, "\n", tn_input_line_number(input) > 1));
        TN_TRY(tn_buffer_append(message, line.data, line.size));
    }
}

/* `space` holds the text if nothing else does. */
static tn_status read_text(prompt_source *source, tn_buffer *space, tn_span *text)
{
    if (has_many_prompts(source->settings)) {
        TN_TRY(read_record_line(source->input, text));
        source->has_ended = !text->data;
    } else if (source->settings->prompt) {
        *text = tn_span_of(source->settings->prompt);
    } else {
        TN_TRY(source->settings->chat ? read_message(source->input, space)
                                      : tn_input_rest(source->input, PROMPT_LIMIT, space));
        *text = tn_buffer_span(space);
    }
    return TN_OK;
}

static tn_status encode_message(prompt_source *source, tn_span text, tn_ids *ids)
{
    TN_TRY(tn_ids_append(ids, source->head.data, source->head.count));
    TN_TRY(tn_chat_encode_turn(&source->style, source->encoder, (tn_turn){TN_USER, text}, ids));
    return tn_chat_open_reply(&source->style, source->encoder, ids);
}

static tn_status encode_and_check(prompt_source *source, tn_span text, tn_ids *ids, bool *skip)
{
    *skip = source->settings->chat && source->settings->lines && tn_span_is_blank(text);
    if (*skip)
        return TN_OK;
    if (source->settings->chat)
        TN_TRY(encode_message(source, text, ids));
    else if (!source->stream)
        TN_TRY(tn_encode(source->encoder, text, ids));
    bool translates = source->settings->translates;
    bool is_marked = translates || lacks_start(source, ids);
    TN_TRY(check_length(&source->lengths, ids->count + is_marked, skip));
    *skip = *skip || (translates && ids->count == 0);
    return TN_OK;
}

tn_status read_prompt(prompt_source *source, tn_ids *ids, prompt_kind *kind)
{
    TN_SCOPED(tn_buffer) space = {0};
    tn_span text = {0};
    *kind = PROMPT_NONE;
    TN_TRY(source->stream ? read_document(source, ids) : read_text(source, &space, &text));
    if (source->has_ended)
        return TN_OK;

    bool skip;
    source->count++;
    source->has_ended = !has_many_prompts(source->settings);
    if (source->has_ended)
        TN_TRY_AT(encode_and_check(source, text, ids, &skip), "the prompt");
    else
        TN_TRY_AT(encode_and_check(source, text, ids, &skip), "stdin:%s%" PRIu64,
                  source->stream ? " document " : "", source->count);
    *kind = skip ? PROMPT_SKIPPED : PROMPT_READY;
    return TN_OK;
}
