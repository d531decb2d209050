/* Reading a shard directory. shard_layout.h has the layout and its rules. */
#include "data/shards.h"

#include "base/file.h"
#include "base/lfs.h"
#include "base/memory.h"
#include "data/shard_sequence.h"
#include "data/shard_writer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

const char *const tn_split_names[] = {"train", "val", NULL};

struct tn_shards {
    char *path;
    int folder; /* files are opened through this, so its replacement is never mixed in */
    shard_manifest manifest;
    tn_vocab *vocab;
    uint32_t tokenizer_sum;
    sequence_reader sequences[2];
};

static bool range_fits(const shard_manifest *manifest, const shard_range *range)
{
    if (range->sequence >= TN_COUNT(manifest->sequences))
        return false;
    const shard_counts *counts = &manifest->sequences[range->sequence];
    uint64_t file_limit = manifest->file_items * SHARD_FILE_LIMIT;
    return counts->tokens <= file_limit && counts->documents <= file_limit &&
           tn_size_sum(range->first_token, range->tokens) <= counts->tokens &&
           tn_size_sum(range->first_document, range->documents) <= counts->documents;
}

static bool manifest_is_possible(const shard_manifest *manifest, const tn_vocab *vocab)
{
    const shard_range *train = &manifest->splits[TN_SPLIT_TRAIN];
    const shard_range *val = &manifest->splits[TN_SPLIT_VAL];
    const shard_counts *counts = manifest->sequences;
    bool is_text = manifest->content == TN_CONTENT_TEXT;
    uint64_t together = tn_example_documents(manifest->content);
    return manifest->content <= TN_CONTENT_PREFERENCES &&
           manifest->version >= tn_content_version(manifest->content) &&
           train->documents % together == 0 && val->documents % together == 0 &&
           (manifest->id_width == 2 || manifest->id_width == 4) &&
           (manifest->separator == TN_NO_TOKEN ||
            (is_text && manifest->separator < tn_vocab_size(vocab))) &&
           manifest->file_items >= 1 && manifest->file_items <= TN_SHARD_FILE_TOKEN_LIMIT &&
           train->sequence == 0 && range_fits(manifest, train) && range_fits(manifest, val) &&
           (val->sequence == 1 || (counts[1].tokens == 0 && counts[1].documents == 0)) &&
           train->tokens + val->tokens == counts[0].tokens + counts[1].tokens;
}

/* Reads the manifest's file, whose name the caller puts before any message. */
static tn_status parse_manifest(tn_shards *shards, int fd, uint64_t file_size)
{
    shard_manifest *manifest = &shards->manifest;
    size_t got;
    TN_TRY(tn_read_fully(fd, "cannot read", manifest, sizeof *manifest, &got));
    if (is_lfs_pointer((tn_span){(char *)manifest, got}))
        return tn_fail(TN_ERROR_DATA, "is " LFS_POINTER_ADVICE);
    if (memcmp(manifest->magic, SHARD_MAGIC, tn_min(got, SHARD_MAGIC_SIZE)) != 0)
        return tn_fail(TN_ERROR_DATA, "is damaged, or not the manifest of a shard directory");
    if (got >= offsetof(shard_manifest, content) &&
        (manifest->version < 1 || manifest->version > SHARD_VERSION))
        return tn_fail(TN_ERROR_UNSUPPORTED,
                       "has version %" PRIu32 ", and this lmpipe reads only 1 to %d",
                       manifest->version, SHARD_VERSION);
    size_t rest_size = manifest->tokenizer_size + sizeof(uint32_t);
    if (manifest->tokenizer_size > TN_VOCAB_BLOB_LIMIT || file_size != sizeof *manifest + rest_size)
        return tn_fail(TN_ERROR_DATA, "is cut short, or damaged");

    TN_FREED char *rest = NULL;
    TN_TRY(TN_ALLOC(rest, rest_size));
    TN_TRY(tn_read_fully(fd, "cannot read", rest, rest_size, &got));
    tn_span tokenizer = {rest, manifest->tokenizer_size};
    uint32_t sum = tn_crc32(tn_crc32(0, manifest, sizeof *manifest), rest, tokenizer.size);
    if (sum != tn_load_u32(rest + tokenizer.size))
        return tn_fail(TN_ERROR_DATA, "is damaged: wrong checksum");
    shards->tokenizer_sum = tn_crc32(0, rest, tokenizer.size);
    TN_TRY(tn_vocab_parse(tokenizer, &shards->vocab));
    if (!manifest_is_possible(manifest, shards->vocab))
        return tn_fail(TN_ERROR_DATA, "is damaged: its numbers do not agree");
    return TN_OK;
}

