/* JSON records. Jansson parses each; only the commas and brackets around them are read here. */
#include "base/json_records.h"

#include "base/size.h"

#include <inttypes.h>

enum {
    JSON_FLAGS = JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL | JSON_DECODE_ANY,
    END_OF_INPUT = -1,
};

typedef struct record_reader {
    tn_input *input;
    tn_record_handler handler;
    void *context;
    uint64_t line; /* of the next byte */
    size_t lent;   /* bytes shown to Jansson, but not yet consumed */
    tn_status lending;
} record_reader;

static tn_status bad_line(const record_reader *reader, uint64_t line, const char *cause)
{
    return tn_fail(TN_ERROR_DATA, "%s:%" PRIu64 ": %s", tn_input_name(reader->input), line, cause);
}

static tn_status hand_over(const record_reader *reader, const json_t *record,
                           const json_error_t *error)
{
    if (json_is_object(record))
        return reader->handler(reader->context, record, reader->line);
    if (record)
        return bad_line(reader, reader->line,
                        "a record must be a JSON object, as in {\"key\": ...}");
    enum json_error_code code = json_error_code(error);
    uint64_t line = reader->line + (error->line > 0 ? (uint64_t)error->line - 1 : 0);
    if (code == json_error_stack_overflow)
        tn_set_error("nested deeper than the limit of %d", JSON_PARSER_MAX_DEPTH);
    else
        tn_set_error("not valid JSON: %s%s", error->text,
                     code == json_error_invalid_utf8 ? "; save the file as UTF-8" : "");
    return bad_line(reader, line, tn_error_message());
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
    json_error_t error;
    json_auto_t *record = json_loadb(line.data, line.size, JSON_FLAGS, &error);
    if (!record && memmem(line.data, line.size, "}\r", 2))
        return bad_line(reader, reader->line,
                        "lines end with a bare CR; save them with LF or CRLF");
    if (!record && json_error_code(&error) == json_error_premature_end_of_input)
        return bad_line(reader, reader->line,
                        "the record is cut short, or goes on past its line; put each whole on one "
                        "line, as jq -c does");
    return hand_over(reader, record, &error);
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

/* Jansson reads ahead, so what it is given is consumed only once it has said how much it used. */
static size_t lend_bytes(void *to, size_t most, void *context)
{
    record_reader *reader = context;
    tn_span bytes = {0};
    if (reader->lent > TN_LINE_LIMIT) {
        tn_set_error("the record is longer than the limit of %d MiB", TN_LINE_LIMIT >> 20);
        reader->lending = bad_line(reader, reader->line, tn_error_message());
    } else {
        reader->lending = tn_input_peek(reader->input, reader->lent + 1, &bytes);
    }
    if (reader->lending != TN_OK)
        return 0;
    size_t count = tn_min(most, bytes.size - reader->lent);
    memcpy(to, bytes.data + reader->lent, count);
    reader->lent += count;
    return count;
}

static tn_status read_element(record_reader *reader)
{
    json_error_t error;
    reader->lent = 0;
    json_auto_t *record =
        json_load_callback(lend_bytes, reader, JSON_FLAGS | JSON_DISABLE_EOF_CHECK, &error);
    TN_TRY(reader->lending);
    TN_TRY(hand_over(reader, record, &error));
    return consume(reader, (size_t)error.position);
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

tn_status record_string(const json_t *record, const char *key, tn_span *text)
{
    const json_t *value = json_object_get(record, key);
    *text = json_span(value);
    if (!value)
        return tn_fail(TN_ERROR_DATA, "there is no \"%s\"", key);
    if (!json_is_string(value))
        return tn_fail(TN_ERROR_DATA, "\"%s\" is not a string", key);
    return TN_OK;
}
