/* Where documents begin and end in each layout of file. */
#include "data/documents.h"

#include "base/json_records.h"
#include "chat/conversations.h"

#include <inttypes.h>

typedef struct open_file {
    tn_document_reader *reader;
    tn_input *input;
    const char *name;
    uint64_t line;
    bool first_line_has_cr;
    conversation talk;
} open_file;

static tn_status open_file_init(open_file *file, tn_document_reader *reader, const char *path)
{
    *file = (open_file){reader, .name = tn_name_of_path(path)};
    return tn_input_open(path, reader->mode, &file->input);
}

static void open_file_release(open_file *file)
{
    tn_input_free(file->input);
    conversation_release(&file->talk);
}

/* Passes a chunk on, with its file and line. */
static tn_status send_with_location(void *context, const tn_text_chunk *chunk)
{
    const open_file *file = context;
    tn_text_chunk located = *chunk;
    located.file = file->name;
    located.line = file->line;
    return tn_send_chunk(file->reader->sink, located);
}

static tn_status send_text(open_file *file, tn_span text, tn_chunk_end end)
{
    return send_with_location(file, &(tn_text_chunk){text, end});
}

static tn_status next_line(open_file *file, tn_span *line)
{
    TN_TRY(tn_input_line(file->input, line));
    file->line = tn_input_line_number(file->input);
    if (line->data && file->line == 1)
        file->first_line_has_cr = memchr(line->data, '\r', line->size);
    if (!line->data && file->line == 1 && file->first_line_has_cr)
        file->reader->bare_cr_file = file->name;
    return TN_OK;
}

static tn_status read_whole(open_file *file)
{
    tn_span block;
    do {
        TN_TRY(tn_input_block(file->input, &block));
        TN_TRY(send_text(file, block, block.size > 0 ? TN_TEXT_GOES_ON : TN_DOCUMENT_ENDS));
    } while (block.size > 0);
    return TN_OK;
}

static tn_status read_each_line(open_file *file)
{
    for (;;) {
        tn_span line;
        TN_TRY(next_line(file, &line));
        if (!line.data)
            return TN_OK;
        TN_TRY(send_text(file, line, TN_DOCUMENT_ENDS));
    }
}

static bool is_separator(const tn_document_reader *reader, tn_span line)
{
    return reader->layout == TN_LAYOUT_BLANK ? tn_span_is_blank(line)
                                             : tn_span_equal(line, tn_span_of(reader->key));
}

/* A document runs from its first line that is not empty to the end of its last, so newlines are
 * held back until more text follows them. */
static tn_status read_separated(open_file *file)
{
    uint64_t newlines = 0; /* none until a document has begun */
    tn_span line;
    do {
        TN_TRY(next_line(file, &line));
        if (!line.data || is_separator(file->reader, line)) {
            file->reader->separators += line.data != NULL;
            if (newlines > 0)
                TN_TRY(send_text(file, tn_span_of(""), TN_DOCUMENT_ENDS));
            newlines = 0;
        } else if (line.size > 0) {
            for (; newlines > 0; newlines--)
                TN_TRY(send_text(file, tn_span_of("\n"), TN_TEXT_GOES_ON));
            TN_TRY(send_text(file, line, TN_TEXT_GOES_ON));
            newlines = 1;
        } else if (newlines > 0) {
            newlines++;
        }
    } while (line.data);
    return TN_OK;
}

static tn_status take_field(void *context, const tn_json *record, uint64_t line)
{
    open_file *file = context;
    tn_span text;
    file->line = line;
    TN_TRY_AT(record_string(record, file->reader->key, &text), "%s:%" PRIu64, file->name, line);
    return send_text(file, text, TN_DOCUMENT_ENDS);
}

static tn_status take_conversation(void *context, const tn_json *record, uint64_t line)
{
    open_file *file = context;
    file->line = line;
    TN_TRY_AT(conversation_read(&file->talk, record), "%s:%" PRIu64, file->name, line);
    file->reader->unanswered += !file->talk.has_reply;
    return conversation_send(&file->talk, &file->reader->style,
                             (tn_chunk_sink){send_with_location, file});
}

tn_status tn_read_documents(tn_document_reader *reader, const char *path)
{
    TN_SCOPED(open_file) file = {0};
    TN_TRY(open_file_init(&file, reader, path));
    switch (reader->layout) {
    case TN_LAYOUT_FILE:
        return read_whole(&file);
    case TN_LAYOUT_LINE:
        return read_each_line(&file);
    case TN_LAYOUT_FIELD:
        return tn_read_records(file.input, take_field, &file);
    case TN_LAYOUT_CHAT:
        return tn_read_records(file.input, take_conversation, &file);
    default:
        return read_separated(&file);
    }
}

/* Reads the rest of both files. Only blank lines may be left over in the longer one. */
static tn_status check_alignment(open_file *source, open_file *target, tn_span line)
{
    open_file *longer = source->line > target->line ? source : target;
    bool has_text = false;
    while (line.data) {
        has_text |= !tn_span_is_blank(line);
        TN_TRY(next_line(longer, &line));
    }
    if (!has_text)
        return TN_OK;
    const char *remedy = source->reader->bare_cr_file
                             ? "a bare CR does not end a line: save them with LF or CRLF"
                             : "each line must pair with the same line of the other";
    return tn_fail(TN_ERROR_DATA, "%s has %" PRIu64 " lines but %s has %" PRIu64 "; %s",
                   source->name, source->line, target->name, target->line, remedy);
}

tn_status tn_read_pairs(tn_document_reader *reader, const char *source_path,
                        const char *target_path)
{
    TN_SCOPED(open_file) source = {0};
    TN_SCOPED(open_file) target = {0};
    TN_TRY(open_file_init(&source, reader, source_path));
    TN_TRY(open_file_init(&target, reader, target_path));
    for (;;) {
        tn_span given, wanted;
        TN_TRY(next_line(&source, &given));
        TN_TRY(next_line(&target, &wanted));
        if (!given.data || !wanted.data)
            return check_alignment(&source, &target, given.data ? given : wanted);
        if (tn_span_is_blank(given) && tn_span_is_blank(wanted))
            continue;
        reader->one_sided += tn_span_is_blank(given) || tn_span_is_blank(wanted);
        TN_TRY(send_with_location(&source, &(tn_text_chunk){given, TN_TEXT_ENDS, TN_ALL_GIVEN}));
        TN_TRY(send_text(&target, wanted, TN_DOCUMENT_ENDS));
    }
}
