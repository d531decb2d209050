/* Chat formats. Templates are not run: one is followed only if its source has a known form. */
#include "chat/chat.h"

#include "tokenizer/blob.h"

const char *const tn_chat_format_names[] = {"auto", "chatml", "transcript", "none", NULL};

tn_status tn_speaker_named(tn_span role, tn_speaker *speaker)
{
    for (*speaker = 0; *speaker < TN_SPEAKERS; ++*speaker)
        if (tn_span_equal(role, tn_span_of(tn_speaker_name(*speaker))))
            return TN_OK;
    return tn_fail(TN_ERROR_ARGUMENT, "the role '%.40s' is not system, user, assistant or tool",
                   role.data);
}

/* Consumes the start of the source if it has this form. A space in the form is optional, and a
 * newline may be written \n. */
static bool skip_form(tn_span *source, const char *form)
{
    tn_span rest = *source;
    for (; *form; form++)
        if (!tn_span_skip(&rest, (tn_span){form, 1}) && *form != ' ' &&
            !(*form == '\n' && tn_span_skip(&rest, tn_span_of("\\n"))))
            return false;
    *source = rest;
    return true;
}

static bool skip_default_system(tn_span *source, tn_span *system)
{
    if (!skip_form(source, "{% if loop.first and messages[0]['role'] != 'system' %}"
                           "{{ '<|im_start|>system\n"))
        return true;
    *system = (tn_span){source->data, 0};
    while (system->size < source->size && !strchr("<'\\", source->data[system->size]))
        system->size++;
    return tn_span_skip(source, *system) && skip_form(source, "<|im_end|>\n' }}{% endif %}");
}

/* Jinja drops a last newline. */
static bool has_ended(tn_span source)
{
    return source.size == 0 || tn_span_equal(source, tn_span_of("\n"));
}

static bool is_transcript(tn_span source)
{
    return tn_span_skip(&source, tn_span_of(TN_TRANSCRIPT_TEMPLATE)) && has_ended(source);
}

static bool is_chatml(tn_span source, tn_span *default_system)
{
    skip_form(&source, "{% if not add_generation_prompt is defined %}"
                       "{% set add_generation_prompt = false %}{% endif %}");
    if (!skip_form(&source, "{% for message in messages %}") ||
        !skip_default_system(&source, default_system) ||
        !skip_form(&source, "{{ '<|im_start|>' + message['role'] + '\n' + message['content'] + "
                            "'<|im_end|>' + '\n' }}{% endfor %}{% if add_generation_prompt %}"
                            "{{ '<|im_start|>assistant\n' }}{% endif %}"))
        return false;
    return has_ended(source);
}

static bool has_markers(const tn_vocab *vocab)
{
    return tn_vocab_special(vocab, TN_TURN_START) != TN_NO_TOKEN &&
           tn_vocab_special(vocab, TN_TURN_END) != TN_NO_TOKEN;
}

static tn_status chatml_style(const tn_vocab *vocab, tn_chat_style *style)
{
    if (!has_markers(vocab))
        return tn_fail(TN_ERROR_UNSUPPORTED, "the tokenizer lacks ChatML's special tokens, "
                                             "<|im_start|> and <|im_end|>");
    *style = (tn_chat_style){TN_CHAT_CHATML, tn_vocab_special(vocab, TN_TURN_START),
                             tn_vocab_special(vocab, TN_TURN_END), TN_NO_TOKEN};
    tn_span system = {0};
    if (is_chatml(tn_vocab_chat_template(vocab), &system))
        style->default_system = system;
    return TN_OK;
}

static tn_status transcript_style(const tn_vocab *vocab, tn_chat_style *style)
{
    uint32_t stops[TN_STOP_TOKEN_LIMIT];
    if (tn_vocab_stop_tokens(vocab, stops) == 0)
        return tn_fail(TN_ERROR_UNSUPPORTED, "the tokenizer has no special token to end a reply "
                                             "with, such as <|endoftext|> or <|im_end|>");
    *style = (tn_chat_style){TN_CHAT_TRANSCRIPT, TN_NO_TOKEN, stops[0], TN_NO_TOKEN};
    return TN_OK;
}

tn_status tn_chat_style_of(const tn_vocab *vocab, tn_chat_format format, tn_chat_style *style)
{
    tn_span source = tn_vocab_chat_template(vocab);
    if (format == TN_CHAT_AUTO) {
        if (source.size == 0 ? has_markers(vocab) : is_chatml(source, &(tn_span){0}))
            format = TN_CHAT_CHATML;
        else if (source.size == 0 || is_transcript(source))
            format = TN_CHAT_TRANSCRIPT;
    }
    switch (format) {
    case TN_CHAT_CHATML:
        return chatml_style(vocab, style);
    case TN_CHAT_TRANSCRIPT:
        return transcript_style(vocab, style);
    case TN_CHAT_NONE:
        *style = (tn_chat_style){format, TN_NO_TOKEN, TN_NO_TOKEN,
                                 tn_vocab_special(vocab, TN_BEGIN_TEXT)};
        return TN_OK;
    default:
        return tn_fail(TN_ERROR_UNSUPPORTED, "the tokenizer's chat template is not implemented, "
                                             "being neither plain ChatML nor a transcript");
    }
}

