/* Reading and writing configuration files. */
#include "config_file.h"

#include "base/input.h"
#include "base/memory.h"

#include <ctype.h>
#include <inttypes.h>

enum {
    CONFIG_LIMIT = 1 << 20 /* bytes, and lines */
};

static const char BLANKS[] = " \t";

static void trim_end(char *text)
{
    for (size_t size = strlen(text); size > 0 && strchr(BLANKS, text[size - 1]); size--)
        text[size - 1] = '\0';
}

/* Reads what follows a backslash, and moves past it. 0 if it is no escape. */
static char unescape(const char **from)
{
    const char *escape = (*from)++;
    if (*escape == '\\' || *escape == '"')
        return *escape;
    if (*escape != 'x' || !isxdigit((unsigned char)escape[1]) ||
        !isxdigit((unsigned char)escape[2]))
        return 0;
    *from += 2;
    return (char)strtol((char[]){escape[1], escape[2], '\0'}, NULL, 16);
}

/* In place, as is `uncomment`. */
static tn_status unquote(char *value)
{
    const char *from = value + 1;
    while (*from != '"') {
        char next = *from++;
        if (next == '\0')
            return tn_fail(TN_ERROR_ARGUMENT, "the closing quote is missing");
        if (next == '\\' && !(next = unescape(&from)))
            return tn_fail(TN_ERROR_ARGUMENT, "expected \\\\, \\\" or \\xHH after a backslash");
        *value++ = next;
    }
    from += 1 + strspn(from + 1, BLANKS);
    if (*from != '\0' && *from != '#')
        return tn_fail(TN_ERROR_ARGUMENT, "unexpected text after the closing quote");
    *value = '\0';
    return TN_OK;
}

static void uncomment(char *value)
{
    char *mark = strchr(value, '#');
    while (mark && mark > value && !strchr(BLANKS, mark[-1]))
        mark = strchr(mark + 1, '#');
    if (mark)
        *mark = '\0';
    trim_end(value);
}

static tn_status apply_value(command_line *line, const option_spec *option, char *value)
{
    if (*value == '"')
        TN_TRY(unquote(value));
    else
        uncomment(value);
    if (*value == '\0')
        return tn_fail(TN_ERROR_ARGUMENT, "the value is missing");
    for (char *at = value; option->field.type == TN_FIELD_CHOICE && *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return apply_option(line, option, value);
}

/* Paths point into the copy, so it lives as long as the settings. */
static tn_status keep_copy(train_settings *settings, tn_span text, char **copy)
{
    TN_TRY(tn_buffer_reserve(&settings->texts, sizeof *copy));
    TN_TRY(tn_format(copy, "%.*s", (int)text.size, text.data));
    return tn_buffer_append(&settings->texts, copy, sizeof *copy);
}

static tn_status apply_line(command_line *line, tn_span text)
{
    if (memchr(text.data, '\0', text.size))
        return tn_fail(TN_ERROR_ARGUMENT, "holds a NUL byte, so this is no configuration file");
    if (memchr(text.data, '\r', text.size))
        return tn_fail(TN_ERROR_ARGUMENT, "a line ends with a bare CR; save it with LF or CRLF");
    char *key;
    TN_TRY(keep_copy(line->settings, text, &key));
    key += strspn(key, BLANKS);
    if (*key == '\0' || *key == '#')
        return TN_OK;
    char *equals = strchr(key, '=');
    if (!equals)
        return tn_fail(TN_ERROR_ARGUMENT, "expected 'key = value', not '%.64s'", key);
    *equals = '\0';
    trim_end(key);
    const option_spec *option = find_option(line->command, key);
    if (!option)
        return usage_error("unknown setting '%.64s'", key);
    if (option->marks & ONLY_A_FLAG)
        return tn_fail(TN_ERROR_ARGUMENT, "--%s belongs on the command line", key);
    TN_TRY_AT(apply_value(line, option, equals + 1 + strspn(equals + 1, BLANKS)), "%s", key);
    return TN_OK;
}

/* Returns the source that was being read. */
static unsigned begin_source(train_settings *settings)
{
    unsigned outer = settings->source;
    settings->source = ++settings->source_count;
    return outer;
}

tn_status read_config_text(command_line *line, const char *text)
{
    train_settings *settings = line->settings;
    unsigned outer = begin_source(settings);
    for (const char *end; (end = strchr(text, '\n')); text = end + 1)
        TN_TRY(apply_line(line, (tn_span){text, (size_t)(end - text)}));
    settings->source = outer;
    return TN_OK;
}

tn_status read_config_file(command_line *line, const char *path)
{
    train_settings *settings = line->settings;
    TN_OWNED(tn_input) *input = NULL;
    TN_TRY(tn_input_open(path, TN_INPUT_TEXT, &input));
    const char *name = tn_input_name(input);
    unsigned outer = begin_source(settings);
    tn_span text;
    TN_TRY(tn_input_line(input, &text));
    for (size_t bytes = 0; text.data;) {
        bytes += text.size + 1;
        if (bytes > CONFIG_LIMIT)
            return tn_fail(TN_ERROR_ARGUMENT, "%s: past 1 MiB, so this is no configuration file",
                           name);
        TN_TRY_AT(apply_line(line, text), "%s:%" PRIu64, name, tn_input_line_number(input));
        TN_TRY(tn_input_line(input, &text));
    }
    settings->source = outer;
    return TN_OK;
}

/* 0xc2 begins each of the C1 controls in UTF-8. */
static bool needs_escape(const unsigned char *at)
{
    return *at < ' ' || *at == 0x7f || (*at == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0);
}

static tn_status write_value(const char *value, tn_buffer *text)
{
    bool is_plain = !strpbrk(value, " #\"");
    for (const unsigned char *at = (const unsigned char *)value; *at; at++)
        is_plain &= !needs_escape(at);
    if (is_plain)
        return tn_buffer_print(text, "%s", value);

    TN_TRY(tn_buffer_print(text, "\""));
    for (const unsigned char *at = (const unsigned char *)value; *at; at++) {
        if (!needs_escape(at)) {
            TN_TRY(tn_buffer_print(text, "%s%c", strchr("\\\"", *at) ? "\\" : "", *at));
            continue;
        }
        if (*at == 0xc2)
            TN_TRY(tn_buffer_print(text, "\\x%02x", *at++));
        TN_TRY(tn_buffer_print(text, "\\x%02x", *at));
    }
    return tn_buffer_print(text, "\"");
}

tn_status write_config(const train_settings *settings, tn_buffer *text)
{
    for (size_t i = 0; i < train_command.option_count; i++) {
        const option_spec *option = &train_command.options[i];
        if (!(option->marks & IN_CONFIG) || !has_value(settings, option))
            continue;
        TN_SCOPED(tn_buffer) value = {0};
        TN_TRY(tn_field_print(&option->field, settings, &value));
        TN_TRY(tn_buffer_print(text, "%s = ", option->field.name));
        TN_TRY(write_value(tn_buffer_span(&value).data, text));
        TN_TRY(tn_buffer_print(text, "\n"));
    }
    return TN_OK;
}
