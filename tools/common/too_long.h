/* The --too-long option: what becomes of a record that does not fit the model's context. */
#ifndef COMMON_TOO_LONG_H
#define COMMON_TOO_LONG_H

#include "common/options.h"
#include "lm/too_long.h"

/* clang-format off */
#define TOO_LONG_OPTION(type, member, ...) \
    {TN_CHOICE_FIELD("too-long", type, member, tn_too_long_names), .value_name = "ACTION", \
     .help = "for input past the context: truncate (default), skip or error", __VA_ARGS__}
/* clang-format on */

/* One warning for all that were too long. `record` is a noun such as "line". */
void warn_of_lengths(const tn_length_check *check, const char *record);

#endif
