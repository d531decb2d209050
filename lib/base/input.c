/* Reading users' input: a file, then perhaps a decompressor, then perhaps a conversion to UTF-8. */
#include "base/input.h"

#include "base/input_formats.h"
#include "base/memory.h"
#include "base/source.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

struct tn_input {
    char *name;
    byte_source sources[3]; /* the file first */
    byte_source *top;
    uint64_t line_number;
    bool needs_check; /* that it is text */

    /* For tn_input_would_wait, which reads ahead. */
    tn_buffer lent; /* holds the spans that are still out */
    tn_status failure;
    char *failure_message;
};

tn_status tn_input_peek(tn_input *input, size_t count, tn_span *bytes)
{
    while (source_at_hand(input->top).size < count && !input->top->ended) {
        if (input->failure != TN_OK)
            return tn_fail(input->failure, "%s",
                           input->failure_message ? input->failure_message : "out of memory");
        TN_TRY(source_fetch(input->top, NULL));
    }
    *bytes = source_at_hand(input->top);
    return TN_OK;
}

/* Asks for one more byte only while those at hand agree, so that a short line is not held back. */
static tn_status has_magic(tn_input *input, const input_format *format, bool *has)
{
    tn_span start = {0};
    *has = true;
    for (size_t count = 1; *has && count <= format->magic.size; count++) {
        TN_TRY(tn_input_peek(input, count, &start));
        *has = start.size >= count && agrees_with_magic(format, start);
    }
    return TN_OK;
}

/* Adds the codec of the first format of that kind that fits, if any does. */
static tn_status recognise(tn_input *input, format_kind kind)
{
    for (size_t i = 0; i < input_format_count; i++) {
        const input_format *format = &input_formats[i];
        bool fits = format->kind == kind;
        if (fits)
            TN_TRY(has_magic(input, format, &fits));
        if (!fits)
            continue;
        tn_span start;
        TN_TRY(tn_input_peek(input, format->header_size, &start));
        if (format->is_readable && !format->is_readable(start, input->top->fd))
            continue;
        byte_source *below = input->top++;
        input->top->name = input->name;
        return source_decode(input->top, below, format->codec);
    }
    return TN_OK;
}

tn_status tn_input_open(const char *path, tn_input_mode mode, tn_input **result)
{
    TN_OWNED(tn_input) *input = NULL;
    TN_TRY(TN_ALLOC(input, 1));
    input->top = input->sources;
    input->top->fd = -1;
    TN_TRY(tn_format(&input->name, "%s", tn_name_of_path(path)));
    input->top->name = input->name;
    TN_TRY(source_open(input->top, path));
    if (mode != TN_INPUT_RAW)
        TN_TRY(recognise(input, FORMAT_COMPRESSED));
    if (mode == TN_INPUT_TEXT)
        TN_TRY(recognise(input, FORMAT_ENCODED));
    input->needs_check = mode == TN_INPUT_TEXT;
    *result = TN_TAKE(input);
    return TN_OK;
}

void tn_input_free(tn_input *input)
{
    if (!input)
        return;
    for (byte_source *source = input->sources; source <= input->top; source++)
        source_release(source);
    tn_buffer_release(&input->lent);
    free(input->failure_message);
    free(input->name);
    free(input);
}

/* What the input is instead of text, the first time that this is asked; otherwise NULL. Opening has
 * already brought the first bytes. */
static const input_format *check_once(tn_input *input)
{
    if (!input->needs_check)
        return NULL;
    input->needs_check = false;
    return find_foreign_format(source_at_hand(input->top), input->name);
}

tn_status tn_input_expect_text(tn_input *input)
{
    const input_format *format = check_once(input);
    if (format)
        return tn_fail(TN_ERROR_DATA, "%s: is %s; %s", input->name, format->name, format->remedy);
    return TN_OK;
}

static void warn_unless_text(tn_input *input)
{
    const input_format *format = check_once(input);
    if (format)
        tn_warn("%s: is %s, but is read as text; %s", input->name, format->name, format->remedy);
}

tn_syntax tn_input_syntax(const tn_input *input)
{
    tn_span start = source_at_hand(input->top);
    if (!input->needs_check || start.size == 0 || find_foreign_format(start, input->name))
        return TN_SYNTAX_PLAIN;
    return syntax_of_text(start, input->name);
}

const char *tn_name_of_path(const char *path)
{
    return strcmp(path, "-") == 0 ? "stdin" : path;
}

const char *tn_input_name(const tn_input *input)
{
    return input->name;
}

uint64_t tn_input_line_number(const tn_input *input)
{
    return input->line_number;
}

uint64_t tn_input_offset(const tn_input *input)
{
    return input->top->dropped + input->top->consumed;
}

