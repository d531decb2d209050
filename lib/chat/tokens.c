/* A rendered conversation as chunks for an encoder: special tokens, and the texts between them. */
#include "base/memory.h"
#include "chat/rendering.h"
#include "tokenizer/added_tokens.h"

/* Each run of the template's own text is searched alone, so no special token has a byte of data.
 * Other added tokens are left to the encoder, which finds them in any text. */
tn_status rendering_find_specials(tn_rendering *rendering)
{
    const tn_vocab *vocab = rendering->template->vocab;
    jinja_text text = rendering->text;
    for (size_t at = 0, own_end = 0; at < text.size;) {
        if (text.marks[at] & JINJA_DATA) {
            at++;
            continue;
        }
        if (own_end <= at)
            own_end = first_marked(text, at, text.size, JINJA_DATA);
        size_t size;
        uint32_t id = tn_added_token_spelled(vocab, (tn_span){text.data + at, own_end - at}, &size);
        size_t end = at + (id == TN_NO_TOKEN ? 1 : size);
        if (id != TN_NO_TOKEN && tn_vocab_is_special(vocab, id)) {
            TN_TRY(TN_RESERVE(rendering->specials, rendering->special_capacity,
                              rendering->special_count + 1));
            rendering->specials[rendering->special_count++] = (special_token){at, end, id};
        }
        at = end;
    }
    return TN_OK;
}

/* What lies between two special tokens is one text, as it is to any tokenizer, but a chunk cannot
 * go on past its targets. In our two formats without markers each turn is a text of its own, so
 * that it has the same ids whatever follows it. */
static size_t chunk_end(const tn_rendering *rendering, size_t start, size_t end, size_t *given)
{
    jinja_text text = rendering->text;
    tn_chat_format format = rendering->template->format;
    uint8_t cut = format == TN_CHAT_TRANSCRIPT || format == TN_CHAT_NONE ? JINJA_ITEM_START : 0;
    size_t at =
        text.marks[start] & TARGET ? start : first_marked(text, start + 1, end, TARGET | cut);
    *given = TN_ALL_GIVEN;
    if (at == end || (at > start && (text.marks[at] & cut)))
        return at;
    *given = at++ - start;
    while (at < end && (text.marks[at] & (TARGET | cut)) == TARGET)
        at++;
    return at;
}

/* Makes the chunk at `start` what it would be to a tokenizer given the whole text. Special token
 * number `next` is the first after it. */
static void fit_between_tokens(const tn_rendering *rendering, size_t next, size_t start,
                               tn_text_chunk *chunk)
{
    const special_token *tokens = rendering->specials;
    uint32_t before = TN_NO_TOKEN, after = TN_NO_TOKEN;
    if (tokens && next > 0 && tokens[next - 1].end == start)
        before = tokens[next - 1].id;
    if (tokens && next < rendering->special_count && tokens[next].start == start + chunk->text.size)
        after = tokens[next].id;
    chunk->start = start == 0              ? TN_AT_START
                   : before != TN_NO_TOKEN ? TN_AFTER_TOKEN
                                           : TN_AFTER_TEXT;
    tn_span text = tn_text_between(rendering->template->vocab, before, chunk->text, after);
    if (chunk->given != TN_ALL_GIVEN)
        chunk->given -= tn_min(chunk->given, (size_t)(text.data - chunk->text.data));
    chunk->text = text;
}

tn_status tn_rendering_send(const tn_rendering *rendering, tn_chunk_sink sink)
{
    jinja_text text = rendering->text;
    if (text.size == 0)
        return tn_send_chunk(sink, (tn_text_chunk){tn_span_of(""), TN_DOCUMENT_ENDS, TN_ALL_GIVEN});
    for (size_t at = 0, end, next = 0; at < text.size; at = end) {
        const special_token *token =
            next < rendering->special_count ? &rendering->specials[next] : NULL;
        tn_text_chunk chunk = {0};
        if (token && token->start == at) {
            end = token->end;
            chunk = (tn_text_chunk){.given = text.marks[end - 1] & TARGET ? 0 : TN_ALL_GIVEN,
                                    .is_token = true,
                                    .token = token->id};
            next++;
        } else {
            end = chunk_end(rendering, at, token ? token->start : text.size, &chunk.given);
            chunk.text = (tn_span){text.data + at, end - at};
            fit_between_tokens(rendering, next, at, &chunk);
        }
        chunk.end = end == text.size ? TN_DOCUMENT_ENDS : TN_TEXT_ENDS;
        TN_TRY(tn_send_chunk(sink, chunk));
    }
    return TN_OK;
}

