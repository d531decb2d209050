/* Text to token ids and back. See tn_tokenizer_create(3). */
#ifndef TENSOR_TOKENIZER_H
#define TENSOR_TOKENIZER_H

#include <stddef.h>
#include <stdint.h>
#include <tensor/settings.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tn_tokenizer tn_tokenizer;

/* Create it, give it any settings with tn_set, and open it. The path is a tokenizer.json, a folder
 * of tokenizer files or a checkpoint; NULL means the 256 bytes and three special tokens. */
tn_status tn_tokenizer_create(tn_tokenizer **tokenizer);
tn_status tn_tokenizer_open(tn_tokenizer *tokenizer, const char *path);
void tn_tokenizer_free(tn_tokenizer *tokenizer);

/* The text may be any bytes, and no token is added at either end. The ids belong to the tokenizer,
 * and are valid until it next encodes. */
tn_status tn_tokenizer_encode(tn_tokenizer *tokenizer, const char *text, size_t size,
                              const uint32_t **ids, size_t *count);

/* The text belongs to the tokenizer, and is valid until it next decodes. A NUL follows it. */
tn_status tn_tokenizer_decode(tn_tokenizer *tokenizer, const uint32_t *ids, size_t count,
                              const char **text, size_t *size);

/* The bytes of one token, which no NUL follows, valid as long as the tokenizer. NULL and a size of
 * 0 if there is no such token. */
const char *tn_tokenizer_piece(const tn_tokenizer *tokenizer, uint32_t id, size_t *size);

/* Takes a run: consecutive ids of one document, perhaps none. It is called in order, one call at a
 * time, from any thread. A status other than TN_OK ends the work, which then returns it. */
typedef tn_status tn_token_writer(void *state, const uint32_t *ids, size_t count, unsigned flags);

enum {
    TN_RUN_GIVEN = 1, /* a prompt or a source, which a model is not trained to predict */
    TN_RUN_ENDS_DOCUMENT = 2
};

/* These encode files and folders on several threads. Settings say what a document is. */
tn_status tn_tokenizer_encode_files(tn_tokenizer *tokenizer, const char *const *paths, size_t count,
                                    tn_token_writer *writer, void *state);
tn_status tn_tokenizer_write_stream(tn_tokenizer *tokenizer, const char *const *paths, size_t count,
                                    int fd);

/* A tokenizer that is not open is opened as the stream's own. One that is must equal it. */
tn_status tn_tokenizer_read_stream(tn_tokenizer *tokenizer, const char *path,
                                   tn_token_writer *writer, void *state);

/* Opens the tokenizer with a vocabulary learned from the files, as its "train" setting says. */
tn_status tn_tokenizer_train(tn_tokenizer *tokenizer, const char *const *paths, size_t count);
tn_status tn_tokenizer_write_json(const tn_tokenizer *tokenizer, int fd);

/* Is told how much of a corpus has been read, first before any has. The total is 0 if unknown. It
 * is also called before waiting on a pipe, when the writer has had every document that has ended. A
 * status other than TN_OK ends the work, which then returns it. */
typedef tn_status tn_tokenizer_observer(void *state, uint64_t bytes, uint64_t total_bytes);
void tn_tokenizer_observe(tn_tokenizer *tokenizer, tn_tokenizer_observer *observer, void *state);

#ifdef __cplusplus
}
#endif

#endif
