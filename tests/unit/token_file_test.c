/* The token files of llm.c and nanoGPT. The expected bytes follow their scripts that write them:
 * dev/data/data_common.py, and data/openwebtext/prepare.py. */
#include "base/file.h"
#include "data/token_file.h"
#include "unit/corpus.h"
#include "unit/scratch.h"
#include "unit/unit.h"

#include <fcntl.h>
#include <unistd.h>

enum {
    EOT = 256
};

/* With a magic of 0, there is no header. */
static tn_buffer file_of(int32_t magic, size_t width, const uint32_t *ids, size_t count)
{
    tn_buffer file = {0};
    const int32_t header[256] = {magic, width == 2 ? 1 : 7, (int32_t)count};
    assert_ok(tn_buffer_append(&file, header, magic ? sizeof header : 0));
    for (size_t i = 0; i < count; i++)
        assert_ok(tn_buffer_append(&file, &ids[i], width));
    return file;
}

static void assert_file(const char *path, const tn_buffer *expected)
{
    TN_SCOPED(tn_buffer) found = file_contents(path);
    assert_true(tn_span_equal(tn_buffer_span(&found), tn_buffer_span(expected)));
}

static tn_status import(tn_token_format format, size_t vocab_size, const void *data, size_t size)
{
    TN_OWNED(tn_vocab) *vocab = corpus_vocab(vocab_size);
    corpus_save_file("in.bin", data, size);
    tn_token_files files = {format, vocab, (const char *[]){"in.bin"}, 1};
    return tn_token_files_import(&files, "d", &TN_SHARD_DEFAULTS);
}

static tn_status export_to_file(tn_token_format format, const tn_split *split)
{
    TN_OWNED(tn_shards) *shards = NULL;
    TN_CLOSED int fd = open("out.bin", O_WRONLY | O_CREAT | O_TRUNC, 0666);
    TN_TRY(tn_shards_open("d", &shards));
    return tn_token_file_write(shards, split, format, fd, "out.bin", NULL);
}

static tn_status export_to_folder(tn_token_format format, uint64_t file_tokens,
                                  const tn_shard_progress *progress)
{
    TN_OWNED(tn_shards) *shards = NULL;
    TN_TRY(tn_shards_open("d", &shards));
    return tn_token_files_export(shards, format, "out", file_tokens, progress);
}

TEST(documents_end_at_the_end_of_text_id_and_the_same_file_comes_back)
{
    const uint32_t ids[] = {EOT, 'a', 'b', EOT, EOT, 'c', EOT};
    TN_SCOPED(corpus) expected = corpus_of_text("|ab||c||");
    for (tn_token_format format = TN_TOKENS_LLMC; format <= TN_TOKENS_NANOGPT; format++) {
        TN_SCOPED(tn_buffer) file = file_of(format == TN_TOKENS_LLMC ? 20240520 : 0, 2, ids, 7);
        assert_ok(import(format, 259, file.data, file.size));
        TN_SCOPED(corpus) found = corpus_of_shards("d", NULL);
        corpus_assert_equal(&found, &expected);
        assert_ok(export_to_file(format, NULL));
        assert_file("out.bin", &file);
    }
}

TEST(wide_ids_make_the_round_trip_for_llmc_and_are_refused_for_nanogpt)
{
    TN_SCOPED(corpus) tokens = {0};
    for (uint32_t i = 0; i < 100000; i++)
        corpus_add(&tokens, i % 4096 == 4095 ? EOT : 70000 - i % 70001, TN_ROLE_TARGET);
    TN_SCOPED(tn_buffer) file = file_of(20240801, 4, tokens.ids, tokens.tokens);
    assert_ok(import(TN_TOKENS_LLMC, 70001, file.data, file.size));
    assert_ok(export_to_file(TN_TOKENS_LLMC, NULL));
    assert_file("out.bin", &file);
    assert_fails(export_to_file(TN_TOKENS_NANOGPT, NULL), TN_ERROR_UNSUPPORTED, "16-bit");
}

