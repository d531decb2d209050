/* Building and writing JSON. json-c has other spacing and escapes than our files have, and
 * overlooks running out of memory while it writes, so the writing is done here. */
#include "base/json.h"

#include "base/memory.h"
#include "base/utf8.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

tn_status tn_json_set(tn_json *object, const char *key, tn_json *value)
{
    if (object && value && json_object_object_add(object, key, value) == 0)
        return TN_OK;
    tn_json_free(value);
    return tn_fail_memory();
}

tn_status tn_json_append(tn_json *array, tn_json *value)
{
    if (array && value && json_object_array_add(array, value) == 0)
        return TN_OK;
    tn_json_free(value);
    return tn_fail_memory();
}

static tn_status append(tn_buffer *text, const char *more)
{
    return tn_buffer_append(text, more, strlen(more));
}

static tn_status append_escape(tn_buffer *text, char byte)
{
    static const char escaped[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt";
    const char *place = byte ? strchr(escaped, byte) : NULL;
    if (place)
        return tn_buffer_append(text, (char[]){'\\', letters[place - escaped]}, 2);
    return byte & 0x80 ? append(text, UTF8_REPLACEMENT) : tn_buffer_print(text, "\\u%04X", byte);
}

static tn_status quote(tn_buffer *text, tn_span string, bool is_key)
{
    TN_TRY(append(text, "\""));
    size_t copied = 0;
    for (size_t at = 0, size; at < string.size; at += size) {
        uint32_t code;
        size = utf8_decode(string, at, &code);
        if (size > 0 && code >= ' ' && code != '"' && code != '\\')
            continue;
        bool is_nul = is_key && string.data[at] == TN_JSON_NUL_IN_KEY[0];
        TN_TRY(tn_buffer_append(text, string.data + copied, at - copied));
        TN_TRY(append_escape(text, (char)(is_nul ? 0 : string.data[at])));
        size = tn_min(is_nul ? 2 : 1, string.size - at);
        copied = at + size;
    }
    TN_TRY(tn_buffer_append(text, string.data + copied, string.size - copied));
    return append(text, "\"");
}

tn_status tn_json_quote(tn_buffer *text, tn_span string)
{
    return quote(text, string, false);
}

static tn_status write_double(tn_buffer *text, const tn_json *value)
{
    const char *digits = json_object_get_userdata((tn_json *)value);
    double number = json_number_value(value);
    if (digits) {
        const char *mark = strstr(digits, TN_JSON_HUGE_MARK);
        bool is_huge = mark && strcmp(mark, TN_JSON_HUGE_MARK) == 0;
        return tn_buffer_append(text, digits, is_huge ? (size_t)(mark - digits) : strlen(digits));
    }
    if (isfinite(number))
        return tn_buffer_print(text, "%.17g", number);
    return append(text, isnan(number) ? "NaN" : number > 0 ? "Infinity" : "-Infinity");
}

static tn_status start_item(tn_buffer *text, bool is_first, tn_json_style style, int depth)
{
    if (!is_first)
        TN_TRY(append(text, style == TN_JSON_SPACED ? ", " : ","));
    return style == TN_JSON_INDENTED ? tn_buffer_print(text, "\n%*s", 2 * depth, "") : TN_OK;
}

static tn_status write_value(tn_buffer *text, const tn_json *value, tn_json_style style, int depth)
{
    if (json_is_string(value))
        return tn_json_quote(text, json_span(value));
    if (json_is_integer(value))
        return tn_buffer_print(text, "%" PRId64, json_integer_value(value));
    if (json_is_number(value))
        return write_double(text, value);
    if (!json_is_array(value) && !json_is_object(value))
        return append(text, !value ? "null" : json_is_true(value) ? "true" : "false");
    size_t count = 0;
    TN_TRY(append(text, json_is_array(value) ? "[" : "{"));
    for (; count < json_array_size(value); count++) {
        TN_TRY(start_item(text, count == 0, style, depth + 1));
        TN_TRY(write_value(text, json_array_get(value, count), style, depth + 1));
    }
    for (json_member member = json_members(value); json_next(&member); count++) {
        TN_TRY(start_item(text, count == 0, style, depth + 1));
        TN_TRY(quote(text, tn_span_of(member.key), true));
        TN_TRY(append(text, style == TN_JSON_COMPACT ? ":" : ": "));
        TN_TRY(write_value(text, member.value, style, depth + 1));
    }
    if (count > 0)
        TN_TRY(start_item(text, true, style, depth));
    return append(text, json_is_array(value) ? "]" : "}");
}

tn_status tn_json_write(tn_buffer *text, const tn_json *value, tn_json_style style)
{
    return write_value(text, value, style, 0);
}

tn_status tn_json_append_text(tn_buffer *text, const tn_json *value)
{
    tn_span string = json_span(value);
    return json_is_string(value) ? tn_buffer_append(text, string.data, string.size)
                                 : tn_json_write(text, value, TN_JSON_SPACED);
}

tn_status tn_json_print(tn_buffer *text, const char *format, ...)
{
    TN_FREED char *quoted = NULL;
    TN_TRY(tn_format(&quoted, "%s", format));
    for (char *at = quoted; (at = strchr(at, '\''));)
        *at = '"';
    char *printed;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&printed, quoted, arguments);
    va_end(arguments);
    if (size < 0)
        return tn_fail_memory();
    tn_status status = tn_buffer_append(text, printed, (size_t)size);
    free(printed);
    return status;
}

tn_status tn_json_indent(tn_buffer *text, tn_span source)
{
    TN_OWNED(tn_json) *value = NULL;
    tn_json_parsing how = {.value_limit = SIZE_MAX, .unique_keys = true};
    TN_TRY(tn_json_parse(source, &how, &value));
    TN_TRY(tn_json_write(text, value, TN_JSON_INDENTED));
    return append(text, "\n");
}
