/* The inside of the record reader, which has a file for each syntax. */
#ifndef DATA_RECORDS_INTERNAL_H
#define DATA_RECORDS_INTERNAL_H

#include "data/records.h"

typedef enum record_form {
    FORM_LINES,    /* a JSON value on each line */
    FORM_SEQUENCE, /* JSON values of several lines, one after another, as jq writes them */
    FORM_ARRAY,
    FORM_TABLE,
    FORM_ENDED,
} record_form;

struct tn_record_reader {
    tn_input *input;
    tn_record_reading *reading;
    record_form form;
    tn_parsed_record latest;

    /* JSON. */
    uint64_t count;     /* of records begun, even bad ones */
    tn_span text;       /* of the latest record, in the input's buffer */
    uint64_t next_line; /* of the next byte; not kept in FORM_LINES */

    /* Tables. */
    char separator;
    bool is_padded;   /* spaces follow each separator */
    tn_json *columns; /* a list of names */
    uint64_t header_line;
    tn_buffer header, cell;
    bool cr_ends_lines; /* as Excel for the Mac saved them */
    tn_span after_cr;   /* what is left of the input's latest line; data is NULL if nothing */
    uint64_t lines;     /* read so far */
};

/* Puts "file:line" before the message, and gives `status`. */
tn_status records_fail_at(const tn_record_reader *records, uint64_t line,
                          tn_status status) TN_CHECKED;

/* The first byte that is neither a byte-order mark nor white space, or -1, and its offset. */
tn_status records_first_byte(const tn_record_reader *records, int *byte, size_t *offset) TN_CHECKED;

tn_status records_open_json(tn_record_reader *records) TN_CHECKED;
tn_status records_open_table(tn_record_reader *records, bool is_tsv) TN_CHECKED;

/* Each sets the latest record's fields, or passes over what is no record, or finds the end. */
tn_status records_read_json(tn_record_reader *records) TN_CHECKED;
tn_status records_read_row(tn_record_reader *records) TN_CHECKED;

#endif
