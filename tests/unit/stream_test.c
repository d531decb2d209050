/* The token stream, held to lmpipe-stream(5). */
#include "base/file.h"
#include "unit/corpus.h"
#include "unit/scratch.h"
#include "unit/unit.h"

#include <fcntl.h>
#include <unistd.h>
#include <zlib.h>

/* A reader written from the manual page, which shares nothing with the library's. */

static void pass_record(const tn_buffer *file, size_t *at, size_t size, uLong *sum)
{
    *sum = crc32(*sum, (const Bytef *)file->data + *at, size);
    assert_int_equal(corpus_integer(file, *at + size, 4), *sum);
    *at += size + 4;
}

static corpus read_as_documented(const char *path, const tn_vocab *vocab, size_t expected_width)
{
    TN_SCOPED(tn_buffer) file = file_contents(path);
    assert_memory_equal(file.data, "\x89\x4c\x4d\x54\x4f\x4b\x53\x0a", 8);
    assert_int_equal(corpus_integer(&file, 8, 4), 1);
    corpus result = {corpus_integer(&file, 12, 4)};
    size_t width = corpus_integer(&file, 16, 4);
    assert_int_equal(width, expected_width);
    tn_span tokenizer = {file.data + 24, corpus_integer(&file, 20, 4)};
    assert_true(tn_span_equal(tokenizer, tn_vocab_blob(vocab)));
    size_t at = 0;
    uLong sum = 0;
    pass_record(&file, &at, 24 + tokenizer.size, &sum);

    while (corpus_integer(&file, at, 8) != 0) {
        size_t runs = corpus_integer(&file, at, 4);
        size_t ids = corpus_integer(&file, at + 4, 4);
        assert_in_range(runs, 1, 4096);
        assert_in_range(ids, 0, 65536);
        size_t next_id = at + 8 + 4 * runs;
        for (size_t r = 0; r < runs; r++) {
            uint64_t run = corpus_integer(&file, at + 8 + 4 * r, 4);
            for (size_t i = 0; i < run % (1 << 30); i++, next_id += width)
                corpus_add(&result, corpus_integer(&file, next_id, width), run >> 30 & 1);
            if (run >> 31)
                corpus_end_document(&result);
        }
        assert_int_equal(next_id, at + 8 + 4 * runs + width * ids);
        pass_record(&file, &at, next_id - at, &sum);
    }
    assert_int_equal(corpus_integer(&file, at + 8, 8), result.documents);
    assert_int_equal(corpus_integer(&file, at + 16, 8), result.tokens);
    pass_record(&file, &at, 24, &sum);
    assert_int_equal(at, file.size);
    return result;
}

static void check_round_trip(const corpus *written, const tn_vocab *vocab, size_t width)
{
    unlink("s");
    corpus_write_stream(written, vocab, 1000, "s");
    TN_SCOPED(corpus) documented = read_as_documented("s", vocab, width);
    corpus_assert_equal(&documented, written);
    TN_SCOPED(corpus) read = {0};
    assert_ok(corpus_read_stream("s", &read));
    corpus_assert_equal(&read, written);
}

TEST(both_readers_get_back_the_documents_and_roles)
{
    TN_OWNED(tn_vocab) *vocab = corpus_vocab(259);
    for (tn_content content = TN_CONTENT_TEXT; content <= TN_CONTENT_PAIRS; content++) {
        TN_SCOPED(corpus) none = {content};
        TN_SCOPED(corpus) many_short = corpus_random(1, content, 9000, 6, 259);
        TN_SCOPED(corpus) few_long = corpus_random(2, content, 3, 100000, 259);
        check_round_trip(&none, vocab, 2);
        check_round_trip(&many_short, vocab, 2);
        check_round_trip(&few_long, vocab, 2);
    }
}

