/* Shard directories: the splits, reading them, damage, and replacement. */
#include "base/memory.h"
#include "base/random.h"
#include "unit/corpus.h"
#include "unit/scratch.h"
#include "unit/unit.h"

#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static tn_vocab *bytes;

static void write_text(const char *text, const char *path, double val, uint64_t file_tokens)
{
    TN_SCOPED(corpus) documents = corpus_of_text(text);
    assert_ok(
        corpus_write_shards(&documents, bytes, path, (tn_shard_options){val, false, file_tokens}));
}

static void assert_holds(const char *path, const tn_split *split, const char *text)
{
    TN_SCOPED(corpus) expected = corpus_of_text(text);
    TN_SCOPED(corpus) found = corpus_of_shards(path, split);
    corpus_assert_equal(&found, &expected);
}

static tn_status verify(const char *path)
{
    TN_OWNED(tn_shards) *shards = NULL;
    TN_TRY(tn_shards_open(path, &shards));
    return tn_shards_verify(shards, NULL);
}

/* With its separators, the text is the ten tokens "abc##de#f#". */
TEST(text_is_split_at_the_exact_token_wherever_that_falls)
{
    const char *const splits[11][2] = {
        {"", "abc||de|f||"}, {"a|", "bc||de|f||"}, {"ab|", "c||de|f||"}, {"abc|", "|de|f||"},
        {"abc|", "|de|f||"}, {"abc||", "de|f||"},  {"abc||d|", "e|f||"}, {"abc||de|", "f||"},
        {"abc||de|", "f||"}, {"abc||de|f|", "|"},  {"abc||de|f||", ""},
    };
    for (size_t kept = 0; kept <= 10; kept++) {
        write_text("abc||de|f||", "d", (double)(10 - kept) / 10, 100);
        TN_OWNED(tn_shards) *shards = NULL;
        assert_ok(tn_shards_open("d", &shards));
        assert_int_equal(tn_shards_tokens(shards, TN_SPLIT_TRAIN), kept);
        assert_int_equal(tn_shards_tokens(shards, TN_SPLIT_VAL), 10 - kept);
        assert_ok(tn_shards_verify(shards, NULL));
        assert_holds("d", &(tn_split){TN_SPLIT_TRAIN}, splits[kept][0]);
        assert_holds("d", &(tn_split){TN_SPLIT_VAL}, splits[kept][1]);
        assert_holds("d", NULL, "abc||de|f||");
    }
}

static void check_documents(const corpus *documents, size_t train)
{
    TN_OWNED(tn_shards) *shards = NULL;
    assert_ok(tn_shards_open("d", &shards));
    assert_int_equal(tn_shards_documents(shards, TN_SPLIT_TRAIN), train);
    assert_int_equal(tn_shards_documents(shards, TN_SPLIT_VAL), documents->documents - train);
    for (size_t d = 0; d < documents->documents; d++) {
        tn_split split = d < train ? TN_SPLIT_TRAIN : TN_SPLIT_VAL;
        size_t start = corpus_start(documents, d);
        uint64_t first;
        uint64_t count;
        uint32_t ids[50];
        uint8_t roles[50];
        assert_ok(tn_shards_document(shards, split, d < train ? d : d - train, &first, &count));
        assert_int_equal(count, documents->ends[d] - start);
        assert_ok(tn_shards_read(shards, split, first, count, ids, roles));
        assert_memory_equal(ids, documents->ids + start, count * sizeof *ids);
        assert_memory_equal(roles, documents->roles + start, count);
    }
}

TEST(conversations_and_pairs_are_held_out_whole)
{
    const size_t cases[][2] = {{1, 1}, {2, 1}, {10, 9}, {11, 9}, {100, 90}};
    for (size_t i = 0; i < TN_COUNT(cases); i++) {
        TN_SCOPED(corpus)
        documents = corpus_random(5, TN_CONTENT_CHAT + i % 2, cases[i][0], 50, 259);
        assert_ok(corpus_write_shards(&documents, bytes, "d", (tn_shard_options){0.1, false, 999}));
        check_documents(&documents, cases[i][1]);
        assert_ok(verify("d"));
    }
}

