/* The text files that come with other programs' models. */
#include "base/text_file.h"

#include "base/lfs.h"
#include "base/size.h"

tn_status format_open_text(const char *path, tn_input **input)
{
    tn_span start;
    TN_TRY(tn_input_open(path, TN_INPUT_TEXT, input));
    TN_TRY(tn_input_peek(*input, sizeof LFS_POINTER_START, &start));
    if (is_lfs_pointer(start))
        return tn_fail(TN_ERROR_DATA, "%s: is " LFS_POINTER_ADVICE, path);
    if (memchr(start.data, '\0', tn_min(start.size, sizeof LFS_POINTER_START)))
        return tn_fail(TN_ERROR_DATA, "%s: is not UTF-8 text", path);
    return tn_input_skip_mark(*input);
}

tn_status format_read_text(const char *path, tn_buffer *text)
{
    TN_OWNED(tn_input) *input = NULL;
    TN_TRY(format_open_text(path, &input));
    return tn_input_rest(input, TN_VOCAB_BLOB_LIMIT, text);
}

tn_status format_read_json(const char *path, json_t **root)
{
    TN_SCOPED(tn_buffer) text = {0};
    TN_TRY(format_read_text(path, &text));
    json_error_t error;
    *root = json_loadb(tn_buffer_span(&text).data, text.size, JSON_ALLOW_NUL, &error);
    if (!*root)
        return tn_fail(TN_ERROR_DATA, "%s:%d: not valid JSON: %s", path, error.line, error.text);
    return TN_OK;
}
