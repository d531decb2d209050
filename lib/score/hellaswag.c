/* Cleaning HellaSwag's texts. Every step shortens its text, and works in place. */
#include "score/hellaswag.h"

#include "score/spaces.h"

#include <ctype.h>

static void trim(tn_buffer *text)
{
    tn_span kept = without_leading_spaces(without_trailing_spaces(tn_buffer_span(text)));
    memmove(text->data, kept.data, kept.size);
    text->size = kept.size;
}

static void replace(tn_buffer *text, tn_span old, tn_span shorter)
{
    size_t size = 0;
    for (size_t at = 0; at < text->size;) {
        if (tn_span_starts_with((tn_span){text->data + at, text->size - at}, old)) {
            memcpy(text->data + size, shorter.data, shorter.size);
            size += shorter.size;
            at += old.size;
        } else {
            text->data[size++] = text->data[at++];
        }
    }
    text->size = size;
}

/* A tag runs from a '[' to the first ']' on its line. */
static void remove_tags(tn_buffer *text)
{
    size_t size = 0, opened = SIZE_MAX;
    for (size_t at = 0; at < text->size; at++) {
        char byte = text->data[at];
        if (byte == '[' && opened == SIZE_MAX)
            opened = size;
        text->data[size++] = byte;
        if (byte == ']' && opened != SIZE_MAX)
            size = opened;
        if (byte == ']' || byte == '\n')
            opened = SIZE_MAX;
    }
    text->size = size;
}

void hellaswag_clean(tn_buffer *text)
{
    if (text->size == 0)
        return;
    trim(text);
    replace(text, tn_span_of(" [title]"), tn_span_of(". "));
    remove_tags(text);
    replace(text, tn_span_of("  "), tn_span_of(" "));
    text->data[text->size] = '\0';
}

static tn_status append_field(tn_buffer *text, const tn_json *record, const char *key,
                              const char *after)
{
    tn_span value = json_span_at(record, key);
    TN_TRY(tn_buffer_append(text, value.data, value.size));
    return tn_buffer_append(text, after, strlen(after));
}

tn_status hellaswag_context(const tn_json *record, tn_buffer *context)
{
    context->size = 0;
    if (json_has(record, "activity_label"))
        TN_TRY(append_field(context, record, "activity_label", ": "));
    if (json_has(record, "ctx_a")) {
        TN_TRY(append_field(context, record, "ctx_a", " "));
        size_t start = context->size;
        TN_TRY(append_field(context, record, "ctx_b", ""));
        for (size_t at = start; at < context->size; at++) {
            uint8_t byte = (uint8_t)context->data[at];
            context->data[at] = (char)(at == start ? toupper(byte) : tolower(byte));
        }
    } else {
        TN_TRY(append_field(context, record, "ctx", ""));
    }
    hellaswag_clean(context);
    return TN_OK;
}
