/* Speakers by name. */
#include "chat/turn.h"

tn_status tn_speaker_named(tn_span role, tn_speaker *speaker)
{
    for (*speaker = 0; *speaker < TN_SPEAKERS; ++*speaker)
        if (tn_span_equal(role, tn_span_of(tn_speaker_name(*speaker))))
            return TN_OK;
    return tn_fail(TN_ERROR_ARGUMENT, "the role '%.40s' is not system, user, assistant or tool",
                   role.data);
}
