/* Continuing every prompt, several at a time, and writing the results in the prompts' order. */
#ifndef SAMPLE_GENERATE_H
#define SAMPLE_GENERATE_H

#include "sample/output.h"
#include "sample/prompts.h"

/* A step that takes in any prompt counts as the prompts' time. */
typedef struct statistics {
    uint64_t prompt_tokens, new_tokens;
    uint64_t stepped_tokens; /* chosen in the other steps */
    uint64_t unfinished;     /* prompts whose output reached the limit of tokens */
    double prompt_seconds, step_seconds;
} statistics;

tn_status generate(const loaded_model *loaded, prompt_source *prompts, printer *out,
                   statistics *totals) TN_CHECKED;

#endif
