/* The layout of a token stream; lmpipe-stream(5) has it in full.
 *
 *     stream  = header frame* end
 *     header  = magic[8] version:u32 content:u32 id_width:u32 tokenizer_size:u32 tokenizer sum:u32
 *     frame   = run_count:u32 token_count:u32 run:u32[run_count] id[token_count] sum:u32
 *     end     = 0:u32 0:u32 documents:u64 tokens:u64 sum:u32
 *     run     = its length, plus RUN_GIVEN and RUN_ENDS
 *
 * - A sum is a checksum: the CRC-32 of the whole stream so far, less the earlier sums, so it also
 *   catches a frame that is lost or out of order. Nothing is handed out before it is checked.
 * - A frame is sent only when the next token or run would not fit, and neighbouring runs of one
 *   role are merged. That makes the bytes a function of the documents, unless the writer flushes.
 * - Another stream may follow the end, with the same content and tokenizer. */
#ifndef DATA_STREAM_LAYOUT_H
#define DATA_STREAM_LAYOUT_H

#include "data/stream.h"

static const char STREAM_MAGIC[8] = "\x89LMTOKS\n";
static const uint32_t RUN_GIVEN = 1U << 30, RUN_ENDS = 1U << 31, RUN_LENGTH = (1U << 30) - 1;

enum {
    STREAM_VERSION = 2, /* the latest */
    FRAME_TOKENS = 65536,
    FRAME_RUNS = 4096,
};

typedef struct stream_header {
    char magic[8];
    uint32_t version, content, id_width, tokenizer_size;
} stream_header;

typedef struct frame_header {
    uint32_t run_count, token_count;
} frame_header;

typedef struct stream_totals {
    uint64_t documents, tokens;
} stream_totals;

/* What both sides keep track of. */
typedef struct stream_state {
    tn_content content;
    uint32_t id_width;
    uint32_t sum;
    stream_totals totals;
    bool in_document, after_target;
} stream_state;

/* Counts a run, and holds it to the rules about roles. */
static inline tn_status stream_pass_run(stream_state *state, const tn_run *run)
{
    if (run->count > 0) {
        bool is_given = run->role == TN_ROLE_GIVEN;
        if (is_given && state->content == TN_CONTENT_TEXT)
            return tn_fail(TN_ERROR_DATA, "plain text has a token that is not a target");
        if (is_given && state->content == TN_CONTENT_PAIRS && state->after_target)
            return tn_fail(TN_ERROR_DATA, "a pair has a source after its translation");
        state->after_target = !is_given;
        state->in_document = true;
        state->totals.tokens += run->count;
    }
    if (run->ends_document) {
        state->in_document = state->after_target = false;
        state->totals.documents++;
    }
    return TN_OK;
}

static inline tn_status stream_check_end(const stream_state *state)
{
    if (state->totals.documents % tn_example_documents(state->content) != 0)
        return tn_fail(TN_ERROR_DATA, "the last chosen reply has no rejected one");
    return TN_OK;
}

#endif
