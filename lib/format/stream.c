/* The token stream.
 *
 *     stream  = header frame* end
 *     header  = magic[8] version:u32 content:u32 id_width:u32 tokenizer_size:u32 tokenizer sum:u32
 *     frame   = run_count:u32 token_count:u32 run:u32[run_count] id[token_count] sum:u32
 *     end     = 0:u32 0:u32 documents:u64 tokens:u64 sum:u32
 *     run     = its length, plus RUN_GIVEN and RUN_ENDS
 *
 * - A sum is the CRC-32 of the whole stream so far, less the earlier sums, so it also catches a
 *   frame that is lost or out of order. Nothing is handed out before its sum has been checked.
 * - A frame is sent only when the next token or run would not fit, and neighbouring runs of one
 *   role are merged. That makes the bytes a function of the documents, unless the writer flushes.
 * - Another stream may follow the end, with the same content and tokenizer. */
#include "format/stream.h"

#include "base/file.h"
#include "base/memory.h"
#include "format/ids.h"
#include "format/lfs.h"

#include <inttypes.h>

static const char MAGIC[8] = "\x89LMTOKS\n";
static const uint32_t RUN_GIVEN = 1U << 30, RUN_ENDS = 1U << 31, RUN_LENGTH = (1U << 30) - 1;

