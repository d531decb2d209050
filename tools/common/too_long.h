/* The --too-long option: what becomes of a record that does not fit the model's context. */
#ifndef COMMON_TOO_LONG_H
#define COMMON_TOO_LONG_H

#include "common/options.h"

typedef enum too_long_action {
    TOO_LONG_TRUNCATE,
    TOO_LONG_SKIP,
    TOO_LONG_ERROR,
} too_long_action;

extern const char *const too_long_names[];

/* clang-format off */
#define TOO_LONG_OPTION(type, member, ...) \
    {TN_CHOICE_FIELD("too-long", type, member, too_long_names), .value_name = "ACTION", \
     .help = "truncate (default), skip or error", __VA_ARGS__}
/* clang-format on */

typedef struct length_check {
    too_long_action action;
    size_t context;
    uint64_t too_long; /* records so far */
} length_check;

/* Counts a record of more tokens than the context, or fails. *skip says to leave it out. */
tn_status check_length(length_check *check, size_t tokens, bool *skip) TN_CHECKED;

/* One warning for all that were too long. `record` is a noun such as "line". */
void warn_of_lengths(const length_check *check, const char *record);

#endif
