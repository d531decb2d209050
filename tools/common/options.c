/* Command lines: parsing and --help. */
#include "common/options.h"

#include "common/tool.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static tn_status be_quiet(command_line *line, const char *value);
static tn_status show_help(command_line *line, const char *value);
static tn_status show_version(command_line *line, const char *value);

static const option_spec standard_options[] = {
    {{.name = "quiet"}, 'q', .help = "print no progress or notes", be_quiet, .heading = "General"},
    {{.name = "help"}, 'h', .help = "show this text", show_help},
    {{.name = "version"}, .help = "show the version", show_version},
};

void set_usage_error(const char *format, ...)
{
    char cause[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    tn_set_error("%s; see '%s --help'", cause, tool_name());
}

/* The tool's options, then the standard ones, then NULL. */
static const option_spec *option_at(const command_spec *command, size_t index)
{
    if (index < command->option_count)
        return &command->options[index];
    index -= command->option_count;
    return index < TN_COUNT(standard_options) ? &standard_options[index] : NULL;
}

/* By long name, or by letter. */
static const option_spec *look_up(const command_spec *command, tn_span name, bool is_letter)
{
    const option_spec *option;
    for (size_t i = 0; (option = option_at(command, i)); i++)
        if (is_letter ? option->letter == name.data[0]
                      : tn_span_equal(name, tn_span_of(option->field.name)))
            return option;
    return NULL;
}

const option_spec *find_option(const command_spec *command, const char *name)
{
    for (size_t i = 0; i < command->option_count; i++)
        if (strcmp(command->options[i].field.name, name) == 0)
            return &command->options[i];
    return NULL;
}

static tn_status apply_option(command_line *line, const option_spec *option, const char *value)
{
    const tn_field *field = &option->field;
    if (option->action)
        TN_TRY(option->action(line, value));
    else if (option->is_setting)
        TN_TRY(
            tn_handle_set(*(void **)((char *)line->settings + field->offset), field->name, value));
    else
        TN_TRY(tn_field_parse(field, value, line->settings));
    for (size_t i = 0; i < line->command->option_count; i++)
        line->given[i] |= option == &line->command->options[i];
    return TN_OK;
}

bool was_given(const command_line *line, const char *name)
{
    const option_spec *option = find_option(line->command, name);
    return option && line->given[option - line->command->options];
}

tn_status refuse_together(const command_line *line, const char *const *names)
{
    const char *first = NULL;
    for (; *names; names++) {
        if (!was_given(line, *names))
            continue;
        if (first)
            return usage_error("--%s and --%s cannot be used together", first, *names);
        first = *names;
    }
    return TN_OK;
}

tn_status check_output_folder(const char *path)
{
    if (!*path || strcmp(path, "-") == 0)
        return usage_error("-o needs the name of a folder, not '%s'", path);
    return TN_OK;
}

/* `name` is the option as the user spelled it. */
static tn_status apply_flag(command_line *line, const option_spec *option, const char *value,
                            tn_span name)
{
    if (option->reads_file)
        return apply_option(line, option, value);
    TN_TRY_AT(apply_option(line, option, value), "%.*s", (int)name.size, name.data);
    return TN_OK;
}

/* The switch that "--no-name" turns off, or NULL. */
static const option_spec *negated_switch(const command_spec *command, const char *word)
{
    const option_spec *option =
        strncmp(word, "--no-", 5) == 0 ? find_option(command, word + 5) : NULL;
    return option && option->is_switch ? option : NULL;
}

/* Takes "--name", "--name=value" or "--name value" from the words, and advances past it. */
static tn_status parse_long(command_line *line, char ***words)
{
    const char *word = *(*words)++;
    const char *equals = strchrnul(word, '=');
    tn_span name = {word + 2, (size_t)(equals - word) - 2};
    const option_spec *option = look_up(line->command, name, false);
    const char *value = *equals ? equals + 1 : NULL;
    if (!option && !value && (option = negated_switch(line->command, word)))
        value = "false";
    if (!option)
        return usage_error("unknown option --%.*s", (int)name.size, name.data);
    if (!option->value_name && !option->is_switch && value)
        return usage_error("--%s takes no value", option->field.name);
    if (option->value_name && !value && !(value = *(*words)++))
        return usage_error("--%s needs a value", option->field.name);
    return apply_flag(line, option, value ? value : "true", (tn_span){word, name.size + 2});
}

/* Takes "-abc", "-nVALUE" or "-n VALUE" from the words, and advances past it. */
static tn_status parse_short(command_line *line, char ***words)
{
    for (const char *letter = *(*words)++ + 1; *letter; letter++) {
        const option_spec *option = look_up(line->command, (tn_span){letter, 1}, true);
        if (!option)
            return usage_error("unknown option -%c", *letter);
        const char *value = "true";
        if (option->value_name && !(value = letter[1] ? letter + 1 : *(*words)++))
            return usage_error("-%c needs a value", *letter);
        TN_TRY(apply_flag(line, option, value, (tn_span){(char[]){'-', *letter}, 2}));
        if (option->value_name)
            break;
    }
    return TN_OK;
}

tn_status parse_command_line(command_line *line, int argc, char **argv)
{
    char **words = argv + (argc > 0);
    line->operands = words; /* gathered in place, behind the word being read */
    line->operand_count = 0;
    bool options_ended = false;
    while (*words) {
        const char *word = *words;
        if (options_ended || word[0] != '-' || word[1] == '\0') {
            line->operands[line->operand_count++] = *words++;
        } else if (strcmp(word, "--") == 0) {
            options_ended = true;
            words++;
        } else {
            TN_TRY(word[1] == '-' ? parse_long(line, &words) : parse_short(line, &words));
        }
    }
    return TN_OK;
}

static tn_status print_option(const option_spec *option)
{
    char letter[] = {'-', option->letter, ',', '\0'};
    char names[64];
    snprintf(names, sizeof names, "%-3s --%s %s", option->letter ? letter : "", option->field.name,
             option->value_name ? option->value_name : "");
    if (option->heading)
        TN_TRY(print("\n%s:\n", option->heading));
    return print("  %-29s %s\n", names, option->help);
}

static tn_status exit_after_output(void)
{
    TN_TRY(flush_output());
    exit(0);
}

static tn_status show_help(command_line *line, const char *value)
{
    (void)value;
    const command_spec *command = line->command;
    for (size_t i = 0; command->usages[i]; i++)
        TN_TRY(print("%s %s %s\n", i == 0 ? "usage:" : "      ", tool_name(), command->usages[i]));
    TN_TRY(print("\n%s\n", command->summary));
    const option_spec *option;
    for (size_t i = 0; (option = option_at(command, i)); i++)
        TN_TRY(print_option(option));
    TN_TRY(print("\nExample:\n  %s\n\nSee 'man %s' for more.\n", command->example, tool_name()));
    return exit_after_output();
}

static tn_status show_version(command_line *line, const char *value)
{
    (void)line;
    (void)value;
    TN_TRY(print("%s (lmpipe) %s\n", tool_name(), tn_version()));
    return exit_after_output();
}

static tn_status be_quiet(command_line *line, const char *value)
{
    (void)line;
    (void)value;
    set_quiet();
    return TN_OK;
}
