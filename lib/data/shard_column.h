/* A column of a shard directory: an array of equal items, stored in checksummed files. */
#ifndef DATA_SHARD_COLUMN_H
#define DATA_SHARD_COLUMN_H

#include "base/bytes.h"
#include "data/shard_layout.h"

/* Which column, and where. All of it is borrowed. */
typedef struct column_ref {
    int folder;       /* a descriptor */
    const char *path; /* the folder's, for messages */
    const shard_manifest *manifest;
    uint32_t sequence;
    column_kind kind;
} column_ref;

typedef struct column_name {
    char text[48];
} column_name;

/* The file that holds an item. */
column_name column_file_of(const column_ref *ref, uint64_t item);
bool column_is_file_name(const char *name);

uint64_t column_files(const column_ref *ref);

typedef struct column_writer column_writer;

tn_status column_writer_create(const column_ref *ref, column_writer **writer) TN_CHECKED;
tn_status column_append(column_writer *writer, const void *items, size_t count) TN_CHECKED;
/* Completes the files and syncs them. The manifest must now have its counts and identity. */
tn_status column_seal(column_writer *writer) TN_CHECKED;
void column_writer_free(column_writer *writer);

typedef struct column_reader column_reader;

/* Checks the header and size of a bounded number of the files; the others wait for their use. */
tn_status column_reader_create(const column_ref *ref, column_reader **reader) TN_CHECKED;
/* Points at checked items from `first` on: at least one, and at most `wanted`, all of which must
 * exist. They are valid until the next call. */
tn_status column_view(column_reader *reader, uint64_t first, size_t wanted, const char **items,
                      size_t *count) TN_CHECKED;
const column_ref *column_ref_of(const column_reader *reader);
void column_reader_free(column_reader *reader);

#endif
