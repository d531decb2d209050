/* The public tn_records: its settings, and reading the records that they can use. */
#include "data/filter.h"

#include "base/arguments.h"
#include "base/memory.h"

#include <inttypes.h>

static tn_status add_key(void *handle, const char *key)
{
    tn_records *records = handle;
    if (!records->added_keys)
        records->added_keys = json_object_new_array();
    tn_json *copy = json_object_new_string(key);
    TN_TRY(tn_json_append(records->added_keys, copy));
    records->latest_key = json_string_value(copy);
    return TN_OK;
}

static const tn_setting settings[] = {
    {TN_TEXT_FIELD("jsonl", tn_records, jsonl)},
    {TN_TEXT_FIELD("csv", tn_records, csv)},
    {TN_TEXT_FIELD("format", tn_records, format_source)},
    {TN_CHOICE_FIELD("records", tn_records, reading.syntax, tn_record_syntax_names)},
    {TN_CHOICE_FIELD("bad-records", tn_records, reading.bad_records, tn_bad_record_policy_names)},
    {TN_TEXT_FIELD("adds", tn_records, latest_key), .set = add_key},
    {TN_TEXT_FIELD("into", tn_records, into)},

    {TN_TEXT_FIELD("name", tn_records, name), TN_READ_ONLY},
    {TN_COUNT_FIELD("count", tn_records, count, 0, 0), TN_READ_ONLY},
    {TN_REAL_FIELD("expected", tn_records, expected, 0, 0), TN_READ_ONLY},
    {TN_COUNT_FIELD("skipped-records", tn_records, reading.skipped, 0, 0), TN_READ_ONLY},
    {TN_TEXT_FIELD("first-skipped", tn_records, first_skipped), TN_READ_ONLY},
    {TN_TEXT_FIELD("unused-keys", tn_records, unused_keys), TN_READ_ONLY},
};
static const tn_class records_class = {"record reader", settings, TN_COUNT(settings)};

tn_status tn_records_create(tn_records **records)
{
    if (!records)
        return api_refuse("the place for the records is NULL");
    TN_TRY(TN_ALLOC(*records, 1));
    (*records)->handle.class = &records_class;
    (*records)->first_skipped = (*records)->reading.first_skipped;
    return TN_OK;
}

static void undo_open(tn_records *records)
{
    tn_record_reader_free(TN_TAKE(records->reader));
    tn_input_free(TN_TAKE(records->input));
    tn_record_format_release(&records->format);
}

void tn_records_free(tn_records *records)
{
    if (!records)
        return;
    undo_open(records);
    conversation_release(&records->talk);
    tn_json_free(records->added_keys);
    tn_handle_release(&records->handle);
    free(records);
}

static tn_status open_reader(tn_records *records, const char *path)
{
    if (!!records->jsonl + !!records->csv + !!records->format_source > 1)
        return tn_fail_usage("use only one of `jsonl`, `csv` and `format`");
    if (records->into && !*records->into)
        return tn_fail_usage("`into` needs a name");
    TN_TRY(tn_choose_record_syntax(records->jsonl, records->csv, &records->reading.syntax));
    if (records->format_source)
        TN_TRY_AT(tn_record_format_parse(records->format_source, &records->format), "`format`");
    TN_TRY(tn_input_open(path, TN_INPUT_TEXT, &records->input));
    TN_TRY(tn_record_reader_open(records->input, &records->reading, &records->reader));
    if (chosen_field(records))
        TN_TRY(tn_record_reader_require(records->reader, chosen_field(records)));
    return tn_record_format_require(&records->format, records->reader);
}

tn_status tn_records_open(tn_records *records, const char *path)
{
    TN_TRY(tn_expect_unopened(records));
    if (!path)
        return api_refuse("the path is NULL");
    tn_status status = open_reader(records, path);
    if (status != TN_OK) {
        undo_open(records);
        return status;
    }
    records->name = tn_input_name(records->input);
    records->handle.is_open = true;
    return TN_OK;
}

tn_status tn_records_before_waiting(tn_records *records, tn_records_waiter *function, void *state)
{
    TN_TRY(tn_expect_open(records));
    tn_input_before_waiting(records->input, function, state);
    return TN_OK;
}

int tn_records_would_wait(tn_records *records)
{
    return records && records->reader && tn_record_reader_would_wait(records->reader);
}

/* Never a record to skip: if one has the key, all are likely to. */
static tn_status refuse_existing_keys(const tn_records *records, const tn_record *record)
{
    TN_SCOPED(tn_buffer) name = {0};
    for (size_t i = 0; i < json_array_size(records->added_keys); i++)
        TN_TRY_AT(tn_record_new_key(record, json_span(json_array_get(records->added_keys, i)).data,
                                    &name),
                  "%s:%" PRIu64, records->name, record->line);
    return TN_OK;
}

/* As in training data, "system" may stand beside the list. */
static tn_status read_conversation(tn_records *records, tn_record *record, const tn_json *list)
{
    tn_span system = json_span_at(record->fields, "system");
    TN_TRY(conversation_read(&records->talk, list, system.size > 0 ? system : (tn_span){0}));
    records->unused_keys = records->talk.unused_names.data;
    return tn_record_take_messages(record);
}

static tn_status check_content(tn_records *records, tn_record *record)
{
    const char *field = chosen_field(records), *text;
    const tn_json *value = field ? json_at(record->fields, field) : NULL;
    if (conversation_is_message(json_array_get(value, 0)))
        return read_conversation(records, record, value);
    if (!field && !records->format_source)
        return TN_OK;
    return tn_record_text(record, NULL, &text, &(size_t){0});
}

tn_status tn_records_read(tn_records *records, tn_record **result)
{
    if (!result)
        return api_refuse("the place for the record is NULL");
    *result = NULL;
    TN_TRY(tn_expect_open(records));
    while (!*result) {
        tn_parsed_record parsed;
        TN_TRY(tn_record_reader_next(records->reader, &parsed));
        if (!parsed.fields)
            return TN_OK;
        TN_OWNED(tn_record) *record = NULL;
        TN_TRY(tn_record_create(records, parsed, &record));
        TN_TRY(refuse_existing_keys(records, record));
        tn_status status = check_content(records, record);
        if (status == TN_OK)
            *result = TN_TAKE(record);
        else
            TN_TRY(tn_record_reject(record, status));
    }
    records->expected = tn_input_extrapolate(records->input, (double)++records->count);
    return TN_OK;
}
