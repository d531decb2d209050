/* The layouts of chat data. A record has a list of messages (OpenAI, ShareGPT), or a prompt and
 * a reply (Alpaca, Dolly, prompt and completion). Preference data has two replies (TRL). */
#include "chat/conversations.h"

#include "base/memory.h"

enum {
    USED_KEY_LIMIT = 16,      /* more than any layout has in one object */
    UNUSED_NAMES_LIMIT = 400, /* bytes, after which further keys are only said to exist */
};

/* A JSON object, and which of its keys have been used. */
typedef struct keyed {
    const tn_json *object;
    const char *used[USED_KEY_LIMIT];
    size_t used_count;
} keyed;

static const tn_json *use(keyed *source, const char *key)
{
    source->used[source->used_count++] = key;
    return json_at(source->object, key);
}

/* The first of the keys, which end with NULL, that has a value; or NULL. */
static const char *first_key(const tn_json *object, const char *const *keys)
{
    while (*keys && !json_at(object, *keys))
        keys++;
    return *keys;
}

static bool is_scalar(const tn_json *value)
{
    return value && !json_is_array(value) && !json_is_object(value);
}

tn_status conversation_excuse(conversation *talk, const char *key)
{
    if (!talk->unused)
        talk->unused = json_object_new_object();
    return tn_json_set(talk->unused, key, json_object_new_boolean(true));
}

static tn_status note_unused_keys(conversation *talk, const keyed *source)
{
    tn_buffer *names = &talk->unused_names;
    for (json_member member = json_members(source->object); json_next(&member);) {
        size_t i = 0;
        while (i < source->used_count && strcmp(source->used[i], member.key) != 0)
            i++;
        if (i < source->used_count || tn_is_filler(member.value) ||
            json_has(talk->unused, member.key))
            continue;
        if (names->size > UNUSED_NAMES_LIMIT)
            return names->data[names->size - 1] == '"' ? tn_buffer_print(names, " and more")
                                                       : TN_OK;
        TN_TRY(conversation_excuse(talk, member.key));
        TN_TRY(tn_buffer_append(names, ", ", names->size > 0 ? 2 : 0));
        TN_TRY(tn_json_quote(names, (tn_span){member.key, strnlen(member.key, 60)}));
    }
    return TN_OK;
}

/* Leaving them out would teach a model to answer with nothing. */
static tn_status refuse_older(const tn_json *object, const char *older_key, const char *key)
{
    if (tn_is_filler(json_at(object, older_key)))
        return TN_OK;
    return tn_fail(TN_ERROR_UNSUPPORTED, "\"%s\" is not implemented; use \"%s\"", older_key, key);
}

/* Keys that only a template can use. */
static void use_if_mentioned(const conversation *talk, keyed *source, const char *key)
{
    if (json_has(source->object, key) && talk->template &&
        tn_chat_template_mentions(talk->template, key))
        use(source, key);
}

tn_status conversation_clear(conversation *talk)
{
    tn_json_free(talk->messages);
    talk->messages = json_object_new_array_ext(4);
    talk->count = 0;
    talk->has_reply = false;
    talk->tools = NULL;
    return talk->messages ? TN_OK : tn_fail_memory();
}

/* `original` is the message that it came from, or NULL. It is shared if it says just the same. */
static tn_status add_turn(conversation *talk, tn_turn turn, const tn_json *original)
{
    const char *role = tn_speaker_name(turn.speaker);
    const tn_json *content = json_at(original, "content");
    bool is_same = json_says(original, "role", role) && json_is_string(content);
    tn_json *message = is_same ? json_object_get((tn_json *)original) : json_object_new_object();
    TN_TRY(tn_json_append(talk->messages, message));
    if (!is_same) {
        TN_TRY(tn_json_set(message, "role", json_object_new_string(role)));
        TN_TRY(tn_json_set(message, "content", json_string_of(turn.content)));
        for (json_member other = json_members(original); json_next(&other);)
            if (other.value && !json_has(message, other.key))
                TN_TRY(tn_json_set(message, other.key, json_object_get(other.value)));
    }
    turn.content = json_span_at(message, "content");
    turn.fields = message;
    TN_TRY(TN_RESERVE(talk->turns, talk->capacity, talk->count + 1));
    talk->turns[talk->count++] = turn;
    talk->has_reply |= turn.speaker == TN_ASSISTANT && !turn.is_given;
    return TN_OK;
}

