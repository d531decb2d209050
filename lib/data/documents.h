/* Reading users' files as documents. Each reader sends chunks to a sink, and holds at most a line
 * or a record in memory. "-" is standard input. A path must outlive the sink. */
#ifndef DATA_DOCUMENTS_H
#define DATA_DOCUMENTS_H

#include "base/input.h"
#include "chat/conversations.h"
#include "data/record_format.h"

typedef enum tn_layout {
    TN_LAYOUT_FILE,        /* the whole file, byte for byte */
    TN_LAYOUT_LINE,        /* each line, even an empty one */
    TN_LAYOUT_BLANK,       /* the lines between blank ones */
    TN_LAYOUT_SEPARATOR,   /* the lines between those equal to `key` */
    TN_LAYOUT_FIELD,       /* the string `key` of each record */
    TN_LAYOUT_CHAT,        /* each record, as a conversation */
    TN_LAYOUT_PREFERENCES, /* each record, as two conversations: the chosen and the rejected */
    TN_LAYOUT_PAIRS,       /* a line of each of two files; see tn_read_pairs */
} tn_layout;

typedef struct tn_document_reader {
    tn_layout layout;
    tn_input_mode mode;
    const char *key;
    tn_chat_template *template; /* the reader's own */
    tn_chunk_sink sink;
    tn_record_reading records;
    /* By speaker; those not in use are {0}. With the user's, they make each conversation. */
    tn_record_format formats[TN_ASSISTANT + 1];
    conversation talk; /* the latest, and the keys that none has used */

    /* Counted while reading. */
    uint64_t unanswered;      /* conversations with no reply */
    uint64_t separators;      /* lines that ended a document, or would have */
    uint64_t one_sided;       /* pairs with one empty line */
    const char *bare_cr_file; /* one that was a single line with CRs in it, or NULL */
} tn_document_reader;

void tn_document_reader_release(tn_document_reader *reader);

tn_status tn_read_documents(tn_document_reader *reader, const char *path) TN_CHECKED;

/* Each line of one file is given, and that line of the other is its target. */
tn_status tn_read_pairs(tn_document_reader *reader, const char *source_path,
                        const char *target_path) TN_CHECKED;

#endif
