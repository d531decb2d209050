/* The options that say where generated text ends, as rows for a tool's table of options. */
#ifndef COMMON_LENGTH_H
#define COMMON_LENGTH_H

#include "common/options.h"

enum {
    DEFAULT_TOKENS = 256,
    STOP_LIMIT = 256,
};

typedef struct stop_list {
    tn_span texts[STOP_LIMIT];
    size_t count;
} stop_list;

/* `tokens` is a size_t in the settings, SIZE_MAX for no limit, and `stops` a stop_list. */
/* clang-format off */
#define LENGTH_OPTIONS(type, tokens, stops) \
    {TN_COUNT_FIELD("tokens", type, tokens, 0, INFINITY), 'n', "N", \
     "the most to write, or inf (default: 256)", set_token_limit, .heading = "Length"}, \
    {{.name = "stop", .offset = offsetof(type, stops)}, 0, "TEXT", \
     "end before this text; may be repeated", add_stop}
/* clang-format on */

tn_status set_token_limit(command_line *line, const char *value) TN_CHECKED;
tn_status add_stop(command_line *line, const char *value) TN_CHECKED;

#endif
