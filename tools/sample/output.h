/* Writing continuations, in each of sample's forms. */
#ifndef SAMPLE_OUTPUT_H
#define SAMPLE_OUTPUT_H

#include "data/stream.h"
#include "generate/reply.h"
#include "sample/settings.h"
#include "tokenizer/encoder.h"

typedef enum output_form {
    FORM_TEXT,
    FORM_IDS,
    FORM_TOKEN_ROWS, /* id, log-probability and text */
    FORM_STREAM,
} output_form;

typedef struct printer {
    const sample_settings *settings;
    const tn_vocab *vocab;
    output_form form;
    unsigned escapes;
    bool on_terminal, to_file, is_mid_line;
    tn_stream_writer *stream;
    const tn_chat_style *style; /* with --chat */
} printer;

/* One prompt's output, which gathers here until its turn comes to be written. Starts as {0}. */
typedef struct output_record {
    tn_reply reply;
    tn_buffer text;
    tn_ids ids;         /* instead of text, for a stream */
    tn_buffer logprobs; /* the second field of a line */
    bool has_tokens, has_ids, has_ended;
} output_record;

tn_status open_printer(printer *out, const sample_settings *settings,
                       const tn_vocab *vocab) TN_CHECKED;
void printer_release(printer *out);

tn_status begin_record(const printer *out, output_record *record, const tn_ids *prompt) TN_CHECKED;
/* Afterwards record->reply.has_stopped says whether that token completed a stop string. */
tn_status add_token(const printer *out, output_record *record, uint32_t id,
                    double logprob) TN_CHECKED;
tn_status end_record(const printer *out, output_record *record) TN_CHECKED;
void record_release(output_record *record);

/* How much it has gathered that is not yet written. */
size_t record_bytes(const output_record *record);

/* Writes what the record has gathered since the last call, in one piece. */
tn_status write_record(printer *out, output_record *record) TN_CHECKED;
tn_status finish_output(printer *out) TN_CHECKED;

#endif
