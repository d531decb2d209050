/* Backslash escapes. */
#include "common/escape.h"

#include "base/utf8.h"

static const struct {
    const char *plain, *escaped;
} separators[] = {{"\n", "\\n"}, {"\r", "\\r"}, {"\t", "\\t"}, {"\\", "\\\\"}};

static const char *separator_escape(char byte)
{
    for (size_t i = 0; i < TN_COUNT(separators); i++)
        if (byte == separators[i].plain[0])
            return separators[i].escaped;
    return NULL;
}

const char *unescape_separator(tn_span text)
{
    for (size_t i = 0; i < TN_COUNT(separators) && text.data[0] == '\\'; i++)
        if (tn_span_starts_with(text, tn_span_of(separators[i].escaped)))
            return separators[i].plain;
    return NULL;
}

tn_status append_escaped(tn_buffer *to, tn_span text, unsigned escapes)
{
    for (size_t at = 0, size; at < text.size; at += size) {
        const char *separator = separator_escape(text.data[at]);
        uint32_t code;
        size = utf8_decode(text, at, &code);
        bool is_unprintable = !separator && (size == 0 || is_control(code));
        if (is_unprintable)
            size = 1;

        if (separator && escapes & ESCAPE_SEPARATORS)
            TN_TRY(tn_buffer_append(to, separator, 2));
        else if (is_unprintable && escapes & ESCAPE_UNPRINTABLE)
            TN_TRY(tn_buffer_print(to, "\\x%02x", (uint8_t)text.data[at]));
        else
            TN_TRY(tn_buffer_append(to, text.data + at, size));
    }
    return TN_OK;
}