TEST(ids_widen_only_past_65536_tokens_and_id_70000_is_exact)
{
    const struct {
        uint32_t last_id;
        size_t width;
    } cases[] = {{65535, 2}, {65536, 4}, {70000, 4}};
    for (size_t i = 0; i < TN_COUNT(cases); i++) {
        TN_OWNED(tn_vocab) *vocab = corpus_vocab(cases[i].last_id + 1);
        TN_SCOPED(corpus) written = corpus_of_text("ab");
        corpus_add(&written, cases[i].last_id, TN_ROLE_TARGET);
        corpus_end_document(&written);
        check_round_trip(&written, vocab, cases[i].width);
    }
}

TEST(the_bytes_do_not_depend_on_how_runs_were_cut)
{
    TN_OWNED(tn_vocab) *vocab = corpus_vocab(259);
    TN_SCOPED(corpus) documents = corpus_random(3, TN_CONTENT_CHAT, 6000, 60, 259);
    corpus_write_stream(&documents, vocab, SIZE_MAX, "whole");
    corpus_write_stream(&documents, vocab, 1, "singly");
    TN_SCOPED(tn_buffer) whole = file_contents("whole");
    TN_SCOPED(tn_buffer) singly = file_contents("singly");
    assert_true(tn_span_equal(tn_buffer_span(&whole), tn_buffer_span(&singly)));
}

static tn_status try_reading(const void *bytes, size_t size)
{
    TN_SCOPED(corpus) read = {0};
    corpus_save_file("tried", bytes, size);
    return corpus_read_stream("tried", &read);
}

/* The tokenizer's bytes are all alike to the stream, so few of them are tried. */
static size_t next_offset(size_t at, size_t size)
{
    return at < 32 || at + 200 > size ? at + 1 : at + 97;
}

TEST(a_stream_cut_or_changed_anywhere_is_refused)
{
    TN_OWNED(tn_vocab) *vocab = corpus_vocab(259);
    TN_SCOPED(corpus) documents = corpus_of_text("one|two||three|");
    corpus_write_stream(&documents, vocab, 2, "s");
    TN_SCOPED(tn_buffer) file = file_contents("s");
    assert_fails(try_reading("", 0), TN_ERROR_DATA, "is empty");
    for (size_t at = 1; at < file.size; at = next_offset(at, file.size)) {
        assert_fails(try_reading(file.data, at), TN_ERROR_DATA, "cut short");
        file.data[at] ^= 1;
        assert_int_not_equal(try_reading(file.data, file.size), TN_OK);
        file.data[at] ^= 1;
    }
    assert_ok(try_reading(file.data, file.size));
    assert_fails(try_reading(file.data, file.size + 1), TN_ERROR_DATA, "other data follows");
    file.data[8] = 3;
    assert_fails(try_reading(file.data, file.size), TN_ERROR_UNSUPPORTED, "version 3");
}

TEST(frames_out_of_order_are_refused)
{
    enum {
        FRAME = 8 + 4 + 2 * 65536 + 4
    };
    TN_OWNED(tn_vocab) *vocab = corpus_vocab(259);
    TN_SCOPED(corpus) documents = {0};
    for (size_t i = 0; i < 3 * 65536; i++)
        corpus_add(&documents, i / 65536, TN_ROLE_TARGET);
    corpus_end_document(&documents);
    corpus_write_stream(&documents, vocab, SIZE_MAX, "s");
    TN_SCOPED(tn_buffer) file = file_contents("s");
    TN_SCOPED(tn_buffer) swapped = file_contents("s");
    size_t first = 28 + tn_vocab_blob(vocab).size;
    assert_int_equal(file.size, first + 3 * FRAME + 28);
    memcpy(swapped.data + first, file.data + first + FRAME, FRAME);
    memcpy(swapped.data + first + FRAME, file.data + first, FRAME);
    assert_fails(try_reading(swapped.data, swapped.size), TN_ERROR_DATA, "wrong checksum");
}

