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

#ifdef __cplusplus
}
#endif

#endif
