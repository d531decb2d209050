/* The text files that come with other programs' models and tokenizers. Each may be compressed or
 * start with a byte-order mark, and a Git LFS pointer in its place is named as such. */
#ifndef BASE_TEXT_FILE_H
#define BASE_TEXT_FILE_H

#include "base/input.h"
#include "base/json.h"

tn_status text_file_open(const char *path, tn_input **input) TN_CHECKED;
tn_status text_file_read(const char *path, tn_buffer *text) TN_CHECKED;
tn_status text_file_json(const char *path, tn_json **root) TN_CHECKED;

#endif
