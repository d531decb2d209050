/* Reading a log.tsv. */
#include "train-plot/rows.h"

#include "base/memory.h"
#include "base/size.h"
#include "common/lines.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

static const char *const column_names[LOGGED_COUNT] = {"step",      "tokens",   "seconds",
                                                       "step_ms",   "lr",       "loss",
                                                       "grad_norm", "val_loss", "train_eval_loss"};
static const char SOURCE_PREFIX[] = "val_loss:";

enum {
    TITLE_LIMIT = 20, /* lines of text that may stand above the header */
    NUMBER_LIMIT = 64 /* bytes */
};

const char *source_name(const source_list *sources, size_t index)
{
    return sources->columns[index] + strlen(SOURCE_PREFIX);
}

void source_list_release(source_list *sources)
{
    for (size_t i = 0; i < sources->count; i++)
        free(sources->columns[i]);
}

static tn_span trimmed(tn_span text, const char *padding)
{
    while (text.size > 0 && text.data[0] && strchr(padding, text.data[0]))
        text = (tn_span){text.data + 1, text.size - 1};
    while (text.size > 0 && text.data[text.size - 1] && strchr(padding, text.data[text.size - 1]))
        text.size--;
    return text;
}

/* A quote that does not begin the field is part of it, as in val_loss:"my books". */
static tn_span unquoted(tn_span field)
{
    field = trimmed(field, " ");
    return field.size > 0 && field.data[0] == '"' ? trimmed(field, " \"") : field;
}

/* Splits at separators outside quotes, and returns the number of fields. */
static size_t split(tn_span line, char separator, tn_span fields[FIELD_LIMIT])
{
    size_t count = 0, start = 0;
    bool is_quoted = false;
    for (size_t at = 0; at <= line.size && count < FIELD_LIMIT; at++) {
        if (at == line.size || (line.data[at] == separator && !is_quoted)) {
            fields[count++] = unquoted((tn_span){line.data + start, at - start});
            start = at + 1;
        } else if (line.data[at] == '"' && line.data[start] == '"') {
            is_quoted = !is_quoted;
        }
    }
    return count;
}

static quantity column_named(tn_span name)
{
    quantity column = 0;
    while (column < LOGGED_COUNT && (strlen(column_names[column]) != name.size ||
                                     strncasecmp(column_names[column], name.data, name.size) != 0))
        column++;
    return column;
}

/* Leaves `column` as it is unless the name is a source's. */
static tn_status find_source(source_list *sources, tn_span name, quantity *column)
{
    size_t prefix = strlen(SOURCE_PREFIX), index = 0;
    if (name.size < prefix || memcmp(name.data, SOURCE_PREFIX, prefix) != 0)
        return TN_OK;
    while (index < sources->count && !tn_span_equal(name, tn_span_of(sources->columns[index])))
        index++;
    if (index == SOURCE_LIMIT) {
        sources->overflowed = true;
        return TN_OK;
    }
    if (index == sources->count) {
        TN_TRY(tn_format(&sources->columns[index], "%.*s", (int)name.size, name.data));
        sources->count++;
    }
    *column = FIRST_SOURCE + index;
    return TN_OK;
}

/* Sets the separator if the line, split at one, names the step and the loss. */
static tn_status try_header(row_reader *reader, tn_span line)
{
    for (const char *separator = "\t,;"; *separator && !reader->separator; separator++) {
        tn_span fields[FIELD_LIMIT];
        bool seen[LOGGED_COUNT + 1] = {0};
        reader->field_count = split(line, *separator, fields);
        for (size_t i = 0; i < reader->field_count; i++) {
            quantity column = reader->columns[i] = column_named(fields[i]);
            if (seen[column] && column != LOGGED_COUNT)
                return tn_fail(TN_ERROR_DATA, "two columns are named %s", column_names[column]);
            seen[column] = true;
        }
        if (seen[STEP] && seen[LOSS])
            reader->separator = *separator;
        for (size_t i = 0; i < reader->field_count && reader->separator; i++)
            TN_TRY(find_source(reader->sources, fields[i], &reader->columns[i]));
    }
    if (!reader->separator && tn_input_line_number(reader->input) > TITLE_LIMIT)
        return tn_fail(TN_ERROR_DATA, "no header so far names step and loss; is this a log.tsv?");
    return TN_OK;
}

