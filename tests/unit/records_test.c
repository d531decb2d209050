/* The record reader's promises to a filter, and which replies of a conversation are targets. */
#include "base/file.h"
#include "base/memory.h"
#include "chat/conversations.h"
#include "data/records.h"
#include "unit/unit.h"

#include <fcntl.h>
#include <unistd.h>

/* Writes each piece to a pipe, and expects its record before the next is written. The pipe does not
 * block, so a reader that wanted more would fail. */
static void expect_records(tn_record_syntax syntax, const char *const pieces[2],
                           const char *const json[2], uint64_t second_line)
{
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(fcntl(ends[0], F_SETFL, O_NONBLOCK), 0);
    assert_int_equal(dup2(ends[0], STDIN_FILENO), STDIN_FILENO);
    TN_OWNED(tn_input) *input = NULL;
    TN_OWNED(tn_record_reader) *records = NULL;
    tn_record_reading reading = {syntax, .is_list_item = conversation_is_message};
    tn_parsed_record record;
    for (size_t i = 0; i < 2; i++) {
        assert_ok(tn_write_fully(ends[1], "pipe", pieces[i], strlen(pieces[i])));
        if (i == 0) {
            assert_ok(tn_input_open("-", TN_INPUT_RAW, &input));
            assert_ok(tn_record_reader_open(input, &reading, &records));
        }
        TN_SCOPED(tn_buffer) text = {0};
        assert_ok(tn_record_reader_next(records, &record));
        assert_ok(tn_record_reader_append_json(records, &text));
        assert_string_equal(text.data, json[i]);
    }
    assert_int_equal(record.line, second_line);
    close(ends[0]);
    close(ends[1]);
}

#define TWO(first, second) ((const char *const[]){first, second})

TEST(a_record_comes_with_its_own_text_as_soon_as_it_has_arrived)
{
    expect_records(TN_RECORDS_JSON, TWO("{}\n", "\n {\"a\" : 1.10, \"b\":\"\\u00e9\"}\r\n"),
                   TWO("{}", "{\"a\" : 1.10, \"b\":\"\\u00e9\"}"), 3);
    expect_records(TN_RECORDS_JSON, TWO("[{\"a\":\n\"]\"}", ",\n{\"a\": 12345678901234567890123}"),
                   TWO("{\"a\":\n\"]\"}", "{\"a\": 12345678901234567890123}"), 3);
    expect_records(TN_RECORDS_JSON, TWO("{\n}", "\n{\n}"), TWO("{\n}", "{\n}"), 3);
    expect_records(TN_RECORDS_JSON, TWO("[{\"role\":1}]\n", "[]\n"), TWO("[{\"role\":1}]", "[]"),
                   2);
    expect_records(TN_RECORDS_CSV, TWO("a,\n\"1\n\"\"\",\n", "007,x\n"),
                   TWO("{\"a\":\"1\\n\\\"\"}", "{\"a\":\"007\",\"column 2\":\"x\"}"), 4);
}

TEST(parsed_json_is_written_with_its_keys_and_digits)
{
    const char *source = "{\"a\\u0000b\":[1.10,-123456789012345678901,NaN,-Infinity],\"a\":{},"
                         "\"\\u001F\\n/\":[[],null,true,\"\\u0000\"]}";
    TN_OWNED(tn_json) *value = NULL;
    TN_SCOPED(tn_buffer) text = {0};
    assert_ok(tn_json_parse(tn_span_of(source), &(tn_json_parsing){.unique_keys = true}, &value));
    assert_ok(tn_json_write(&text, value, TN_JSON_COMPACT));
    assert_string_equal(text.data, source);
    assert_true(json_number_value(json_array_get(json_at(value, "a" TN_JSON_NUL_IN_KEY "b"), 1)) ==
                -123456789012345678901.0);
}

static tn_status keep_targets(void *targets, const tn_text_chunk *chunk)
{
    if (chunk->given == TN_ALL_GIVEN)
        return TN_OK;
    if (chunk->is_token)
        return tn_buffer_print(targets, "<%u>", chunk->token);
    return tn_buffer_append(targets, chunk->text.data + chunk->given,
                            chunk->text.size - chunk->given);
}

static void expect_conversation(const char *record, const char *messages, const char *targets)
{
    TN_OWNED(tn_json) *value = NULL;
    TN_SCOPED(conversation) talk = {0};
    TN_SCOPED(tn_buffer) source = {0}, text = {0}, learned = {0};
    assert_ok(tn_buffer_print(&source, "%s", record));
    for (char *at = source.data; (at = strchr(at, '\''));)
        *at = '"';
    assert_ok(tn_json_parse(tn_buffer_span(&source), NULL, &value));
    assert_ok(conversation_read(&talk, value, (tn_span){0}));
    TN_OWNED(tn_vocab) *vocab = NULL;
    TN_OWNED(tn_chat_template) *chatml = NULL;
    TN_OWNED(tn_rendering) *rendering = NULL;
    assert_ok(tn_vocab_of_bytes(&vocab));
    assert_ok(tn_chat_template_create(vocab, &(tn_chat_choice){0}, &chatml));
    assert_ok(tn_chat_render_example(chatml, conversation_chat(&talk), &rendering));
    assert_ok(tn_rendering_send(rendering, (tn_chunk_sink){keep_targets, &learned}));
    assert_string_equal(tn_buffer_span(&learned).data, targets);
    assert_ok(tn_json_write(&text, talk.messages, TN_JSON_COMPACT));
    for (char *at = text.data; (at = strchr(at, '"'));)
        *at = '\'';
    assert_string_equal(text.data, messages);
}

TEST(a_reply_of_weight_0_or_within_a_prompt_is_no_target)
{
    expect_conversation("[{'role':'assistant','content':['A'],'weight':0,'name':'N'},"
                        "{'from':'gpt','value':'B'}]",
                        "[{'role':'assistant','content':'A','weight':0,'name':'N'},"
                        "{'role':'assistant','content':'B','from':'gpt','value':'B'}]",
                        "B<258>");
    expect_conversation("{'prompt':[{'role':'assistant','content':'A'}],'completion':'B'}",
                        "[{'role':'assistant','content':'A'},{'role':'assistant','content':'B'}]",
                        "B<258>");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_record_comes_with_its_own_text_as_soon_as_it_has_arrived),
        cmocka_unit_test(parsed_json_is_written_with_its_keys_and_digits),
        cmocka_unit_test(a_reply_of_weight_0_or_within_a_prompt_is_no_target),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
