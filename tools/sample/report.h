/* What sample says at its end: warnings, hints, and whether every prompt got its answer. */
#ifndef SAMPLE_REPORT_H
#define SAMPLE_REPORT_H

#include "sample/prompts.h"

/* How the requests finished. Starts as {0}. */
typedef struct tally {
    uint64_t ended, cut_off, failed;
    char first_failure[512];
} tally;

tn_status report(const prompt_source *prompts, const tally *finishes) TN_CHECKED;

#endif
