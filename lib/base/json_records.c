/* JSON records. Only the commas and brackets around them are read here. */
#include "base/json_records.h"

#include "base/size.h"

#include <inttypes.h>

enum {
    VALUE_LIMIT = 1 << 22, /* in a record */
    END_OF_INPUT = -1,
};

typedef struct record_reader {
    tn_input *input;
    tn_record_handler handler;
    void *context;
    uint64_t line; /* of the next byte */
} record_reader;

static tn_status bad_line(const record_reader *reader, uint64_t line, const char *cause)
{
    return tn_fail(TN_ERROR_DATA, "%s:%" PRIu64 ": %s", tn_input_name(reader->input), line, cause);
}

static tn_status hand_over(const record_reader *reader, tn_span text, bool is_line)
{
    TN_OWNED(tn_json) *record = NULL;
    tn_json_parsing how = {.value_limit = VALUE_LIMIT};
    tn_status status = tn_json_parse(text, &how, &record);
    if (json_is_object(record))
        return reader->handler(reader->context, record, reader->line);
    if (status == TN_OK)
        tn_set_error("a record must be a JSON object, as in {\"key\": ...}");
    else if (status != TN_ERROR_DATA)
        return status;
    else if (is_line && memmem(text.data, text.size, "}\r", 2))
        tn_set_error("lines end with a bare CR; save them with LF or CRLF");
    else if (is_line && how.is_cut_short)
        tn_set_error("the record is cut short, or goes on past its line; put each whole on one "
                     "line, as jq -c does");
    return bad_line(reader, reader->line + how.line - 1, tn_error_message());
}

static bool is_space(int byte)
{
    return byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n';
}

static tn_status read_line_record(record_reader *reader, tn_span line)
{
    tn_span_skip(&line, TN_BYTE_ORDER_MARK); /* from files joined by cat */
    while (line.size > 0 && is_space(line.data[line.size - 1]))
        line.size--;
    if (line.size == 0)
        return TN_OK;
    return hand_over(reader, line, true);
}

static tn_status read_lines(record_reader *reader)
{
    for (;; reader->line++) {
        tn_span line;
        TN_TRY(tn_input_line(reader->input, &line));
        if (!line.data)
            return TN_OK;
        TN_TRY(read_line_record(reader, line));
    }
}

static tn_status consume(record_reader *reader, size_t count)
{
    tn_span bytes;
    TN_TRY(tn_input_peek(reader->input, count, &bytes));
    for (size_t at = 0; at < count; at++)
        reader->line += bytes.data[at] == '\n';
    tn_input_skip(reader->input, count);
    return TN_OK;
}

/* Consumes white space, and shows the byte after it. */
static tn_status next_byte(record_reader *reader, int *byte)
{
    for (;;) {
        tn_span bytes;
        TN_TRY(tn_input_peek(reader->input, 1, &bytes));
        *byte = bytes.size > 0 ? (uint8_t)bytes.data[0] : END_OF_INPUT;
        if (!is_space(*byte))
            return TN_OK;
        TN_TRY(consume(reader, 1));
    }
}

/* An element ends at the first comma or bracket that is outside its own strings and brackets. */
static tn_status read_element(record_reader *reader)
{
    tn_span bytes = {0};
    size_t size = 0, depth = 0;
    for (bool in_string = false, is_escaped = false;; size++) {
        if (size > TN_LINE_LIMIT)
            return bad_line(reader, reader->line, "the record is longer than the limit of 64 MiB");
        if (size == bytes.size)
            TN_TRY(tn_input_peek(reader->input, size + 1, &bytes));
        if (size == bytes.size)
            break;
        char byte = bytes.data[size];
        if (in_string) {
            in_string = is_escaped || byte != '"';
            is_escaped = !is_escaped && byte == '\\';
        } else if (depth == 0 && (byte == ',' || byte == ']')) {
            break;
        } else {
            in_string = byte == '"';
            depth += byte == '{' || byte == '[';
            depth -= depth > 0 && (byte == '}' || byte == ']');
        }
    }
    TN_TRY(hand_over(reader, (tn_span){bytes.data, size}, false));
    return consume(reader, size);
}

/* Starts after the opening bracket. */
static tn_status read_array(record_reader *reader)
{
    int byte;
    TN_TRY(next_byte(reader, &byte));
    while (byte != ']') {
        TN_TRY(read_element(reader));
        TN_TRY(next_byte(reader, &byte));
        if (byte == END_OF_INPUT)
            return bad_line(reader, reader->line, "not valid JSON: the array has no closing ']'");
        if (byte != ',' && byte != ']')
            return bad_line(reader, reader->line, "not valid JSON: ',' or ']' expected");
        if (byte == ',') {
            TN_TRY(consume(reader, 1));
            TN_TRY(next_byte(reader, &byte));
        }
    }
    TN_TRY(consume(reader, 1));
    TN_TRY(next_byte(reader, &byte));
    if (byte != END_OF_INPUT)
        return bad_line(reader, reader->line, "not valid JSON: something follows the array");
    return TN_OK;
}

/* The offset of the first byte that is neither a byte-order mark nor white space. */
static tn_status find_start(tn_input *input, size_t *at, int *byte)
{
    tn_span bytes;
    TN_TRY(tn_input_peek(input, TN_BYTE_ORDER_MARK.size, &bytes));
    *at = tn_span_starts_with(bytes, TN_BYTE_ORDER_MARK) ? TN_BYTE_ORDER_MARK.size : 0;
    for (;; ++*at) {
        TN_TRY(tn_input_peek(input, *at + 1, &bytes));
        *byte = *at < bytes.size ? (uint8_t)bytes.data[*at] : END_OF_INPUT;
        if (!is_space(*byte) || *at > TN_LINE_LIMIT)
            return TN_OK;
    }
}

tn_status tn_read_records(tn_input *input, tn_record_handler handler, void *context)
{
    record_reader reader = {input, handler, context, .line = 1};
    size_t start;
    int first;
    TN_TRY(find_start(input, &start, &first));
    if (first != '[')
        return read_lines(&reader);
    TN_TRY(consume(&reader, start + 1));
    return read_array(&reader);
}

tn_status record_string(const tn_json *record, const char *key, tn_span *text)
{
    const tn_json *value = json_at(record, key);
    *text = json_span(value);
    if (!json_has(record, key))
        return tn_fail(TN_ERROR_DATA, "there is no \"%s\"", key);
    if (!json_is_string(value))
        return tn_fail(TN_ERROR_DATA, "\"%s\" is not a string", key);
    return TN_OK;
}
