/* Running a template, with the variables that transformers gives it. */
#include "chat/rendering.h"
#include "tokenizer/added_tokens.h"

#include <stdlib.h>

void tn_rendering_release(tn_rendering *rendering)
{
    jinja_run_release(&rendering->run);
    free(rendering->specials);
    *rendering = (tn_rendering){rendering->template};
}

static jinja_value *member(const jinja_value *dict, const char *key)
{
    for (size_t i = 0; dict->kind == JINJA_DICT && i < dict->list.count; i += 2)
        if (jinja_says(&dict->list.items[i], key))
            return &dict->list.items[i + 1];
    return NULL;
}

/* The template may have built the item itself, so only its role says what it is. */
static uint8_t marks_of_message(const jinja_value *item)
{
    const jinja_value *role = member(item, "role");
    if (!role)
        return 0;
    bool is_learned = jinja_says(role, "assistant") && !(jinja_marks_at(role->text, 0) & IN_PROMPT);
    return is_learned ? IN_REPLY : IN_PROMPT;
}

static tn_status put(jinja_run *run, jinja_value *dict, const char *key, jinja_value value)
{
    return jinja_put(run, &dict->list, jinja_word(key), value);
}

/* Templates want lists and objects where OpenAI's format and tables have their JSON in a string. */
static tn_status unquote(jinja_run *run, uint8_t marks, jinja_value *value)
{
    TN_OWNED(tn_json) *json = NULL;
    if (!value || value->kind != JINJA_STRING ||
        tn_json_parse(jinja_span(value->text), NULL, &json) != TN_OK)
        return TN_OK;
    bool is_collection = json_is_array(json) || json_is_object(json);
    return is_collection ? jinja_import_json(run, json, marks, value) : TN_OK;
}

static tn_status import_calls(jinja_run *run, const tn_json *json, uint8_t marks,
                              jinja_value *calls)
{
    TN_TRY(jinja_import_json(run, json, marks, calls));
    TN_TRY(unquote(run, marks, calls));
    for (size_t i = 0; calls->kind == JINJA_LIST && i < calls->list.count; i++) {
        const jinja_value *call = &calls->list.items[i], *function = member(call, "function");
        TN_TRY(unquote(run, marks, member(function ? function : call, "arguments")));
    }
    return TN_OK;
}

/* As in transformers, null is no value, and reasoning is given under its standard name. */
static tn_status import_fields(jinja_run *run, const tn_json *fields, uint8_t marks,
                               jinja_value *message)
{
    jinja_value key, value;
    for (json_member field = json_members(fields); json_next(&field);) {
        bool is_calls = strcmp(field.key, "tool_calls") == 0;
        if (!field.value || strcmp(field.key, "role") == 0 || strcmp(field.key, "content") == 0 ||
            (is_calls && tn_is_filler(field.value)))
            continue;
        TN_TRY(jinja_import_text(run, tn_span_of(field.key), marks, &key));
        TN_TRY(is_calls ? import_calls(run, field.value, marks | FROM_CALLS, &value)
                        : jinja_import_json(run, field.value, marks, &value));
        TN_TRY(jinja_push(run, &message->list, key));
        TN_TRY(jinja_push(run, &message->list, value));
    }
    static const char *const names[] = {"reasoning_content", "thinking", "reasoning"};
    const jinja_value *reasoning = NULL;
    for (size_t i = 0; i < TN_COUNT(names) && !reasoning; i++)
        reasoning = member(message, names[i]);
    if (reasoning && !member(message, "thinking"))
        TN_TRY(put(run, message, "thinking", *reasoning));
    return reasoning ? put(run, message, "reasoning_content", *reasoning) : TN_OK;
}

/* A role is one of our own four words, and no data: templates build special tokens from it. */
static tn_status import_turn(jinja_run *run, tn_turn turn, bool is_last, jinja_value *message)
{
    uint8_t marks =
        JINJA_DATA | (turn.speaker == TN_ASSISTANT ? FROM_REPLY : 0) | (is_last ? FROM_LAST : 0);
    jinja_value role = jinja_word(tn_speaker_name(turn.speaker)), content;
    if (turn.is_given)
        TN_TRY(jinja_import_text(run, jinja_span(role.text), IN_PROMPT, &role));
    TN_TRY(jinja_import_text(run, turn.content, marks, &content));
    run->data_size += sizeof "{'role':'user','content':}";
    *message = (jinja_value){JINJA_DICT, .list = {0}};
    TN_TRY(put(run, message, "role", role));
    TN_TRY(put(run, message, "content", content));
    return json_member_count(turn.fields) > 2 ? import_fields(run, turn.fields, marks, message)
                                              : TN_OK;
}

static tn_status put_token(tn_rendering *rendering, jinja_value *variables, const char *name,
                           uint32_t id)
{
    if (id == TN_NO_TOKEN)
        return TN_OK;
    tn_span spelling = tn_added_token_spelling(rendering->template->vocab, id);
    return put(&rendering->run, variables, name, jinja_string(jinja_own(spelling)));
}

/* The user's variables are data, but for those that name a token, such as bos_token. */
static tn_status put_settings(tn_rendering *rendering, jinja_value *variables)
{
    const tn_vocab *vocab = rendering->template->vocab;
    for (tn_token_name name = 0; name < TN_TOKEN_NAMES; name++) {
        uint32_t id = tn_vocab_named(vocab, name);
        if (name == TN_EOS_TOKEN && id == TN_NO_TOKEN)
            id = tn_vocab_special(vocab, TN_TURN_END);
        TN_TRY(put_token(rendering, variables, tn_token_keys[name], id));
    }
    for (json_member given = json_members(rendering->template->variables); json_next(&given);) {
        const char *suffix = strrchr(given.key, '_');
        uint8_t marks = suffix && strcmp(suffix, "_token") == 0 ? 0 : JINJA_DATA;
        jinja_value value;
        TN_TRY(jinja_import_json(&rendering->run, given.value, marks, &value));
        TN_TRY(put(&rendering->run, variables, given.key, value));
    }
    return TN_OK;
}

tn_status rendering_run(tn_rendering *rendering, tn_chat chat, bool opens_reply)
{
    jinja_run *run = &rendering->run;
    jinja_value variables = {JINJA_DICT, .list = {0}}, messages = {JINJA_LIST, .list = {0}}, value;
    for (size_t i = 0; i < chat.count; i++) {
        TN_TRY(import_turn(run, chat.turns[i], i + 1 == chat.count, &value));
        TN_TRY(jinja_push(run, &messages.list, value));
    }
    TN_TRY(put(run, &variables, "messages", messages));
    TN_TRY(put(run, &variables, "add_generation_prompt", jinja_boolean(opens_reply)));
    TN_TRY(put(run, &variables, "documents", (jinja_value){JINJA_NONE}));
    TN_TRY(put_settings(rendering, &variables));
    if (chat.tools || !member(&variables, "tools")) {
        TN_TRY(jinja_import_json(run, chat.tools, JINJA_DATA, &value));
        TN_TRY(unquote(run, JINJA_DATA, &value));
        TN_TRY(put(run, &variables, "tools", value));
    }
    run->marks_of_item = marks_of_message;
    TN_TRY_AT(jinja_render(rendering->template->program, run, variables.list, &rendering->text),
              "%s", rendering->template->name.data);
    return TN_OK;
}
