/* The token stream that passes between tools; lmpipe-stream(5) has the layout. */
#ifndef DATA_STREAM_H
#define DATA_STREAM_H

#include "base/input.h"
#include "tokenizer/vocab.h"

/* What the documents are.
 *
 * A stream marks the ends of documents and holds no end-of-text id for them. Whoever joins plain
 * text documents into one run of tokens puts that id between them: not before the first, and not
 * after the last. Conversations and pairs are never joined. */
typedef enum tn_content {
    TN_CONTENT_TEXT,  /* every token is a target */
    TN_CONTENT_CHAT,  /* a conversation, with its template's tokens; replies are targets */
    TN_CONTENT_PAIRS, /* a source, which is given, then its translation, the target */
    /* Conversations, two by two: one with the chosen reply, then the same with the rejected one. */
    TN_CONTENT_PREFERENCES,
} tn_content;

extern const char *const tn_content_names[]; /* in that order; ends with NULL */
const char *tn_content_name(tn_content content);

/* The version of a stream or a shard directory is the first that could hold its content. */
static inline uint32_t tn_content_version(tn_content content)
{
    return content == TN_CONTENT_PREFERENCES ? 2 : 1;
}

/* How many consecutive documents make one example, and must stay together. */
static inline uint64_t tn_example_documents(tn_content content)
{
    return content == TN_CONTENT_PREFERENCES ? 2 : 1;
}

typedef enum tn_role {
    TN_ROLE_TARGET, /* to be predicted */
    TN_ROLE_GIVEN,  /* a prompt or a source */
} tn_role;

/* Consecutive tokens of one document that have one role. There may be none. */
typedef struct tn_run {
    const uint32_t *ids;
    size_t count;
    tn_role role;
    bool ends_document;
} tn_run;

typedef struct tn_stream_writer tn_stream_writer;

/* The bytes written depend on the documents alone, not on how they were divided into runs.
 * A writer freed before it is finished leaves no end marker, so its reader fails too. */
tn_status tn_stream_writer_create(int fd, const char *name, const tn_vocab *vocab,
                                  tn_content content, tn_stream_writer **writer) TN_CHECKED;
tn_status tn_stream_write(tn_stream_writer *writer, const tn_run *run) TN_CHECKED;
/* Sends what has been written so far, for a reader that is waiting. It changes the bytes of the
 * stream, but not its documents. */
tn_status tn_stream_flush(tn_stream_writer *writer) TN_CHECKED;
/* Ends the last document, if it is still open, and the stream. */
tn_status tn_stream_finish(tn_stream_writer *writer) TN_CHECKED;
void tn_stream_writer_free(tn_stream_writer *writer);
TN_OWNABLE(tn_stream_writer);

/* Whether the input starts as a stream does. Consumes nothing. */
tn_status tn_stream_detect(tn_input *input, bool *is_stream) TN_CHECKED;

/* Fails with "NAME: complaint" if it does. */
static inline tn_status tn_refuse_stream(tn_input *input, const char *complaint)
{
    bool is_stream;
    TN_TRY(tn_stream_detect(input, &is_stream));
    return is_stream ? tn_fail(TN_ERROR_DATA, "%s: %s", tn_input_name(input), complaint) : TN_OK;
}

typedef struct tn_stream_reader tn_stream_reader;

/* Reads the header. The input must outlive the reader. */
tn_status tn_stream_reader_create(tn_input *input, tn_stream_reader **reader) TN_CHECKED;
const tn_vocab *tn_stream_vocab(const tn_stream_reader *reader);
/* The same, for the caller to free after the reader. */
tn_vocab *tn_stream_take_vocab(tn_stream_reader *reader);
tn_content tn_stream_content(const tn_stream_reader *reader);
const char *tn_stream_name(const tn_stream_reader *reader); /* for messages */
/* The next run, with its ids checked against the vocabulary; valid until the next call. After the
 * last end marker, sets *ended instead. */
tn_status tn_stream_read(tn_stream_reader *reader, tn_run *run, bool *ended) TN_CHECKED;
void tn_stream_reader_free(tn_stream_reader *reader);
TN_OWNABLE(tn_stream_reader);

#endif
