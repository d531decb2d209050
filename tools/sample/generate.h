/* Continuing every prompt, several at a time, and writing the results in the prompts' order. */
#ifndef SAMPLE_GENERATE_H
#define SAMPLE_GENERATE_H

#include "common/statistics.h"
#include "sample/output.h"
#include "sample/prompts.h"

tn_status generate(const loaded_model *loaded, prompt_source *prompts, printer *out,
                   statistics *totals) TN_CHECKED;

#endif
