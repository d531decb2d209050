/* Where prompts come from: -p, and the input as one text, as lines, records or a token stream. */
#ifndef SAMPLE_PROMPTS_H
#define SAMPLE_PROMPTS_H

#include "lm/streams.h"
#include "sample/settings.h"

typedef struct prompt_source {
    const sample_settings *settings;
    tn_input *input;          /* unless it has records, or there is only -p */
    tn_stream_reader *stream; /* with --stream, likewise */
    tn_length_check lengths;
    uint64_t count;         /* prompts read so far */
    uint64_t conversations; /* records that held messages */
    uint64_t answered_anew; /* those of them that ended with a reply */
    bool has_ended;
} prompt_source;

/* A blank line that --chat passes over has no request, and a prompt that --too-long skips has a
 * cancelled one. The caller frees both members. */
typedef struct submission {
    bool has_prompt;
    tn_request *request;
    tn_record *record;
} submission;

tn_status open_prompts(prompt_source *source, const sample_settings *settings) TN_CHECKED;
void prompt_source_release(prompt_source *source);

/* Reads the next prompt, if there is one, and submits it to the engine. */
tn_status submit_prompt(prompt_source *source, submission *next) TN_CHECKED;

bool next_prompt_would_wait(const prompt_source *source);

/* About how many there are in all, or 0 if that is unknown. */
double expected_prompts(const prompt_source *source);

#endif
