/* The tokenizer handle. Expected ids follow from the default vocabulary: a byte's id is its value,
 * and 256 to 258 are the special tokens. */
#include "api/support.h"

#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tensor/lm.h>
#include <unistd.h>

#define PATHS(...) ((const char *[]){__VA_ARGS__}), COUNT(((const char *[]){__VA_ARGS__}))
#define IDS(...) ((const uint32_t[]){__VA_ARGS__}), COUNT(((const uint32_t[]){__VA_ARGS__}))
#define assert_misuse(call) assert_int_equal(call, TN_ERROR_ARGUMENT)

/* Two tokenizers that are not open, and three empty files. */
static tn_tokenizer *tokenizer, *other;
static char first[4096], second[4096], output[4096];
static char *const files[] = {first, second, output};
static int output_fd;

static int set_up(void **state)
{
    (void)state;
    const char *folder = getenv("TMPDIR");
    for (size_t i = 0; i < COUNT(files); i++) {
        snprintf(files[i], sizeof first, "%s/tokenizer-XXXXXX", folder ? folder : "/tmp");
        assert_int_equal(close(mkstemp(files[i])), 0);
    }
    output_fd = open(output, O_WRONLY);
    assert_ok(tn_tokenizer_create(&tokenizer));
    assert_ok(tn_tokenizer_create(&other));
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    tn_tokenizer_free(tokenizer);
    tn_tokenizer_free(other);
    close(output_fd);
    for (size_t i = 0; i < COUNT(files); i++)
        unlink(files[i]);
    return 0;
}

static const char *holding(const char *path, const char *text)
{
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
    return path;
}

static void assert_ids(tn_tokenizer *encoder, const char *text, const uint32_t *expected,
                       size_t expected_count)
{
    const uint32_t *ids;
    size_t count;
    assert_ok(tn_tokenizer_encode(encoder, text, strlen(text), &ids, &count));
    assert_int_equal(count, expected_count);
    assert_memory_equal(ids, expected, count * sizeof *ids);
}

/* Runs as text: given tokens are in brackets, and a bar ends a document. */
typedef struct record {
    tn_tokenizer *tokenizer;
    char text[256];
    bool in_given;
} record;

static tn_status record_run(void *state, const uint32_t *ids, size_t count, unsigned flags)
{
    record *seen = state;
    const char *text;
    size_t size, used = strlen(seen->text);
    tn_status status = tn_tokenizer_decode(seen->tokenizer, ids, count, &text, &size);
    bool is_given = flags & TN_RUN_GIVEN;
    const char *bracket = is_given == seen->in_given ? "" : is_given ? "[" : "]";
    seen->in_given = is_given;
    if (status == TN_OK)
        snprintf(seen->text + used, sizeof seen->text - used, "%s%s%s", bracket, text,
                 flags & TN_RUN_ENDS_DOCUMENT ? "|" : "");
    return status;
}

static void assert_documents(const char *const *paths, size_t count, const char *expected)
{
    record seen = {tokenizer};
    assert_ok(tn_tokenizer_encode_files(tokenizer, paths, count, record_run, &seen));
    assert_string_equal(seen.text, expected);
}

static void text_becomes_ids_and_back(void **state)
{
    (void)state;
    assert_ok(tn_tokenizer_open(tokenizer, NULL));
    assert_string_equal(tn_get(tokenizer, "vocabulary"), "259");
    assert_string_equal(tn_get(tokenizer, "end-of-text"), "256");
    assert_true(tn_get_number(tokenizer, "begin-of-text") == UINT32_MAX);
    assert_ids(tokenizer, "a\xff", IDS('a', 255));
    assert_ids(tokenizer, "<|im_end|>", IDS('<', '|', 'i', 'm', '_', 'e', 'n', 'd', '|', '>'));
    assert_ok(tn_set(tokenizer, "special", "true"));
    assert_ids(tokenizer, "<|im_end|>", IDS(258));

    const char *text;
    size_t size;
    assert_ok(tn_tokenizer_decode(tokenizer, IDS('a', 0, 256), &text, &size));
    assert_int_equal(size, 15);
    assert_memory_equal(text, "a\0<|endoftext|>", 16);
    assert_memory_equal(tn_tokenizer_piece(tokenizer, 257, &size), "<|im_start|>", 12);
    assert_int_equal(size, 12);
    assert_null(tn_tokenizer_piece(tokenizer, 259, &size));
    assert_int_equal(size, 0);
}

