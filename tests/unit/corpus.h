/* Documents in plain arrays, for testing the formats that hold tokens. Each test that uses these
 * runs in a temporary folder of its own. */
#ifndef UNIT_CORPUS_H
#define UNIT_CORPUS_H

#include "data/shard_writer.h"

typedef struct corpus {
    tn_content content;
    size_t tokens, documents;
    uint32_t *ids;
    uint8_t *roles;
    size_t *ends; /* of each document, in tokens */
    size_t id_capacity, role_capacity, end_capacity;
} corpus;

void corpus_add(corpus *to, uint32_t id, tn_role role);
void corpus_end_document(corpus *to);
void corpus_release(corpus *documents);
size_t corpus_start(const corpus *documents, size_t index);
void corpus_assert_equal(const corpus *a, const corpus *b);

/* Documents of 0 to `longest` ids below `vocab_size`, with roles that suit the content. */
corpus corpus_random(uint64_t seed, tn_content content, size_t documents, size_t longest,
                     size_t vocab_size);
/* Plain text in the byte vocabulary, in which each '|' ends a document. */
corpus corpus_of_text(const char *text);

/* The byte vocabulary, with more tokens after its 259 to make up the size. */
tn_vocab *corpus_vocab(size_t size);

/* Appends a stream to the file, in runs of at most `longest_run`. */
void corpus_write_stream(const corpus *documents, const tn_vocab *vocab, size_t longest_run,
                         const char *path);
tn_status corpus_read_stream(const char *path, corpus *documents);
tn_status corpus_write_shards(const corpus *documents, const tn_vocab *vocab, const char *path,
                              tn_shard_options options);
/* The documents of one split, or of both if `split` is NULL. */
corpus corpus_of_shards(const char *path, const tn_split *split);

void corpus_save_file(const char *path, const void *data, size_t size);
/* A little-endian integer, read without the library's help. */
uint64_t corpus_integer(const tn_buffer *bytes, size_t offset, size_t size);

int corpus_enter_folder(void **state);
#define TEST_IN_FOLDER(name) cmocka_unit_test_setup(name, corpus_enter_folder)

#endif