TEST(a_file_that_is_not_what_it_seems_is_named_for_what_it_is)
{
    const uint32_t ids[] = {1, 2, 300};
    const char *pointer = "version https://git-lfs.github.com/spec/v1\n";
    char text[300];
    memset(text, 'e', sizeof text);
    TN_SCOPED(tn_buffer) llmc = file_of(20240520, 2, ids, 3);
    TN_SCOPED(tn_buffer) bare = file_of(0, 2, ids, 3);
    const struct {
        tn_token_format format;
        const char *data;
        size_t size;
        const char *message;
    } cases[] = {
        {TN_TOKENS_LLMC, llmc.data, llmc.size - 1,
         "cut short: it has 2 tokens, and its header says 3"},
        {TN_TOKENS_LLMC, llmc.data, 100, "cut short in its header"},
        {TN_TOKENS_LLMC, llmc.data, llmc.size, "id 300 is outside the vocabulary of 259"},
        {TN_TOKENS_LLMC, bare.data, bare.size, "use `from` nanogpt"},
        {TN_TOKENS_NANOGPT, llmc.data, llmc.size, "use `from` llmc"},
        {TN_TOKENS_NANOGPT, bare.data, 5, "in the middle of an id"},
        {TN_TOKENS_NANOGPT, "", 0, "is empty"},
        {TN_TOKENS_NANOGPT, pointer, strlen(pointer), "Git LFS pointer"},
        {TN_TOKENS_NANOGPT, text, sizeof text, "is text"},
    };
    for (size_t i = 0; i < TN_COUNT(cases); i++) {
        assert_fails(import(cases[i].format, 259, cases[i].data, cases[i].size), TN_ERROR_DATA,
                     cases[i].message);
        assert_true(access("d", F_OK) != 0 && access("d.partial", F_OK) != 0);
    }
}

TEST(bare_ids_that_happen_to_start_as_gzip_does_are_ids)
{
    TN_SCOPED(tn_buffer) file = file_of(0, 2, (uint32_t[]){0x8b1f, 8, 9}, 3);
    assert_ok(import(TN_TOKENS_NANOGPT, 40000, file.data, file.size));
    assert_ok(export_to_file(TN_TOKENS_NANOGPT, NULL));
    assert_file("out.bin", &file);
}

static tn_status stop_past_ten(void *context, uint64_t tokens)
{
    (void)context;
    return tokens > 10 ? tn_fail(TN_ERROR_SYSTEM, "stopped") : TN_OK;
}

TEST(a_folder_gets_even_files_for_llmc_or_none)
{
    const uint32_t ids[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12};
    TN_SCOPED(tn_buffer) all = file_of(0, 2, ids, 13);
    assert_ok(import(TN_TOKENS_NANOGPT, 259, all.data, all.size));
    assert_fails(export_to_folder(TN_TOKENS_LLMC, 10, &(tn_shard_progress){stop_past_ten}),
                 TN_ERROR_SYSTEM, "stopped");
    assert_int_equal(rmdir("out"), 0);

    assert_ok(export_to_folder(TN_TOKENS_LLMC, 10, NULL));
    TN_SCOPED(tn_buffer) first = file_of(20240520, 2, ids, 6);
    TN_SCOPED(tn_buffer) second = file_of(20240520, 2, ids + 6, 5);
    TN_SCOPED(tn_buffer) val = file_of(20240520, 2, ids + 11, 2);
    assert_fails(export_to_folder(TN_TOKENS_LLMC, 99, NULL), TN_ERROR_SYSTEM, "already holds");
    assert_file("out/train_000000.bin", &first);
    assert_file("out/train_000001.bin", &second);
    assert_file("out/val_000000.bin", &val);
}

TEST(splits_by_hash_are_joined_by_the_end_of_text_id)
{
    TN_OWNED(tn_vocab) *vocab = corpus_vocab(259);
    TN_SCOPED(corpus) documents = corpus_of_text("a|b|c|d|e|f|g|h|");
    assert_ok(corpus_write_shards(&documents, vocab, "d", (tn_shard_options){0.5, true, 100}));
    assert_ok(export_to_file(TN_TOKENS_NANOGPT, NULL));
    TN_SCOPED(tn_buffer) file = file_contents("out.bin");
    assert_int_equal(file.size, 2 * 15);
    for (size_t i = 1; i < 15; i += 2)
        assert_int_equal(corpus_integer(&file, 2 * i, 2), EOT);
}

TEST(conversations_are_refused_because_their_roles_would_be_lost)
{
    TN_OWNED(tn_vocab) *vocab = corpus_vocab(259);
    TN_SCOPED(corpus) documents = corpus_random(1, TN_CONTENT_CHAT, 5, 20, 259);
    assert_ok(corpus_write_shards(&documents, vocab, "d", TN_SHARD_DEFAULTS));
    assert_fails(export_to_file(TN_TOKENS_LLMC, NULL), TN_ERROR_UNSUPPORTED, "holds chat");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_IN_FOLDER(documents_end_at_the_end_of_text_id_and_the_same_file_comes_back),
        TEST_IN_FOLDER(wide_ids_make_the_round_trip_for_llmc_and_are_refused_for_nanogpt),
        TEST_IN_FOLDER(a_file_that_is_not_what_it_seems_is_named_for_what_it_is),
        TEST_IN_FOLDER(bare_ids_that_happen_to_start_as_gzip_does_are_ids),
        TEST_IN_FOLDER(a_folder_gets_even_files_for_llmc_or_none),
        TEST_IN_FOLDER(splits_by_hash_are_joined_by_the_end_of_text_id),
        TEST_IN_FOLDER(conversations_are_refused_because_their_roles_would_be_lost),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
