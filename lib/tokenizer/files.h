/* Other programs' tokenizer files: Hugging Face's tokenizer.json, and GPT-2's pair of files. */
#ifndef TOKENIZER_FILES_H
#define TOKENIZER_FILES_H

#include "tokenizer/vocab.h"

/* Reads a tokenizer.json, or a folder with that, with vocab.json and merges.txt, or with
 * encoder.json and vocab.bpe. Each may be gzipped. A folder's other files, which name special
 * tokens and hold the chat template, are read too, as they are beside a file named tokenizer.json.
 * Whatever is not implemented is refused by name, with TN_ERROR_UNSUPPORTED. */
tn_status tn_vocab_read_files(const char *path, tn_vocab **vocab) TN_CHECKED;

/* Whether the folder has one of those sets of files. */
bool tn_vocab_files_are_in(const char *folder);

/* Append the text of a tokenizer.json, and of a tokenizer_config.json to go beside it. The
 * context is the model's, or 0. */
tn_status tn_vocab_json(const tn_vocab *vocab, tn_buffer *text) TN_CHECKED;
tn_status tn_vocab_config_json(const tn_vocab *vocab, size_t context, tn_buffer *text) TN_CHECKED;

/* Appends a token as tokenizer.json and GGUF spell it: " the" is "Ġthe". */
tn_status tn_vocab_spell(const tn_vocab *vocab, uint32_t id, tn_buffer *text) TN_CHECKED;

/* Likewise a merge, as "left right". No byte-level token is spelled with a space. */
tn_status tn_vocab_spell_merge(const tn_vocab *vocab, tn_merge merge, tn_buffer *text) TN_CHECKED;

#endif