/* The rest of the file is taken to expand as much as its start did. */
double tn_input_expected_size(const tn_input *input)
{
    const byte_source *file = input->sources, *top = input->top;
    struct stat about;
    off_t used = lseek(file->fd, 0, SEEK_CUR);
    if (top != file)
        used -= (off_t)source_at_hand(file).size;
    if (used <= 0 || fstat(file->fd, &about) != 0)
        return 0;
    return (double)(top->dropped + top->bytes.size) * (double)about.st_size / (double)used;
}

void tn_input_skip(tn_input *input, size_t count)
{
    input->top->consumed += count;
}

tn_status tn_input_skip_mark(tn_input *input)
{
    bool has_mark;
    warn_unless_text(input);
    TN_TRY(has_magic(input, &(input_format){TN_BYTE_ORDER_MARK}, &has_mark));
    if (has_mark)
        tn_input_skip(input, TN_BYTE_ORDER_MARK.size);
    return TN_OK;
}

tn_status tn_input_block(tn_input *input, tn_span *block)
{
    warn_unless_text(input);
    TN_TRY(tn_input_peek(input, 1, block));
    tn_input_skip(input, block->size);
    return TN_OK;
}

/* UTF-16 gets here only if it is damaged, or is being read raw. */
static tn_status drop_byte_order_mark(const tn_input *input, tn_span *line)
{
    if (tn_span_starts_with(*line, tn_span_of("\xff\xfe")) ||
        tn_span_starts_with(*line, tn_span_of("\xfe\xff")))
        return tn_fail(TN_ERROR_DATA, "%s:1: the text is UTF-16; save it as UTF-8", input->name);
    tn_span_skip(line, TN_BYTE_ORDER_MARK);
    return TN_OK;
}

tn_status tn_input_line(tn_input *input, tn_span *line)
{
    tn_span bytes = {0};
    const char *newline = NULL;
    warn_unless_text(input);
    do {
        size_t searched = bytes.size;
        TN_TRY(tn_input_peek(input, searched + 1, &bytes));
        newline = memchr(bytes.data + searched, '\n', bytes.size - searched);
    } while (!newline && !input->top->ended && bytes.size <= TN_LINE_LIMIT);

    *line = (tn_span){bytes.data, newline ? (size_t)(newline - bytes.data) : bytes.size};
    if (line->size > TN_LINE_LIMIT)
        return tn_fail(TN_ERROR_DATA, "%s:%" PRIu64 ": the line is longer than the limit of %d MiB",
                       input->name, input->line_number + 1, TN_LINE_LIMIT >> 20);
    tn_input_skip(input, line->size + (newline != NULL));
    if (input->line_number == 0)
        TN_TRY(drop_byte_order_mark(input, line));
    if (!newline && line->size == 0) {
        *line = (tn_span){0};
        return TN_OK;
    }
    input->line_number++;
    if (line->size > 0 && line->data[line->size - 1] == '\r')
        line->size--;
    return TN_OK;
}

void tn_input_before_waiting(tn_input *input, tn_status (*function)(void *context), void *context)
{
    input->sources->before_waiting = function;
    input->sources->context = context;
}

/* Moves the bytes at hand to the other buffer, so that reading on spares those handed out. */
static tn_status set_aside_lent(tn_input *input)
{
    byte_source *top = input->top;
    if (top->consumed == 0)
        return TN_OK;
    tn_span kept = source_at_hand(top);
    input->lent.size = 0;
    TN_TRY(tn_buffer_append(&input->lent, kept.data, kept.size));
    tn_buffer other = input->lent;
    input->lent = top->bytes;
    top->bytes = other;
    top->dropped += top->consumed;
    top->consumed = 0;
    return TN_OK;
}

static tn_status read_ahead_to_newline(tn_input *input, bool *would_wait)
{
    for (size_t searched = 0; !input->top->ended && !*would_wait && searched <= TN_LINE_LIMIT;) {
        tn_span bytes = source_at_hand(input->top);
        if (memchr(bytes.data + searched, '\n', bytes.size - searched))
            break;
        searched = bytes.size;
        TN_TRY(set_aside_lent(input));
        TN_TRY(source_fetch(input->top, would_wait));
    }
    return TN_OK;
}

/* A failure is kept for the call that reaches it. */
bool tn_input_would_wait(tn_input *input)
{
    bool would_wait = false;
    if (input->sources->may_block && input->failure == TN_OK) {
        input->failure = read_ahead_to_newline(input, &would_wait);
        if (input->failure != TN_OK)
            input->failure_message = strdup(tn_error_message());
    }
    return would_wait || input->failure != TN_OK;
}

tn_status tn_input_rest(tn_input *input, size_t limit, tn_buffer *buffer)
{
    size_t total = 0;
    tn_span block;
    do {
        TN_TRY(tn_input_block(input, &block));
        total += block.size;
        if (total > limit)
            return tn_fail(TN_ERROR_DATA, "%s: larger than the limit of %zu bytes", input->name,
                           limit);
        TN_TRY(tn_buffer_append(buffer, block.data, block.size));
    } while (block.size > 0);
    return TN_OK;
}
