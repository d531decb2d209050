/* The two usual shapes of chat data. */
#include "chat/conversations.h"

#include "base/json_records.h"
#include "base/memory.h"

static tn_status optional_string(const tn_json *record, const char *key, tn_span *text)
{
    *text = tn_span_of("");
    return json_at(record, key) ? record_string(record, key, text) : TN_OK;
}

static tn_status add_turn(conversation *talk, tn_speaker speaker, tn_span content)
{
    TN_TRY(TN_RESERVE(talk->turns, talk->capacity, talk->count + 1));
    talk->turns[talk->count++] = (tn_turn){speaker, content};
    talk->has_reply |= speaker == TN_ASSISTANT;
    return TN_OK;
}

static tn_status read_message(conversation *talk, const tn_json *message)
{
    tn_span role, content;
    TN_TRY(record_string(message, "role", &role));
    TN_TRY(record_string(message, "content", &content));
    tn_speaker speaker;
    TN_TRY(tn_as_bad_data(tn_speaker_named(role, &speaker)));
    return add_turn(talk, speaker, content);
}

static tn_status read_instruction(conversation *talk, const tn_json *record)
{
    tn_span system, instruction, input, output;
    TN_TRY(optional_string(record, "system", &system));
    TN_TRY(record_string(record, "instruction", &instruction));
    TN_TRY(optional_string(record, "input", &input));
    TN_TRY(record_string(record, "output", &output));
    talk->prompt.size = 0;
    TN_TRY(tn_buffer_append(&talk->prompt, instruction.data, instruction.size));
    TN_TRY(tn_buffer_append(&talk->prompt, "\n\n", instruction.size > 0 && input.size > 0 ? 2 : 0));
    TN_TRY(tn_buffer_append(&talk->prompt, input.data, input.size));
    if (system.size > 0)
        TN_TRY(add_turn(talk, TN_SYSTEM, system));
    TN_TRY(add_turn(talk, TN_USER, tn_buffer_span(&talk->prompt)));
    return add_turn(talk, TN_ASSISTANT, output);
}

tn_status conversation_read(conversation *talk, const tn_json *record)
{
    talk->count = 0;
    talk->has_reply = false;
    const tn_json *messages = json_at(record, "messages");
    if (!messages && json_has(record, "instruction"))
        return read_instruction(talk, record);
    if (json_array_size(messages) == 0)
        return tn_fail(TN_ERROR_DATA, "a conversation needs a list of \"messages\", or an "
                                      "\"instruction\" and an \"output\"");
    for (size_t i = 0; i < json_array_size(messages); i++)
        TN_TRY_AT(read_message(talk, json_array_get(messages, i)), "message %zu", i + 1);
    return TN_OK;
}

void conversation_release(conversation *talk)
{
    free(talk->turns);
    tn_buffer_release(&talk->prompt);
}

tn_status conversation_send(const conversation *talk, const tn_chat_style *style,
                            tn_chunk_sink sink)
{
    tn_turn system = {TN_SYSTEM, style->default_system};
    if (system.content.data && talk->turns[0].speaker != TN_SYSTEM)
        TN_TRY(tn_chat_send_turn(style, system, TN_TEXT_ENDS, sink));
    for (size_t i = 0; i < talk->count; i++)
        TN_TRY(tn_chat_send_turn(style, talk->turns[i],
                                 i + 1 == talk->count ? TN_DOCUMENT_ENDS : TN_TEXT_ENDS, sink));
    return TN_OK;
}