tn_status conversation_add(conversation *talk, tn_speaker speaker, tn_span content)
{
    return add_turn(talk, (tn_turn){speaker, content}, NULL);
}

static tn_status read_speaker(tn_span role, bool is_sharegpt, tn_speaker *speaker)
{
    static const struct {
        const char *name;
        tn_speaker speaker;
        bool is_sharegpt;
    } others[] = {
        {"developer", TN_SYSTEM},        {"function", TN_TOOL},
        {"human", TN_USER, true},        {"gpt", TN_ASSISTANT, true},
        {"chatgpt", TN_ASSISTANT, true}, {"model", TN_ASSISTANT, true},
        {"bing", TN_ASSISTANT, true},    {"bard", TN_ASSISTANT, true},
        {"observation", TN_TOOL, true},
    };
    for (size_t i = 0; i < TN_COUNT(others); i++) {
        *speaker = others[i].speaker;
        if (tn_span_equal(role, tn_span_of(others[i].name)) && is_sharegpt >= others[i].is_sharegpt)
            return TN_OK;
    }
    return tn_as_bad_data(tn_speaker_named(role, speaker));
}

static tn_status append_part(conversation *talk, const tn_json *part)
{
    if (json_is_string(part))
        return tn_json_append_text(&talk->content, part);
    keyed source = {part};
    tn_span type = json_span(use(&source, "type"));
    const tn_json *text = use(&source, json_says(part, "type", "refusal") ? "refusal" : "text");
    if (!json_is_string(text))
        return tn_fail(TN_ERROR_UNSUPPORTED, "a part of the type '%.40s' has no \"text\"",
                       type.data);
    TN_TRY(tn_json_append_text(&talk->content, text));
    return note_unused_keys(talk, &source);
}

/* A string, a number, a list of parts, or null. */
static tn_status read_content(conversation *talk, const tn_json *value, tn_span *text)
{
    *text = json_span(value);
    if (!value || json_is_string(value))
        return TN_OK;
    if (json_is_object(value))
        return tn_fail(TN_ERROR_DATA, "the content is not a string or a list of parts");
    talk->content.size = 0;
    if (is_scalar(value))
        TN_TRY(tn_json_append_text(&talk->content, value));
    for (size_t i = 0; i < json_array_size(value); i++)
        TN_TRY(append_part(talk, json_array_get(value, i)));
    *text = tn_buffer_span(&talk->content);
    return TN_OK;
}

static tn_status read_message(conversation *talk, const tn_json *message, bool is_sharegpt)
{
    keyed source = {message};
    bool has_from = !json_at(message, "role") && json_has(message, "from");
    const char *key = has_from && !json_at(message, "content") ? "value" : "content";
    const tn_json *role = use(&source, has_from ? "from" : "role");
    if (!json_is_string(role))
        return tn_fail(TN_ERROR_DATA, "there is no \"role\"");
    TN_TRY(refuse_older(message, "function_call", "tool_calls"));
    if (!json_at(message, key) && json_at(message, "refusal"))
        key = "refusal";
    if (!json_has(message, key) && !tn_calls_tools(message))
        return tn_fail(TN_ERROR_DATA, "there is no \"%s\"", key);
    const tn_json *content = use(&source, key), *weight = json_at(message, "weight");
    tn_turn turn = {.is_given = !content && !tn_calls_tools(message)};
    TN_TRY(read_speaker(json_span(role), is_sharegpt || has_from, &turn.speaker));
    TN_TRY(read_content(talk, content, &turn.content));
    double amount = json_number_value(weight);
    if (json_is_number(weight) && (amount == 0 || amount == 1)) {
        use(&source, "weight");
        turn.is_given |= amount == 0;
    }
    static const char *const others[] = {"tool_calls", "tool_call_id", "name", "reasoning_content",
                                         "thinking"};
    for (size_t i = 0; i < TN_COUNT(others) && json_member_count(message) > 1U + !!content; i++)
        use_if_mentioned(talk, &source, others[i]);
    TN_TRY(add_turn(talk, turn, message));
    return note_unused_keys(talk, &source);
}

