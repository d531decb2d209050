/* The text that the command line names. */
#ifndef TOK_CORPUS_H
#define TOK_CORPUS_H

#include "data/documents.h"
#include "tok/tok.h"

/* Starts as {0}. It must outlive the sink that it is read into. */
typedef struct corpus {
    const settings *chosen;
    tn_document_reader reader;
    char **paths;
    size_t path_count, path_capacity;
    double total_bytes; /* NAN if unknown */

    tn_chunk_sink sink;
    double bytes;
    uint64_t parts;
} corpus;

/* Finds all the files, so that a missing one is reported before anything is written. */
tn_status corpus_open(corpus *text, const settings *chosen, const tn_vocab *vocab) TN_CHECKED;

/* Sends every document, showing progress. */
tn_status corpus_read(corpus *text, tn_chunk_sink sink) TN_CHECKED;
void corpus_release(corpus *text);

#endif
