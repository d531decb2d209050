/* Holding a document, of any length, until its end tells which part it belongs to. */
#ifndef DATA_SHARD_HOLDER_H
#define DATA_SHARD_HOLDER_H

#include "data/shard_folder.h"
#include "data/shard_sequence.h"

typedef struct shard_holder shard_holder;

/* The vocabulary and the folder are borrowed. */
tn_status shard_holder_create(const tn_vocab *vocab, const shard_folder *folder,
                              shard_holder **holder) TN_CHECKED;
tn_status shard_holder_add(shard_holder *holder, const tn_run *run) TN_CHECKED;
/* A number in [0, 1) that depends on the document's text alone, whatever the tokenizer. */
double shard_holder_lot(const shard_holder *holder);
/* Moves the document, now whole, to a sequence. */
tn_status shard_holder_drain(shard_holder *holder, sequence_writer *sequence,
                             const tn_shard_progress *progress) TN_CHECKED;
void shard_holder_free(shard_holder *holder);

#endif
