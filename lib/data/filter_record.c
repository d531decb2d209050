/* The public tn_record: its text or messages, and its JSON line. */
#include "data/filter.h"

#include "base/arguments.h"
#include "base/memory.h"

/* Leaves out line breaks between tokens, and the indentation after them. */
static tn_status append_on_one_line(tn_buffer *line, tn_span json)
{
    size_t copied = 0;
    bool in_string = false, is_escaped = false, is_indenting = false;
    for (size_t at = 0; at < json.size; at++) {
        char byte = json.data[at];
        bool is_break = byte == '\n' || byte == '\r';
        is_indenting = !in_string && (is_break || (is_indenting && (byte == ' ' || byte == '\t')));
        in_string ^= byte == '"' && !is_escaped;
        is_escaped = !is_escaped && byte == '\\';
        if (!is_break && !is_indenting)
            continue;
        TN_TRY(tn_buffer_append(line, json.data + copied, at - copied));
        if (in_string) /* the parser lets a bare one pass */
            TN_TRY(tn_buffer_append(line, byte == '\n' ? "\\n" : "\\r", 2));
        copied = at + 1;
    }
    return tn_buffer_append(line, json.data + copied, json.size - copied);
}

tn_status tn_record_create(tn_records *source, tn_parsed_record parsed, tn_record **result)
{
    TN_OWNED(tn_record) *record = NULL;
    TN_TRY(TN_ALLOC(record, 1));
    *record = (tn_record){source, parsed.line, json_object_get(parsed.fields)};
    TN_SCOPED(tn_buffer) json = {0};
    TN_TRY(tn_record_reader_append_json(source->reader, &json));
    TN_TRY(append_on_one_line(&record->json, tn_buffer_span(&json)));
    *result = TN_TAKE(record);
    return TN_OK;
}

void tn_record_free(tn_record *record)
{
    if (!record)
        return;
    tn_json_free(record->fields);
    tn_json_free(record->messages);
    tn_buffer_release(&record->json);
    tn_buffer_release(&record->text);
    free(record->roles);
    free(record->texts);
    free(record->sizes);
    free(record);
}

tn_status tn_record_text(tn_record *record, const char *name, const char **text, size_t *size)
{
    if (!record || !text || !size)
        return api_refuse("the record or the place for its text is NULL");
    const tn_records *source = record->source;
    tn_span found;
    record->text.size = 0;
    if (!name && chosen_field(source)) {
        TN_TRY(tn_record_string(record->fields, chosen_field(source), &found));
    } else {
        if (!name && !source->format_source)
            return api_refuse("name a field, or set `jsonl`, `csv` or `format`");
        if (name)
            TN_TRY(tn_record_expect(record->fields, name));
        TN_TRY(name ? tn_json_append_text(&record->text, json_at(record->fields, name))
                    : tn_record_format_fill(&source->format, record->fields, &record->text));
        found = tn_buffer_span(&record->text);
    }
    *text = found.data;
    *size = found.size;
    return TN_OK;
}

tn_status tn_record_take_messages(tn_record *record)
{
    const conversation *talk = &record->source->talk;
    record->messages = json_object_get(talk->messages);
    TN_TRY(TN_ALLOC(record->roles, talk->count));
    TN_TRY(TN_ALLOC(record->texts, talk->count));
    TN_TRY(TN_ALLOC(record->sizes, talk->count));
    for (size_t i = 0; i < talk->count; i++) {
        if (tn_calls_tools(talk->turns[i].fields))
            return tn_fail(TN_ERROR_UNSUPPORTED, "\"tool_calls\" are read only for training");
        record->roles[i] = tn_speaker_name(talk->turns[i].speaker);
        record->texts[i] = talk->turns[i].content.data;
        record->sizes[i] = talk->turns[i].content.size;
    }
    return TN_OK;
}

tn_status tn_record_messages(tn_record *record, const char *const **roles,
                             const char *const **texts, const size_t **sizes, size_t *count)
{
    if (!record || !roles || !texts || !sizes || !count)
        return api_refuse("the record or a place for its messages is NULL");
    *roles = record->roles;
    *texts = record->texts;
    *sizes = record->sizes;
    *count = json_array_size(record->messages);
    return TN_OK;
}

tn_status tn_record_reject(tn_record *record, tn_status status)
{
    if (!record)
        return api_refuse("the record is NULL");
    if (status == TN_OK)
        return TN_OK;
    return tn_reject_record(&record->source->reading, record->source->name, record->line, status);
}

tn_status tn_record_new_key(const tn_record *record, const char *key, tn_buffer *name)
{
    const char *into = record->source->into;
    name->size = 0;
    if (into && strcmp(key, "output") != 0)
        TN_TRY(tn_buffer_print(name, "%s_%s", into, key));
    else
        TN_TRY(tn_buffer_print(name, "%s", into ? into : key));
    if (json_has(record->fields, name->data))
        return tn_fail(TN_ERROR_DATA,
                       "the record already has \"%.100s\"; choose another name with `into` NAME",
                       name->data);
    return TN_OK;
}

/* After a failure the line is as it was. */
static tn_status add_field(tn_record *record, const char *key, tn_span json, tn_json *value)
{
    TN_SCOPED(tn_buffer) name = {0};
    TN_SCOPED(tn_buffer) ending = {0};
    TN_TRY(tn_record_new_key(record, key, &name));
    TN_TRY(tn_buffer_append(&ending, ",", json_member_count(record->fields) > 0));
    TN_TRY(tn_json_quote(&ending, tn_buffer_span(&name)));
    TN_TRY(tn_buffer_append(&ending, ":", 1));
    TN_TRY(append_on_one_line(&ending, json));
    TN_TRY(tn_buffer_append(&ending, "}", 1));
    TN_TRY(tn_buffer_reserve(&record->json, ending.size));
    if (json_object_object_add(record->fields, name.data, value) != 0)
        return tn_fail_memory();
    json_object_get(value);
    record->json.size--;
    return tn_buffer_append(&record->json, ending.data, ending.size);
}

tn_status tn_record_add_json(tn_record *record, const char *key, const char *json, size_t size)
{
    if (!record || !key || !json)
        return api_refuse("the record, the key or the value is NULL");
    TN_OWNED(tn_json) *value = NULL;
    TN_TRY_AT(tn_json_parse((tn_span){json, size}, NULL, &value), "\"%s\"", key);
    return add_field(record, key, (tn_span){json, size}, value);
}

tn_status tn_record_add_text(tn_record *record, const char *key, const char *text, size_t size)
{
    if (!text && size > 0)
        return api_refuse("the text is NULL");
    TN_SCOPED(tn_buffer) quoted = {0};
    TN_TRY(tn_json_quote(&quoted, (tn_span){text ? text : "", size}));
    return tn_record_add_json(record, key, quoted.data, quoted.size);
}

const char *tn_record_json(const tn_record *record, size_t *size)
{
    if (size)
        *size = record ? record->json.size : 0;
    return record ? record->json.data : NULL;
}