static tn_status read_messages(conversation *talk, const tn_json *list, bool is_sharegpt)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        TN_TRY_AT(read_message(talk, json_array_get(list, i), is_sharegpt), "message %zu", i + 1);
    return TN_OK;
}

static tn_status add_scalar(conversation *talk, tn_speaker speaker, const tn_json *value)
{
    tn_span text;
    TN_TRY(read_content(talk, value, &text));
    return conversation_add(talk, speaker, text);
}

/* Earlier exchanges, each a pair [question, answer]; or earlier messages. */
static tn_status read_history(conversation *talk, const tn_json *history)
{
    if (conversation_is_message(json_array_get(history, 0)))
        return read_messages(talk, history, true);
    for (size_t i = 0; i < json_array_size(history); i++) {
        const tn_json *pair = json_array_get(history, i);
        const tn_json *question = json_array_get(pair, 0), *answer = json_array_get(pair, 1);
        if (json_array_size(pair) != 2 || !is_scalar(question) || !is_scalar(answer))
            return tn_fail(TN_ERROR_DATA, "item %zu is not a pair of a question and an answer",
                           i + 1);
        TN_TRY(add_scalar(talk, TN_USER, question));
        TN_TRY(add_scalar(talk, TN_ASSISTANT, answer));
    }
    return TN_OK;
}

/* The user's turn: the prompt, and what it is about after a blank line. */
static tn_status join_prompt(conversation *talk, keyed *source, const char *prompt_key)
{
    const char *keys[] = {prompt_key, "input", "context"};
    tn_buffer *text = &talk->content;
    text->size = 0;
    for (size_t i = 0; i < TN_COUNT(keys); i++) {
        const tn_json *value = json_at(source->object, keys[i]);
        if (value && !is_scalar(value) && i < 2)
            return tn_fail(TN_ERROR_DATA, "\"%s\" is not a string", keys[i]);
        if (!is_scalar(value) || (json_is_string(value) && json_span(value).size == 0))
            continue;
        TN_TRY(tn_buffer_append(text, "\n\n", text->size > 0 ? 2 : 0));
        TN_TRY(tn_json_append_text(text, use(source, keys[i])));
    }
    return conversation_add(talk, TN_USER, tn_buffer_span(text));
}

/* As in TRL, only what follows a prompt is learned. */
static void mark_prompt(conversation *talk, size_t turns)
{
    talk->has_reply = false;
    for (size_t i = 0; i < talk->count; i++) {
        talk->turns[i].is_given |= i < turns;
        talk->has_reply |= talk->turns[i].speaker == TN_ASSISTANT && !talk->turns[i].is_given;
    }
}

/* A text, or a list of messages. */
static tn_status read_prompt(conversation *talk, keyed *source, const char *prompt_key)
{
    const tn_json *record = source->object;
    if (json_is_array(json_at(record, "history")))
        TN_TRY_AT(read_history(talk, use(source, "history")), "\"history\"");
    if (!json_is_array(json_at(record, prompt_key)))
        return join_prompt(talk, source, prompt_key);
    TN_TRY_AT(read_messages(talk, use(source, prompt_key), true), "\"%s\"", prompt_key);
    mark_prompt(talk, talk->count);
    return TN_OK;
}

