/* Answering every prompt, several at a time, and writing the results in the prompts' order. */
#ifndef SAMPLE_QUEUE_H
#define SAMPLE_QUEUE_H

#include "sample/output.h"
#include "sample/report.h"

tn_status answer_prompts(prompt_source *prompts, printer *out, tally *finishes) TN_CHECKED;

#endif
