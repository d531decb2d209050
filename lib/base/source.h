/* A source of bytes: a file or a pipe, or a codec that decodes another source. input.c stacks them.
 * Nothing here waits for more than one byte that it can deliver. */
#ifndef BASE_SOURCE_H
#define BASE_SOURCE_H

#include "base/codec.h"

typedef struct byte_source {
    const char *name; /* for messages */
    tn_buffer bytes;  /* what has arrived; the first `consumed` have been handed out */
    size_t consumed;
    uint64_t dropped; /* bytes that came before `bytes` */
    bool ended;

    /* Either a file, */
    int fd;
    bool may_block;
    size_t latest_read; /* its size */
    tn_status (*before_waiting)(void *context);
    void *context;

    /* or a codec. */
    struct byte_source *below;
    const codec *codec;
    void *state;
} byte_source;

/* Both start from {0}, with the name set, and must be released even if they fail. */
tn_status source_open(byte_source *source, const char *path) TN_CHECKED;
tn_status source_decode(byte_source *source, byte_source *below, const codec *decoder) TN_CHECKED;
void source_release(byte_source *source);

static inline tn_span source_at_hand(const byte_source *source)
{
    tn_span all = tn_buffer_span(&source->bytes);
    return (tn_span){all.data + source->consumed, all.size - source->consumed};
}

/* Adds to the bytes at hand, which may move, or sets `ended`. Given `would_wait`, it sets that in
 * place of waiting. */
tn_status source_fetch(byte_source *source, bool *would_wait) TN_CHECKED;

#endif
