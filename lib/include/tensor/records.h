/* Filtering records: read each from JSON or a table, take its text, and give it back as a JSON line
 * with fields added. See tn_records_create(3). */
#ifndef TENSOR_RECORDS_H
#define TENSOR_RECORDS_H

#include <stddef.h>
#include <tensor/settings.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A file or a pipe of records. It is a handle, for tn_get and tn_set. */
typedef struct tn_records tn_records;
typedef struct tn_record tn_record;

/* Create it, give it any settings with tn_set, and open it. "-" is standard input. */
tn_status tn_records_create(tn_records **records);
tn_status tn_records_open(tn_records *records, const char *path);
void tn_records_free(tn_records *records);

/* The next record, or NULL at the end. The caller frees it, and may hold any number. */
tn_status tn_records_read(tn_records *records, tn_record **record);
void tn_record_free(tn_record *record);

/* For a co-process. The function is called whenever a read is about to block, to answer the records
 * so far; it must not read. tn_records_would_wait is nonzero if the next read is sure to block. */
typedef tn_status tn_records_waiter(void *state);
tn_status tn_records_before_waiting(tn_records *records, tn_records_waiter *function, void *state);
int tn_records_would_wait(tn_records *records);

/* The text that the settings choose, or with a name that field's. It is valid until the next call
 * on the record. */
tn_status tn_record_text(tn_record *record, const char *name, const char **text, size_t *size);

/* If the chosen field holds a conversation, its messages, as tn_engine_submit_chat takes them; or
 * else a count of 0. They are valid as long as the record. */
tn_status tn_record_messages(tn_record *record, const char *const **roles,
                             const char *const **texts, const size_t **sizes, size_t *count);

/* For a record that could not be used, with the status of that failure. Puts "file:line" before the
 * message; then counts the record and gives TN_OK if bad records are skipped, or else `status`. */
tn_status tn_record_reject(tn_record *record, tn_status status);

/* Each adds a field after the others: a string, or any value written as JSON. */
tn_status tn_record_add_text(tn_record *record, const char *key, const char *text, size_t size);
tn_status tn_record_add_json(tn_record *record, const char *key, const char *json, size_t size);

/* The record as it came, with what was added, on one line that has no newline and ends with a NUL.
 * It is valid until the next addition. `size` may be NULL. */
const char *tn_record_json(const tn_record *record, size_t *size);

#ifdef __cplusplus
}
#endif

#endif
