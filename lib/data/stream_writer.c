/* Writing a token stream. stream_layout.h has the layout and its rules. */
#include "data/stream.h"

#include "base/file.h"
#include "base/memory.h"
#include "data/packed_ids.h"
#include "data/stream_layout.h"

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

/* Writes a header, a frame or the end marker: the pieces, then the checksum. */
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
    stream_header header = {"", tn_content_version(content), content, ids_width(vocab),
                            (uint32_t)tokenizer.size};
    memcpy(header.magic, STREAM_MAGIC, sizeof STREAM_MAGIC);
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
    TN_TRY_AT(stream_pass_run(&writer->state, run), "%s", writer->name);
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
    TN_TRY_AT(stream_check_end(&writer->state), "%s", writer->name);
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
