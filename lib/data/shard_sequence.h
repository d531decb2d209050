/* A sequence of a shard directory: its three columns, taken together as tokens and documents. */
#ifndef DATA_SHARD_SEQUENCE_H
#define DATA_SHARD_SEQUENCE_H

#include "data/shard_column.h"
#include "data/shards.h"

enum {
    SEQUENCE_CHUNK = 8192 /* tokens handled at a time */
};

/* Both structs start as {0}. In the references that open them, `kind` is ignored. */
typedef struct sequence_writer {
    const shard_manifest *manifest;
    column_writer *columns[COLUMN_KINDS];
    shard_counts counts;
    uint64_t digest;
    bool in_document;
} sequence_writer;

tn_status sequence_writer_open(sequence_writer *writer, column_ref ref) TN_CHECKED;
/* A run that is not inside a document begins one, after the separator if there is one. */
tn_status sequence_append(sequence_writer *writer, const tn_run *run) TN_CHECKED;
tn_status sequence_seal(sequence_writer *writer) TN_CHECKED;
void sequence_writer_release(sequence_writer *writer);

typedef struct sequence_reader {
    const shard_manifest *manifest;
    column_reader *columns[COLUMN_KINDS];
    shard_counts counts;
    size_t vocab_size;
} sequence_reader;

tn_status sequence_reader_open(sequence_reader *reader, column_ref ref,
                               size_t vocab_size) TN_CHECKED;
void sequence_reader_release(sequence_reader *reader);

/* Positions and indices count from the start of the sequence, and must lie within it. */
tn_status sequence_read(sequence_reader *reader, uint64_t first, size_t count, uint32_t *ids,
                        uint8_t *roles) TN_CHECKED;
/* A document's tokens are those from `start` up to `end`, which leaves out the separator. */
tn_status sequence_document(sequence_reader *reader, uint64_t index, uint64_t *start,
                            uint64_t *end) TN_CHECKED;
/* The same, clipped to the range, and counted from its first token and its first document. */
tn_status sequence_document_in(sequence_reader *reader, const shard_range *range, uint64_t index,
                               uint64_t *first, uint64_t *count) TN_CHECKED;

/* The range's digest, with its first token taken to be at position `origin`. Progress is reported
 * as positions in the range. */
tn_status sequence_digest(sequence_reader *reader, const shard_range *range, uint64_t origin,
                          const tn_shard_progress *progress, uint64_t *digest) TN_CHECKED;

#endif
