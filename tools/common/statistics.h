/* What --stats reports about generated text. */
#ifndef COMMON_STATISTICS_H
#define COMMON_STATISTICS_H

#include <inttypes.h>
#include <stdio.h>

/* A step that takes in any prompt counts as the prompts' time. */
typedef struct statistics {
    uint64_t prompt_tokens, new_tokens;
    uint64_t stepped_tokens; /* chosen in the other steps */
    uint64_t unfinished;     /* prompts whose output reached the limit of tokens */
    double prompt_seconds, step_seconds;
} statistics;

static inline double rate_of(uint64_t count, double seconds)
{
    return seconds > 0 ? (double)count / seconds : 0;
}

static inline void report_statistics(const statistics *totals, uint64_t seed)
{
    fprintf(stderr,
            "prompt_tokens\t%" PRIu64 "\nprompt_tokens_per_second\t%.1f\n"
            "tokens\t%" PRIu64 "\ntokens_per_second\t%.1f\nseed\t%" PRIu64 "\n",
            totals->prompt_tokens, rate_of(totals->prompt_tokens, totals->prompt_seconds),
            totals->new_tokens, rate_of(totals->stepped_tokens, totals->step_seconds), seed);
}

#endif