tn_status conversation_add_reply(conversation *talk, const tn_json *record, const char *key)
{
    const tn_json *reply = json_at(record, key);
    if (is_scalar(reply))
        return add_scalar(talk, TN_ASSISTANT, reply);
    if (!json_has(record, key))
        return tn_fail(TN_ERROR_DATA, "there is no \"%s\"", key);
    bool is_one = conversation_is_message(reply);
    if (!is_one && !conversation_is_message(json_array_get(reply, 0)))
        return tn_fail(TN_ERROR_DATA, "\"%s\" is not a string or a list of messages", key);
    TN_TRY_AT((is_one ? read_message : read_messages)(talk, reply, true), "\"%s\"", key);
    return TN_OK;
}

static tn_status read_exchange(conversation *talk, keyed *source, const char *prompt_key)
{
    static const char *const reply_keys[] = {"output", "completion", "response", NULL};
    TN_TRY(read_prompt(talk, source, prompt_key));
    const char *key = first_key(source->object, reply_keys);
    if (!key)
        key = strcmp(prompt_key, "prompt") == 0 ? "completion" : "output";
    use(source, key);
    return conversation_add_reply(talk, source->object, key);
}

/* The key that gives a record its layout, or NULL. */
static const char *layout_key(const tn_json *record)
{
    static const char *const keys[] = {"messages",     "instruction", "conversations",
                                       "conversation", "prompt",      NULL};
    return first_key(record, keys);
}

bool conversation_has_layout(const tn_json *record)
{
    return json_is_array(record) || layout_key(record);
}

bool conversation_is_message(const tn_json *value)
{
    return (json_has(value, "role") || json_has(value, "from")) && !layout_key(value);
}

/* A list's own first message wins over the record's "system", and that over the caller's. */
static tn_status add_system(conversation *talk, keyed *source, const tn_json *list, tn_span system)
{
    const tn_json *first = json_array_get(list, 0);
    tn_span beside = json_span_at(source->object, "system");
    if (json_says(first, "role", "system") || json_says(first, "role", "developer") ||
        json_says(first, "from", "system")) {
        if (tn_span_equal(beside,
                          json_span_at(first, json_has(first, "value") ? "value" : "content")))
            use(source, "system");
        return TN_OK;
    }
    if (beside.size > 0)
        system = json_span(use(source, "system"));
    return system.data ? conversation_add(talk, TN_SYSTEM, system) : TN_OK;
}

static tn_status read_tools(conversation *talk, keyed *source)
{
    const tn_json *tools = json_at(source->object, "tools");
    talk->tools = tn_is_filler(tools) ? NULL : tools;
    use_if_mentioned(talk, source, "tools");
    return refuse_older(source->object, "functions", "tools");
}

tn_status conversation_read(conversation *talk, const tn_json *record, tn_span system)
{
    TN_TRY(conversation_clear(talk));
    keyed source = {record};
    const char *key = layout_key(record);
    const tn_json *start = key ? json_at(record, key) : record;
    bool is_exchange = key && (strcmp(key, "instruction") == 0 || strcmp(key, "prompt") == 0);
    if (!is_exchange && json_is_string(start))
        return tn_fail(TN_ERROR_DATA, "\"%s\" is a string, not a list; save the data as JSON", key);
    if (!is_exchange && json_array_size(start) == 0)
        return tn_fail(TN_ERROR_DATA, "a conversation needs a list of \"messages\" or "
                                      "\"conversations\", a \"prompt\" or an \"instruction\"");
    TN_TRY(read_tools(talk, &source));
    TN_TRY(add_system(talk, &source, start, system));
    if (is_exchange)
        TN_TRY(read_exchange(talk, &source, key));
    else
        TN_TRY(read_messages(talk, key ? use(&source, key) : record,
                             !key || strcmp(key, "messages") != 0));
    return note_unused_keys(talk, &source);
}