/* Silence here would teach a model nothing, or to answer with nothing. */
static tn_status check_example(const tn_rendering *rendering, tn_chat chat)
{
    const tn_chat_template *template = rendering->template;
    jinja_text text = rendering->text;
    bool has_reply = false, has_calls = false;
    for (size_t i = 0; i < chat.count; i++) {
        has_reply |= chat.turns[i].speaker == TN_ASSISTANT && !chat.turns[i].is_given;
        has_calls |= tn_calls_tools(chat.turns[i].fields);
    }
    if (has_calls && first_marked(text, 0, text.size, FROM_CALLS) == text.size)
        return tn_fail(TN_ERROR_UNSUPPORTED,
                       "%s does not write \"tool_calls\"; choose another `template`",
                       template->name.data);
    bool is_known = template->has_habits || jinja_has_generation_blocks(template->program);
    if (has_reply && (!is_known || first_marked(text, 0, text.size, TARGET) == text.size))
        return tn_fail(TN_ERROR_UNSUPPORTED,
                       "%s does not show which text is the assistant's; "
                       "choose a `template` with {%% generation %%} blocks",
                       template->name.data);
    return TN_OK;
}

tn_status tn_chat_render_example(const tn_chat_template *template, tn_chat chat,
                                 tn_rendering **result)
{
    TN_OWNED(tn_rendering) *rendering = NULL;
    TN_TRY(TN_ALLOC(rendering, 1));
    rendering->template = template;
    TN_TRY(rendering_run(rendering, chat, false));
    TN_TRY(rendering_find_specials(rendering));
    rendering_mark_targets(rendering);
    TN_TRY(check_example(rendering, chat));
    *result = TN_TAKE(rendering);
    return TN_OK;
}

void tn_rendering_free(tn_rendering *rendering)
{
    if (rendering)
        tn_rendering_release(rendering);
    free(rendering);
}

typedef struct id_list {
    tn_encoder *encoder;
    tn_ids *ids;
} id_list;

static tn_status append_chunk(void *context, const tn_text_chunk *chunk)
{
    const id_list *list = context;
    return chunk->is_token ? tn_ids_append(list->ids, &chunk->token, 1)
                           : tn_encode_part(list->encoder, chunk->text, chunk->start, list->ids);
}

/* A prompt has no targets, whatever blocks it has. */
static tn_status encode(tn_rendering *rendering, id_list list)
{
    for (size_t at = 0; at < rendering->text.size; at++)
        rendering->text.marks[at] &= ~TARGET;
    TN_TRY(rendering_find_specials(rendering));
    return tn_rendering_send(rendering, (tn_chunk_sink){append_chunk, &list});
}

tn_status tn_chat_encode_prompt(const tn_chat_template *template, tn_encoder *encoder, tn_chat chat,
                                tn_ids *ids)
{
    TN_SCOPED(tn_rendering) rendering = {template};
    TN_TRY(rendering_run(&rendering, chat, true));
    return encode(&rendering, (id_list){encoder, ids});
}

/* Many templates write their default system prompt only along with a first message. */
tn_status tn_chat_encode_head(const tn_chat_template *template, tn_encoder *encoder, tn_span system,
                              tn_ids *ids)
{
    tn_turn turns[] = {{TN_SYSTEM, system}, {TN_USER, tn_span_of("?")}};
    TN_SCOPED(tn_rendering) rendering = {template};
    TN_TRY(rendering_run(&rendering, system.data ? (tn_chat){turns, 2} : (tn_chat){turns + 1, 1},
                         true));
    jinja_text *text = &rendering.text;
    size_t end = first_marked(*text, 0, text->size, FROM_LAST);
    tn_span header = tn_buffer_span(&template->user_header);
    if (end == text->size)
        return TN_OK;
    if (end >= header.size && memcmp(text->data + end - header.size, header.data, header.size) == 0)
        end -= header.size;
    text->size = end;
    return encode(&rendering, (id_list){encoder, ids});
}
