/* The handle that filters records. */
#include "api/support.h"

#include <tensor/records.h>
#include <unistd.h>

static tn_records *records;
static tn_record *record;

static int free_all(void **state)
{
    (void)state;
    tn_record_free(record);
    tn_records_free(records);
    record = NULL;
    records = NULL;
    return 0;
}

/* The settings are names and values in turn. */
#define OPEN(text, ...) open_text(text, (const char *const[]){__VA_ARGS__, NULL})
static tn_status open_text(const char *text, const char *const *settings)
{
    char path[4096];
    free_all(NULL);
    assert_ok(tn_records_create(&records));
    for (; *settings; settings += 2)
        assert_ok(tn_set(records, settings[0], settings[1]));
    tn_status status = tn_records_open(records, make_temporary_file(path, text));
    unlink(path);
    return status;
}

static tn_status next(void)
{
    tn_record_free(record);
    return tn_records_read(records, &record);
}

static void assert_text(const char *name, const char *expected)
{
    const char *text;
    size_t size;
    assert_ok(tn_record_text(record, name, &text, &size));
    assert_int_equal(size, strlen(expected));
    assert_memory_equal(text, expected, size);
}

static void a_record_keeps_its_own_bytes(void **state)
{
    (void)state;
    assert_ok(OPEN("{\"id\": 12345678901234567890123,\"x\":1.10, \"t\":\"\\u00e9\\n\" }\r\n",
                   "jsonl", "t"));
    assert_ok(next());
    assert_text(NULL, "é\n");
    assert_text("x", "1.10");
    assert_ok(tn_record_add_text(record, "a", "\"\n\xff", 3));
    assert_ok(tn_record_add_json(record, "b", "[1,\n 2]", 7));
    assert_fails(tn_record_add_json(record, "c", "[1,", 3), TN_ERROR_DATA, "\"c\"");
    assert_fails(tn_record_add_json(record, "b", "1", 1), TN_ERROR_DATA, "already has \"b\"");
    assert_string_equal(tn_record_json(record, NULL),
                        "{\"id\": 12345678901234567890123,\"x\":1.10, \"t\":\"\\u00e9\\n\" ,"
                        "\"a\":\"\\\"\\n\xef\xbf\xbd\",\"b\":[1,2]}");
    assert_ok(next());
    assert_null(record);
}

static void indented_and_empty_records_become_lines(void **state)
{
    (void)state;
    assert_ok(
        OPEN("[\r\n {\r\n  \"t\": \"a \\\"  b\\\\\",\r\n\t\"n\": 1\r\n },\n{\n}]", "into", "r"));
    assert_ok(next());
    assert_string_equal(tn_record_json(record, NULL), "{\"t\": \"a \\\"  b\\\\\",\"n\": 1}");
    assert_ok(next());
    assert_ok(tn_record_add_json(record, "output", "null", 4));
    assert_ok(tn_record_add_json(record, "loss", "1", 1));
    assert_string_equal(tn_record_json(record, NULL), "{\"r\":null,\"r_loss\":1}");
}

static void a_format_fills_in_a_table_s_columns(void **state)
{
    (void)state;
    const char *table = "a;b\n007;\"x\ny\"\n";
    assert_ok(OPEN(table, "format", "{b}\\n{{{a}}}", "records", "csv"));
    assert_ok(next());
    assert_text(NULL, "x\ny\n{007}");
    assert_string_equal(tn_record_json(record, NULL), "{\"a\":\"007\",\"b\":\"x\\ny\"}");
    assert_fails(OPEN(table, "csv", "c"), TN_ERROR_DATA, "no column \"c\"");
    assert_fails(OPEN(table, "csv", "a", "format", "{a}"), TN_ERROR_ARGUMENT, "only one");
}

static void bad_records_are_skipped_but_a_key_that_exists_is_not(void **state)
{
    (void)state;
    const char *text = "{\"t\":null}\n{oops\n{\"t\":\"a\"}\n{\"t\":\"b\",\"output\":1}\n";
    assert_ok(OPEN(text, "jsonl", "t"));
    assert_fails(next(), TN_ERROR_DATA, ":1: \"t\" is not a string");
    assert_ok(OPEN(text, "jsonl", "t", "bad-records", "skip", "adds", "output"));
    assert_ok(next());
    assert_text(NULL, "a");
    assert_ok(tn_record_reject(record, TN_ERROR_DATA));
    assert_fails(tn_record_reject(record, TN_ERROR_MEMORY), TN_ERROR_MEMORY, ":3: ");
    assert_int_equal(tn_get_number(records, "skipped-records"), 3);
    assert_non_null(strstr(tn_get(records, "first-skipped"), ":1: "));
    assert_fails(next(), TN_ERROR_DATA, ":4: the record already has \"output\"");
}

static void messages_outlast_the_next_read(void **state)
{
    (void)state;
    assert_ok(OPEN("{\"system\":\"S\",\"m\":[{\"from\":\"human\",\"value\":\"Hi\",\"mood\":1}]}\n"
                   "{\"m\":[{\"role\":\"user\",\"content\":\"Other\"}]}\n",
                   "jsonl", "m"));
    tn_record *first;
    assert_ok(tn_records_read(records, &first));
    assert_ok(next());
    const char *const *roles, *const *texts;
    const size_t *sizes;
    size_t count;
    assert_ok(tn_record_messages(first, &roles, &texts, &sizes, &count));
    assert_int_equal(count, 2);
    assert_string_equal(roles[0], "system");
    assert_string_equal(roles[1], "user");
    assert_string_equal(texts[1], "Hi");
    assert_int_equal(sizes[1], 2);
    assert_string_equal(tn_get(records, "unused-keys"), "\"mood\"");
    tn_record_free(first);
}

int test_records(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_record_keeps_its_own_bytes),
        cmocka_unit_test(indented_and_empty_records_become_lines),
        cmocka_unit_test(a_format_fills_in_a_table_s_columns),
        cmocka_unit_test(bad_records_are_skipped_but_a_key_that_exists_is_not),
        cmocka_unit_test(messages_outlast_the_next_read),
    };
    return cmocka_run_group_tests(tests, NULL, free_all);
}