static void the_latest_layout_says_what_a_document_is(void **state)
{
    (void)state;
    assert_ok(tn_tokenizer_open(tokenizer, NULL));
    holding(first, "a\n\nb\n=\nc\n");
    assert_documents(PATHS(first), "a\n\nb\n=\nc\n|");
    assert_ok(tn_set(tokenizer, "separator", "="));
    assert_documents(PATHS(first), "a\n\nb|c|");
    assert_string_equal(tn_get(tokenizer, "separators"), "1");
    assert_ok(tn_set(tokenizer, "split", "line"));
    assert_documents(PATHS(first), "a||b|=|c|");
    assert_string_equal(tn_get(tokenizer, "separators"), "0");
    assert_ok(tn_set(tokenizer, "pairs", "true"));
    assert_documents(PATHS(holding(first, "a\nb\n"), holding(second, "x\n\n")), "[a]x|[b]|");
    assert_string_equal(tn_get(tokenizer, "one-sided"), "1");
    assert_ok(tn_set(tokenizer, "chat", "true"));
    holding(first, "{\"instruction\": \"q\", \"output\": \"r\"}");
    assert_documents(PATHS(first),
                     "[<|im_start|>user\nq<|im_end|>\n<|im_start|>assistant\n]r<|im_end|>[\n|");
    assert_ok(tn_set(tokenizer, "jsonl", "output"));
    assert_documents(PATHS(first, first), "r|r|");
}

static void a_trained_vocabulary_is_saved_and_opened(void **state)
{
    (void)state;
    assert_ok(tn_set(tokenizer, "train", "260"));
    assert_ok(tn_tokenizer_train(tokenizer, PATHS(holding(first, "ab ab ab"))));
    assert_ids(tokenizer, "abc", IDS(259, 'c'));
    assert_ok(tn_tokenizer_write_json(tokenizer, output_fd));
    assert_ok(tn_tokenizer_open(other, output));
    assert_ids(other, "abc", IDS(259, 'c'));
}

static void unknown_text_is_counted_or_refused(void **state)
{
    (void)state;
    assert_ok(tn_set(tokenizer, "train", "chars"));
    assert_ok(tn_tokenizer_train(tokenizer, PATHS(holding(first, "ba"))));
    assert_ids(tokenizer, "bxxa", IDS(1, 0));
    assert_string_equal(tn_get(tokenizer, "skipped-bytes"), "2");
    assert_ok(tn_set(tokenizer, "unknown", "error"));
    assert_int_equal(tn_tokenizer_encode(tokenizer, "x", 1, &(const uint32_t *){0}, &(size_t){0}),
                     TN_ERROR_DATA);
    assert_non_null(strstr(tn_error_message(), "no token for 'x'"));
}

static void a_stream_brings_its_tokenizer_and_refuses_another(void **state)
{
    (void)state;
    assert_ok(tn_set(tokenizer, "train", "chars"));
    assert_ok(tn_set(tokenizer, "pairs", "true"));
    assert_ok(tn_tokenizer_train(tokenizer, PATHS(holding(first, "ab"), holding(second, "c"))));
    assert_ok(tn_tokenizer_write_stream(tokenizer, PATHS(first, second), output_fd));
    record seen = {other};
    assert_ok(tn_tokenizer_read_stream(other, output, record_run, &seen));
    assert_string_equal(seen.text, "[ab]c|");
    assert_string_equal(tn_get(other, "content"), "pairs");
    assert_ids(other, "cab", IDS(2, 0, 1));

    tn_tokenizer_free(other);
    assert_ok(tn_tokenizer_create(&other));
    assert_ok(tn_tokenizer_open(other, NULL));
    assert_misuse(tn_tokenizer_read_stream(other, output, record_run, &seen));
    assert_int_equal(tn_tokenizer_write_stream(other, PATHS(output), output_fd), TN_ERROR_DATA);
    assert_non_null(strstr(tn_error_message(), "is also the output"));
}

