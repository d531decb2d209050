/* Checking the options that choose tokens. */
#include "common/sampling.h"

#include <unistd.h>

const char *random_option_given(const command_line *line)
{
    static const char *const names[] = {"temperature", "top-k", "top-p", "min-p"};
    for (size_t i = 0; i < TN_COUNT(names); i++)
        if (was_given(line, names[i]))
            return names[i];
    return NULL;
}

tn_status check_beam_options(const command_line *line, const tn_sampling *sampling, size_t tokens)
{
    if (!was_given(line, "beam") && was_given(line, "length-penalty"))
        return usage_error("--length-penalty applies only to --beam");
    if (was_given(line, "beam") && tokens == SIZE_MAX)
        return usage_error("--beam writes nothing until it ends, so -n cannot be inf");
    if (sampling->temperature > 0)
        TN_TRY(
            refuse_together(line, (const char *const[]){"beam", random_option_given(line), NULL}));
    return refuse_together(line, (const char *const[]){"beam", "repeat-penalty", NULL});
}

/* 32 bits, so that the one --stats shows is short enough to type. */
tn_status settle_seed(const command_line *line, uint64_t *seed)
{
    uint32_t fresh;
    if (was_given(line, "seed"))
        return TN_OK;
    if (getentropy(&fresh, sizeof fresh) != 0)
        return tn_fail_errno("cannot get a fresh seed");
    *seed = fresh;
    return TN_OK;
}
