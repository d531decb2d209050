/* Answering every prompt, several at a time, and writing the results in the prompts' order. */
#ifndef SAMPLE_QUEUE_H
#define SAMPLE_QUEUE_H

#include "sample/output.h"
#include "sample/prompts.h"

/* Adds to *cut_off the number that reached the limit of tokens. */
tn_status answer_prompts(prompt_source *prompts, printer *out, uint64_t *cut_off) TN_CHECKED;

#endif
