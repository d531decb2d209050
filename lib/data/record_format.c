/* Parsing and filling in formats. */
#include "data/record_format.h"

static const struct {
    const char *spelling;
    char byte;
} escapes[] = {{"{{", '{'}, {"}}", '}'}, {"\\n", '\n'}, {"\\t", '\t'}, {"\\\\", '\\'}};

/* Reads up to the next field, or the end. */
static tn_status parse_text(tn_span *rest, tn_json *texts)
{
    TN_SCOPED(tn_buffer) text = {0};
    while (rest->size > 0) {
        size_t i = 0;
        while (i < TN_COUNT(escapes) && !tn_span_skip(rest, tn_span_of(escapes[i].spelling)))
            i++;
        if (i < TN_COUNT(escapes)) {
            TN_TRY(tn_buffer_append(&text, &escapes[i].byte, 1));
            continue;
        }
        if (rest->data[0] == '{' || rest->data[0] == '}')
            break;
        TN_TRY(tn_buffer_append(&text, rest->data, 1));
        *rest = (tn_span){rest->data + 1, rest->size - 1};
    }
    return tn_json_append(texts, json_string_of(tn_buffer_span(&text)));
}

tn_status tn_record_format_parse(const char *source, tn_record_format *format)
{
    *format = (tn_record_format){json_object_new_array(), json_object_new_array()};
    for (tn_span rest = tn_span_of(source);;) {
        TN_TRY(parse_text(&rest, format->texts));
        if (rest.size == 0)
            return TN_OK;
        tn_span name = {rest.data + 1, strcspn(rest.data + 1, "{}\"")};
        if (rest.data[0] != '{' || name.size == 0 || name.data[name.size] != '}')
            return tn_fail(TN_ERROR_ARGUMENT,
                           "'%.40s' is not a field, as {name} is; for a brace, write {{ or }}",
                           rest.data);
        TN_TRY(tn_json_append(format->names, json_string_of(name)));
        rest = tn_span_of(name.data + name.size + 1);
    }
}

void tn_record_format_release(tn_record_format *format)
{
    tn_json_free(format->texts);
    tn_json_free(format->names);
    *format = (tn_record_format){0};
}

tn_status tn_record_format_require(const tn_record_format *format, const tn_record_reader *records)
{
    for (size_t i = 0; i < json_array_size(format->names); i++)
        TN_TRY(tn_record_reader_require(records, json_span(json_array_get(format->names, i)).data));
    return TN_OK;
}

static tn_status append_field(tn_buffer *text, const tn_json *fields, const char *name)
{
    const tn_json *value = json_at(fields, name);
    TN_TRY(tn_record_expect(fields, name));
    if (!value)
        return tn_fail(TN_ERROR_DATA, "\"%s\" is null", name);
    return tn_json_append_text(text, value);
}

tn_status tn_record_format_fill(const tn_record_format *format, const tn_json *fields,
                                tn_buffer *text)
{
    for (size_t i = 0; i < json_array_size(format->texts); i++) {
        TN_TRY(tn_json_append_text(text, json_array_get(format->texts, i)));
        if (i < json_array_size(format->names))
            TN_TRY(append_field(text, fields, json_span(json_array_get(format->names, i)).data));
    }
    return TN_OK;
}
