/* Reading records, one at a time: JSON Lines, a JSON array, or the rows of a CSV or TSV table.
 *
 * A record is delivered as soon as its last byte has arrived, and nothing after it is consumed, so
 * a program that answers each record works as a co-process. One record is in memory at a time. */
#ifndef DATA_RECORDS_H
#define DATA_RECORDS_H

#include "base/input.h"
#include "base/json.h"

/* A record also has at most TN_LINE_LIMIT bytes. */
enum {
    TN_RECORD_VALUE_LIMIT = 1 << 22,
    TN_COLUMN_LIMIT = 1 << 16,
};

typedef enum tn_record_syntax {
    TN_RECORDS_AUTO, /* a table if the file's name has .csv or .tsv, and otherwise JSON */
    TN_RECORDS_JSON,
    TN_RECORDS_CSV, /* with the separator that its header has */
    TN_RECORDS_TSV,
} tn_record_syntax;

typedef enum tn_bad_record_policy {
    TN_BAD_RECORDS_ERROR,
    TN_BAD_RECORDS_SKIP,
} tn_bad_record_policy;

extern const char *const tn_record_syntax_names[], *const tn_bad_record_policy_names[];

/* Serves any number of files. */
typedef struct tn_record_reading {
    tn_record_syntax syntax;
    tn_bad_record_policy bad_records;
    /* If present, a record may be a list. This says whether a value is an item of such a list,
     * which tells a file of lists from a file that is one array of records. */
    bool (*is_list_item)(const tn_json *value);

    /* Counted while reading. */
    uint64_t skipped;
    char first_skipped[400]; /* "file:line: cause" */
} tn_record_reading;

typedef struct tn_parsed_record {
    /* An object, or a list if those are allowed; NULL at the end. A table's fields are strings. */
    tn_json *fields;
    uint64_t line; /* on which it starts */
} tn_parsed_record;

typedef struct tn_record_reader tn_record_reader;

/* Reads a table's header, or enough JSON to see its form. Both arguments must outlive it. */
tn_status tn_record_reader_open(tn_input *input, tn_record_reading *reading,
                                tn_record_reader **records) TN_CHECKED;
void tn_record_reader_free(tn_record_reader *records);
TN_OWNABLE(tn_record_reader);

/* Fails if this is a table that has no such column. */
tn_status tn_record_reader_require(const tn_record_reader *records, const char *name) TN_CHECKED;

/* The next record that is well formed. It is valid until the next call; json_object_get keeps its
 * fields for longer. */
tn_status tn_record_reader_next(tn_record_reader *records, tn_parsed_record *record) TN_CHECKED;

/* Whether reading on is sure to block. It may block anyway: see tn_input_before_waiting. */
bool tn_record_reader_would_wait(const tn_record_reader *records);

/* Appends the latest record as JSON: its own text, untouched, or a row as an object. The text has
 * newlines between its tokens if the file had. */
tn_status tn_record_reader_append_json(const tn_record_reader *records, tn_buffer *text) TN_CHECKED;

/* For a caller that could not use the latest record, with the status of that failure. If bad
 * records are skipped, counts it and gives TN_OK; otherwise puts "file:line" before the message. */
tn_status tn_record_reader_reject(tn_record_reader *records, tn_status status) TN_CHECKED;

/* The same for any record, by its file and line. */
tn_status tn_reject_record(tn_record_reading *reading, const char *file, uint64_t line,
                           tn_status status) TN_CHECKED;

/* Settles the syntax where the settings `jsonl` or `csv`, either of which may be NULL, imply it. */
tn_status tn_choose_record_syntax(const char *jsonl, const char *csv,
                                  tn_record_syntax *syntax) TN_CHECKED;

/* Fails if there is no such field, and names the first of those that there are. */
tn_status tn_record_expect(const tn_json *fields, const char *name) TN_CHECKED;

/* A field that must be a string. */
tn_status tn_record_string(const tn_json *fields, const char *name, tn_span *text) TN_CHECKED;

#endif
