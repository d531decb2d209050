/* Reading text, and replacing files. */
#include "base/file.h"
#include "base/input.h"
#include "unit/scratch.h"
#include "unit/unit.h"

#include <stdio.h>
#include <unistd.h>
#include <zlib.h>

/* Each line, followed by '|'. */
static tn_status read_lines(const char *path, tn_buffer *lines)
{
    TN_OWNED(tn_input) *input = NULL;
    TN_TRY(tn_input_open(path, TN_INPUT_TEXT, &input));
    for (;;) {
        tn_span line;
        TN_TRY(tn_input_line(input, &line));
        if (!line.data)
            return TN_OK;
        TN_TRY(tn_buffer_print(lines, "%.*s|", (int)line.size, line.data));
    }
}

static void assert_lines(const char *path, const char *expected)
{
    TN_SCOPED(tn_buffer) lines = {0};
    assert_ok(read_lines(path, &lines));
    assert_string_equal(tn_buffer_span(&lines).data, expected);
}

static void assert_refused(const char *path, const char *words)
{
    TN_SCOPED(tn_buffer) lines = {0};
    assert_fails(read_lines(path, &lines), TN_ERROR_DATA, words);
}

static void append_gzip_member(const char *path, const char *text)
{
    gzFile file = gzopen(path, "ab");
    assert_true(file && gzputs(file, text) >= 0 && gzclose(file) == Z_OK);
}

TEST(lines_read_the_same_however_the_file_was_saved)
{
    const char *forms[] = {"a\n\nx\ry\n", "a\r\n\r\nx\ry\r\n", "a\n\nx\ry",
                           "\357\273\277a\n\nx\ry\n"};
    for (size_t i = 0; i < TN_COUNT(forms); i++)
        assert_lines(scratch_file("lines", tn_span_of(forms[i])), "a||x\ry|");
    assert_lines(scratch_file("lines", tn_span_of("")), "");
    assert_lines(scratch_file("lines", tn_span_of("\357\273\277")), "");
    assert_lines(scratch_file("lines", (tn_span){"\377\376a\0\r\0\n\0", 8}), "a|");
}

TEST(gzip_members_are_joined_and_every_truncation_is_noticed)
{
    const char *path = scratch_path("text.gz");
    append_gzip_member(path, "one\ntw");
    TN_SCOPED(tn_buffer) first = file_contents(path);
    append_gzip_member(path, "o\n");
    assert_lines(path, "one|two|");
    TN_SCOPED(tn_buffer) both = file_contents(path);
    for (size_t size = 3; size < both.size; size++)
        if (size != first.size)
            assert_refused(scratch_file("cut.gz", (tn_span){both.data, size}), "cut short");
    both.data[both.size - 6] ^= 1;
    assert_refused(scratch_file("bad.gz", tn_buffer_span(&both)), "damaged gzip");
}

TEST(the_size_of_a_text_is_foreseen_from_its_start)
{
    enum {
        LINES = 200000
    };
    TN_SCOPED(tn_buffer) text = {0};
    for (uint32_t i = 0; i < LINES; i++)
        assert_ok(tn_buffer_print(&text, "%010u\n", i * 2654435761U));
    for (int is_gzip = 0; is_gzip < 2; is_gzip++) {
        const char *path =
            is_gzip ? scratch_path("long.gz") : scratch_file("long", tn_buffer_span(&text));
        if (is_gzip)
            append_gzip_member(path, text.data);
        TN_OWNED(tn_input) *input = NULL;
        tn_span line;
        assert_ok(tn_input_open(path, TN_INPUT_TEXT, &input));
        for (size_t i = 0; i < LINES / 4; i++)
            assert_ok(tn_input_line(input, &line));
        assert_int_equal(tn_input_offset(input), text.size / 4);
        assert_in_range(tn_input_expected_size(input), text.size * 0.9, text.size * 1.1);
    }
}

TEST(half_a_line_in_a_pipe_means_waiting_and_the_last_line_stays_valid)
{
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(write(ends[1], "one\n", 4), 4);
    char path[32];
    snprintf(path, sizeof path, "/dev/fd/%d", ends[0]);
    TN_OWNED(tn_input) *input = NULL;
    tn_span line = {0};
    assert_ok(tn_input_open(path, TN_INPUT_TEXT, &input));
    assert_ok(tn_input_line(input, &line));
    assert_int_equal(write(ends[1], "tw", 2), 2);
    assert_true(tn_input_would_wait(input));
    assert_int_equal(write(ends[1], "o\n", 2), 2);
    assert_false(tn_input_would_wait(input));
    assert_true(tn_span_equal(line, tn_span_of("one")));
    assert_ok(tn_input_line(input, &line));
    assert_true(tn_span_equal(line, tn_span_of("two")));
    assert_int_equal(tn_input_offset(input), 8);
    close(ends[0]);
    close(ends[1]);
}

TEST(a_line_in_an_open_pipe_is_delivered)
{
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(write(ends[1], "\n", 1), 1);
    char path[32];
    snprintf(path, sizeof path, "/dev/fd/%d", ends[0]);
    TN_OWNED(tn_input) *input = NULL;
    tn_span line = {0};
    alarm(20); /* waiting for more would never end */
    assert_ok(tn_input_open(path, TN_INPUT_TEXT, &input));
    assert_ok(tn_input_line(input, &line));
    alarm(0);
    assert_true(line.data && line.size == 0);
    close(ends[0]);
    close(ends[1]);
}

TEST(an_endless_line_is_refused_at_the_limit)
{
    assert_refused("/dev/zero", "/dev/zero:1: the line is longer than the limit of 64 MiB");
}

TEST(a_file_is_replaced_only_by_a_commit)
{
    const char *path = scratch_file("kept", tn_span_of("old\n"));
    tn_output *output = NULL;
    assert_ok(tn_output_create(path, &output));
    assert_ok(tn_output_write(output, "new\n", 4));
    tn_output_free(output);
    assert_lines(path, "old|");
    assert_int_not_equal(access(scratch_path("kept.partial"), F_OK), 0);

    scratch_file("kept.partial", tn_span_of("left by a process that was killed\n"));
    assert_ok(tn_write_file(path, "new\n", 4));
    assert_lines(path, "new|");
}

TEST(a_second_writer_is_refused_and_harms_nothing)
{
    const char *path = scratch_path("contested");
    TN_OWNED(tn_output) *output = NULL;
    assert_ok(tn_output_create(path, &output));
    assert_ok(tn_output_write(output, "first\n", 6));
    assert_fails(tn_write_file(path, "second\n", 7), TN_ERROR_SYSTEM, "another process");
    assert_ok(tn_output_commit(output));
    assert_lines(path, "first|");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lines_read_the_same_however_the_file_was_saved),
        cmocka_unit_test(gzip_members_are_joined_and_every_truncation_is_noticed),
        cmocka_unit_test(the_size_of_a_text_is_foreseen_from_its_start),
        cmocka_unit_test(half_a_line_in_a_pipe_means_waiting_and_the_last_line_stays_valid),
        cmocka_unit_test(a_line_in_an_open_pipe_is_delivered),
        cmocka_unit_test(an_endless_line_is_refused_at_the_limit),
        cmocka_unit_test(a_file_is_replaced_only_by_a_commit),
        cmocka_unit_test(a_second_writer_is_refused_and_harms_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
