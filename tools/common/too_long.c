/* Records that do not fit the model's context. */
#include "common/too_long.h"

#include "common/tool.h"

#include <inttypes.h>

void warn_of_lengths(const tn_length_check *check, const char *record)
{
    if (check->count > 0)
        warn("%s %" PRIu64 " %s%s longer than the context of %zu tokens",
             check->action == TN_TOO_LONG_SKIP ? "skipped" : "truncated", check->count, record,
             check->count == 1 ? "" : "s", check->context);
}
