/* The built-in templates; parsing the chosen one, and learning its habits by running it. */
#include "base/memory.h"
#include "chat/rendering.h"
#include "tokenizer/blob.h"

static const char *const built_in_sources[] = {
    [TN_CHAT_CHATML] =
        "{% for message in messages %}"
        "{{ '<|im_start|>' + message['role'] + '\\n' + message['content'] + '<|im_end|>' + '\\n' }}"
        "{% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}",
    [TN_CHAT_TRANSCRIPT] =
        "{% for message in messages %}{{ message['role'] | capitalize + ': ' + message['content'] "
        "}}"
        "{% if message['role'] == 'assistant' %}{{ eos_token }}{% endif %}{{ '\\n' }}"
        "{% endfor %}{% if add_generation_prompt %}{{ 'Assistant:' }}{% endif %}",
    [TN_CHAT_NONE] = "{% for message in messages %}{{ message['content'] }}"
                     "{% if message['role'] != 'user' %}{{ '\\n' }}{% endif %}{% endfor %}",
};

/* The trial. Its texts have spaces to trim, so that a template which does that is told apart. */
static const tn_turn trial_turns[] = {{TN_SYSTEM, {" S ", 3}},
                                      {TN_USER, {" U ", 3}},
                                      {TN_ASSISTANT, {" A ", 3}},
                                      {TN_USER, {" V ", 3}},
                                      {TN_ASSISTANT, {" B ", 3}}};

/* The generation prompt is what add_generation_prompt changes. `chat` ends with a user's turn. */
static tn_status learn_prompts(tn_chat_template *template, tn_chat chat)
{
    TN_SCOPED(tn_rendering) closed = {template}, opened = {template};
    TN_TRY(rendering_run(&closed, chat, false));
    TN_TRY(rendering_run(&opened, chat, true));
    jinja_text text = opened.text;
    size_t same = 0;
    while (same < text.size && same < closed.text.size && text.data[same] == closed.text.data[same])
        same++;
    size_t end = first_marked(text, 0, text.size, FROM_LAST), start = end;
    while (start > 0 && start < text.size && !(text.marks[start] & JINJA_ITEM_START) &&
           !(text.marks[start - 1] & JINJA_DATA))
        start--;
    template->opening.size = template->user_header.size = 0;
    TN_TRY(tn_buffer_append(&template->user_header, jinja_span(text).data + start, end - start));
    return tn_buffer_append(&template->opening, jinja_span(text).data + same, text.size - same);
}

static tn_status learn_from(tn_chat_template *template, tn_chat chat)
{
    TN_SCOPED(tn_rendering) whole = {template};
    TN_TRY(learn_prompts(template, (tn_chat){chat.turns, chat.count - 1, chat.tools}));
    TN_TRY(rendering_run(&whole, chat, false));
    TN_TRY(rendering_find_specials(&whole));
    rendering_mark_targets(&whole);
    jinja_text text = whole.text;
    size_t reply = first_marked(text, 0, text.size, FROM_LAST);
    template->spaces_reply = reply > 1 && reply < text.size &&text.data[reply - 1] == ' ' &&
                             (text.marks[reply - 1] & TARGET) && !(text.marks[reply - 2] & TARGET);
    for (size_t i = 0; i < whole.special_count; i++)
        if (whole.specials[i].start > reply && (text.marks[whole.specials[i].start] & TARGET))
            template->turn_end = whole.specials[i].id;
    return tn_buffer_append(&template->trial, jinja_span(text).data, text.size);
}

/* Some templates take no system prompt, and some need a list of tools. */
static tn_status learn_habits(tn_chat_template *template)
{
    TN_OWNED(tn_json) *no_tools = json_object_new_array();
    for (size_t attempt = 0; attempt < 4 && !template->has_habits; attempt++) {
        size_t first = attempt % 2;
        tn_chat chat = {trial_turns + first, TN_COUNT(trial_turns) - first,
                        attempt < 2 ? NULL : no_tools};
        tn_status status = learn_from(template, chat);
        if (status == TN_ERROR_MEMORY)
            return status;
        template->has_habits = status == TN_OK;
    }
    return TN_OK;
}

static tn_status parse(const tn_vocab *vocab, tn_span source, const char *name, tn_json *variables,
                       tn_chat_template **result)
{
    TN_OWNED(tn_chat_template) *template = NULL;
    TN_TRY(TN_ALLOC(template, 1));
    *template = (tn_chat_template){1, vocab, .variables = json_object_get(variables),
                                   .format = TN_CHAT_JINJA, .turn_end = TN_NO_TOKEN};
    TN_TRY(tn_buffer_append(&template->source, source.data, source.size));
    TN_TRY(tn_buffer_print(&template->name, "%s", name));
    TN_TRY_AT(jinja_parse(source, &template->program), "%s", name);
    TN_TRY(learn_habits(template));
    *result = TN_TAKE(template);
    return TN_OK;
}

static tn_status parse_built_in(const tn_vocab *vocab, tn_chat_format format, bool with_bos,
                                tn_json *variables, tn_chat_template **result)
{
    static const char *const names[] = {NULL, "ChatML", "a transcript", "plain continuation"};
    TN_FREED char *source = NULL;
    TN_TRY(tn_format(&source, "%s%s", with_bos ? "{{ bos_token }}" : "", built_in_sources[format]));
    TN_TRY(parse(vocab, tn_span_of(source), names[format], variables, result));
    (*result)->format = format;
    return TN_OK;
}

