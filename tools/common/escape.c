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
        bool is_bare_cr = code == '\r' && (at + 1 == text.size || text.data[at + 1] != '\n');

        if (separator &&
            escapes & (is_bare_cr ? ESCAPE_SEPARATORS | ESCAPE_UNPRINTABLE : ESCAPE_SEPARATORS))
            TN_TRY(tn_buffer_append(to, separator, 2));
        else if (is_unprintable && escapes & ESCAPE_UNPRINTABLE)
            TN_TRY(tn_buffer_print(to, "\\x%02x", (uint8_t)text.data[at]));
        else
            TN_TRY(tn_buffer_append(to, text.data + at, size));
    }
    return TN_OK;
}

/* How many bytes at the end are a CR, or may be the start of a character. */
static size_t undecided_size(tn_span text)
{
    for (size_t size = 1; size <= 3 && size <= text.size; size++) {
        uint8_t byte = (uint8_t)text.data[text.size - size];
        size_t needed = byte >= 0xf0 ? 4 : byte >= 0xe0 ? 3 : byte >= 0xc0 || byte == '\r' ? 2 : 1;
        if (!utf8_is_continuation((char)byte))
            return size < needed ? size : 0;
    }
    return 0;
}

tn_status append_escaped_piece(escaper *state, tn_buffer *to, tn_span piece, unsigned escapes,
                               bool is_last)
{
    TN_SCOPED(tn_buffer) joined = {0};
    TN_TRY(tn_buffer_append(&joined, state->held, state->held_size));
    TN_TRY(tn_buffer_append(&joined, piece.data, piece.size));
    tn_span text = tn_buffer_span(&joined);
    state->held_size = is_last || !(escapes & ESCAPE_UNPRINTABLE) ? 0 : undecided_size(text);
    text.size -= state->held_size;
    memcpy(state->held, text.data + text.size, state->held_size);
    return append_escaped(to, text, escapes);
}
