/* Reading and writing configuration files. */
#include "train/config_file.h"

#include "base/input.h"
#include "base/memory.h"
#include "train/reshape.h"
#include "train/settings.h"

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

/* Whether it was last set directly, as a flag is, and not by a file or a preset. */
static bool is_from_flag(const tn_trainer *trainer, const tn_setting *setting)
{
    ptrdiff_t row = setting - tn_trainer_class.settings;
    return trainer->handle.is_set[row] && trainer->sources[row] == 0;
}

/* Keeps the value of the flag that a line is about to replace, if there is one. */
static tn_status remember_flag(tn_trainer *trainer, const tn_setting *setting)
{
    if (setting->field.offset == 0 || setting->marks & TN_IS_LIST)
        return TN_OK;
    const tn_setting *flag = tn_chosen_instead(trainer, setting);
    if (!flag || !is_from_flag(trainer, flag))
        return TN_OK;
    tn_buffer *value = &trainer->replaced_flags[flag - tn_trainer_class.settings];
    value->size = 0;
    return tn_field_print(&flag->field, trainer, value);
}

tn_status tn_warn_of_lost_flags(const tn_trainer *trainer)
{
    TN_SCOPED(tn_buffer) lost = {0};
    for (size_t row = 0; row < tn_trainer_class.setting_count; row++) {
        const tn_setting *flag = &tn_trainer_class.settings[row];
        const char *value = trainer->replaced_flags[row].data;
        const tn_setting *winner = value ? tn_chosen_instead(trainer, flag) : NULL;
        if (!winner || is_from_flag(trainer, winner))
            continue;
        char digits[TN_FIELD_DIGITS];
        if (winner != flag || strcmp(value, tn_field_text(&flag->field, trainer, digits)) != 0)
            TN_TRY(
                tn_buffer_print(&lost, "%s%s %s", lost.size ? ", " : "", flag->field.name, value));
    }
    if (lost.size > 0 && tn_trainer_leads(trainer))
        tn_warn("a later `preset` or `config` overrides %s; to keep a setting, put it after them",
                lost.data);
    return TN_OK;
}

static tn_status apply_value(tn_trainer *trainer, const tn_setting *setting, char *value)
{
    if (*value == '"')
        TN_TRY(unquote(value));
    else
        uncomment(value);
    if (*value == '\0')
        return tn_fail(TN_ERROR_ARGUMENT, "the value is missing");
    TN_TRY(remember_flag(trainer, setting));
    return tn_handle_set(&trainer->handle, setting->field.name, value);
}

static tn_status apply_line(tn_trainer *trainer, tn_span text)
{
    if (memchr(text.data, '\0', text.size))
        return tn_fail(TN_ERROR_ARGUMENT, "holds a NUL byte, so this is no configuration file");
    if (memchr(text.data, '\r', text.size))
        return tn_fail(TN_ERROR_ARGUMENT, "a line ends with a bare CR; save it with LF or CRLF");
    TN_FREED char *copy = NULL;
    TN_TRY(tn_format(&copy, "%.*s", (int)text.size, text.data));
    char *key = copy + strspn(copy, BLANKS);
    if (*key == '\0' || *key == '#')
        return TN_OK;
    char *equals = strchr(key, '=');
    if (!equals)
        return tn_fail(TN_ERROR_ARGUMENT, "expected 'key = value', not '%.64s'", key);
    *equals = '\0';
    trim_end(key);
    const tn_setting *setting = tn_find_setting(&tn_trainer_class, key);
    if (!setting || setting->access == TN_READ_ONLY)
        return tn_fail_usage("unknown setting '%.64s'", key);
    if (setting->marks & TN_NOT_IN_FILES)
        return tn_fail(TN_ERROR_ARGUMENT, "`%s` belongs on the command line", key);
    TN_TRY_AT(apply_value(trainer, setting, equals + 1 + strspn(equals + 1, BLANKS)), "%s", key);
    return TN_OK;
}

/* Returns the source that was being read. */
static unsigned begin_source(tn_trainer *trainer)
{
    unsigned outer = trainer->source;
    trainer->source = ++trainer->source_count;
    return outer;
}

static void end_source(tn_trainer *trainer, unsigned outer)
{
    tn_remember_shape(trainer);
    trainer->source = outer;
}

tn_status tn_read_config_text(tn_trainer *trainer, const char *text)
{
    unsigned outer = begin_source(trainer);
    tn_status status = TN_OK;
    for (const char *end; status == TN_OK && (end = strchr(text, '\n')); text = end + 1)
        status = apply_line(trainer, (tn_span){text, (size_t)(end - text)});
    end_source(trainer, outer);
    return status;
}

static tn_status apply_lines(tn_trainer *trainer, tn_input *input)
{
    const char *name = tn_input_name(input);
    tn_span text;
    TN_TRY(tn_input_line(input, &text));
    for (size_t bytes = 0; text.data;) {
        bytes += text.size + 1;
        if (bytes > CONFIG_LIMIT)
            return tn_fail(TN_ERROR_ARGUMENT, "%s: past 1 MiB, so this is no configuration file",
                           name);
        TN_TRY_AT(apply_line(trainer, text), "%s:%" PRIu64, name, tn_input_line_number(input));
        TN_TRY(tn_input_line(input, &text));
    }
    return TN_OK;
}

tn_status tn_read_config_file(tn_trainer *trainer, const char *path)
{
    TN_OWNED(tn_input) *input = NULL;
    TN_TRY(tn_input_open(path, TN_INPUT_TEXT, &input));
    TN_TRY(tn_input_expect_text(input));
    unsigned outer = begin_source(trainer);
    tn_status status = apply_lines(trainer, input);
    end_source(trainer, outer);
    return status;
}

/* 0xc2 begins each of the C1 controls in UTF-8. */
static bool needs_escape(const unsigned char *at)
{
    return *at < ' ' || *at == 0x7f || (*at == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0);
}

tn_status tn_append_config_value(tn_buffer *text, const char *value)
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

tn_status tn_write_config(const tn_trainer *trainer, tn_buffer *text)
{
    for (const tn_setting *setting = NULL; (setting = tn_next_setting(setting, TN_IN_CONFIG));) {
        char digits[TN_FIELD_DIGITS];
        const char *value;
        for (size_t i = 0; (value = tn_setting_value(trainer, setting, i, digits)); i++) {
            TN_TRY(tn_buffer_print(text, "%s = ", setting->field.name));
            TN_TRY(tn_append_config_value(text, value));
            TN_TRY(tn_buffer_print(text, "\n"));
        }
    }
    return TN_OK;
}
