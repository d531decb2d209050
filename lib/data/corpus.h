/* A corpus: the files and folders that a user named, read as one sequence of documents. */
#ifndef DATA_CORPUS_H
#define DATA_CORPUS_H

#include "data/documents.h"

/* Starts as {0}. It must outlive the sink that it is read into. */
typedef struct tn_corpus {
    /* Set by the caller. `progress` may be NULL. */
    tn_document_reader reader;
    tn_status (*progress)(void *context, uint64_t bytes, uint64_t total_bytes);
    void *progress_context;

    char **paths;
    size_t path_count, path_capacity;
    int output_fd;
    bool has_unknown_size;
    uint64_t bytes, total_bytes, chunks;
    tn_chunk_sink sink;
} tn_corpus;

/* Finds all the files, so that a missing one is reported before anything is written. The file that
 * `output_fd` writes to is skipped in a folder, and refused if it is named. */
tn_status tn_corpus_find(tn_corpus *corpus, const char *const *paths, size_t count,
                         int output_fd) TN_CHECKED;

/* Sends every document. */
tn_status tn_corpus_read(tn_corpus *corpus, tn_chunk_sink sink) TN_CHECKED;
void tn_corpus_release(tn_corpus *corpus);

#endif
