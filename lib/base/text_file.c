/* The text files that come with other programs' models. */
#include "base/text_file.h"

enum {
    TEXT_FILE_LIMIT = 1 << 28 /* bytes */
};

tn_status text_file_open(const char *path, tn_input **input)
{
    TN_TRY(tn_input_open(path, TN_INPUT_TEXT, input));
    TN_TRY(tn_input_expect_text(*input));
    return tn_input_skip_mark(*input);
}

tn_status text_file_read(const char *path, tn_buffer *text)
{
    TN_OWNED(tn_input) *input = NULL;
    TN_TRY(text_file_open(path, &input));
    return tn_input_rest(input, TEXT_FILE_LIMIT, text);
}

tn_status text_file_json(const char *path, tn_json **root)
{
    TN_SCOPED(tn_buffer) text = {0};
    TN_TRY(text_file_read(path, &text));
    tn_json_parsing how = {0};
    TN_TRY_AT(tn_json_parse(tn_buffer_span(&text), &how, root), "%s:%zu", path, how.line);
    if (!json_is_object(*root))
        return tn_fail(TN_ERROR_DATA, "%s: is not a JSON object", path);
    return TN_OK;
}
