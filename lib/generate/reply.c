/* Finding stop strings and whole characters across the boundaries of tokens. */
#include "generate/reply.h"

#include "base/utf8.h"

/* The text without the first bytes of a character whose last ones are missing. */
static tn_span whole_characters(tn_span text)
{
    for (size_t back = 1; back <= 3 && back <= text.size; back++) {
        uint8_t lead = (uint8_t)text.data[text.size - back];
        if (utf8_is_continuation((char)lead))
            continue;
        size_t size = lead < 0xc2 || lead > 0xf4 ? 1 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
        return (tn_span){text.data, size > back ? text.size - back : text.size};
    }
    return text;
}

/* Where the first whole stop string begins; failing that, the first that the text's end cuts
 * short; failing that, the end. */
static size_t find_stop(tn_reply *reply, tn_span text)
{
    size_t undecided = text.size;
    for (size_t at = 0; at < text.size; at++) {
        tn_span rest = {text.data + at, text.size - at};
        for (size_t i = 0; i < reply->stop_count; i++) {
            reply->has_stopped = tn_span_starts_with(rest, reply->stops[i]);
            if (reply->has_stopped)
                return at;
            if (at < undecided && tn_span_starts_with(reply->stops[i], rest))
                undecided = at;
        }
    }
    return undecided;
}

tn_status tn_reply_add(tn_reply *reply, tn_span piece, tn_span *ready)
{
    tn_buffer *text = &reply->text;
    if (reply->given > 0) {
        text->size -= reply->given;
        memmove(text->data, text->data + reply->given, text->size);
        reply->given = 0;
    }
    TN_TRY(tn_buffer_append(text, piece.data, piece.size));
    *ready = tn_buffer_span(text);
    ready->size = find_stop(reply, *ready);
    if (reply->has_stopped)
        text->size = ready->size;
    *ready = whole_characters(*ready);
    reply->given = ready->size;
    return TN_OK;
}

tn_span tn_reply_rest(const tn_reply *reply)
{
    tn_span text = tn_buffer_span(&reply->text);
    return whole_characters((tn_span){text.data + reply->given, text.size - reply->given});
}

void tn_reply_release(tn_reply *reply)
{
    tn_buffer_release(&reply->text);
}