enum {
    VERSION = 1,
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

const char *tn_content_name(tn_content content)
{
    static const char *const names[] = {"text", "chat", "pairs"};
    return names[content];
}

/* Counts a run, and holds it to the rules about roles. */
static tn_status pass_run(stream_state *state, const tn_run *run)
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

struct tn_stream_writer {
    int fd;
    char *name;
    size_t vocab_size;
    stream_state state;
    frame_header frame;
    uint32_t runs[FRAME_RUNS];
    char ids[FRAME_TOKENS * sizeof(uint32_t)];
    tn_buffer record;
};

/* Writes a header, a frame or the end marker: the pieces, then the sum. */
static tn_status send_record(tn_stream_writer *writer, const tn_span *pieces, size_t count)
{
    tn_buffer *record = &writer->record;
    record->size = 0;
    for (size_t i = 0; i < count; i++)
        TN_TRY(tn_buffer_append(record, pieces[i].data, pieces[i].size));
    writer->state.sum = tn_crc32(writer->state.sum, record->data, record->size);
    TN_TRY(tn_buffer_append(record, &writer->state.sum, sizeof writer->state.sum));
    return tn_write_fully(writer->fd, writer->name, record->data, record->size);
}

tn_status tn_stream_writer_create(int fd, const char *name, const tn_vocab *vocab,
                                  tn_content content, tn_stream_writer **result)
{
    TN_OWNED(tn_stream_writer) *writer = NULL;
    TN_TRY(TN_ALLOC(writer, 1));
    TN_TRY(tn_format(&writer->name, "%s", name));
    writer->fd = fd;
    writer->vocab_size = tn_vocab_size(vocab);
    writer->state = (stream_state){.content = content, .id_width = ids_width(vocab)};

    tn_span tokenizer = tn_vocab_blob(vocab);
    stream_header header = {"", VERSION, content, ids_width(vocab), (uint32_t)tokenizer.size};
    memcpy(header.magic, MAGIC, sizeof MAGIC);
    tn_span pieces[] = {{(const char *)&header, sizeof header}, tokenizer};
    TN_TRY(send_record(writer, pieces, TN_COUNT(pieces)));
    *result = TN_TAKE(writer);
    return TN_OK;
}

tn_status tn_stream_flush(tn_stream_writer *writer)
{
    frame_header frame = writer->frame;
    if (frame.run_count == 0)
        return TN_OK;
    writer->frame = (frame_header){0};
    tn_span pieces[] = {
        {(const char *)&frame, sizeof frame},
        {(const char *)writer->runs, frame.run_count * sizeof *writer->runs},
        {writer->ids, frame.token_count * writer->state.id_width},
    };
    return send_record(writer, pieces, TN_COUNT(pieces));
}

/* Whether the frame's last run has these bits among those of `mask`. */
static bool last_run_is(const tn_stream_writer *writer, uint32_t mask, uint32_t bits)
{
    uint32_t count = writer->frame.run_count;
    return count > 0 && (writer->runs[count - 1] & mask) == bits;
}

static tn_status start_run(tn_stream_writer *writer, uint32_t role_bit)
{
    if (writer->frame.run_count == FRAME_RUNS)
        TN_TRY(tn_stream_flush(writer));
    writer->runs[writer->frame.run_count++] = role_bit;
    return TN_OK;
}

tn_status tn_stream_write(tn_stream_writer *writer, const tn_run *run)
{
    TN_TRY_AT(ids_check(run->ids, run->count, writer->vocab_size), "%s", writer->name);
    TN_TRY_AT(pass_run(&writer->state, run), "%s", writer->name);
    frame_header *frame = &writer->frame;
    size_t width = writer->state.id_width;
    uint32_t role_bit = run->role == TN_ROLE_GIVEN ? RUN_GIVEN : 0;
    for (size_t done = 0; done < run->count;) {
        if (frame->token_count == FRAME_TOKENS)
            TN_TRY(tn_stream_flush(writer));
        if (!last_run_is(writer, RUN_ENDS | RUN_GIVEN, role_bit))
            TN_TRY(start_run(writer, role_bit));
        size_t count = tn_min(run->count - done, FRAME_TOKENS - frame->token_count);
        ids_pack(writer->ids + frame->token_count * width, width, run->ids + done, count);
        writer->runs[frame->run_count - 1] += count;
        frame->token_count += count;
        done += count;
    }
    if (run->ends_document) {
        if (!last_run_is(writer, RUN_ENDS, 0))
            TN_TRY(start_run(writer, 0));
        writer->runs[frame->run_count - 1] |= RUN_ENDS;
    }
    return TN_OK;
}

tn_status tn_stream_finish(tn_stream_writer *writer)
{
    if (writer->state.in_document)
        TN_TRY(tn_stream_write(writer, &(tn_run){.ends_document = true}));
    TN_TRY(tn_stream_flush(writer));
    tn_span pieces[] = {
        {(const char *)&writer->frame, sizeof writer->frame},
        {(const char *)&writer->state.totals, sizeof writer->state.totals},
    };
    return send_record(writer, pieces, TN_COUNT(pieces));
}

void tn_stream_writer_free(tn_stream_writer *writer)
{
    if (!writer)
        return;
    tn_buffer_release(&writer->record);
    free(writer->name);
    free(writer);
}

struct tn_stream_reader {
    tn_input *input;
    const char *name;
    uint64_t offset; /* of the next record in the input */
    tn_vocab *vocab;
    stream_state state;
    bool after_end_marker;
    frame_header frame, taken;
    uint32_t runs[FRAME_RUNS];
    uint32_t ids[FRAME_TOKENS];
};

/* Peeks a byte at a time, so that a short line of text in a pipe is not kept waiting. */
tn_status tn_stream_detect(tn_input *input, bool *is_stream)
{
    *is_stream = true;
    for (size_t count = 1; *is_stream && count <= sizeof MAGIC; count++) {
        tn_span start;
        TN_TRY(tn_input_peek(input, count, &start));
        *is_stream = tn_span_starts_with(start, (tn_span){MAGIC, count});
    }
    return TN_OK;
}

static tn_status damaged(const tn_stream_reader *reader, const char *cause)
{
    return tn_fail(TN_ERROR_DATA, "%s: the token stream is damaged after byte %" PRIu64 ": %s",
                   reader->name, reader->offset, cause);
}

static tn_status peek_exactly(tn_stream_reader *reader, size_t size, const char **data)
{
    tn_span bytes;
    TN_TRY(tn_input_peek(reader->input, size, &bytes));
    if (bytes.size < size)
        return tn_fail(TN_ERROR_DATA,
                       "%s: the token stream is cut short at byte %" PRIu64
                       "; whatever wrote it did not finish",
                       reader->name, reader->offset + bytes.size);
    *data = bytes.data;
    return TN_OK;
}

/* Consumes a record of `size` bytes and its sum. The bytes are valid until the next peek. */
static tn_status take_record(tn_stream_reader *reader, size_t size, const char **data)
{
    size_t size_with_sum = size + sizeof reader->state.sum;
    TN_TRY(peek_exactly(reader, size_with_sum, data));
    reader->state.sum = tn_crc32(reader->state.sum, *data, size);
    if (tn_load_u32(*data + size) != reader->state.sum)
        return damaged(reader, "wrong checksum");
    tn_input_skip(reader->input, size_with_sum);
    reader->offset += size_with_sum;
    return TN_OK;
}

/* Says what the input seems to be, if it does not start as a stream does. */
static tn_status expect_magic(tn_stream_reader *reader)
{
    tn_span start;
    TN_TRY(tn_input_peek(reader->input, sizeof MAGIC, &start));
    if (start.size == 0)
        return tn_fail(TN_ERROR_DATA, "%s: is empty, where a token stream from tok was expected",
                       reader->name);
    if (memcmp(start.data, MAGIC, tn_min(start.size, sizeof MAGIC)) == 0)
        return TN_OK;
    if (reader->after_end_marker)
        return damaged(reader, "other data follows its end");
    const char *remedy = "if it is text, run it through tok first";
    if (is_lfs_pointer(start))
        remedy = "it is " LFS_POINTER_ADVICE;
    else if (tn_span_starts_with(start, tn_span_of("\x1f\x8b")))
        remedy = "it is gzipped: run it through zcat first";
    else if (memchr(start.data, '\0', tn_min(start.size, 256)))
        remedy = "tok makes one from text, and shard --from reads other programs' token files";
    return tn_fail(TN_ERROR_DATA, "%s: not a token stream; %s", reader->name, remedy);
}

/* A stream that follows another must be of the same kind. */
static tn_status check_sequel(const tn_stream_reader *reader, tn_content content, tn_span tokenizer)
{
    if (content != reader->state.content)
        return tn_fail(TN_ERROR_DATA, "%s: a stream of %s follows one of %s; they cannot be joined",
                       reader->name, tn_content_name(content),
                       tn_content_name(reader->state.content));
    if (tn_span_equal(tokenizer, tn_vocab_blob(reader->vocab)))
        return TN_OK;
    TN_OWNED(tn_vocab) *vocab = NULL;
    TN_TRY_AT(tn_vocab_parse(tokenizer, &vocab), "%s", reader->name);
    if (!tn_vocab_equal(vocab, reader->vocab))
        return tn_fail(
            TN_ERROR_DATA,
            "%s: joins streams that have different tokenizers; give each tok the same -v",
            reader->name);
    return TN_OK;
}

static tn_status read_header(tn_stream_reader *reader)
{
    const char *data;
    stream_header header;
    TN_TRY(expect_magic(reader));
    TN_TRY(peek_exactly(reader, sizeof header, &data));
    memcpy(&header, data, sizeof header);
    if (header.version != VERSION)
        return tn_fail(TN_ERROR_UNSUPPORTED,
                       "%s: the token stream has version %" PRIu32
                       ", and this lmpipe reads only %d",
                       reader->name, header.version, VERSION);
    if (header.content > TN_CONTENT_PAIRS || (header.id_width != 2 && header.id_width != 4) ||
        header.tokenizer_size > TN_VOCAB_BLOB_LIMIT)
        return damaged(reader, "impossible header");
    reader->state.sum = 0;
    TN_TRY(take_record(reader, sizeof header + header.tokenizer_size, &data));

    tn_span tokenizer = {data + sizeof header, header.tokenizer_size};
    if (reader->vocab)
        TN_TRY(check_sequel(reader, header.content, tokenizer));
    else
        TN_TRY_AT(tn_vocab_parse(tokenizer, &reader->vocab), "%s", reader->name);
    reader->state = (stream_state){header.content, header.id_width, reader->state.sum};
    reader->after_end_marker = false;
    return TN_OK;
}

static tn_status read_end_marker(tn_stream_reader *reader)
{
    const char *data;
    const stream_totals *totals = &reader->state.totals;
    TN_TRY(take_record(reader, sizeof(frame_header) + sizeof *totals, &data));
    if (reader->state.in_document)
        return damaged(reader, "it ends inside a document");
    if (memcmp(data + sizeof(frame_header), totals, sizeof *totals) != 0)
        return damaged(reader, "wrong totals");
    reader->after_end_marker = true;
    return TN_OK;
}

static tn_status read_frame(tn_stream_reader *reader)
{
    const char *data;
    frame_header frame;
    TN_TRY(peek_exactly(reader, sizeof frame, &data));
    memcpy(&frame, data, sizeof frame);
    if (frame.run_count == 0 && frame.token_count == 0)
        return read_end_marker(reader);
    if (frame.run_count > FRAME_RUNS || frame.token_count > FRAME_TOKENS)
        return damaged(reader, "impossible frame");

    size_t width = reader->state.id_width;
    size_t runs_size = frame.run_count * sizeof *reader->runs;
    TN_TRY(take_record(reader, sizeof frame + runs_size + frame.token_count * width, &data));
    memcpy(reader->runs, data + sizeof frame, runs_size);
    ids_unpack(reader->ids, data + sizeof frame + runs_size, width, frame.token_count);

    uint64_t covered = 0;
    for (size_t i = 0; i < frame.run_count; i++)
        covered += reader->runs[i] & RUN_LENGTH;
    if (covered != frame.token_count)
        return damaged(reader, "a frame's runs do not add up to its tokens");
    TN_TRY_AT(ids_check(reader->ids, frame.token_count, tn_vocab_size(reader->vocab)), "%s",
              reader->name);
    reader->frame = frame;
    reader->taken = (frame_header){0};
    return TN_OK;
}

tn_status tn_stream_reader_create(tn_input *input, tn_stream_reader **result)
{
    TN_OWNED(tn_stream_reader) *reader = NULL;
    TN_TRY(TN_ALLOC(reader, 1));
    reader->input = input;
    reader->name = tn_input_name(input);
    TN_TRY(read_header(reader));
    *result = TN_TAKE(reader);
    return TN_OK;
}

const tn_vocab *tn_stream_vocab(const tn_stream_reader *reader)
{
    return reader->vocab;
}

tn_content tn_stream_content(const tn_stream_reader *reader)
{
    return reader->state.content;
}

const char *tn_stream_name(const tn_stream_reader *reader)
{
    return reader->name;
}

tn_status tn_stream_read(tn_stream_reader *reader, tn_run *run, bool *ended)
{
    *run = (tn_run){0};
    *ended = false;
    while (reader->taken.run_count == reader->frame.run_count) {
        if (reader->after_end_marker) {
            tn_span rest;
            TN_TRY(tn_input_peek(reader->input, 1, &rest));
            *ended = rest.size == 0;
            if (*ended)
                return TN_OK;
            TN_TRY(read_header(reader));
        }
        TN_TRY(read_frame(reader));
    }
    uint32_t word = reader->runs[reader->taken.run_count++];
    *run = (tn_run){
        .ids = reader->ids + reader->taken.token_count,
        .count = word & RUN_LENGTH,
        .role = word & RUN_GIVEN ? TN_ROLE_GIVEN : TN_ROLE_TARGET,
        .ends_document = word & RUN_ENDS,
    };
    reader->taken.token_count += run->count;
    TN_TRY_AT(pass_run(&reader->state, run), "%s", reader->name);
    return TN_OK;
}

void tn_stream_reader_free(tn_stream_reader *reader)
{
    if (!reader)
        return;
    tn_vocab_free(reader->vocab);
    free(reader);
}
