/* CSV and TSV with a header, after RFC 4180. A field that starts with a quote may hold separators,
 * newlines and doubled quotes. A quote anywhere else is text. */
#include "data/records_internal.h"

#include "base/utf8.h"

/* A row being read. */
typedef struct table_row {
    tn_span rest; /* of its latest line */
    size_t bytes; /* of its lines so far */
    bool has_ended;
    const char *fault; /* why it is a bad record, or NULL */
} table_row;

static tn_status refuse_row(const tn_record_reader *records, const char *cause)
{
    tn_set_error("%s", cause);
    return records_fail_at(records, records->latest.line, TN_ERROR_DATA);
}

static void drop(tn_span *text, size_t count)
{
    *text = (tn_span){text->data + count, text->size - count};
}

static void drop_spaces(tn_span *text)
{
    while (tn_span_skip(text, (tn_span){" ", 1}))
        continue;
}

/* A bare CR ends lines if it ends the first. */
static tn_status read_line(tn_record_reader *records, tn_span *line)
{
    *line = records->after_cr;
    if (!line->data)
        TN_TRY(tn_input_line(records->input, line));
    if (!line->data)
        return TN_OK;
    bool may_have_cr = records->lines++ == 0 || records->cr_ends_lines;
    const char *cr = may_have_cr ? memchr(line->data, '\r', line->size) : NULL;
    records->after_cr = (tn_span){0};
    if (cr) {
        records->cr_ends_lines = true;
        records->after_cr = *line;
        line->size = (size_t)(cr - line->data);
        drop(&records->after_cr, line->size + 1);
    }
    return TN_OK;
}

static tn_status next_line(tn_record_reader *records, table_row *row)
{
    TN_TRY(read_line(records, &row->rest));
    row->bytes += row->rest.size + 1;
    if (row->bytes > (size_t)TN_LINE_LIMIT + 1) {
        tn_set_error("the row is longer than the limit of %d MiB; is a quote left open?",
                     TN_LINE_LIMIT >> 20);
        return records_fail_at(records, records->latest.line, TN_ERROR_DATA);
    }
    if (utf8_valid_size(row->rest) < row->rest.size)
        row->fault = "a byte is not UTF-8; save the file as UTF-8";
    return TN_OK;
}

/* Finds a line that has more than separators and spaces, as a spreadsheet's empty row has not. At
 * the end of the input, row->rest.data is NULL. */
static tn_status start_row(tn_record_reader *records, table_row *row)
{
    for (;;) {
        *row = (table_row){0};
        TN_TRY(next_line(records, row));
        records->latest.line = records->lines;
        if (!row->rest.data) {
            records->form = FORM_ENDED;
            return TN_OK;
        }
        tn_span_skip(&row->rest, TN_BYTE_ORDER_MARK); /* from files joined by cat */
        for (size_t at = 0; at < row->rest.size; at++) {
            char byte = row->rest.data[at];
            bool separates =
                records->separator ? byte == records->separator : byte == ',' || byte == ';';
            if (!separates && byte != ' ' && byte != '\t')
                return TN_OK;
        }
    }
}

/* Reads from after an opening quote to after the closing one. */
static tn_status read_quoted(tn_record_reader *records, table_row *row)
{
    for (;;) {
        const char *quote = memchr(row->rest.data, '"', row->rest.size);
        size_t size = quote ? (size_t)(quote - row->rest.data) : row->rest.size;
        TN_TRY(tn_buffer_append(&records->cell, row->rest.data, size));
        drop(&row->rest, size + (quote != NULL));
        if (quote && !tn_span_skip(&row->rest, tn_span_of("\"")))
            return TN_OK;
        TN_TRY(tn_buffer_append(&records->cell, quote ? "\"" : "\n", 1));
        if (!quote)
            TN_TRY(next_line(records, row));
        if (!row->rest.data)
            return refuse_row(records, "a quote is opened and never closed");
    }
}

/* Reads the next field into records->cell, and the separator after it. */
static tn_status read_field(tn_record_reader *records, table_row *row)
{
    static const char stray_quote[] = "text follows a closing quote; put the whole field in "
                                      "quotes, and double each quote within it";
    records->cell.size = 0;
    if (records->is_padded)
        drop_spaces(&row->rest);
    table_row start = *row;
    bool is_quoted = tn_span_skip(&row->rest, tn_span_of("\""));
    if (is_quoted) {
        TN_TRY(read_quoted(records, row));
        drop_spaces(&row->rest);
    }
    if (is_quoted && row->rest.size > 0 && row->rest.data[0] != records->separator) {
        if (row->bytes > start.bytes) /* it may have swallowed rows, so it cannot be skipped */
            return refuse_row(records, stray_quote);
        *row = start;
        records->cell.size = 0;
        if (records->separator != '\t') /* many programs write TSV with no quoting */
            row->fault = stray_quote;
    }
    const char *end = memchr(row->rest.data, records->separator, row->rest.size);
    size_t size = end ? (size_t)(end - row->rest.data) : row->rest.size;
    TN_TRY(tn_buffer_append(&records->cell, row->rest.data, size));
    drop(&row->rest, size + (end != NULL));
    row->has_ended = !end;
    return TN_OK;
}

