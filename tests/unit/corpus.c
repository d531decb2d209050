/* Documents in plain arrays, for testing the formats that hold tokens. */
#include "unit/corpus.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/random.h"
#include "tokenizer/vocab_builder.h"
#include "unit/scratch.h"
#include "unit/unit.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

/* cmocka does not declare that a failed assertion never returns. */
static void require(tn_status status)
{
    assert_ok(status);
    if (status != TN_OK)
        abort();
}

void corpus_add(corpus *to, uint32_t id, tn_role role)
{
    require(TN_RESERVE(to->ids, to->id_capacity, to->tokens + 1));
    require(TN_RESERVE(to->roles, to->role_capacity, to->tokens + 1));
    to->ids[to->tokens] = id;
    to->roles[to->tokens++] = role;
}

void corpus_end_document(corpus *to)
{
    require(TN_RESERVE(to->ends, to->end_capacity, to->documents + 1));
    to->ends[to->documents++] = to->tokens;
}

void corpus_release(corpus *documents)
{
    free(documents->ids);
    free(documents->roles);
    free(documents->ends);
}

size_t corpus_start(const corpus *documents, size_t index)
{
    return index == 0 ? 0 : documents->ends[index - 1];
}

void corpus_assert_equal(const corpus *a, const corpus *b)
{
    assert_int_equal(a->content, b->content);
    assert_int_equal(a->tokens, b->tokens);
    assert_int_equal(a->documents, b->documents);
    assert_memory_equal(a->ids, b->ids, a->tokens * sizeof *a->ids);
    assert_memory_equal(a->roles, b->roles, a->tokens);
    assert_memory_equal(a->ends, b->ends, a->documents * sizeof *a->ends);
}

corpus corpus_random(uint64_t seed, tn_content content, size_t documents, size_t longest,
                     size_t vocab_size)
{
    corpus result = {content};
    for (size_t index = 0; index < documents; index++) {
        uint64_t key = tn_random(seed, index);
        size_t length = tn_random(key, 0) % (longest + 1);
        size_t turn = 1 + tn_random(key, 1) % (length + 1) / 2;
        for (size_t i = 0; i < length; i++) {
            bool given = content == TN_CONTENT_CHAT ? i / turn % 2 == 0
                                                    : content == TN_CONTENT_PAIRS && i + 1 < turn;
            corpus_add(&result, tn_random(key, 2 + i) % vocab_size,
                       given ? TN_ROLE_GIVEN : TN_ROLE_TARGET);
        }
        corpus_end_document(&result);
    }
    return result;
}

corpus corpus_of_text(const char *text)
{
    corpus result = {TN_CONTENT_TEXT};
    for (; *text; text++) {
        if (*text == '|')
            corpus_end_document(&result);
        else
            corpus_add(&result, (unsigned char)*text, TN_ROLE_TARGET);
    }
    return result;
}

tn_vocab *corpus_vocab(size_t size)
{
    TN_SCOPED(tn_vocab_builder) builder = {0};
    require(tn_vocab_builder_add_bytes(&builder));
    require(tn_vocab_builder_add_specials(&builder));
    while (builder.token_count < size) {
        char piece[32];
        snprintf(piece, sizeof piece, "word%zu", builder.token_count);
        require(tn_vocab_builder_add_token(&builder, tn_span_of(piece), 0));
    }
    tn_vocab *vocab = NULL;
    require(tn_vocab_builder_finish(&builder, &vocab));
    return vocab;
}

void corpus_write_stream(const corpus *documents, const tn_vocab *vocab, size_t longest_run,
                         const char *path)
{
    TN_CLOSED int fd = open(path, O_WRONLY | O_CREAT | O_APPEND, 0666);
    TN_OWNED(tn_stream_writer) *writer = NULL;
    require(tn_stream_writer_create(fd, path, vocab, documents->content, &writer));
    for (size_t index = 0, at = 0; index < documents->documents; index++) {
        while (at < documents->ends[index]) {
            tn_run run = {documents->ids + at, 0, documents->roles[at]};
            for (; at < documents->ends[index] && run.count < longest_run &&
                   documents->roles[at] == run.role;
                 at++)
                run.count++;
            require(tn_stream_write(writer, &run));
        }
        require(tn_stream_write(writer, &(tn_run){.ends_document = true}));
    }
    require(tn_stream_finish(writer));
}

tn_status corpus_read_stream(const char *path, corpus *documents)
{
    TN_OWNED(tn_input) *input = NULL;
    TN_OWNED(tn_stream_reader) *reader = NULL;
    TN_TRY(tn_input_open(path, TN_INPUT_RAW, &input));
    TN_TRY(tn_stream_reader_create(input, &reader));
    documents->content = tn_stream_content(reader);
    for (bool ended = false; !ended;) {
        tn_run run;
        TN_TRY(tn_stream_read(reader, &run, &ended));
        for (size_t i = 0; i < run.count; i++)
            corpus_add(documents, run.ids[i], run.role);
        if (run.ends_document)
            corpus_end_document(documents);
    }
    return TN_OK;
}

tn_status corpus_write_shards(const corpus *documents, const tn_vocab *vocab, const char *path,
                              tn_shard_options options)
{
    TN_OWNED(tn_input) *input = NULL;
    TN_OWNED(tn_stream_reader) *reader = NULL;
    corpus_write_stream(documents, vocab, SIZE_MAX, "in.stream");
    require(tn_input_open("in.stream", TN_INPUT_RAW, &input));
    unlink("in.stream");
    require(tn_stream_reader_create(input, &reader));
    return tn_shards_write(reader, path, &options);
}

corpus corpus_of_shards(const char *path, const tn_split *split)
{
    TN_OWNED(tn_shards) *shards = NULL;
    TN_OWNED(tn_stream_writer) *writer = NULL;
    TN_CLOSED int fd = open("out.stream", O_WRONLY | O_CREAT | O_EXCL, 0666);
    require(tn_shards_open(path, &shards));
    require(tn_stream_writer_create(fd, "out.stream", tn_shards_vocab(shards),
                                    tn_shards_content(shards), &writer));
    require(tn_shards_copy(shards, split, tn_stream_sink(writer), NULL));
    require(tn_stream_finish(writer));
    corpus result = {0};
    require(corpus_read_stream("out.stream", &result));
    unlink("out.stream");
    return result;
}

void corpus_save_file(const char *path, const void *data, size_t size)
{
    unlink(path);
    TN_CLOSED int fd = open(path, O_WRONLY | O_CREAT, 0666);
    require(tn_write_fully(fd, path, data, size));
}

uint64_t corpus_integer(const tn_buffer *bytes, size_t offset, size_t size)
{
    assert_true(offset + size <= bytes->size);
    uint64_t value = 0;
    while (size-- > 0)
        value = value << 8 | (unsigned char)bytes->data[offset + size];
    return value;
}

int corpus_enter_folder(void **state __attribute__((unused)))
{
    TN_FREED char *path = NULL;
    require(tn_format(&path, "%s", scratch_path("XXXXXX")));
    return mkdtemp(path) ? chdir(path) : -1;
}
