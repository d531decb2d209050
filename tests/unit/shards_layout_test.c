/* Shard directories, held to lmpipe-shards(5) by a reader and a writer made from that page. */
#include "base/file.h"
#include "unit/corpus.h"
#include "unit/scratch.h"
#include "unit/unit.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

static const uint64_t MAGIC = 0x0a445248534d4c89;
static const char *const COLUMNS[] = {"tokens", "roles", "documents"};

static uint32_t sum_of(const void *bytes, size_t size)
{
    return crc32(0, bytes, size);
}

static uint64_t mix(uint64_t x)
{
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
    return x ^ (x >> 31);
}

static uint64_t term(uint64_t position, uint64_t id, uint64_t role)
{
    return mix(position * 0x9e3779b97f4a7c15 + (role << 32) + id);
}

/* The items of all of a column's files. */
static tn_buffer read_column(const tn_buffer *manifest, uint64_t sequence, uint64_t kind,
                             uint64_t item_size, uint64_t items)
{
    tn_buffer column = {0};
    uint64_t full = corpus_integer(manifest, 24, 8);
    for (size_t number = 0; number * full < items; number++) {
        char path[64];
        snprintf(path, sizeof path, "d/%s%s-%05zu.bin", sequence ? "val-" : "", COLUMNS[kind],
                 number);
        TN_SCOPED(tn_buffer) file = file_contents(path);
        uint64_t count = items - number * full < full ? items - number * full : full;
        const uint64_t header[8] = {MAGIC,
                                    1 | item_size << 32,
                                    sequence | kind << 32,
                                    number,
                                    count,
                                    corpus_integer(manifest, 32, 8)};
        assert_memory_equal(file.data, header, 64);
        size_t size = item_size * count;
        size_t next_sum = 64 + size;
        for (size_t at = 0; at < size; at += 4096, next_sum += 4)
            assert_int_equal(corpus_integer(&file, next_sum, 4),
                             sum_of(file.data + 64 + at, size - at < 4096 ? size - at : 4096));
        assert_int_equal(file.size, next_sum);
        assert_ok(tn_buffer_append(&column, file.data + 64, size));
    }
    return column;
}

static corpus read_as_documented(const tn_buffer *manifest, tn_split split)
{
    corpus result = {corpus_integer(manifest, 12, 4)};
    uint64_t width = corpus_integer(manifest, 16, 4);
    uint64_t separator = corpus_integer(manifest, 20, 4);
    uint64_t sequence = corpus_integer(manifest, 72 + 48 * split, 8);
    uint64_t first = corpus_integer(manifest, 80 + 48 * split, 8);
    uint64_t last = first + corpus_integer(manifest, 88 + 48 * split, 8);
    uint64_t first_document = corpus_integer(manifest, 96 + 48 * split, 8);
    uint64_t last_document = first_document + corpus_integer(manifest, 104 + 48 * split, 8);
    uint64_t tokens = corpus_integer(manifest, 40 + 16 * sequence, 8);
    uint64_t documents = corpus_integer(manifest, 48 + 16 * sequence, 8);
    TN_SCOPED(tn_buffer) ids = read_column(manifest, sequence, 0, width, tokens);
    TN_SCOPED(tn_buffer) roles = read_column(manifest, sequence, 1, 1, result.content ? tokens : 0);
    TN_SCOPED(tn_buffer) starts = read_column(manifest, sequence, 2, 8, documents);

    uint64_t digest = 0;
    for (uint64_t i = first; i < last; i++)
        digest += term(i - first, corpus_integer(&ids, i * width, width),
                       result.content ? corpus_integer(&roles, i, 1) : 0);
    for (uint64_t d = first_document; d < last_document; d++) {
        uint64_t start = corpus_integer(&starts, 8 * d, 8);
        uint64_t end = d + 1 < documents ? corpus_integer(&starts, 8 * d + 8, 8) : tokens;
        if (d + 1 < documents && separator != 0xffffffff)
            assert_int_equal(corpus_integer(&ids, --end * width, width), separator);
        start = start > first ? start : first;
        for (uint64_t i = start; i < end && i < last; i++)
            corpus_add(&result, corpus_integer(&ids, i * width, width),
                       result.content ? corpus_integer(&roles, i, 1) : 0);
        corpus_end_document(&result);
        digest += term(start - first, 0, 2);
    }
    assert_int_equal(digest, corpus_integer(manifest, 112 + 48 * split, 8));
    return result;
}