/* A column with no name, such as pandas' index, is called by its number where it has a value. */
static tn_status set_field(const tn_record_reader *records, size_t column, tn_json *fields)
{
    tn_span value = tn_buffer_span(&records->cell);
    const char *name = json_span(json_array_get(records->columns, column)).data;
    if (*name)
        return tn_json_set(fields, name, json_string_of(value));
    if (value.size == 0)
        return TN_OK;
    TN_SCOPED(tn_buffer) number = {0};
    TN_TRY(tn_buffer_print(&number, "column %zu", column + 1));
    return json_has(fields, number.data) ? TN_OK
                                         : tn_json_set(fields, number.data, json_string_of(value));
}

tn_status records_read_row(tn_record_reader *records)
{
    table_row row;
    size_t count = 0, columns = json_array_size(records->columns);
    TN_TRY(start_row(records, &row));
    bool repeats_header = columns > 1 && tn_span_equal(row.rest, tn_buffer_span(&records->header));
    if (!row.rest.data || repeats_header)
        return TN_OK;
    TN_OWNED(tn_json) *fields = json_object_new_object();
    if (!fields)
        return tn_fail_memory();
    for (; !row.has_ended; count++) {
        TN_TRY(read_field(records, &row));
        if (count < columns)
            TN_TRY(set_field(records, count, fields));
    }
    if (row.fault)
        return tn_record_reader_reject(records, tn_fail(TN_ERROR_DATA, "%s", row.fault));
    if (count != columns) {
        tn_set_error("the row has %zu field%s, but the header has %zu%s", count,
                     count == 1 ? "" : "s", columns,
                     count > columns ? "; put a field that holds the separator in quotes" : "");
        return tn_record_reader_reject(records, TN_ERROR_DATA);
    }
    records->latest.fields = TN_TAKE(fields);
    return TN_OK;
}

/* Whichever the header has most of outside quotes. A comma loses a tie, since names have those. */
static char find_separator(tn_span header)
{
    size_t counts[256] = {0};
    for (size_t at = 0; at < header.size; at++)
        if (counts['"'] % 2 == 0 || header.data[at] == '"')
            counts[(uint8_t)header.data[at]]++;
    uint8_t best = counts[';'] > counts['\t'] ? ';' : '\t';
    if (counts[best] == 0 && counts[','] == 0 && counts['|'] > 0)
        return '|';
    return (char)(counts[best] == 0 || counts[','] > counts[best] ? ',' : best);
}

/* Whether a space follows each separator, as in "text, label". */
static bool is_padded(tn_span header, char separator)
{
    size_t separators = 0, padded = 0;
    bool in_quotes = false;
    for (size_t at = 0; at + 1 < header.size; at++) {
        in_quotes ^= header.data[at] == '"';
        if (!in_quotes && header.data[at] == separator) {
            separators++;
            padded += header.data[at + 1] == ' ';
        }
    }
    return separators > 0 && padded == separators;
}

/* Excel reads a first line such as sep=; and saves it padded with more separators. */
static bool names_separator(tn_span line, char *separator)
{
    tn_span_skip(&line, tn_span_of("\""));
    if (line.size < 5 || strncasecmp(line.data, "sep=", 4) != 0 || line.data[4] == '"')
        return false;
    for (size_t at = 5; at < line.size; at++)
        if (line.data[at] != line.data[4] && line.data[at] != '"')
            return false;
    *separator = line.data[4];
    return true;
}

static tn_status add_column(tn_record_reader *records, tn_json *seen)
{
    tn_buffer *cell = &records->cell;
    while (cell->size > 0 && cell->data[cell->size - 1] == ' ')
        cell->data[--cell->size] = '\0';
    tn_span name = tn_buffer_span(cell);
    drop_spaces(&name);
    if (json_array_size(records->columns) == TN_COLUMN_LIMIT)
        return tn_fail(TN_ERROR_DATA, "the header is past the limit of %d columns",
                       TN_COLUMN_LIMIT);
    if (memchr(name.data, '\0', name.size))
        return tn_fail(TN_ERROR_DATA, "the header has a NUL byte; save the file as UTF-8");
    if (name.size > 0 && json_has(seen, name.data))
        return tn_fail(TN_ERROR_DATA, "the header has the column \"%.100s\" twice", name.data);
    TN_TRY(tn_json_set(seen, name.data, json_object_new_boolean(true)));
    return tn_json_append(records->columns, json_string_of(name));
}

static tn_status read_header(tn_record_reader *records, table_row *row)
{
    if (tn_span_starts_with(row->rest, tn_span_of("{\"")))
        return refuse_row(records, "this is JSON, not a table with a header");
    records->is_padded = is_padded(row->rest, records->separator);
    records->header_line = records->latest.line;
    TN_TRY(tn_buffer_append(&records->header, row->rest.data, row->rest.size));
    TN_OWNED(tn_json) *seen = json_object_new_object();
    records->columns = json_object_new_array();
    if (!records->columns)
        return tn_fail_memory();
    while (!row->has_ended) {
        TN_TRY(read_field(records, row));
        tn_status status = add_column(records, seen);
        if (status != TN_OK)
            return records_fail_at(records, records->header_line, status);
    }
    return row->fault ? refuse_row(records, row->fault) : TN_OK;
}

tn_status records_open_table(tn_record_reader *records, bool is_tsv)
{
    table_row row;
    records->form = FORM_TABLE;
    records->separator = is_tsv ? '\t' : '\0';
    TN_TRY(start_row(records, &row));
    if (row.rest.data && names_separator(row.rest, &records->separator))
        TN_TRY(start_row(records, &row));
    if (!row.rest.data)
        return TN_OK;
    if (!records->separator)
        records->separator = find_separator(row.rest);
    return read_header(records, &row);
}
