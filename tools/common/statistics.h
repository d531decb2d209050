/* What --stats reports about generated text. */
#ifndef COMMON_STATISTICS_H
#define COMMON_STATISTICS_H

#include <stdint.h>

/* A step that takes in any prompt counts as the prompts' time. */
typedef struct statistics {
    uint64_t prompt_tokens, new_tokens;
    uint64_t stepped_tokens; /* chosen in the other steps */
    uint64_t unfinished;     /* prompts whose output reached the limit of tokens */
    double prompt_seconds, step_seconds;
} statistics;

void report_statistics(const statistics *totals, uint64_t seed);

#endif
