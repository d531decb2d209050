/* What sample's command line asks for. */
#ifndef SAMPLE_SETTINGS_H
#define SAMPLE_SETTINGS_H

#include "common/generation.h"

#include <tensor/records.h>

/* Starts as {0}. */
typedef struct sample_settings {
    generation model;
    const char *prompt; /* or NULL */
    const char *input;  /* a path, "-", or NULL if nothing is read */
    tn_records *records;
    bool lines, chat, ids, logprobs, stream, stats;
    bool has_records, translates;
    bool has_constraint, has_schema, constraint_took_stdin;
    double token_limit; /* -n, or an encoder-decoder's own limit */
} sample_settings;

/* Reads the command line, and opens the model that it names. */
tn_status read_settings(int argc, char **argv, sample_settings *settings) TN_CHECKED;
void sample_settings_release(sample_settings *settings);

static inline bool has_many_prompts(const sample_settings *settings)
{
    return settings->input && (settings->lines || settings->stream || settings->has_records);
}

#endif
