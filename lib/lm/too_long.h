/* The setting `too-long`: what becomes of a text that does not fit the model's context. */
#ifndef LM_TOO_LONG_H
#define LM_TOO_LONG_H

#include "base/bytes.h"

typedef enum tn_too_long {
    TN_TOO_LONG_TRUNCATE,
    TN_TOO_LONG_SKIP,
    TN_TOO_LONG_ERROR,
} tn_too_long;

static const char *const tn_too_long_names[] = {"truncate", "skip", "error", NULL};

typedef struct tn_length_check {
    tn_too_long action;
    size_t context;
    uint64_t count; /* texts that were too long, so far */
} tn_length_check;

/* Counts a text of more tokens than the context, or fails. *skip says to leave it out. */
static inline tn_status tn_check_length(tn_length_check *check, size_t tokens, bool *skip)
{
    bool fits = tokens <= check->context;
    if (!fits && check->action == TN_TOO_LONG_ERROR)
        return tn_fail(TN_ERROR_DATA, "%zu tokens do not fit the context of %zu", tokens,
                       check->context);
    check->count += !fits;
    *skip = !fits && check->action == TN_TOO_LONG_SKIP;
    return TN_OK;
}

#endif
