/* Where prompts come from: -p, or standard input as one text, as lines or as a token stream. */
#ifndef SAMPLE_PROMPTS_H
#define SAMPLE_PROMPTS_H

#include "lm/streams.h"
#include "sample/settings.h"

typedef struct prompt_source {
    const sample_settings *settings;
    tn_input *input;          /* unless -p was given */
    tn_stream_reader *stream; /* with --stream, likewise */
    tn_length_check lengths;
    uint64_t count; /* prompts read so far */
    bool has_ended;
} prompt_source;

tn_status open_prompts(prompt_source *source, const sample_settings *settings) TN_CHECKED;
void prompt_source_release(prompt_source *source);

/* Reads the next prompt, if there is one, and submits it to the engine. A blank line that --chat
 * passes over has no request, and a prompt that --too-long skips has a cancelled one. */
tn_status submit_prompt(prompt_source *source, tn_request **request, bool *has_prompt) TN_CHECKED;

#endif
