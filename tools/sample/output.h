/* Writing continuations, in each of sample's forms. */
#ifndef SAMPLE_OUTPUT_H
#define SAMPLE_OUTPUT_H

#include "common/escape.h"
#include "lm/streams.h"
#include "sample/settings.h"

typedef enum output_form {
    FORM_TEXT,
    FORM_JSON, /* a schema's result, or null */
    FORM_IDS,
    FORM_TOKEN_ROWS, /* id, log-probability and text */
    FORM_STREAM,
    FORM_RECORD,
} output_form;

typedef struct printer {
    const sample_settings *settings;
    output_form form;
    unsigned escapes;
    bool on_terminal, to_file, is_mid_line;
    tn_stream_writer *stream;
} printer;

/* One prompt's output, which gathers here until its turn comes to be written. Starts as {0}. */
typedef struct answer {
    tn_buffer bytes;    /* the text, or a stream's ids */
    tn_buffer logprobs; /* the second field of a line */
    tn_record *record;  /* which the text goes into once it has ended */
    escaper screen;
    bool has_ids, has_ended;
} answer;

/* What one read of a request gave. */
typedef struct new_output {
    tn_span text;
    const uint32_t *ids;
    const double *logprobs;
    size_t count;
} new_output;

tn_status open_printer(printer *out, const sample_settings *settings) TN_CHECKED;
void printer_release(printer *out);

tn_status add_to_answer(const printer *out, answer *reply, const new_output *news) TN_CHECKED;
/* The request has finished, or is NULL for a prompt that needed none. */
tn_status end_answer(const printer *out, answer *reply, tn_request *request) TN_CHECKED;
void answer_release(answer *reply);

/* How much it has gathered that is not yet written. */
size_t answer_bytes(const answer *reply);

/* Writes what the answer has gathered since the last call, in one piece. */
tn_status write_answer(printer *out, answer *reply) TN_CHECKED;
tn_status finish_output(printer *out) TN_CHECKED;

#endif
