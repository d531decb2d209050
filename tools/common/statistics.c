/* What --stats reports about generated text. */
#include "common/statistics.h"

#include <inttypes.h>
#include <stdio.h>

static double rate_of(uint64_t count, double seconds)
{
    return seconds > 0 ? (double)count / seconds : 0;
}

void report_statistics(const statistics *totals, uint64_t seed)
{
    fprintf(stderr,
            "prompt_tokens\t%" PRIu64 "\nprompt_tokens_per_second\t%.1f\n"
            "tokens\t%" PRIu64 "\ntokens_per_second\t%.1f\nseed\t%" PRIu64 "\n",
            totals->prompt_tokens, rate_of(totals->prompt_tokens, totals->prompt_seconds),
            totals->new_tokens, rate_of(totals->stepped_tokens, totals->step_seconds), seed);
}
