/* Chunks: the pieces of text in which a reader passes documents to an encoder or a trainer. */
#ifndef TOKENIZER_CHUNKS_H
#define TOKENIZER_CHUNKS_H

#include "base/bytes.h"

#define TN_ALL_GIVEN SIZE_MAX

typedef enum tn_chunk_end {
    TN_TEXT_GOES_ON, /* the next chunk is more of the same text; a word may span the two */
    TN_TEXT_ENDS,
    TN_DOCUMENT_ENDS,
} tn_chunk_end;

/* What comes before a text, which decides whether SentencePiece puts a space there. */
typedef enum tn_text_start {
    TN_AT_START,
    TN_AFTER_TOKEN, /* an added token of the same text */
    TN_AFTER_TEXT,  /* more of the same text, up to a split point */
} tn_text_start;

/* Some text of any length, or one special token. */
typedef struct tn_text_chunk {
    tn_span text;
    tn_chunk_end end;
    /* How many bytes at the start of the text are a prompt or a source, or TN_ALL_GIVEN. A token
     * that reaches past them is a target. If a text is several chunks, the first has this. */
    size_t given;
    bool is_token;
    uint32_t token;
    /* For messages. The name must outlive the sink; the line may be 0. */
    const char *file;
    uint64_t line;
    tn_text_start start;
} tn_text_chunk;

typedef struct tn_chunk_sink {
    tn_status (*take)(void *context, const tn_text_chunk *chunk);
    void *context;
    /* If present, is called when the reader is about to wait: what has ended is handled now. */
    tn_status (*flush)(void *context);
} tn_chunk_sink;

static inline tn_status tn_send_chunk(tn_chunk_sink sink, tn_text_chunk chunk)
{
    return sink.take(sink.context, &chunk);
}

#endif
