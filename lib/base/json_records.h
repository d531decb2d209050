/* Reading JSON objects one at a time, from JSON Lines or from one array of any length. */
#ifndef BASE_JSON_RECORDS_H
#define BASE_JSON_RECORDS_H

#include "base/input.h"
#include "base/json.h"

/* Is given each object and the line on which it starts. */
typedef tn_status (*tn_record_handler)(void *context, const tn_json *record, uint64_t line);

/* Blank lines are passed over. A record is at most TN_LINE_LIMIT bytes. */
tn_status tn_read_records(tn_input *input, tn_record_handler handler, void *context) TN_CHECKED;

/* A member that must be a string. */
tn_status record_string(const tn_json *record, const char *key, tn_span *text) TN_CHECKED;

#endif
