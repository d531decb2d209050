/* The inside of the public tn_records and tn_record. A record keeps the text that it came as, and
 * additions are spliced in before its last brace, so nothing of its own is ever written anew. */
#ifndef DATA_FILTER_H
#define DATA_FILTER_H

#include "base/handle.h"
#include "chat/conversations.h"
#include "data/record_format.h"

#include <tensor/records.h>

struct tn_records {
    tn_handle handle;
    const char *jsonl, *csv, *format_source, *into;
    const char *latest_key; /* of the setting `adds` */
    tn_json *added_keys;    /* all of them, as a list */
    tn_record_reading reading;

    tn_input *input;
    tn_record_reader *reader;
    tn_record_format format;
    conversation talk; /* of the latest record that had one */

    const char *name, *first_skipped, *unused_keys;
    uint64_t count;
    double expected;
};

struct tn_record {
    tn_records *source;
    uint64_t line;
    tn_json *fields;
    tn_buffer json;
    tn_buffer text; /* of a format, or of a field that is no string */

    tn_json *messages; /* NULL unless it is a conversation; the arrays below point into it */
    const char **roles, **texts;
    size_t *sizes;
};

TN_OWNABLE(tn_records);
TN_OWNABLE(tn_record);

/* The field that the settings choose, or NULL. */
static inline const char *chosen_field(const tn_records *records)
{
    return records->jsonl ? records->jsonl : records->csv;
}

/* Of the record that the reader has just read. */
tn_status tn_record_create(tn_records *source, tn_parsed_record parsed,
                           tn_record **record) TN_CHECKED;

/* The name that `into` gives a key. Fails if the record has a field of that name. */
tn_status tn_record_new_key(const tn_record *record, const char *key, tn_buffer *name) TN_CHECKED;

/* Takes the messages of the source's latest conversation. */
tn_status tn_record_take_messages(tn_record *record) TN_CHECKED;

#endif