TEST(any_window_is_right_across_blocks_and_files_with_few_descriptors)
{
    TN_SCOPED(corpus) document = {0};
    for (size_t i = 0; i < 300000; i++)
        corpus_add(&document, tn_random(6, i) % 259, TN_ROLE_TARGET);
    corpus_end_document(&document);
    struct rlimit usual;
    getrlimit(RLIMIT_NOFILE, &usual);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){48, usual.rlim_max});
    TN_FREED uint32_t *ids = calloc(document.tokens, sizeof *ids);
    const uint64_t file_sizes[] = {4099, 150000};
    for (size_t f = 0; f < TN_COUNT(file_sizes); f++) {
        assert_ok(corpus_write_shards(&document, bytes, "d",
                                      (tn_shard_options){0, false, file_sizes[f]}));
        TN_OWNED(tn_shards) *shards = NULL;
        assert_ok(tn_shards_open("d", &shards));
        for (size_t i = 0; i < 300; i++) {
            size_t count = i == 0 ? document.tokens : tn_random(7, i) % 5000;
            size_t first = tn_random(8, i) % (document.tokens - count + 1);
            assert_ok(tn_shards_read(shards, TN_SPLIT_TRAIN, first, count, ids, NULL));
            assert_memory_equal(ids, document.ids + first, count * sizeof *ids);
        }
        assert_fails(tn_shards_read(shards, TN_SPLIT_TRAIN, 299999, 2, ids, NULL),
                     TN_ERROR_ARGUMENT, "has 300000");
    }
    setrlimit(RLIMIT_NOFILE, &usual);
}

static uint64_t fingerprint(const char *text, double val, uint64_t file_tokens, tn_split split)
{
    TN_OWNED(tn_shards) *shards = NULL;
    write_text(text, "d", val, file_tokens);
    assert_ok(tn_shards_open("d", &shards));
    return tn_shards_fingerprint(shards, split);
}

TEST(a_fingerprint_follows_the_contents_alone)
{
    uint64_t plain = fingerprint("ab|cd|", 0, 100, TN_SPLIT_TRAIN);
    assert_int_equal(plain, fingerprint("ab|cd|", 0, 2, TN_SPLIT_TRAIN));
    assert_int_equal(plain, fingerprint("ab|cdvw|yz|", 0.5, 100, TN_SPLIT_TRAIN));
    assert_int_equal(plain, fingerprint("v|xyzab|cd|", 0.5, 100, TN_SPLIT_VAL));
    assert_int_not_equal(plain, fingerprint("ba|cd|", 0, 100, TN_SPLIT_TRAIN));
    assert_int_not_equal(plain, fingerprint("a|bcd|", 0, 100, TN_SPLIT_TRAIN));
}

TEST(by_hash_passes_long_documents_through_a_scratch_file_with_their_roles)
{
    TN_SCOPED(corpus) documents = {TN_CONTENT_CHAT};
    const size_t lengths[] = {600000, 3, 1 << 18, (1 << 18) + 1};
    for (size_t d = 0; d < TN_COUNT(lengths); d++) {
        for (size_t i = 0; i < lengths[d]; i++)
            corpus_add(&documents, (i + d) % 251, i / 1000 % 2);
        corpus_end_document(&documents);
    }
    assert_ok(corpus_write_shards(&documents, bytes, "d", (tn_shard_options){1, true, 1 << 20}));
    TN_SCOPED(corpus) found = corpus_of_shards("d", &(tn_split){TN_SPLIT_VAL});
    corpus_assert_equal(&found, &documents);
    assert_ok(verify("d"));
}

TEST(every_changed_byte_is_found_and_its_file_is_named)
{
    TN_SCOPED(corpus) documents = corpus_random(9, TN_CONTENT_CHAT, 4, 12, 259);
    assert_ok(corpus_write_shards(&documents, bytes, "d", TN_SHARD_DEFAULTS));
    const char *const paths[] = {"d/manifest", "d/tokens-00000.bin", "d/roles-00000.bin",
                                 "d/documents-00000.bin"};
    for (size_t p = 0; p < TN_COUNT(paths); p++) {
        TN_SCOPED(tn_buffer) file = file_contents(paths[p]);
        for (size_t at = 0; at < file.size; at += at < 200 ? 1 : 101) {
            file.data[at] ^= 0x10;
            corpus_save_file(paths[p], file.data, file.size);
            assert_int_not_equal(verify("d"), TN_OK);
            assert_non_null(strstr(tn_error_message(), paths[p]));
            file.data[at] ^= 0x10;
            corpus_save_file(paths[p], file.data, at);
            assert_fails(verify("d"), TN_ERROR_DATA, "cut short");
        }
        corpus_save_file(paths[p], file.data, file.size);
    }
    assert_ok(verify("d"));
}