static void append_record(tn_buffer *file, uint32_t *sum, const void *bytes, size_t size)
{
    *sum = crc32(*sum, bytes, size);
    assert_ok(tn_buffer_append(file, bytes, size));
    assert_ok(tn_buffer_append(file, sum, 4));
}

/* A stream with right sums and one frame, of two runs and two 4-byte ids. */
static tn_status try_frame(tn_content content, uint32_t run, uint32_t next_run, uint32_t id,
                           uint64_t documents)
{
    TN_OWNED(tn_vocab) *vocab = corpus_vocab(259);
    tn_span tokenizer = tn_vocab_blob(vocab);
    TN_SCOPED(tn_buffer) file = {0};
    const uint32_t header[] = {0x544d4c89, 0x0a534b4f, 1, content, 4, tokenizer.size};
    assert_ok(tn_buffer_append(&file, header, sizeof header));
    uint32_t sum = crc32(0, (const Bytef *)header, sizeof header);
    append_record(&file, &sum, tokenizer.data, tokenizer.size);
    append_record(&file, &sum, (uint32_t[]){2, 2, run, next_run, 0, id}, 24);
    append_record(&file, &sum, (uint64_t[]){0, documents, 2}, 24);
    return try_reading(file.data, file.size);
}

TEST(a_stream_that_breaks_the_rules_is_refused_despite_right_sums)
{
    const uint32_t given = 1U << 30;
    const uint32_t ends = 1U << 31;
    assert_ok(try_frame(TN_CONTENT_TEXT, 1, 1 | ends, 258, 1));
    assert_ok(try_frame(TN_CONTENT_PAIRS, 1 | given, 1 | ends, 0, 1));
    assert_fails(try_frame(TN_CONTENT_TEXT, 1, 1 | ends, 259, 1), TN_ERROR_DATA, "id 259");
    assert_fails(try_frame(TN_CONTENT_TEXT, 1, 2 | ends, 0, 1), TN_ERROR_DATA, "do not add up");
    assert_fails(try_frame(TN_CONTENT_TEXT, 1, 1, 0, 0), TN_ERROR_DATA, "inside a document");
    assert_fails(try_frame(TN_CONTENT_TEXT, 1, 1 | ends, 0, 2), TN_ERROR_DATA, "wrong totals");
    assert_fails(try_frame(TN_CONTENT_TEXT, 1 | given, 1 | ends, 0, 1), TN_ERROR_DATA,
                 "not a target");
    assert_fails(try_frame(TN_CONTENT_PAIRS, 1, 1 | given | ends, 0, 1), TN_ERROR_DATA,
                 "source after");
}

TEST(streams_join_only_with_one_tokenizer_and_one_content)
{
    TN_OWNED(tn_vocab) *vocab = corpus_vocab(259);
    TN_OWNED(tn_vocab) *other = corpus_vocab(260);
    TN_SCOPED(corpus) documents = corpus_of_text("a|bc|");
    TN_SCOPED(corpus) twice = corpus_of_text("a|bc|a|bc|");
    TN_SCOPED(corpus) read = {0};
    corpus_write_stream(&documents, vocab, 9, "same");
    corpus_write_stream(&(corpus){0}, vocab, 9, "same");
    corpus_write_stream(&documents, vocab, 9, "same");
    assert_ok(corpus_read_stream("same", &read));
    corpus_assert_equal(&read, &twice);

    corpus_write_stream(&documents, other, 9, "same");
    assert_fails(corpus_read_stream("same", &read), TN_ERROR_DATA, "different tokenizers");
    corpus_write_stream(&documents, vocab, 9, "mixed");
    corpus_write_stream(&(corpus){TN_CONTENT_CHAT}, vocab, 9, "mixed");
    assert_fails(corpus_read_stream("mixed", &read), TN_ERROR_DATA, "chat follows one of text");
}

