/* Where prompts come from: -p, or standard input as one text, as lines or as a token stream. */
#ifndef SAMPLE_PROMPTS_H
#define SAMPLE_PROMPTS_H

#include "common/model.h"
#include "data/stream.h"
#include "sample/settings.h"
#include "tokenizer/encoder.h"

typedef struct prompt_source {
    const sample_settings *settings;
    const tn_vocab *vocab;
    tn_encoder *encoder;
    tn_input *input;          /* unless -p was given */
    tn_stream_reader *stream; /* with --stream, likewise */
    tn_chat_style style;      /* with --chat, as is this: */
    tn_ids head;              /* what every prompt begins with */
    length_check lengths;
    uint64_t count; /* prompts read so far */
    bool has_ended;
} prompt_source;

typedef enum prompt_kind {
    PROMPT_NONE, /* the input has ended */
    PROMPT_SKIPPED,
    PROMPT_READY,
} prompt_kind;

tn_status open_prompts(prompt_source *source, const sample_settings *settings,
                       const loaded_model *loaded) TN_CHECKED;
void prompt_source_release(prompt_source *source);

bool has_many_prompts(const sample_settings *settings);

/* Whether the model needs the start token before this prompt. A chat template says all it needs. */
bool lacks_start(const prompt_source *source, const tn_ids *ids);

/* Appends the next prompt's own tokens, which may be none, and with --chat the template's. */
tn_status read_prompt(prompt_source *source, tn_ids *ids, prompt_kind *kind) TN_CHECKED;

#endif
