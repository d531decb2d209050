/* Records that do not fit the model's context. */
#include "common/too_long.h"

#include "common/tool.h"

#include <inttypes.h>

const char *const too_long_names[] = {"truncate", "skip", "error", NULL};

tn_status check_length(length_check *check, size_t tokens, bool *skip)
{
    bool fits = tokens <= check->context;
    if (!fits && check->action == TOO_LONG_ERROR)
        return tn_fail(TN_ERROR_DATA, "%zu tokens do not fit the context of %zu", tokens,
                       check->context);
    check->too_long += !fits;
    *skip = !fits && check->action == TOO_LONG_SKIP;
    return TN_OK;
}

void warn_of_lengths(const length_check *check, const char *record)
{
    if (check->too_long > 0)
        warn("%s %" PRIu64 " %s%s longer than the context of %zu tokens",
             check->action == TOO_LONG_SKIP ? "skipped" : "truncated", check->too_long, record,
             check->too_long == 1 ? "" : "s", check->context);
}