static tn_status refuse_run(void *calls, const uint32_t *ids, size_t count, unsigned flags)
{
    (void)ids;
    (void)count;
    (void)flags;
    ++*(int *)calls;
    return TN_ERROR_DEVICE;
}

static tn_status cancel(void *left, uint64_t bytes, uint64_t total_bytes)
{
    *(uint64_t *)left = total_bytes - bytes;
    return TN_ERROR_SYSTEM;
}

static void a_writer_or_an_observer_ends_the_work(void **state)
{
    (void)state;
    int calls = 0;
    uint64_t left = 0;
    assert_ok(tn_tokenizer_open(tokenizer, NULL));
    holding(first, "abc");
    assert_int_equal(tn_tokenizer_encode_files(tokenizer, PATHS(first, first), refuse_run, &calls),
                     TN_ERROR_DEVICE);
    tn_tokenizer_observe(tokenizer, cancel, &left);
    assert_int_equal(tn_tokenizer_encode_files(tokenizer, PATHS(first, first), refuse_run, &calls),
                     TN_ERROR_SYSTEM);
    assert_int_equal(calls, 1);
    assert_int_equal(left, 6);
}

static void misuse_is_an_error(void **state)
{
    (void)state;
    const uint32_t *ids;
    const char *text;
    size_t size;
    assert_misuse(tn_tokenizer_create(NULL));
    assert_misuse(tn_tokenizer_open(NULL, NULL));
    assert_misuse(tn_tokenizer_encode(tokenizer, "a", 1, &ids, &size));
    assert_misuse(tn_tokenizer_write_json(tokenizer, output_fd));
    assert_misuse(tn_tokenizer_train(tokenizer, PATHS(first)));
    assert_misuse(tn_set(tokenizer, "train", "258"));
    assert_null(tn_tokenizer_piece(tokenizer, 0, NULL));
    tn_tokenizer_observe(NULL, NULL, NULL);
    tn_tokenizer_free(NULL);

    assert_int_equal(tn_tokenizer_open(tokenizer, holding(first, "{")), TN_ERROR_DATA);
    assert_ok(tn_tokenizer_open(tokenizer, NULL));
    assert_misuse(tn_tokenizer_open(tokenizer, NULL));
    assert_misuse(tn_set(tokenizer, "vocabulary", "1"));
    assert_misuse(tn_tokenizer_encode(tokenizer, NULL, 1, &ids, &size));
    assert_misuse(tn_tokenizer_decode(tokenizer, IDS(259), &text, &size));
    assert_misuse(tn_tokenizer_encode_files(tokenizer, PATHS(first), NULL, NULL));
    assert_misuse(tn_tokenizer_write_stream(tokenizer, NULL, 1, output_fd));
    assert_misuse(tn_tokenizer_read_stream(tokenizer, NULL, record_run, NULL));
    assert_ok(tn_set(tokenizer, "pairs", "true"));
    assert_misuse(tn_tokenizer_write_stream(tokenizer, PATHS(first), output_fd));
}

static void only_a_model_opens_and_frees_its_tokenizer(void **state)
{
    (void)state;
    tn_lm *lm;
    assert_ok(tn_lm_create(&lm));
    assert_misuse(tn_tokenizer_open(tn_lm_tokenizer(lm), NULL));
    tn_tokenizer_free(tn_lm_tokenizer(lm));
    assert_string_equal(tn_get(tn_lm_tokenizer(lm), "unknown"), "error");
    tn_lm_free(lm);
    assert_null(tn_lm_tokenizer(NULL));
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int test_tokenizer(void)
{
    const struct CMUnitTest tests[] = {
        CASE(text_becomes_ids_and_back),
        CASE(the_latest_layout_says_what_a_document_is),
        CASE(a_trained_vocabulary_is_saved_and_opened),
        CASE(unknown_text_is_counted_or_refused),
        CASE(a_stream_brings_its_tokenizer_and_refuses_another),
        CASE(a_writer_or_an_observer_ends_the_work),
        CASE(misuse_is_an_error),
        CASE(only_a_model_opens_and_frees_its_tokenizer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