tn_status tn_chat_adopt_template(const tn_vocab *vocab, tn_vocab **adopted)
{
    tn_chat_style style;
    TN_TRY(tn_chat_style_of(vocab, TN_CHAT_AUTO, &style));
    if (tn_vocab_chat_template(vocab).size > 0)
        return TN_OK;
    tn_span old = tn_vocab_blob(vocab);
    TN_SCOPED(tn_buffer) blob = {0};
    TN_TRY(tn_buffer_append(&blob, old.data, old.size));
    bool uses_markers = style.format == TN_CHAT_CHATML;
    TN_TRY(
        tn_buffer_print(&blob, "%s", uses_markers ? TN_CHATML_TEMPLATE : TN_TRANSCRIPT_TEMPLATE));
    blob_header *header = (blob_header *)blob.data;
    header->template_bytes = blob.size - old.size;
    if (uses_markers)
        header->specials[TN_STOP] = style.turn_end;
    header->crc = blob_crc(tn_buffer_span(&blob));
    return tn_vocab_parse(tn_buffer_span(&blob), adopted);
}

static tn_status send_marker(tn_chunk_sink sink, uint32_t token, size_t given)
{
    if (token == TN_NO_TOKEN)
        return TN_OK;
    return tn_send_chunk(
        sink,
        (tn_text_chunk){.end = TN_TEXT_ENDS, .given = given, .is_token = true, .token = token});
}

static tn_status print_label(const tn_chat_style *style, tn_speaker speaker, tn_buffer *text)
{
    const char *role = tn_speaker_name(speaker);
    if (style->format == TN_CHAT_TRANSCRIPT)
        return tn_buffer_print(text, "%c%s:", role[0] - 'a' + 'A', role + 1);
    return style->format == TN_CHAT_CHATML ? tn_buffer_print(text, "%s\n", role) : TN_OK;
}

/* What lies between two markers is one text, as it is to a tokenizer given the rendered template.
 * A transcript's space belongs to the reply, whose first token usually includes it. */
tn_status tn_chat_send_turn(const tn_chat_style *style, tn_turn turn, tn_chunk_end last,
                            tn_chunk_sink sink)
{
    bool is_reply = turn.speaker == TN_ASSISTANT;
    TN_SCOPED(tn_buffer) text = {0};
    TN_TRY(print_label(style, turn.speaker, &text));
    bool is_target = is_reply && !turn.is_given;
    size_t given = is_target ? text.size : TN_ALL_GIVEN;
    TN_TRY(tn_buffer_append(&text, " ", style->format == TN_CHAT_TRANSCRIPT));
    TN_TRY(tn_buffer_append(&text, turn.content.data, turn.content.size));
    TN_TRY(send_marker(sink, style->turn_start, TN_ALL_GIVEN));

    if (style->format == TN_CHAT_CHATML || (style->format == TN_CHAT_TRANSCRIPT && is_reply)) {
        TN_TRY(tn_send_chunk(sink, (tn_text_chunk){tn_buffer_span(&text), TN_TEXT_ENDS, given}));
        TN_TRY(send_marker(sink, style->turn_end, is_target ? 0 : TN_ALL_GIVEN));
        return tn_send_chunk(sink, (tn_text_chunk){tn_span_of("\n"), last, TN_ALL_GIVEN});
    }
    bool is_continued = style->format == TN_CHAT_NONE && turn.speaker == TN_USER;
    TN_TRY(tn_buffer_append(&text, "\n", !is_continued));
    return tn_send_chunk(sink, (tn_text_chunk){tn_buffer_span(&text), last, given});
}

typedef struct id_list {
    tn_encoder *encoder;
    tn_ids *ids;
} id_list;

static tn_status append_chunk(void *context, const tn_text_chunk *chunk)
{
    const id_list *list = context;
    return chunk->is_token ? tn_ids_append(list->ids, &chunk->token, 1)
                           : tn_encode(list->encoder, chunk->text, list->ids);
}

tn_status tn_chat_encode_turn(const tn_chat_style *style, tn_encoder *encoder, tn_turn turn,
                              tn_ids *ids)
{
    id_list list = {encoder, ids};
    return tn_chat_send_turn(style, turn, TN_TEXT_ENDS, (tn_chunk_sink){append_chunk, &list});
}

tn_status tn_chat_encode_head(const tn_chat_style *style, tn_encoder *encoder, tn_span system,
                              tn_ids *ids)
{
    tn_turn turn = {TN_SYSTEM, system.data ? system : style->default_system};
    TN_TRY(tn_ids_append(ids, &style->text_start, style->text_start != TN_NO_TOKEN));
    return turn.content.data ? tn_chat_encode_turn(style, encoder, turn, ids) : TN_OK;
}

tn_status tn_chat_open_reply(const tn_chat_style *style, tn_encoder *encoder, tn_ids *ids)
{
    TN_SCOPED(tn_buffer) label = {0};
    TN_TRY(print_label(style, TN_ASSISTANT, &label));
    TN_TRY(tn_ids_append(ids, &style->turn_start, style->turn_start != TN_NO_TOKEN));
    return tn_encode(encoder, tn_buffer_span(&label), ids);
}

tn_span tn_chat_first_piece(const tn_chat_style *style, tn_span piece)
{
    if (style->format == TN_CHAT_TRANSCRIPT)
        tn_span_skip(&piece, tn_span_of(" "));
    return piece;
}