static void check_layout(const corpus *documents, const tn_vocab *vocab, tn_shard_options options)
{
    assert_ok(corpus_write_shards(documents, vocab, "d", options));
    TN_SCOPED(tn_buffer) manifest = file_contents("d/manifest");
    tn_span tokenizer = {manifest.data + 176, corpus_integer(&manifest, 168, 8)};
    assert_int_equal(corpus_integer(&manifest, 0, 8), MAGIC);
    assert_int_equal(corpus_integer(&manifest, 8, 4), 1);
    assert_int_equal(corpus_integer(&manifest, 20, 4), documents->content ? 0xffffffff : 256);
    assert_int_equal(manifest.size, 180 + tokenizer.size);
    assert_true(tn_span_equal(tokenizer, tn_vocab_blob(vocab)));
    assert_int_equal(corpus_integer(&manifest, manifest.size - 4, 4),
                     sum_of(manifest.data, manifest.size - 4));
    size_t tokens = 0;
    for (tn_split split = TN_SPLIT_TRAIN; split <= TN_SPLIT_VAL; split++) {
        TN_SCOPED(corpus) documented = read_as_documented(&manifest, split);
        TN_SCOPED(corpus) read = corpus_of_shards("d", &split);
        corpus_assert_equal(&documented, &read);
        assert_true(documented.tokens > 0);
        tokens += documented.tokens;
    }
    assert_int_equal(tokens, documents->tokens);
}

TEST(a_reader_made_from_the_page_agrees_with_the_library)
{
    const size_t vocab_sizes[] = {259, 70001};
    for (size_t i = 0; i < TN_COUNT(vocab_sizes); i++) {
        TN_OWNED(tn_vocab) *vocab = corpus_vocab(vocab_sizes[i]);
        for (tn_content content = TN_CONTENT_TEXT; content <= TN_CONTENT_PAIRS; content++) {
            TN_SCOPED(corpus) documents = corpus_random(i, content, 600, 40, vocab_sizes[i]);
            check_layout(&documents, vocab, (tn_shard_options){0.1, content == i, 5000});
        }
    }
}

TEST(the_split_by_hash_is_the_documented_one)
{
    TN_OWNED(tn_vocab) *vocab = corpus_vocab(300);
    TN_SCOPED(corpus) documents = corpus_random(4, TN_CONTENT_PAIRS, 500, 12, 300);
    TN_SCOPED(corpus) train = {TN_CONTENT_PAIRS};
    TN_SCOPED(corpus) val = {TN_CONTENT_PAIRS};
    for (size_t d = 0; d < documents.documents; d++) {
        uint64_t hash = 14695981039346656037U;
        for (size_t i = corpus_start(&documents, d); i < documents.ends[d]; i++) {
            tn_span piece = tn_vocab_piece(vocab, documents.ids[i]);
            for (size_t at = 0; at < piece.size; at++)
                hash = (hash ^ (unsigned char)piece.data[at]) * 1099511628211;
        }
        corpus *side = mix(hash) >> 11 < (uint64_t)1 << 51 ? &val : &train;
        for (size_t i = corpus_start(&documents, d); i < documents.ends[d]; i++)
            corpus_add(side, documents.ids[i], documents.roles[i]);
        corpus_end_document(side);
    }
    assert_ok(corpus_write_shards(&documents, vocab, "d", (tn_shard_options){0.25, true, 5000}));
    TN_SCOPED(corpus) read_train = corpus_of_shards("d", &(tn_split){TN_SPLIT_TRAIN});
    TN_SCOPED(corpus) read_val = corpus_of_shards("d", &(tn_split){TN_SPLIT_VAL});
    corpus_assert_equal(&read_train, &train);
    corpus_assert_equal(&read_val, &val);
}

static void write_at(int fd, uint64_t offset, const void *bytes, size_t size)
{
    assert_int_equal(pwrite(fd, bytes, size, (off_t)offset), size);
}

/* A file that is a hole but for its last item, and has a sum for only the last block. */
static void write_column_file(uint64_t kind, uint64_t item_size, uint64_t number, uint64_t items,
                              uint64_t last_item)
{
    char path[64];
    snprintf(path, sizeof path, "d/%s-%05zu.bin", COLUMNS[kind], (size_t)number);
    TN_CLOSED int fd = open(path, O_WRONLY | O_CREAT, 0666);
    write_at(fd, 0, (uint64_t[8]){MAGIC, 1 | item_size << 32, kind << 32, number, items, 77}, 64);
    uint64_t size = items * item_size;
    uint64_t earlier_blocks = (size - 1) / 4096;
    size_t block_size = size - earlier_blocks * 4096;
    char block[4096] = {0};
    memcpy(block + block_size - item_size, &last_item, item_size);
    write_at(fd, 64 + size - block_size, block, block_size);
    write_at(fd, 64 + size + 4 * earlier_blocks, &(uint32_t){sum_of(block, block_size)}, 4);
}

