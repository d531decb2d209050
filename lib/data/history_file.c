/* A file's one record, as a chat's history. */
#include "data/history_file.h"

#include "chat/conversations.h"
#include "data/records.h"

tn_status tn_history_load(tn_history *history, const char *path)
{
    TN_OWNED(tn_input) *input = NULL;
    TN_OWNED(tn_record_reader) *records = NULL;
    TN_SCOPED(conversation) talk = {0};
    tn_record_reading reading = {TN_RECORDS_JSON, .is_list_item = conversation_is_message};
    tn_parsed_record record;
    TN_TRY(tn_input_open(path, TN_INPUT_TEXT, &input));
    TN_TRY(tn_record_reader_open(input, &reading, &records));
    TN_TRY(tn_record_reader_next(records, &record));
    if (!record.fields)
        return tn_fail(TN_ERROR_DATA, "%s: holds no conversation", tn_input_name(input));
    tn_status status = conversation_read(&talk, record.fields, (tn_span){0});
    for (size_t i = 0; i < talk.count && status == TN_OK; i++)
        if (tn_calls_tools(talk.turns[i].fields))
            status = tn_fail(TN_ERROR_UNSUPPORTED, "one with \"tool_calls\" cannot go on");
    if (status != TN_OK)
        return tn_record_reader_reject(records, status);
    TN_TRY(tn_record_reader_next(records, &record));
    if (record.fields)
        return tn_record_reader_reject(
            records, tn_fail(TN_ERROR_DATA, "a second conversation; only one can go on"));
    for (size_t i = 0; i < talk.count; i++)
        TN_TRY(tn_history_add(history, talk.turns[i]));
    if (talk.unused_names.size > 0)
        tn_warn("%s: keys that were not used: %s", tn_input_name(input), talk.unused_names.data);
    return TN_OK;
}