/* The reader would meet the end of the file if it looked past what has been flushed. */
TEST(a_flushed_run_can_be_read_before_more_is_written)
{
    TN_OWNED(tn_vocab) *vocab = corpus_vocab(259);
    TN_OWNED(tn_stream_writer) *writer = NULL;
    TN_OWNED(tn_input) *input = NULL;
    TN_OWNED(tn_stream_reader) *reader = NULL;
    TN_CLOSED int fd = open("live", O_WRONLY | O_CREAT, 0666);
    assert_ok(tn_stream_writer_create(fd, "live", vocab, TN_CONTENT_TEXT, &writer));
    assert_ok(tn_input_open("live", TN_INPUT_TEXT, &input));
    assert_ok(tn_stream_reader_create(input, &reader));
    tn_run run;
    bool ended;
    for (uint32_t id = 'a'; id <= 'c'; id++) {
        assert_ok(tn_stream_write(writer, &(tn_run){&id, 1}));
        assert_ok(tn_stream_flush(writer));
        assert_ok(tn_stream_flush(writer));
        assert_ok(tn_stream_read(reader, &run, &ended));
        assert_true(!ended && !run.ends_document && run.count == 1 && run.ids[0] == id);
    }
    assert_ok(tn_stream_finish(writer));
    TN_SCOPED(corpus) expected = corpus_of_text("abc|");
    TN_SCOPED(corpus) documented = read_as_documented("live", vocab, 2);
    corpus_assert_equal(&documented, &expected);
}

TEST(the_writer_refuses_an_id_outside_the_vocabulary)
{
    TN_OWNED(tn_vocab) *vocab = corpus_vocab(259);
    TN_OWNED(tn_stream_writer) *writer = NULL;
    TN_CLOSED int fd = open("s", O_WRONLY | O_CREAT, 0666);
    assert_ok(tn_stream_writer_create(fd, "s", vocab, TN_CONTENT_TEXT, &writer));
    assert_fails(tn_stream_write(writer, &(tn_run){(uint32_t[]){65536 + 7}, 1}), TN_ERROR_DATA,
                 "id 65543");
}

static bool is_detected(const char *path)
{
    TN_OWNED(tn_input) *input = NULL;
    bool is_stream = false;
    tn_span start = {0};
    assert_ok(tn_input_open(path, TN_INPUT_RAW, &input));
    assert_ok(tn_stream_detect(input, &is_stream));
    assert_ok(tn_input_peek(input, 1, &start));
    assert_true(tn_span_starts_with(start, tn_span_of("\x89")));
    return is_stream;
}

TEST(detection_tells_a_stream_from_other_bytes_and_consumes_nothing)
{
    TN_OWNED(tn_vocab) *vocab = corpus_vocab(259);
    corpus_write_stream(&(corpus){0}, vocab, 1, "stream");
    corpus_save_file("image", "\x89PNG\r\n\x1a\n", 8);
    corpus_save_file("short", "\x89LM", 3);
    assert_true(is_detected("stream"));
    assert_false(is_detected("image"));
    assert_false(is_detected("short"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_IN_FOLDER(both_readers_get_back_the_documents_and_roles),
        TEST_IN_FOLDER(ids_widen_only_past_65536_tokens_and_id_70000_is_exact),
        TEST_IN_FOLDER(the_bytes_do_not_depend_on_how_runs_were_cut),
        TEST_IN_FOLDER(a_stream_cut_or_changed_anywhere_is_refused),
        TEST_IN_FOLDER(frames_out_of_order_are_refused),
        TEST_IN_FOLDER(a_stream_that_breaks_the_rules_is_refused_despite_right_sums),
        TEST_IN_FOLDER(streams_join_only_with_one_tokenizer_and_one_content),
        TEST_IN_FOLDER(a_flushed_run_can_be_read_before_more_is_written),
        TEST_IN_FOLDER(the_writer_refuses_an_id_outside_the_vocabulary),
        TEST_IN_FOLDER(detection_tells_a_stream_from_other_bytes_and_consumes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
