/* Records in each syntax, as conversations, as questions and through a format. The first line is
 * the format. */
#include "fuzz/fuzz.h"

#include "chat/conversations.h"
#include "data/record_format.h"
#include "score/exact.h"
#include "score/layouts.h"

/* A record's JSON must give its fields again, and so must those fields when they are written. */
static tn_status check_json(const tn_record_reader *records, const tn_json *fields)
{
    TN_SCOPED(tn_buffer) text = {0}, once = {0};
    TN_TRY(tn_record_reader_append_json(records, &text));
    TN_TRY(tn_json_write(&once, fields, TN_JSON_COMPACT));
    for (int round = 0; round < 2; round++) {
        TN_OWNED(tn_json) *again = NULL;
        TN_SCOPED(tn_buffer) twice = {0};
        PROMISE(tn_json_parse(tn_buffer_span(round ? &once : &text), NULL, &again) == TN_OK);
        TN_TRY(tn_json_write(&twice, again, TN_JSON_COMPACT));
        PROMISE(tn_span_equal(tn_buffer_span(&once), tn_buffer_span(&twice)));
    }
    return TN_OK;
}

static tn_status take_chunk(void *documents, const tn_text_chunk *chunk)
{
    *(size_t *)documents += chunk->end == TN_DOCUMENT_ENDS;
    return TN_OK;
}

static tn_status try_conversation(conversation *talk, const tn_json *fields)
{
    size_t documents = 0;
    TN_TRY(conversation_read(talk, fields, (tn_span){0}));
    PROMISE(talk->count == json_array_size(talk->messages));
    static tn_vocab *vocab;
    static tn_chat_template *chatml;
    if (!chatml) {
        PROMISE(tn_vocab_of_bytes(&vocab) == TN_OK);
        PROMISE(tn_chat_template_create(vocab, &(tn_chat_choice){0}, &chatml) == TN_OK);
    }
    TN_OWNED(tn_rendering) *rendering = NULL;
    TN_TRY(tn_chat_render_example(chatml, conversation_chat(talk), &rendering));
    TN_TRY(tn_rendering_send(rendering, (tn_chunk_sink){take_chunk, &documents}));
    PROMISE(documents == 1);
    return TN_OK;
}

static void try_scoring(const tn_json *fields)
{
    TN_SCOPED(tn_question) question = {0};
    if (tn_question_of_choices(fields, &question) == TN_OK)
        PROMISE(question.label < question.choice_count);
    const tn_json *a = json_at(fields, "a"), *text = json_at(fields, "text");
    bool match, reversed;
    if (tn_values_match(NULL, a, text, &match) == TN_OK &&
        tn_values_match(NULL, text, a, &reversed) == TN_OK)
        PROMISE(match == reversed);
}

static tn_status read_as(tn_record_syntax syntax, const tn_record_format *format)
{
    TN_OWNED(tn_input) *input = NULL;
    TN_OWNED(tn_record_reader) *records = NULL;
    TN_SCOPED(conversation) talk = {0};
    tn_record_reading reading = {syntax, TN_BAD_RECORDS_SKIP, conversation_is_message};
    TN_TRY(tn_input_open("records", TN_INPUT_TEXT, &input));
    TN_TRY(tn_record_reader_open(input, &reading, &records));
    for (uint64_t line = 1;;) {
        tn_parsed_record record;
        TN_SCOPED(tn_buffer) text = {0};
        TN_TRY(tn_record_reader_next(records, &record));
        if (!record.fields)
            return tn_record_format_require(format, records);
        PROMISE(record.line >= line);
        line = record.line;
        TN_TRY(check_json(records, record.fields));
        try_scoring(record.fields);
        tn_status status = try_conversation(&talk, record.fields);
        if (status != TN_OK)
            status = tn_record_format_fill(format, record.fields, &text);
        if (status != TN_OK)
            PROMISE(tn_record_reader_reject(records, status) == TN_OK);
    }
}

tn_status fuzz(tn_span input)
{
    const char *newline = memchr(input.data, '\n', input.size);
    size_t size = newline ? (size_t)(newline - input.data) + 1 : 0;
    TN_SCOPED(tn_buffer) source = {0};
    TN_SCOPED(tn_record_format) format = {0};
    TN_TRY(tn_buffer_append(&source, input.data, size));
    TN_TRY(tn_record_format_parse(tn_buffer_span(&source).data, &format));
    put_file("records", (tn_span){input.data + size, input.size - size});
    tn_status status = TN_OK;
    for (tn_record_syntax syntax = TN_RECORDS_JSON; syntax <= TN_RECORDS_TSV; syntax++)
        status = read_as(syntax, &format);
    return status;
}
