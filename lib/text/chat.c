/* ChatML. Templates are not run: one is followed only if its source is a known form of ChatML. */
#include "text/chat.h"

#include "text/blob.h"

const char *tn_speaker_name(tn_speaker speaker)
{
    static const char *const names[TN_SPEAKERS] = {"system", "user", "assistant", "tool"};
    return names[speaker];
}

static bool skip(tn_span *source, tn_span prefix)
{
    if (!tn_span_starts_with(*source, prefix))
        return false;
    *source = (tn_span){source->data + prefix.size, source->size - prefix.size};
    return true;
}

/* Consumes the start of the source if it has this form. A space in the form is optional, and a
 * newline may be written \n. */
static bool skip_form(tn_span *source, const char *form)
{
    tn_span rest = *source;
    for (; *form; form++)
        if (!skip(&rest, (tn_span){form, 1}) && *form != ' ' &&
            !(*form == '\n' && skip(&rest, tn_span_of("\\n"))))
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
    return skip(source, *system) && skip_form(source, "<|im_end|>\n' }}{% endif %}");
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
    skip(&source, tn_span_of("\n")); /* Jinja drops it */
    return source.size == 0;
}

tn_status tn_chat_style_of(const tn_vocab *vocab, tn_chat_style *style)
{
    *style = (tn_chat_style){tn_vocab_special(vocab, TN_TURN_START),
                             tn_vocab_special(vocab, TN_TURN_END)};
    tn_span source = tn_vocab_chat_template(vocab);
    if (source.size > 0 && !is_chatml(source, &style->default_system))
        return tn_fail(TN_ERROR_UNSUPPORTED, "the tokenizer's chat template is not implemented: "
                                             "only plain ChatML, with a default system prompt, is");
    if (style->turn_start == TN_NO_TOKEN || style->turn_end == TN_NO_TOKEN)
        return tn_fail(TN_ERROR_UNSUPPORTED, "the tokenizer lacks ChatML's special tokens, "
                                             "<|im_start|> and <|im_end|>");
    return TN_OK;
}

tn_status tn_chat_adopt_template(tn_vocab **vocab)
{
    tn_chat_style style;
    TN_TRY(tn_chat_style_of(*vocab, &style));
    if (tn_vocab_chat_template(*vocab).size > 0)
        return TN_OK;
    tn_span old = tn_vocab_blob(*vocab);
    TN_SCOPED(tn_buffer) blob = {0};
    TN_TRY(tn_buffer_append(&blob, old.data, old.size));
    TN_TRY(tn_buffer_print(&blob, "%s", TN_CHATML_TEMPLATE));
    blob_header *header = (blob_header *)blob.data;
    header->template_bytes = blob.size - old.size;
    header->jobs[TN_STOP] = style.turn_end;
    header->crc = blob_crc(tn_buffer_span(&blob));
    tn_vocab_free(TN_TAKE(*vocab));
    return tn_vocab_parse(tn_buffer_span(&blob), vocab);
}

static tn_text_part marker(uint32_t token, size_t given)
{
    return (tn_text_part){.end = TN_TEXT_ENDS, .given = given, .is_token = true, .token = token};
}

/* The role and the content are one text, as they are to a tokenizer given the rendered template. */
static tn_status send_opening(const tn_chat_style *style, tn_turn turn, tn_part_sink sink)
{
    const char *role = tn_speaker_name(turn.speaker);
    TN_SCOPED(tn_buffer) text = {0};
    TN_TRY(tn_buffer_append(&text, role, strlen(role)));
    TN_TRY(tn_buffer_append(&text, "\n", 1));
    size_t given = turn.speaker == TN_ASSISTANT ? text.size : TN_ALL_GIVEN;
    TN_TRY(tn_buffer_append(&text, turn.content.data, turn.content.size));
    TN_TRY(tn_send_part(sink, marker(style->turn_start, TN_ALL_GIVEN)));
    return tn_send_part(sink, (tn_text_part){tn_buffer_span(&text), TN_TEXT_ENDS, given});
}

static tn_status send_closing(const tn_chat_style *style, tn_speaker speaker, tn_part_end last,
                              tn_part_sink sink)
{
    TN_TRY(tn_send_part(sink, marker(style->turn_end, speaker == TN_ASSISTANT ? 0 : TN_ALL_GIVEN)));
    return tn_send_part(sink, (tn_text_part){tn_span_of("\n"), last, TN_ALL_GIVEN});
}

tn_status tn_chat_send_turn(const tn_chat_style *style, tn_turn turn, tn_part_end last,
                            tn_part_sink sink)
{
    TN_TRY(send_opening(style, turn, sink));
    return send_closing(style, turn.speaker, last, sink);
}

typedef struct id_list {
    tn_encoder *encoder;
    tn_ids *ids;
} id_list;

static tn_status append_part(void *context, const tn_text_part *part)
{
    const id_list *list = context;
    return part->is_token ? tn_ids_append(list->ids, &part->token, 1)
                          : tn_encode(list->encoder, part->text, list->ids);
}

tn_status tn_chat_encode_turn(const tn_chat_style *style, tn_encoder *encoder, tn_turn turn,
                              tn_ids *ids)
{
    id_list list = {encoder, ids};
    return tn_chat_send_turn(style, turn, TN_TEXT_ENDS, (tn_part_sink){append_part, &list});
}

tn_status tn_chat_open_reply(const tn_chat_style *style, tn_encoder *encoder, tn_ids *ids)
{
    id_list list = {encoder, ids};
    return send_opening(style, (tn_turn){TN_ASSISTANT, {"", 0}},
                        (tn_part_sink){append_part, &list});
}

tn_status tn_chat_close_reply(const tn_chat_style *style, tn_encoder *encoder, tn_ids *ids)
{
    id_list list = {encoder, ids};
    return send_closing(style, TN_ASSISTANT, TN_TEXT_ENDS, (tn_part_sink){append_part, &list});
}
