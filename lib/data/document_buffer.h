/* Buffering a document, of any length, until its hash says which data split it belongs to. */
#ifndef DATA_DOCUMENT_BUFFER_H
#define DATA_DOCUMENT_BUFFER_H

#include "data/shard_folder.h"
#include "data/shard_sequence.h"

typedef struct document_buffer document_buffer;

/* The vocabulary and the folder are borrowed. */
tn_status document_buffer_create(const tn_vocab *vocab, const shard_folder *folder,
                                 document_buffer **buffer) TN_CHECKED;
tn_status document_buffer_add(document_buffer *buffer, const tn_run *run) TN_CHECKED;
/* A hash in [0, 1) of the document's text alone, whatever the tokenizer. */
double document_buffer_hash(const document_buffer *buffer);
/* Moves the document, now whole, to a sequence. */
tn_status document_buffer_drain(document_buffer *buffer, sequence_writer *sequence,
                                const tn_shard_progress *progress) TN_CHECKED;
void document_buffer_free(document_buffer *buffer);

#endif