/* How many messages two lists begin with alike, leaving each at least one. */
static size_t shared_messages(const tn_json *a, const tn_json *b)
{
    size_t count = 0;
    while (
        count + 1 < tn_min(json_array_size(a), json_array_size(b)) &&
        json_object_equal((tn_json *)json_array_get(a, count), (tn_json *)json_array_get(b, count)))
        count++;
    return count;
}

/* Whether a side begins with its prompt, since it is a list that the assistant does not open. */
static bool is_whole_conversation(const tn_json *side)
{
    const tn_json *first = json_array_get(side, 0);
    tn_span role = json_span_at(first, json_at(first, "role") ? "role" : "from");
    tn_speaker speaker;
    return conversation_is_message(first) && read_speaker(role, true, &speaker) == TN_OK &&
           speaker != TN_ASSISTANT;
}

/* TRL's implicit prompt, for texts: the whole words that both begin with. Replies to a prompt that
 * was given may also begin alike. */
static tn_status split_text(conversation *talk, const tn_json *record, tn_span own, tn_span other)
{
    if (json_has(record, "prompt") || json_has(record, "instruction") || json_has(record, "input"))
        return tn_fail(TN_ERROR_DATA, "there is no text under \"prompt\" or \"instruction\"; if "
                                      "another field has the prompt, name it in `user`");
    size_t prompt = 0;
    for (size_t at = 0; at < tn_min(own.size, other.size) && own.data[at] == other.data[at]; at++)
        if (own.data[at] == ' ' || own.data[at] == '\n')
            prompt = at;
    if (prompt == 0)
        return tn_fail(TN_ERROR_DATA, "there is no \"prompt\" or \"instruction\", and the replies "
                                      "do not begin with one; name its field in `user`");
    TN_TRY(conversation_add(talk, TN_USER, (tn_span){own.data, prompt}));
    return conversation_add(talk, TN_ASSISTANT, (tn_span){own.data + prompt, own.size - prompt});
}

tn_status conversation_read_side(conversation *talk, const tn_json *record, tn_span system,
                                 const char *side)
{
    static const char *const prompt_keys[] = {"prompt",        "instruction", "question",
                                              "conversations", "messages",    NULL};
    TN_TRY(conversation_clear(talk));
    keyed source = {record};
    const tn_json *chosen = use(&source, "chosen"), *rejected = use(&source, "rejected");
    if (!chosen || !rejected)
        return tn_fail(TN_ERROR_DATA, "there is no \"%s\"", chosen ? "rejected" : "chosen");
    const tn_json *own = json_at(record, side);
    const char *key = first_key(record, prompt_keys);
    bool is_whole = is_whole_conversation(own);
    TN_TRY(read_tools(talk, &source));
    TN_TRY(add_system(talk, &source, is_whole || !key ? own : json_at(record, key), system));
    if (is_whole) {
        size_t shared = shared_messages(chosen, rejected), prompt = talk->count + shared;
        if (shared == 0)
            return tn_fail(TN_ERROR_DATA,
                           "\"chosen\" and \"rejected\" do not begin with the same prompt");
        TN_TRY(conversation_add_reply(talk, record, side));
        mark_prompt(talk, prompt);
    } else if (key) {
        TN_TRY(read_prompt(talk, &source, key));
        mark_prompt(talk, talk->count);
        TN_TRY(conversation_add_reply(talk, record, side));
    } else {
        TN_TRY(
            split_text(talk, record, json_span(own), json_span(own == chosen ? rejected : chosen)));
    }
    return note_unused_keys(talk, &source);
}

void conversation_release(conversation *talk)
{
    tn_json_free(talk->messages);
    tn_json_free(talk->unused);
    free(talk->turns);
    tn_buffer_release(&talk->unused_names);
    tn_buffer_release(&talk->content);
}
