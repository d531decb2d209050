/* Reading a token stream. stream_layout.h has the layout and its rules. */
#include "data/stream.h"

#include "base/lfs.h"
#include "base/memory.h"
#include "data/packed_ids.h"
#include "data/stream_layout.h"

#include <inttypes.h>

const char *const tn_content_names[] = {"text", "chat", "pairs", "preferences", NULL};

const char *tn_content_name(tn_content content)
{
    return tn_content_names[content];
}

struct tn_stream_reader {
    tn_input *input;
    const char *name;
    uint64_t offset; /* of the next record in the input */
    tn_vocab *vocab;
    bool vocab_was_taken;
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
    for (size_t count = 1; *is_stream && count <= sizeof STREAM_MAGIC; count++) {
        tn_span start;
        TN_TRY(tn_input_peek(input, count, &start));
        *is_stream = tn_span_starts_with(start, (tn_span){STREAM_MAGIC, count});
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
    TN_TRY(tn_input_peek(reader->input, sizeof STREAM_MAGIC, &start));
    if (start.size == 0)
        return tn_fail(TN_ERROR_DATA, "%s: is empty, where a token stream from tok was expected",
                       reader->name);
    if (memcmp(start.data, STREAM_MAGIC, tn_min(start.size, sizeof STREAM_MAGIC)) == 0)
        return TN_OK;
    if (reader->after_end_marker)
        return damaged(reader, "other data follows its end");
    const char *remedy = "if it is text, run it through tok first";
    if (is_lfs_pointer(start))
        remedy = "it is " LFS_POINTER_ADVICE;
    else if (memchr(start.data, '\0', tn_min(start.size, 256)))
        remedy = "tok makes one from text, and shard --from reads other programs' token files";
    return tn_fail(TN_ERROR_DATA, "%s: not a token stream; %s", reader->name, remedy);
}

/* A concatenated stream must be of the same kind. */
static tn_status check_concatenated(const tn_stream_reader *reader, tn_content content,
                                    tn_span tokenizer)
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
    if (header.version < 1 || header.version > STREAM_VERSION)
        return tn_fail(TN_ERROR_UNSUPPORTED,
                       "%s: the token stream has version %" PRIu32
                       ", and this lmpipe reads only 1 to %d",
                       reader->name, header.version, STREAM_VERSION);
    if (header.content > TN_CONTENT_PREFERENCES ||
        header.version < tn_content_version(header.content) ||
        (header.id_width != 2 && header.id_width != 4) ||
        header.tokenizer_size > TN_VOCAB_BLOB_LIMIT)
        return damaged(reader, "impossible header");
    reader->state.sum = 0;
    TN_TRY(take_record(reader, sizeof header + header.tokenizer_size, &data));

    tn_span tokenizer = {data + sizeof header, header.tokenizer_size};
    if (reader->vocab)
        TN_TRY(check_concatenated(reader, header.content, tokenizer));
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
    TN_TRY_AT(stream_check_end(&reader->state), "%s", reader->name);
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

tn_vocab *tn_stream_take_vocab(tn_stream_reader *reader)
{
    reader->vocab_was_taken = true;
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
    TN_TRY_AT(stream_pass_run(&reader->state, run), "%s", reader->name);
    return TN_OK;
}

void tn_stream_reader_free(tn_stream_reader *reader)
{
    if (!reader)
        return;
    if (!reader->vocab_was_taken)
        tn_vocab_free(reader->vocab);
    free(reader);
}
