/* Command lines. An option is declared once, in a table that drives parsing and --help. */
#ifndef COMMON_OPTIONS_H
#define COMMON_OPTIONS_H

#include "base/handle.h"

#include <math.h>

enum {
    OPTION_LIMIT = 128
};

typedef struct command_line command_line;

typedef struct option_spec {
    tn_field field;         /* its long name, and the member of the settings that it sets */
    char letter;            /* its short name, or 0 */
    const char *value_name; /* for --help; NULL for a flag */
    const char *help;
    /* Called, if present, instead of setting the member. A flag's value is "true". */
    tn_status (*action)(command_line *line, const char *value);
    const char *heading; /* if present, --help starts a group here */
    unsigned marks;      /* the tool's own */
    bool reads_file;     /* so a failure begins with that file and line, not with the option */
    bool is_switch;      /* a flag that may be off too: --no-NAME, or --NAME=false */
    bool is_setting;     /* see SETTING_OF */
} option_spec;

/* Starts the row of an option that is a library handle's setting of the same name. The library has
 * its type, range and default. `handle` is the member of the settings that points to the handle. */
#define SETTING_OF(type, handle, setting)                                                          \
    .is_setting = true, .field = {.name = (setting), .offset = offsetof(type, handle)}

typedef struct command_spec {
    const char *summary;
    const char *const *usages; /* each without the tool's name; ends with NULL */
    const char *example;
    const option_spec *options; /* -q, --help and --version are added to these */
    size_t option_count;
} command_spec;

struct command_line {
    const command_spec *command;
    void *settings;
    bool given[OPTION_LIMIT]; /* by index in the table */
    char **operands;
    size_t operand_count;
};

/* Applies the options to line->settings in the order given, so that a later one wins, and gathers
 * the operands. Options may follow operands, up to a "--". Names cannot be abbreviated, so a new
 * option never breaks a script. --help and --version print and exit. */
tn_status parse_command_line(command_line *line, int argc, char **argv) TN_CHECKED;

/* The option of that long name, or NULL. */
const option_spec *find_option(const command_spec *command, const char *name);

bool was_given(const command_line *line, const char *name);

/* Fails if more than one of the named options was given. The list ends with NULL. */
tn_status refuse_together(const command_line *line, const char *const *names) TN_CHECKED;

/* An -o that names a folder cannot be "-": the next tool would take that path for stdin. */
tn_status check_output_folder(const char *path) TN_CHECKED;

/* A message about bad usage, which ends by pointing at --help. */
void set_usage_error(const char *format, ...) TN_PRINTF(1);
#define usage_error(...) (set_usage_error(__VA_ARGS__), TN_ERROR_ARGUMENT)

#endif
