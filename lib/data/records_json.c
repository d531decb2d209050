/* JSON records. Only what lies between them is read here; tn_json_parse reads each. */
#include "data/records_internal.h"

#include <math.h>

enum {
    END_OF_INPUT = -1
};

static bool is_space(int byte)
{
    return byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n';
}

/* Nothing can be skipped here, since it is not known where the next record starts. */
static tn_status refuse_file(const tn_record_reader *records, const char *cause)
{
    tn_set_error("not valid JSON: %s", cause);
    return records_fail_at(records, records->next_line, TN_ERROR_DATA);
}

static tn_status refuse_length(const tn_record_reader *records)
{
    tn_set_error("the record is longer than the limit of %d MiB", TN_LINE_LIMIT >> 20);
    return records_fail_at(records, records->next_line, TN_ERROR_DATA);
}

/* Advances *offset past white space, and shows the byte there. Consumes nothing. */
static tn_status peek_past_spaces(const tn_record_reader *records, size_t *offset, int *byte)
{
    for (;; ++*offset) {
        tn_span bytes;
        TN_TRY(tn_input_peek(records->input, *offset + 1, &bytes));
        *byte = *offset < bytes.size ? (uint8_t)bytes.data[*offset] : END_OF_INPUT;
        if (!is_space(*byte) || *offset > TN_LINE_LIMIT)
            return TN_OK;
    }
}

/* Shows the value that starts at `offset`, found by its brackets and strings alone. It ends at its
 * closing bracket, or else before a comma or a bracket that is not its own. Consumes nothing. */
static tn_status peek_value(const tn_record_reader *records, size_t offset, tn_span *value)
{
    tn_span bytes = {0};
    size_t end = offset, depth = 0;
    for (bool in_string = false, is_escaped = false, has_closed = false; !has_closed; end++) {
        if (end - offset > TN_LINE_LIMIT)
            return refuse_length(records);
        if (end >= bytes.size)
            TN_TRY(tn_input_peek(records->input, end + 1, &bytes));
        if (end >= bytes.size)
            break;
        char byte = bytes.data[end];
        if (in_string) {
            in_string = is_escaped || byte != '"';
            is_escaped = !is_escaped && byte == '\\';
        } else if (depth == 0 && (byte == ',' || byte == ']' || byte == '}')) {
            break;
        } else if (byte == ']' || byte == '}') {
            has_closed = --depth == 0;
        } else {
            in_string = byte == '"';
            depth += byte == '{' || byte == '[';
        }
    }
    *value = (tn_span){bytes.data + offset, end - offset};
    return TN_OK;
}

static tn_status consume(tn_record_reader *records, size_t count)
{
    tn_span bytes;
    TN_TRY(tn_input_peek(records->input, count, &bytes));
    for (size_t at = 0; at < count; at++)
        records->next_line += bytes.data[at] == '\n';
    tn_input_skip(records->input, count);
    return TN_OK;
}

/* Consumes white space, and shows the byte after it. */
static tn_status next_byte(tn_record_reader *records, int *byte)
{
    do {
        size_t spaces = 0;
        TN_TRY(peek_past_spaces(records, &spaces, byte));
        TN_TRY(consume(records, spaces));
    } while (is_space(*byte));
    return TN_OK;
}

static void explain_bad_line(const tn_record_reader *records, bool is_cut_short)
{
    tn_span text = records->text;
    bool may_be_table = records->reading->syntax == TN_RECORDS_AUTO && records->count == 1;
    if (may_be_table && text.data[0] != '{' && text.data[0] != '[')
        tn_set_error("not valid JSON; for a table, use `records` csv");
    else if (memmem(text.data, text.size, "}\r", 2))
        tn_set_error("lines end with a bare CR; save them with LF or CRLF");
    else if (is_cut_short)
        tn_set_error("the record is cut short, or goes on past its line; put each whole on one "
                     "line, as jq -c does");
}

/* NaN is how pandas says that a value is missing, so a member that is NaN becomes null. */
static void nan_to_null(tn_json *value)
{
    for (size_t i = 0; i < json_array_size(value); i++)
        nan_to_null(json_array_get(value, i));
    for (json_member member = json_members(value); json_next(&member);) {
        if (isnan(json_number_value(member.value)))
            json_object_object_add(value, member.key, NULL); /* in place, so it cannot fail */
        else
            nan_to_null(member.value);
    }
}

static tn_status parse_record(tn_record_reader *records, tn_span text, uint64_t line)
{
    records->text = text;
    records->latest.line = line;
    records->count++;
    TN_OWNED(tn_json) *value = NULL;
    tn_json_parsing how = {.value_limit = TN_RECORD_VALUE_LIMIT};
    tn_status status = tn_json_parse(text, &how, &value);
    if (json_is_object(value) || (json_is_array(value) && records->reading->is_list_item)) {
        if (memmem(text.data, text.size, "NaN", 3))
            nan_to_null(value);
        records->latest.fields = TN_TAKE(value);
        return TN_OK;
    }
    if (status == TN_OK)
        status = tn_fail(TN_ERROR_DATA, "a record must be a JSON object, as in {\"key\": ...}");
    else if (records->form != FORM_LINES) /* its brackets may have been miscounted */
        return records_fail_at(records, line + how.line - 1, status);
    else if (status == TN_ERROR_DATA)
        explain_bad_line(records, how.is_cut_short);
    return tn_record_reader_reject(records, status);
}

