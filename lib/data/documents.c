/* Where documents begin and end in each layout of file. */
#include "data/documents.h"

#include <inttypes.h>

typedef struct open_file {
    tn_document_reader *reader;
    tn_input *input;
    const char *name;
    uint64_t line;
    bool first_line_has_cr;
    tn_buffer text;
} open_file;

static tn_status open_file_init(open_file *file, tn_document_reader *reader, const char *path)
{
    *file = (open_file){reader, .name = tn_name_of_path(path)};
    TN_TRY(tn_input_open(path, reader->mode, &file->input));
    tn_input_before_waiting(file->input, reader->sink.flush, reader->sink.context);
    return TN_OK;
}

static void warn_of_records(const open_file *file)
{
    tn_syntax syntax = tn_input_syntax(file->input);
    if (syntax == TN_SYNTAX_JSON)
        tn_warn("%s: looks like JSON, whose syntax is taken as text; use `jsonl` FIELD or `chat`",
                file->name);
    if (syntax == TN_SYNTAX_CSV)
        tn_warn("%s: looks like a table, whose syntax is taken as text; use `csv` COLUMN",
                file->name);
}

static void open_file_release(open_file *file)
{
    tn_input_free(file->input);
    tn_buffer_release(&file->text);
}

void tn_document_reader_release(tn_document_reader *reader)
{
    for (size_t i = 0; i < TN_COUNT(reader->formats); i++)
        tn_record_format_release(&reader->formats[i]);
    conversation_release(&reader->talk);
    tn_chat_template_free(TN_TAKE(reader->template));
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

static tn_status fill_format(open_file *file, tn_speaker speaker, const tn_json *fields)
{
    file->text.size = 0;
    return tn_record_format_fill(&file->reader->formats[speaker], fields, &file->text);
}

/* An empty system prompt is none. */
static tn_status fill_system(open_file *file, const tn_json *fields, tn_span *system)
{
    TN_TRY(fill_format(file, TN_SYSTEM, fields));
    *system = file->text.size > 0 ? tn_buffer_span(&file->text) : (tn_span){0};
    return TN_OK;
}

/* Begins a conversation with the turns that the formats make, up to that of `last`. */
static tn_status fill_turns(open_file *file, const tn_json *fields, tn_span system, tn_speaker last)
{
    conversation *talk = &file->reader->talk;
    TN_TRY(conversation_clear(talk));
    if (system.data)
        TN_TRY(conversation_add(talk, TN_SYSTEM, system));
    for (tn_speaker speaker = TN_USER; speaker <= last; speaker++) {
        TN_TRY(fill_format(file, speaker, fields));
        TN_TRY(conversation_add(talk, speaker, tn_buffer_span(&file->text)));
    }
    return TN_OK;
}

static tn_status make_conversation(open_file *file, const tn_json *fields)
{
    conversation *talk = &file->reader->talk;
    tn_span system;
    TN_TRY(fill_system(file, fields, &system));
    if (!file->reader->formats[TN_USER].texts) {
        tn_status status = conversation_read(talk, fields, system);
        if (status == TN_ERROR_DATA && !conversation_has_layout(fields))
            tn_set_error("%s; name other fields in `user` and `assistant`", tn_error_message());
        return status;
    }
    TN_TRY(fill_turns(file, fields, system, TN_ASSISTANT));
    /* An empty cell is how a table says that a value is missing. */
    return file->text.size > 0 ? TN_OK : tn_fail(TN_ERROR_DATA, "`assistant` gives an empty reply");
}

static tn_status render_side(open_file *file, const tn_json *fields, const char *side,
                             tn_rendering **rendering)
{
    conversation *talk = &file->reader->talk;
    tn_span system;
    TN_TRY(fill_system(file, fields, &system));
    if (file->reader->formats[TN_USER].texts) {
        TN_TRY(fill_turns(file, fields, system, TN_USER));
        TN_TRY(conversation_add_reply(talk, fields, side));
    } else {
        TN_TRY(conversation_read_side(talk, fields, system, side));
    }
    if (!talk->has_reply)
        return tn_fail(TN_ERROR_DATA, "\"%s\" has no reply from the assistant", side);
    return tn_chat_render_example(file->reader->template, conversation_chat(talk), rendering);
}

/* Neither side is sent unless both are sound. */
static tn_status send_preference(open_file *file, tn_record_reader *records, const tn_json *fields)
{
    TN_OWNED(tn_rendering) *chosen = NULL;
    TN_OWNED(tn_rendering) *rejected = NULL;
    tn_status status = render_side(file, fields, "chosen", &chosen);
    if (status == TN_OK)
        status = render_side(file, fields, "rejected", &rejected);
    if (status != TN_OK)
        return tn_record_reader_reject(records, status);
    tn_chunk_sink sink = {send_with_location, file};
    TN_TRY(tn_rendering_send(chosen, sink));
    return tn_rendering_send(rejected, sink);
}

static tn_status send_record(open_file *file, tn_record_reader *records, const tn_json *fields)
{
    tn_document_reader *reader = file->reader;
    if (reader->layout == TN_LAYOUT_PREFERENCES)
        return send_preference(file, records, fields);
    tn_span text = {0};
    tn_status status = reader->layout == TN_LAYOUT_CHAT
                           ? make_conversation(file, fields)
                           : tn_record_string(fields, reader->key, &text);
    TN_OWNED(tn_rendering) *rendering = NULL;
    if (status == TN_OK && reader->layout == TN_LAYOUT_CHAT)
        status =
            tn_chat_render_example(reader->template, conversation_chat(&reader->talk), &rendering);
    if (status != TN_OK)
        return tn_record_reader_reject(records, status);
    if (reader->layout != TN_LAYOUT_CHAT)
        return send_text(file, text, TN_DOCUMENT_ENDS);
    reader->unanswered += !reader->talk.has_reply;
    return tn_rendering_send(rendering, (tn_chunk_sink){send_with_location, file});
}

static tn_status read_records(open_file *file)
{
    tn_document_reader *reader = file->reader;
    TN_OWNED(tn_record_reader) *records = NULL;
    TN_TRY(tn_record_reader_open(file->input, &reader->records, &records));
    if (reader->layout == TN_LAYOUT_FIELD)
        TN_TRY(tn_record_reader_require(records, reader->key));
    for (size_t i = 0; i < TN_COUNT(reader->formats); i++)
        TN_TRY(tn_record_format_require(&reader->formats[i], records));
    for (;;) {
        tn_parsed_record record;
        TN_TRY(tn_record_reader_next(records, &record));
        if (!record.fields)
            return TN_OK;
        file->line = record.line;
        TN_TRY(send_record(file, records, record.fields));
    }
}

tn_status tn_read_documents(tn_document_reader *reader, const char *path)
{
    TN_SCOPED(open_file) file = {0};
    TN_TRY(open_file_init(&file, reader, path));
    if (reader->layout >= TN_LAYOUT_FIELD)
        return read_records(&file);
    warn_of_records(&file);
    switch (reader->layout) {
    case TN_LAYOUT_FILE:
        return read_whole(&file);
    case TN_LAYOUT_LINE:
        return read_each_line(&file);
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
