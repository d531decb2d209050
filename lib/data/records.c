/* What all records share: choosing the syntax, and what becomes of a bad one. */
#include "data/records_internal.h"

#include "base/memory.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>

const char *const tn_record_syntax_names[] = {"auto", "jsonl", "csv", "tsv", NULL};
const char *const tn_bad_record_policy_names[] = {"error", "skip", NULL};

tn_status records_fail_at(const tn_record_reader *records, uint64_t line, tn_status status)
{
    tn_prefix_error("%s:%" PRIu64, tn_input_name(records->input), line);
    return status;
}

tn_status tn_choose_record_syntax(const char *jsonl, const char *csv, tn_record_syntax *syntax)
{
    if (*syntax == TN_RECORDS_AUTO && (jsonl || csv))
        *syntax = jsonl ? TN_RECORDS_JSON : TN_RECORDS_CSV;
    if (jsonl && *syntax != TN_RECORDS_JSON)
        return tn_fail_usage("a table's column is named by `csv`, not `jsonl`");
    if (csv && *syntax == TN_RECORDS_JSON)
        return tn_fail_usage("a field of JSON is named by `jsonl`, not `csv`");
    return TN_OK;
}

static tn_status guess_syntax(const tn_record_reader *records, tn_record_syntax *syntax)
{
    const char *name = basename(tn_input_name(records->input));
    int first;
    TN_TRY(records_first_byte(records, &first, &(size_t){0}));
    *syntax = TN_RECORDS_JSON;
    if (first == '{' || first == '[')
        return TN_OK;
    if (fnmatch("*.csv?(.*)", name, FNM_EXTMATCH | FNM_CASEFOLD) == 0)
        *syntax = TN_RECORDS_CSV;
    if (fnmatch("*.tsv?(.*)", name, FNM_EXTMATCH | FNM_CASEFOLD) == 0)
        *syntax = TN_RECORDS_TSV;
    return TN_OK;
}

tn_status tn_record_reader_open(tn_input *input, tn_record_reading *reading,
                                tn_record_reader **result)
{
    TN_TRY(tn_input_expect_text(input));
    TN_OWNED(tn_record_reader) *records = NULL;
    TN_TRY(TN_ALLOC(records, 1));
    *records = (tn_record_reader){input, reading};
    tn_record_syntax syntax = reading->syntax;
    if (syntax == TN_RECORDS_AUTO)
        TN_TRY(guess_syntax(records, &syntax));
    TN_TRY(syntax == TN_RECORDS_JSON ? records_open_json(records)
                                     : records_open_table(records, syntax == TN_RECORDS_TSV));
    *result = TN_TAKE(records);
    return TN_OK;
}

void tn_record_reader_free(tn_record_reader *records)
{
    if (!records)
        return;
    tn_json_free(records->latest.fields);
    tn_json_free(records->columns);
    tn_buffer_release(&records->header);
    tn_buffer_release(&records->cell);
    free(records);
}

tn_status tn_record_reader_require(const tn_record_reader *records, const char *name)
{
    if (!records->columns)
        return TN_OK;
    for (size_t i = 0; i < json_array_size(records->columns); i++)
        if (tn_span_equal(json_span(json_array_get(records->columns, i)), tn_span_of(name)))
            return TN_OK;
    TN_SCOPED(tn_buffer) names = {0};
    TN_TRY(tn_json_write(&names, records->columns, TN_JSON_SPACED));
    tn_set_error("there is no column \"%.100s\"; the header has %.*s", name,
                 (int)tn_min(names.size - 2, 300), names.data + 1);
    return records_fail_at(records, records->header_line, TN_ERROR_DATA);
}

tn_status tn_record_reader_next(tn_record_reader *records, tn_parsed_record *record)
{
    tn_json_free(TN_TAKE(records->latest.fields));
    while (!records->latest.fields && records->form != FORM_ENDED)
        TN_TRY(records->form == FORM_TABLE ? records_read_row(records)
                                           : records_read_json(records));
    *record = records->latest;
    return TN_OK;
}

/* An array may be one huge line, whose end is not worth looking for at each record. */
bool tn_record_reader_would_wait(const tn_record_reader *records)
{
    return records->form != FORM_ARRAY && !records->after_cr.data &&
           tn_input_would_wait(records->input);
}

tn_status tn_record_reader_append_json(const tn_record_reader *records, tn_buffer *text)
{
    if (records->columns)
        return tn_json_write(text, records->latest.fields, TN_JSON_COMPACT);
    return tn_buffer_append(text, records->text.data, records->text.size);
}

tn_status tn_record_reader_reject(tn_record_reader *records, tn_status status)
{
    return tn_reject_record(records->reading, tn_input_name(records->input), records->latest.line,
                            status);
}

tn_status tn_reject_record(tn_record_reading *reading, const char *file, uint64_t line,
                           tn_status status)
{
    bool is_bad_record = status == TN_ERROR_DATA || status == TN_ERROR_UNSUPPORTED;
    tn_prefix_error("%s:%" PRIu64, file, line);
    if (!is_bad_record || reading->bad_records != TN_BAD_RECORDS_SKIP)
        return status;
    if (reading->skipped++ == 0)
        snprintf(reading->first_skipped, sizeof reading->first_skipped, "%s", tn_error_message());
    return TN_OK;
}

tn_status tn_record_expect(const tn_json *fields, const char *name)
{
    if (json_has(fields, name))
        return TN_OK;
    TN_SCOPED(tn_buffer) keys = {0};
    for (json_member member = json_members(fields); json_next(&member) && keys.size < 300;) {
        TN_TRY(tn_buffer_print(&keys, "%s", keys.size > 0 ? ", " : "; the record has "));
        TN_TRY(tn_json_quote(&keys, (tn_span){member.key, strnlen(member.key, 60)}));
    }
    return tn_fail(TN_ERROR_DATA, "there is no \"%s\"%.*s", name, (int)keys.size,
                   keys.size > 0 ? keys.data : "");
}

tn_status tn_record_string(const tn_json *fields, const char *name, tn_span *text)
{
    const tn_json *value = json_at(fields, name);
    *text = json_span(value);
    if (json_is_string(value))
        return TN_OK;
    TN_TRY(tn_record_expect(fields, name));
    return tn_fail(TN_ERROR_DATA, "\"%s\" is not a string", name);
}
