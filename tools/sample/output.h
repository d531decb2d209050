/* Writing continuations, in each of sample's forms. */
#ifndef SAMPLE_OUTPUT_H
#define SAMPLE_OUTPUT_H

#include "common/escape.h"
#include "lm/streams.h"
#include "sample/settings.h"

typedef enum output_form {
    FORM_TEXT,
    FORM_IDS,
    FORM_TOKEN_ROWS, /* id, log-probability and text */
    FORM_STREAM,
} output_form;

typedef struct printer {
    const sample_settings *settings;
    output_form form;
    unsigned escapes;
    bool on_terminal, to_file, is_mid_line;
    tn_stream_writer *stream;
} printer;

/* One prompt's output, which gathers here until its turn comes to be written. Starts as {0}. */
typedef struct output_record {
    tn_buffer bytes;    /* the text, or a stream's ids */
    tn_buffer logprobs; /* the second field of a line */
    escaper screen;
    bool has_ids, has_ended;
} output_record;

/* What one read of a request gave. */
typedef struct new_output {
    tn_span text;
    const uint32_t *ids;
    const double *logprobs;
    size_t count;
} new_output;

tn_status open_printer(printer *out, const sample_settings *settings) TN_CHECKED;
void printer_release(printer *out);

tn_status add_to_record(const printer *out, output_record *record,
                        const new_output *news) TN_CHECKED;
tn_status end_record(const printer *out, output_record *record) TN_CHECKED;
void record_release(output_record *record);

/* How much it has gathered that is not yet written. */
size_t record_bytes(const output_record *record);

/* Writes what the record has gathered since the last call, in one piece. */
tn_status write_record(printer *out, output_record *record) TN_CHECKED;
tn_status finish_output(printer *out) TN_CHECKED;

#endif