/* A file keeps to a decimal point or to a decimal comma. One with both groups its thousands, and
 * there 1,234 could be either number. */
static bool parse_number(row_reader *reader, tn_span field, double *number)
{
    char text[NUMBER_LIMIT];
    if (field.size >= sizeof text)
        return false;
    memcpy(text, field.data, field.size);
    text[field.size] = '\0';
    char *mark = strpbrk(text, ".,");
    if (mark) {
        if (reader->decimal_mark && *mark != reader->decimal_mark)
            return false;
        reader->decimal_mark = *mark;
        *mark = '.';
    }
    char *end;
    *number = strtod(text, &end);
    return end == text + field.size;
}

static tn_status parse_fields(row_reader *reader, const tn_span *fields, size_t count, log_row *row)
{
    for (size_t i = 0; i < count; i++) {
        if (fields[i].size > 0 && i >= reader->field_count)
            return tn_fail(TN_ERROR_DATA, "more fields than the header's %zu", reader->field_count);
        quantity column = reader->columns[i];
        if (fields[i].size == 0 || column == LOGGED_COUNT)
            continue;
        double number;
        if (!parse_number(reader, fields[i], &number))
            return tn_fail(
                TN_ERROR_DATA,
                "%s is '%.*s'; save plain numbers, with one decimal mark and no grouping",
                column < FIRST_SOURCE ? column_names[column]
                                      : reader->sources->columns[column - FIRST_SOURCE],
                (int)tn_min(fields[i].size, NUMBER_LIMIT), fields[i].data);
        /* Training is done in floats, and within their range no sum of doubles overflows. */
        if (fabs(number) <= FLT_MAX)
            row->of[column] = number;
        else
            row->had_non_finite = true;
    }
    double step = row->of[STEP];
    if (step != floor(step) || step < 0)
        return tn_fail(TN_ERROR_DATA, "the row needs a step that is a whole number");
    if (step < reader->least_step)
        return tn_fail(TN_ERROR_DATA, "step %.0f follows step %.0f; sort the rows, each step once",
                       step, reader->least_step - 1);
    reader->least_step = step + 1;
    return TN_OK;
}

/* Leaves the row blank if the line holds none. */
static tn_status take_line(row_reader *reader, tn_span line, bool has_newline, log_row *row)
{
    if (!reader->separator)
        return try_header(reader, line);
    if (trimmed(line, " \t,;\"").size == 0)
        return TN_OK;
    tn_span fields[FIELD_LIMIT];
    size_t count = split(line, reader->separator, fields);
    if (has_newline)
        return parse_fields(reader, fields, count, row);
    /* The last line may still be being written. */
    if (count < reader->field_count || parse_fields(reader, fields, count, row) != TN_OK)
        row->of[STEP] = NAN;
    return TN_OK;
}

tn_status read_row(row_reader *reader, log_row *row)
{
    tn_input *input = reader->input;
    row->had_non_finite = false;
    for (size_t i = 0; i < QUANTITY_COUNT; i++)
        row->of[i] = NAN;
    tn_span line;
    do {
        uint64_t start = tn_input_offset(input);
        TN_TRY(read_record_line(input, &line));
        bool has_newline = tn_input_offset(input) - start > line.size;
        if (line.data)
            TN_TRY_AT(take_line(reader, line, has_newline, row), "%s:%" PRIu64,
                      tn_input_name(input), tn_input_line_number(input));
    } while (line.data && isnan(row->of[STEP]));

    if (!reader->separator && tn_input_offset(input) > 0)
        return tn_fail(TN_ERROR_DATA, "%s: no header names step and loss; is this a log.tsv?",
                       tn_input_name(input));
    return TN_OK;
}