static tn_status read_line(tn_record_reader *records)
{
    tn_span line;
    TN_TRY(tn_input_line(records->input, &line));
    if (!line.data) {
        records->form = FORM_ENDED;
        return TN_OK;
    }
    tn_span_skip(&line, TN_BYTE_ORDER_MARK); /* from files joined by cat */
    while (line.size > 0 && is_space(line.data[0]))
        line = (tn_span){line.data + 1, line.size - 1};
    while (line.size > 0 && is_space(line.data[line.size - 1]))
        line.size--;
    return line.size > 0 ? parse_record(records, line, tn_input_line_number(records->input))
                         : TN_OK;
}

static tn_status read_value(tn_record_reader *records)
{
    tn_span text = {0};
    uint64_t line = records->next_line;
    TN_TRY(peek_value(records, 0, &text));
    if (text.size == 0)
        return refuse_file(records, "a record expected");
    TN_TRY(consume(records, text.size));
    return parse_record(records, text, line);
}

static tn_status read_from_sequence(tn_record_reader *records)
{
    int byte;
    TN_TRY(next_byte(records, &byte));
    if (byte != END_OF_INPUT)
        return read_value(records);
    records->form = FORM_ENDED;
    return TN_OK;
}

static tn_status read_from_array(tn_record_reader *records)
{
    int byte;
    TN_TRY(next_byte(records, &byte));
    if (records->count > 0 && byte != ']' && byte != END_OF_INPUT) {
        if (byte != ',')
            return refuse_file(records, "',' or ']' expected");
        TN_TRY(consume(records, 1));
        TN_TRY(next_byte(records, &byte));
    }
    if (byte == END_OF_INPUT)
        return refuse_file(records, "the array has no closing ']'");
    if (byte != ']')
        return read_value(records);
    TN_TRY(consume(records, 1));
    TN_TRY(next_byte(records, &byte));
    records->form = FORM_ENDED;
    return byte == END_OF_INPUT ? TN_OK : refuse_file(records, "something follows the array");
}

tn_status records_read_json(tn_record_reader *records)
{
    return records->form == FORM_LINES   ? read_line(records)
           : records->form == FORM_ARRAY ? read_from_array(records)
                                         : read_from_sequence(records);
}

tn_status records_first_byte(const tn_record_reader *records, int *byte, size_t *offset)
{
    tn_span bytes;
    TN_TRY(tn_input_peek(records->input, 1, &bytes));
    if (bytes.size > 0 && bytes.data[0] == TN_BYTE_ORDER_MARK.data[0])
        TN_TRY(tn_input_peek(records->input, TN_BYTE_ORDER_MARK.size, &bytes));
    *offset = tn_span_starts_with(bytes, TN_BYTE_ORDER_MARK) ? TN_BYTE_ORDER_MARK.size : 0;
    return peek_past_spaces(records, offset, byte);
}

/* Whether the array that opens at `start` is itself a record. */
static tn_status starts_list(const tn_record_reader *records, size_t start, bool *is_list)
{
    *is_list = false;
    if (!records->reading->is_list_item)
        return TN_OK;
    tn_span text = {0};
    TN_OWNED(tn_json) *item = NULL;
    TN_TRY(peek_value(records, start + 1, &text));
    tn_status status =
        tn_json_parse(text, &(tn_json_parsing){.value_limit = TN_RECORD_VALUE_LIMIT}, &item);
    *is_list = records->reading->is_list_item(item);
    return status == TN_ERROR_DATA ? TN_OK : status; /* reading it will say why */
}

/* The last byte but for white space of the line that has `start`, and its offset. */
static tn_status find_line_end(const tn_record_reader *records, size_t start, char *byte,
                               size_t *last)
{
    tn_span bytes = {0};
    const char *newline = NULL;
    for (size_t searched = start; !newline && searched <= TN_LINE_LIMIT; searched = bytes.size) {
        TN_TRY(tn_input_peek(records->input, searched + 1, &bytes));
        if (bytes.size == searched)
            break;
        newline = memchr(bytes.data + searched, '\n', bytes.size - searched);
    }
    *last = newline ? (size_t)(newline - bytes.data) : bytes.size - 1;
    while (is_space(bytes.data[*last]))
        --*last;
    *byte = bytes.data[*last];
    return TN_OK;
}

tn_status records_open_json(tn_record_reader *records)
{
    int first;
    size_t start, last;
    char last_byte;
    bool is_list = false;
    records->form = FORM_LINES;
    records->next_line = 1;
    TN_TRY(records_first_byte(records, &first, &start));
    if ((first != '[' && first != '{') || start >= TN_LINE_LIMIT)
        return TN_OK;
    if (first == '[')
        TN_TRY(starts_list(records, start, &is_list));
    if (first == '[' && !is_list) {
        records->form = FORM_ARRAY;
        return consume(records, start + 1);
    }
    TN_TRY(find_line_end(records, start, &last_byte, &last));
    bool is_indented = is_list ? strchr("[{,", last_byte) != NULL : last == start;
    records->form = is_indented ? FORM_SEQUENCE : FORM_LINES;
    return is_indented ? consume(records, start) : TN_OK;
}