static tn_status parse_foreign(const tn_vocab *vocab, tn_span source, const char *name,
                               tn_json *variables, tn_chat_template **result)
{
    TN_OWNED(tn_chat_template) *template = NULL;
    TN_TRY(parse(vocab, source, name, variables, &template));
    uint32_t bos = tn_vocab_named(vocab, TN_BOS_TOKEN);
    bool with_bos =
        bos != TN_NO_TOKEN && tn_chat_template_mentions(template, "bos_token") &&
        tn_span_starts_with(tn_buffer_span(&template->trial), tn_vocab_piece(vocab, bos));
    for (tn_chat_format format = TN_CHAT_CHATML; format < TN_CHAT_JINJA; format++) {
        TN_OWNED(tn_chat_template) *built_in = NULL;
        TN_TRY(parse_built_in(vocab, format, with_bos, variables, &built_in));
        if (tn_span_equal(tn_buffer_span(&built_in->trial), tn_buffer_span(&template->trial)) &&
            tn_span_equal(tn_buffer_span(&built_in->opening), tn_buffer_span(&template->opening)))
            template->format = format;
    }
    *result = TN_TAKE(template);
    return TN_OK;
}

static bool has_markers(const tn_vocab *vocab)
{
    return tn_vocab_special(vocab, TN_TURN_START) != TN_NO_TOKEN &&
           tn_vocab_special(vocab, TN_TURN_END) != TN_NO_TOKEN;
}

static tn_status check_tokens(const tn_vocab *vocab, tn_chat_format format)
{
    uint32_t stops[TN_STOP_TOKEN_LIMIT];
    if (format == TN_CHAT_CHATML && !has_markers(vocab))
        return tn_fail(TN_ERROR_UNSUPPORTED, "the tokenizer lacks ChatML's special tokens, "
                                             "<|im_start|> and <|im_end|>");
    if (format == TN_CHAT_TRANSCRIPT && tn_vocab_stop_tokens(vocab, stops) == 0)
        return tn_fail(TN_ERROR_UNSUPPORTED, "the tokenizer has no special token to end a reply "
                                             "with, such as <|endoftext|> or <|im_end|>");
    return TN_OK;
}

/* The vocabulary's own template serves for ChatML if it writes that, and so keeps its default
 * system prompt. A built-in one begins with BOS if texts do, as it would in llama.cpp. */
tn_status tn_chat_template_create(const tn_vocab *vocab, const tn_chat_choice *choice,
                                  tn_chat_template **result)
{
    tn_json *variables = choice->variable_count ? choice->variables : NULL;
    tn_chat_format format = choice->format;
    tn_span source = tn_vocab_chat_template(vocab);
    TN_OWNED(tn_chat_template) *template = NULL;
    if (format == TN_CHAT_JINJA) {
        TN_TRY(parse_foreign(vocab, tn_buffer_span(&choice->source), choice->path.data, variables,
                             &template));
    } else if (source.size > 0 && format <= TN_CHAT_CHATML) {
        tn_status status = parse_foreign(vocab, source, "the chat template", variables, &template);
        if (status == TN_ERROR_MEMORY || (status != TN_OK && format == TN_CHAT_AUTO))
            return status == TN_ERROR_MEMORY ? status : TN_ERROR_UNSUPPORTED;
        if (template && format == TN_CHAT_CHATML && template->format != format)
            tn_chat_template_free(TN_TAKE(template));
    } else if (format == TN_CHAT_AUTO) {
        format = has_markers(vocab) ? TN_CHAT_CHATML : TN_CHAT_TRANSCRIPT;
    }
    bool with_bos = format == TN_CHAT_NONE || tn_vocab_special(vocab, TN_BEGIN_TEXT) != TN_NO_TOKEN;
    if (!template)
        TN_TRY(parse_built_in(vocab, format, with_bos, variables, &template));
    TN_TRY(check_tokens(vocab, template->format));
    for (json_member variable = json_members(variables); json_next(&variable);)
        if (!tn_chat_template_mentions(template, variable.key))
            tn_warn("`template-var` %s has no effect: %s does not use it", variable.key,
                    template->name.data);
    *result = TN_TAKE(template);
    return TN_OK;
}

void tn_chat_template_free(tn_chat_template *template)
{
    if (!template || --template->owners > 0)
        return;
    tn_buffer_release(&template->source);
    tn_buffer_release(&template->name);
    jinja_template_free(template->program);
    tn_json_free(template->variables);
    tn_buffer_release(&template->trial);
    tn_buffer_release(&template->opening);
    tn_buffer_release(&template->user_header);
    free(template);
}

bool tn_chat_template_mentions(const tn_chat_template *template, const char *word)
{
    const char *source = template->source.data;
    for (const char *at = source; *word && (at = strstr(at, word)); at++)
        if ((at == source || !strchr(TN_NAME_CHARACTERS, at[-1])) &&
            strspn(at, TN_NAME_CHARACTERS) == strlen(word))
            return true;
    return false;
}

tn_status tn_chat_adopt_template(const tn_chat_template *template, tn_vocab **adopted)
{
    const tn_vocab *vocab = template->vocab;
    tn_span own = tn_vocab_chat_template(vocab), old = tn_vocab_blob(vocab);
    if (tn_span_equal(own, tn_buffer_span(&template->source)))
        return TN_OK;
    TN_SCOPED(tn_buffer) blob = {0};
    TN_TRY(tn_buffer_append(&blob, old.data, old.size - own.size));
    TN_TRY(tn_buffer_append(&blob, template->source.data, template->source.size));
    blob_header *header = (blob_header *)blob.data;
    header->template_bytes = template->source.size;
    if (template->turn_end != TN_NO_TOKEN &&
        (template->format == TN_CHAT_CHATML || !tn_chat_template_mentions(template, "eos_token")))
        header->specials[TN_STOP] = template->turn_end;
    header->crc = blob_crc(tn_buffer_span(&blob));
    return tn_vocab_parse(tn_buffer_span(&blob), adopted);
}