/* For text in two documents, with 4-byte ids, whose last `val` tokens are the validation split. */
static void write_manifest(const tn_vocab *vocab, uint64_t full, uint64_t tokens, uint64_t val)
{
    tn_span tokenizer = tn_vocab_blob(vocab);
    const uint64_t start[] = {MAGIC, 1, 4 | (uint64_t)256 << 32, full, 77, tokens, 2, 0, 0};
    const uint64_t splits[2][6] = {{0, 0, tokens - val, 0, 1}, {0, tokens - val, val, 1, 1}};
    TN_SCOPED(tn_buffer) file = {0};
    assert_ok(tn_buffer_append(&file, start, sizeof start));
    assert_ok(tn_buffer_append(&file, splits, sizeof splits));
    assert_ok(tn_buffer_append(&file, &tokenizer.size, 8));
    assert_ok(tn_buffer_append(&file, tokenizer.data, tokenizer.size));
    assert_ok(tn_buffer_append(&file, &(uint32_t){sum_of(file.data, file.size)}, 4));
    mkdir("d", 0777);
    corpus_save_file("d/manifest", file.data, file.size);
}

TEST(files_past_4_gib_and_positions_past_32_bits_are_exact)
{
    const uint64_t full = 3000000000; /* 12 GB per file, nearly all of it a hole */
    TN_OWNED(tn_vocab) *vocab = corpus_vocab(70001);
    write_manifest(vocab, full, 2 * full + 3, 5);
    write_column_file(0, 4, 0, full, 69998);
    write_column_file(0, 4, 1, full, 69999);
    write_column_file(0, 4, 2, 3, 70000);
    write_column_file(2, 8, 0, 2, 2 * full - 2);

    TN_OWNED(tn_shards) *shards = NULL;
    assert_ok(tn_shards_open("d", &shards));
    assert_int_equal(tn_shards_tokens(shards, TN_SPLIT_TRAIN), 5999999998);
    uint32_t ids[5];
    assert_ok(tn_shards_read(shards, TN_SPLIT_TRAIN, full - 1, 1, ids, NULL));
    assert_int_equal(ids[0], 69998);
    assert_ok(tn_shards_read(shards, TN_SPLIT_VAL, 0, 5, ids, NULL));
    assert_memory_equal(ids, ((uint32_t[]){0, 69999, 0, 0, 70000}), sizeof ids);
    uint64_t first;
    uint64_t count;
    assert_ok(tn_shards_document(shards, TN_SPLIT_TRAIN, 0, &first, &count));
    assert_int_equal(count, 5999999997);
    /* The other blocks have no sums, so opening cannot have read them. */
    assert_fails(tn_shards_read(shards, TN_SPLIT_TRAIN, full + (1 << 30), 1, ids, NULL),
                 TN_ERROR_DATA,
                 "tokens-00001.bin: is damaged: wrong checksum for the block at byte 4294967360");
}

TEST(wrong_contents_are_refused_despite_right_sums)
{
    TN_OWNED(tn_vocab) *vocab = corpus_vocab(259);
    write_manifest(vocab, 100, 10, 5);
    write_column_file(0, 4, 0, 10, 259);
    write_column_file(2, 8, 0, 2, 12);
    TN_OWNED(tn_shards) *shards = NULL;
    assert_ok(tn_shards_open("d", &shards));
    uint32_t ids[5];
    uint64_t first;
    uint64_t count;
    assert_fails(tn_shards_read(shards, TN_SPLIT_VAL, 0, 5, ids, NULL), TN_ERROR_DATA,
                 "tokens-00000.bin: id 259 is outside");
    assert_fails(tn_shards_document(shards, TN_SPLIT_TRAIN, 0, &first, &count), TN_ERROR_DATA,
                 "documents-00000.bin: document 0 is out of place");

    TN_OWNED(tn_shards) *undigested = NULL;
    write_column_file(2, 8, 0, 2, 5);
    assert_ok(tn_shards_open("d", &undigested));
    assert_fails(tn_shards_verify(undigested, NULL), TN_ERROR_DATA, "not what the manifest");

    TN_OWNED(tn_shards) *impossible = NULL;
    write_manifest(vocab, 0, 10, 5);
    assert_fails(tn_shards_open("d", &impossible), TN_ERROR_DATA, "do not agree");
    write_manifest(vocab, 100, 10, 11);
    assert_fails(tn_shards_open("d", &impossible), TN_ERROR_DATA, "do not agree");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_IN_FOLDER(a_reader_made_from_the_page_agrees_with_the_library),
        TEST_IN_FOLDER(the_split_by_hash_is_the_documented_one),
        TEST_IN_FOLDER(files_past_4_gib_and_positions_past_32_bits_are_exact),
        TEST_IN_FOLDER(wrong_contents_are_refused_despite_right_sums),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