TEST(a_reader_never_sees_the_directory_that_replaces_its_own)
{
    TN_OWNED(tn_shards) *shards = NULL;
    write_text("abcdefghijklmnopqrst|", "d", 0, 1);
    assert_ok(tn_shards_open("d", &shards));
    write_text("ABCDEFGHIJKLMNOPQRST|", "d", 0, 1);
    uint32_t id;
    assert_ok(tn_shards_read(shards, TN_SPLIT_TRAIN, 19, 1, &id, NULL));
    assert_int_equal(id, 't');
    assert_int_equal(tn_shards_read(shards, TN_SPLIT_TRAIN, 0, 1, &id, NULL), TN_ERROR_DATA);
}

static tn_status stop(void *context, uint64_t tokens)
{
    *(uint64_t *)context = tokens;
    return tn_fail(TN_ERROR_SYSTEM, "stopped");
}

TEST(a_callback_can_stop_the_work_at_the_last_moment)
{
    write_text("old|", "d", 0, 100);
    TN_SCOPED(corpus) documents = corpus_of_text("newer|");
    uint64_t reported = 0;
    assert_fails(corpus_write_shards(&documents, bytes, "d",
                                     (tn_shard_options){0, false, 100, {stop, &reported}}),
                 TN_ERROR_SYSTEM, "stopped");
    assert_int_equal(reported, 5);
    assert_holds("d", NULL, "old|");
    assert_int_not_equal(access("d.partial", F_OK), 0);
}

static tn_status add_notes(void *context, uint64_t tokens)
{
    (void)tokens;
    corpus_save_file(context, "mine", 4);
    return TN_OK;
}

TEST(a_file_put_there_during_the_work_is_not_lost)
{
    write_text("old|", "d", 0, 100);
    TN_SCOPED(corpus) documents = corpus_of_text("new|");
    assert_fails(corpus_write_shards(&documents, bytes, "d",
                                     (tn_shard_options){0, false, 100, {add_notes, "d/notes"}}),
                 TN_ERROR_SYSTEM, "'notes'");
    assert_int_equal(access("d/notes", F_OK), 0);
    assert_holds("d", NULL, "old|");
}

TEST(a_directory_stranded_between_two_renames_is_put_back)
{
    write_text("old|", "d.partial/old", 0, 100);
    write_text("new|", "d.partial/new", 0, 100);
    assert_fails(corpus_write_shards(&(corpus){0}, bytes, "d", TN_SHARD_DEFAULTS), TN_ERROR_DATA,
                 "no tokens");
    assert_holds("d", NULL, "old|");
    assert_int_not_equal(access("d.partial", F_OK), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_IN_FOLDER(text_is_split_at_the_exact_token_wherever_that_falls),
        TEST_IN_FOLDER(conversations_and_pairs_are_held_out_whole),
        TEST_IN_FOLDER(any_window_is_right_across_blocks_and_files_with_few_descriptors),
        TEST_IN_FOLDER(a_fingerprint_follows_the_contents_alone),
        TEST_IN_FOLDER(by_hash_passes_long_documents_through_a_scratch_file_with_their_roles),
        TEST_IN_FOLDER(every_changed_byte_is_found_and_its_file_is_named),
        TEST_IN_FOLDER(a_reader_never_sees_the_directory_that_replaces_its_own),
        TEST_IN_FOLDER(a_callback_can_stop_the_work_at_the_last_moment),
        TEST_IN_FOLDER(a_file_put_there_during_the_work_is_not_lost),
        TEST_IN_FOLDER(a_directory_stranded_between_two_renames_is_put_back),
    };
    TN_OWNED(tn_vocab) *vocab = corpus_vocab(259);
    bytes = vocab;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