static tn_status read_manifest(tn_shards *shards)
{
    TN_CLOSED int fd = openat(shards->folder, SHARD_MANIFEST, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat about;
    if (fd < 0 && errno == ENOENT)
        return tn_fail(TN_ERROR_DATA,
                       "%s: not a shard directory, for it has no " SHARD_MANIFEST
                       "; tok | shard makes one",
                       shards->path);
    if (fd < 0 || fstat(fd, &about) != 0)
        return tn_fail_errno("%s/" SHARD_MANIFEST, shards->path);
    TN_TRY_AT(parse_manifest(shards, fd, about.st_size), "%s/" SHARD_MANIFEST, shards->path);
    return TN_OK;
}

tn_status tn_shards_open(const char *path, tn_shards **result)
{
    TN_OWNED(tn_shards) *shards = NULL;
    TN_TRY(TN_ALLOC(shards, 1));
    shards->folder = -1;
    TN_TRY(tn_format(&shards->path, "%s", path));
    for (size_t end = strlen(path); end > 1 && path[end - 1] == '/'; end--)
        shards->path[end - 1] = '\0';
    shards->folder = open(shards->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (shards->folder < 0 && errno == ENOTDIR)
        return tn_fail(TN_ERROR_DATA, "%s: is a file, not a shard directory; tok | shard makes one",
                       path);
    if (shards->folder < 0)
        return tn_fail_errno("%s", path);
    TN_TRY(read_manifest(shards));
    for (uint32_t i = 0; i < TN_COUNT(shards->sequences); i++) {
        column_ref ref = {shards->folder, shards->path, &shards->manifest, i};
        TN_TRY(sequence_reader_open(&shards->sequences[i], ref, tn_vocab_size(shards->vocab)));
    }
    *result = TN_TAKE(shards);
    return TN_OK;
}

void tn_shards_free(tn_shards *shards)
{
    if (!shards)
        return;
    for (size_t i = 0; i < TN_COUNT(shards->sequences); i++)
        sequence_reader_release(&shards->sequences[i]);
    tn_close_descriptor(&shards->folder);
    tn_vocab_free(shards->vocab);
    free(shards->path);
    free(shards);
}

const char *tn_shards_path(const tn_shards *shards)
{
    return shards->path;
}

const tn_vocab *tn_shards_vocab(const tn_shards *shards)
{
    return shards->vocab;
}

tn_content tn_shards_content(const tn_shards *shards)
{
    return shards->manifest.content;
}

uint64_t tn_shards_tokens(const tn_shards *shards, tn_split split)
{
    return shards->manifest.splits[split].tokens;
}

uint64_t tn_shards_documents(const tn_shards *shards, tn_split split)
{
    return shards->manifest.splits[split].documents;
}

bool tn_shards_split_by_hash(const tn_shards *shards)
{
    return shards->manifest.splits[TN_SPLIT_VAL].sequence == 1;
}

uint64_t tn_shards_token_files(const tn_shards *shards)
{
    uint64_t files = 0;
    for (size_t i = 0; i < TN_COUNT(shards->sequences); i++)
        files += column_files(column_ref_of(shards->sequences[i].columns[COLUMN_TOKENS]));
    return files;
}

uint64_t tn_shards_fingerprint(const tn_shards *shards, tn_split split)
{
    uint64_t meaning = (uint64_t)shards->manifest.content << 32 | shards->tokenizer_sum;
    return tn_split_mix(shards->manifest.splits[split].digest + tn_split_mix(meaning));
}

tn_status tn_shards_read(tn_shards *shards, tn_split split, uint64_t first, size_t count,
                         uint32_t *ids, uint8_t *roles)
{
    const shard_range *range = &shards->manifest.splits[split];
    if (tn_size_sum(first, count) > range->tokens)
        return tn_fail(TN_ERROR_ARGUMENT,
                       "%s: %zu tokens from %" PRIu64 " on were asked of a part that has %" PRIu64,
                       shards->path, count, first, range->tokens);
    return sequence_read(&shards->sequences[range->sequence], range->first_token + first, count,
                         ids, roles);
}

tn_status tn_shards_document(tn_shards *shards, tn_split split, uint64_t index, uint64_t *first,
                             uint64_t *count)
{
    const shard_range *range = &shards->manifest.splits[split];
    if (index >= range->documents)
        return tn_fail(TN_ERROR_ARGUMENT,
                       "%s: document %" PRIu64 " was asked of a part that has %" PRIu64,
                       shards->path, index, range->documents);
    return sequence_document_in(&shards->sequences[range->sequence], range, index, first, count);
}

/* Progress through several ranges: positions in one are added to the tokens of those before. */
typedef struct tally {
    const tn_shard_progress *progress;
    uint64_t before;
} tally;

static tn_status report_tally(void *context, uint64_t position)
{
    const tally *so_far = context;
    return tn_shard_report(so_far->progress, so_far->before + position);
}

static tn_status write_to_stream(void *stream, const tn_run *run)
{
    return tn_stream_write(stream, run);
}

tn_run_sink tn_stream_sink(tn_stream_writer *stream)
{
    return (tn_run_sink){write_to_stream, stream};
}

static tn_status copy_chunk(sequence_reader *sequence, uint64_t first, size_t count,
                            tn_run_sink sink)
{
    uint32_t ids[SEQUENCE_CHUNK];
    uint8_t roles[SEQUENCE_CHUNK];
    TN_TRY(sequence_read(sequence, first, count, ids, roles));
    for (size_t start = 0, end = 0; start < count; start = end) {
        const uint8_t *change = memchr(roles + start, !roles[start], count - start);
        end = change ? (size_t)(change - roles) : count;
        TN_TRY(sink.add(sink.state, &(tn_run){ids + start, end - start, roles[start]}));
    }
    return TN_OK;
}

static tn_status copy_range(tn_shards *shards, const shard_range *range, tn_run_sink sink,
                            tally *so_far)
{
    sequence_reader *sequence = &shards->sequences[range->sequence];
    for (uint64_t index = 0; index < range->documents; index++) {
        uint64_t first;
        uint64_t count;
        TN_TRY(sequence_document_in(sequence, range, index, &first, &count));
        for (uint64_t at = first; at < first + count; at += SEQUENCE_CHUNK) {
            size_t size = tn_min(SEQUENCE_CHUNK, first + count - at);
            TN_TRY(copy_chunk(sequence, range->first_token + at, size, sink));
            TN_TRY(report_tally(so_far, at + size));
        }
        TN_TRY(sink.add(sink.state, &(tn_run){.ends_document = true}));
    }
    so_far->before += range->tokens;
    return TN_OK;
}

tn_status tn_shards_copy(tn_shards *shards, const tn_split *split, tn_run_sink sink,
                         const tn_shard_progress *progress)
{
    tally so_far = {progress};
    if (split)
        return copy_range(shards, &shards->manifest.splits[*split], sink, &so_far);
    for (size_t i = 0; i < TN_COUNT(shards->sequences); i++) {
        shard_counts counts = shards->manifest.sequences[i];
        shard_range whole = {.sequence = i, .tokens = counts.tokens, .documents = counts.documents};
        TN_TRY(copy_range(shards, &whole, sink, &so_far));
    }
    return TN_OK;
}

tn_status tn_shards_verify(tn_shards *shards, const tn_shard_progress *progress)
{
    tally so_far = {progress};
    tn_shard_progress in_range = {report_tally, &so_far};
    for (size_t split = 0; split < TN_COUNT(shards->manifest.splits); split++) {
        const shard_range *range = &shards->manifest.splits[split];
        uint64_t digest;
        TN_TRY(sequence_digest(&shards->sequences[range->sequence], range, 0, &in_range, &digest));
        if (digest != range->digest)
            return tn_fail(TN_ERROR_DATA, "%s: the %s part is not what the manifest describes",
                           shards->path, split == TN_SPLIT_VAL ? "validation" : "training");
        so_far.before += range->tokens;
    }
    return TN_OK;
}
