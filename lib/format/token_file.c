/* The token files of llm.c and nanoGPT.
 *
 *     nanoGPT   id:u16[]
 *     llm.c     20240520:i32 1:i32 count:i32 0:i32[253] id:u16[count]
 *           or  20240801:i32 7:i32 count:i32 0:i32[253] id:u32[count]
 *
 * Neither has a tokenizer, a checksum or an index. Their scripts put the end-of-text id before each
 * document or after it; here it stands between documents, so one at either end of the data makes an
 * empty document. That way the tokens come back exactly as they were. */
#include "format/token_file.h"

#include "base/file.h"
#include "base/memory.h"
#include "format/ids.h"
#include "format/lfs.h"

#include <ctype.h>
#include <dirent.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <unistd.h>

enum {
    CHUNK = 16384, /* tokens handled at a time */
    LLMC_NARROW_MAGIC = 20240520,
    LLMC_NARROW_VERSION = 1,
    LLMC_WIDE_MAGIC = 20240801,
    LLMC_WIDE_VERSION = 7,
};

typedef struct llmc_header {
    int32_t magic, version, count;
    int32_t unused[253];
} llmc_header;

/* The width of the ids, or 0 if these bytes do not start as a token file of llm.c's does. */
static size_t llmc_width(tn_span start)
{
    if (start.size < offsetof(llmc_header, count))
        return 0;
    uint32_t magic = tn_load_u32(start.data);
    uint32_t version = tn_load_u32(start.data + offsetof(llmc_header, version));
    if (magic == LLMC_NARROW_MAGIC && version == LLMC_NARROW_VERSION)
        return 2;
    return magic == LLMC_WIDE_MAGIC && version == LLMC_WIDE_VERSION ? 4 : 0;
}

/* Pairs of letters are valid ids in a large vocabulary, so text would pass for nanoGPT's tokens.
 * Real tokens soon have a byte that is a control character, for the commonest ids are small. */
static bool looks_like_text(tn_span start)
{
    size_t size = tn_min(start.size, sizeof(llmc_header));
    for (size_t i = 0; i < size; i++) {
        unsigned char byte = (unsigned char)start.data[i];
        if (byte < ' ' && !isspace(byte))
            return false;
    }
    return size >= 256;
}

/* What the file is instead of the format that was asked for, or NULL. */
static const char *mistaken_identity(tn_span start, bool is_stream, tn_token_format format)
{
    if (start.size == 0)
        return "is empty";
    if (is_stream)
        return "is a token stream; give it to shard on stdin, without --from";
    if (is_lfs_pointer(start))
        return "is " LFS_POINTER_ADVICE;
    if (llmc_width(start))
        return format == TN_TOKENS_LLMC ? NULL : "has llm.c's header; use --from llmc";
    if (looks_like_text(start))
        return "is text, not tokens; run it through tok";
    if (format == TN_TOKENS_LLMC)
        return "lacks the header of llm.c's token files; for bare ids, use --from nanogpt";
    return NULL;
}

/* Consumes the header, if the format has one. Where it has none, *count is UINT64_MAX. */
static tn_status read_header(tn_input *input, tn_token_format format, size_t *width,
                             uint64_t *count)
{
    bool is_stream;
    tn_span start;
    TN_TRY(tn_stream_detect(input, &is_stream));
    TN_TRY(tn_input_peek(input, sizeof(llmc_header), &start));
    const char *mistake = mistaken_identity(start, is_stream, format);
    if (mistake)
        return tn_fail(TN_ERROR_DATA, "%s: %s", tn_input_name(input), mistake);
    *width = llmc_width(start) == 4 ? 4 : 2;
    *count = UINT64_MAX;
    if (format == TN_TOKENS_NANOGPT)
        return TN_OK;
    if (start.size < sizeof(llmc_header))
        return tn_fail(TN_ERROR_DATA, "%s: is cut short in its header", tn_input_name(input));
    *count = tn_load_u32(start.data + offsetof(llmc_header, count));
    tn_input_skip(input, sizeof(llmc_header));
    return TN_OK;
}

/* Each end-of-text id ends a document and begins the next, if only with an empty run. */
static tn_status add_documents(shard_writer *writer, const uint32_t *ids, size_t count,
                               uint32_t end_of_text)
{
    size_t start = 0;
    for (size_t i = 0; i < count; i++) {
        if (ids[i] != end_of_text)
            continue;
        TN_TRY(shard_writer_add(writer, &(tn_run){ids + start, i - start, .ends_document = true}));
        start = i + 1;
    }
    return shard_writer_add(writer, &(tn_run){ids + start, count - start});
}

/* Bare ids may start with any bytes, gzip's among them, so there the name has to tell. */
static tn_input_mode mode_for(tn_token_format format, const char *path)
{
    bool may_be_gzip = format == TN_TOKENS_LLMC || fnmatch("*.gz", path, 0) == 0;
    return may_be_gzip ? TN_INPUT_TEXT : TN_INPUT_RAW;
}

static tn_status import_file(const tn_token_files *files, const char *path, shard_writer *writer)
{
    TN_OWNED(tn_input) *input = NULL;
    size_t width;
    uint64_t promised;
    TN_TRY(tn_input_open(path, mode_for(files->format, path), &input));
    TN_TRY(read_header(input, files->format, &width, &promised));
    const char *name = tn_input_name(input);

    uint64_t found = 0;
    tn_span bytes;
    for (;;) {
        TN_TRY(tn_input_peek(input, width, &bytes));
        size_t count = tn_min(bytes.size / width, CHUNK);
        if (count == 0)
            break;
        uint32_t ids[CHUNK];
        ids_unpack(ids, bytes.data, width, count);
        tn_input_skip(input, count * width);
        found += count;
        if (ids_check(ids, count, tn_vocab_size(files->vocab)) != TN_OK)
            return tn_fail(TN_ERROR_DATA, "%s: %s; is -v the tokenizer that it was made with?",
                           name, tn_error_message());
        TN_TRY(add_documents(writer, ids, count, tn_vocab_special(files->vocab, TN_END_OF_TEXT)));
    }
    if (promised != UINT64_MAX && found != promised)
        return tn_fail(TN_ERROR_DATA,
                       "%s: is %s: it has %" PRIu64 " tokens, and its header says %" PRIu64, name,
                       found < promised ? "cut short" : "too long", found, promised);
    if (bytes.size > 0)
        return tn_fail(TN_ERROR_DATA, "%s: is cut short in the middle of an id", name);
    return TN_OK;
}

tn_status tn_token_files_import(const tn_token_files *files, const char *path,
                                const tn_shard_options *options)
{
    if (files->count == 0 || files->val_count > files->count ||
        (files->val_count > 0 && options->by_hash))
        return tn_fail(TN_ERROR_ARGUMENT, "these token files cannot be split as asked");
    for (size_t i = 0; i < files->count; i++)
        if (strcmp(files->paths[i], "-") != 0 && access(files->paths[i], R_OK) != 0)
            return tn_fail_errno("%s", files->paths[i]);
    TN_OWNED(shard_writer) *writer = NULL;
    TN_TRY(shard_writer_create(path, files->vocab, TN_CONTENT_TEXT, options, &writer));
    for (size_t i = 0; i < files->count; i++) {
        if (i == files->count - files->val_count)
            shard_writer_start_validation(writer);
        TN_TRY(import_file(files, files->paths[i], writer));
    }
    TN_TRY(shard_writer_add(writer, &(tn_run){.ends_document = true}));
    return shard_writer_commit(writer, files->paths[0]);
}

typedef struct exporter {
    tn_shards *shards;
    tn_token_format format;
    size_t width;
    const tn_shard_progress *progress;
    uint64_t done;
    tn_output *output; /* where the bytes go; if NULL, to `fd` */
    int fd;
    const char *name;
} exporter;

static tn_status exporter_start(exporter *to, tn_shards *shards, tn_token_format format,
                                const tn_shard_progress *progress)
{
    *to = (exporter){shards, format, ids_width(tn_shards_vocab(shards)), progress};
    if (tn_shards_content(shards) != TN_CONTENT_TEXT)
        return tn_fail(TN_ERROR_UNSUPPORTED,
                       "%s: holds %s, and these token files cannot say which tokens are targets",
                       tn_shards_path(shards), tn_content_name(tn_shards_content(shards)));
    if (format == TN_TOKENS_NANOGPT && to->width != 2)
        return tn_fail(TN_ERROR_UNSUPPORTED,
                       "%s: its vocabulary of %zu tokens does not fit nanoGPT's 16-bit ids",
                       tn_shards_path(shards), tn_vocab_size(tn_shards_vocab(shards)));
    return TN_OK;
}

static tn_status put(const exporter *to, const void *data, size_t size)
{
    return to->output ? tn_output_write(to->output, data, size)
                      : tn_write_fully(to->fd, to->name, data, size);
}

static tn_status put_header(const exporter *to, uint64_t count)
{
    if (to->format != TN_TOKENS_LLMC)
        return TN_OK;
    if (count > INT32_MAX)
        return tn_fail(TN_ERROR_UNSUPPORTED,
                       "%s: %" PRIu64
                       " tokens are too many for one file of llm.c's; -o writes several",
                       tn_shards_path(to->shards), count);
    llmc_header narrow = {LLMC_NARROW_MAGIC, LLMC_NARROW_VERSION, (int32_t)count};
    llmc_header wide = {LLMC_WIDE_MAGIC, LLMC_WIDE_VERSION, (int32_t)count};
    return put(to, to->width == 2 ? &narrow : &wide, sizeof narrow);
}

static tn_status put_ids(const exporter *to, const uint32_t *ids, size_t count)
{
    char packed[CHUNK * sizeof *ids];
    ids_pack(packed, to->width, ids, count);
    return put(to, packed, count * to->width);
}

static tn_status put_tokens(exporter *to, tn_part part, uint64_t first, uint64_t end)
{
    for (; first < end; first += CHUNK) {
        uint32_t ids[CHUNK];
        size_t count = tn_min(CHUNK, end - first);
        TN_TRY(tn_shards_read(to->shards, part, first, count, ids, NULL));
        TN_TRY(put_ids(to, ids, count));
        to->done += count;
        TN_TRY(tn_shard_report(to->progress, to->done));
    }
    return TN_OK;
}

tn_status tn_token_file_write(tn_shards *shards, const tn_part *part, tn_token_format format,
                              int fd, const char *name, const tn_shard_progress *progress)
{
    exporter to;
    TN_TRY(exporter_start(&to, shards, format, progress));
    to.fd = fd;
    to.name = name;
    uint64_t train = part && *part != TN_PART_TRAIN ? 0 : tn_shards_tokens(shards, TN_PART_TRAIN);
    uint64_t val = part && *part != TN_PART_VAL ? 0 : tn_shards_tokens(shards, TN_PART_VAL);
    /* Parts that were split by hash have no end-of-text id between them yet. */
    uint32_t end_of_text = tn_vocab_special(tn_shards_vocab(shards), TN_END_OF_TEXT);
    size_t between =
        train > 0 && val > 0 && tn_shards_split_by_hash(shards) && end_of_text != TN_NO_TOKEN;
    TN_TRY(put_header(&to, train + between + val));
    TN_TRY(put_tokens(&to, TN_PART_TRAIN, 0, train));
    TN_TRY(put_ids(&to, &end_of_text, between));
    return put_tokens(&to, TN_PART_VAL, 0, val);
}

/* The files written so far, which are removed again unless `keep` is set. */
typedef struct written_files {
    tn_buffer paths; /* each ends with a NUL */
    bool keep;
} written_files;

static void written_files_release(written_files *written)
{
    const tn_buffer *paths = &written->paths;
    for (size_t at = 0; !written->keep && at < paths->size; at += strlen(paths->data + at) + 1)
        unlink(paths->data + at);
    tn_buffer_release(&written->paths);
}

static int is_llmc_name(const struct dirent *entry)
{
    return fnmatch("@(train|val)_*.bin", entry->d_name, FNM_EXTMATCH) == 0;
}

static int is_nanogpt_name(const struct dirent *entry)
{
    return fnmatch("@(train|val).bin", entry->d_name, FNM_EXTMATCH) == 0;
}

/* llm.c takes its files by a pattern, which would match those left from other data too. */
static tn_status refuse_earlier_files(const char *folder, tn_token_format format)
{
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, format == TN_TOKENS_LLMC ? is_llmc_name : is_nanogpt_name,
                        alphasort);
    if (count < 0)
        return tn_fail_errno("%s", folder);
    if (count > 0)
        tn_set_error("%s: already holds %s; remove that, or choose another folder with -o", folder,
                     entries[0]->d_name);
    for (int i = 0; i < count; i++)
        free(entries[i]);
    free((void *)entries);
    return count > 0 ? TN_ERROR_SYSTEM : TN_OK;
}

/* The files are of even size, because llm.c stops at one that is shorter than a batch. */
static tn_status export_part(exporter *to, tn_part part, const char *folder, uint64_t file_tokens,
                             written_files *written)
{
    const char *stem = part == TN_PART_VAL ? "val" : "train";
    uint64_t tokens = tn_shards_tokens(to->shards, part);
    uint64_t files = tn_divide_up(tokens, file_tokens);
    for (uint64_t number = 0, first = 0; number < files; number++) {
        uint64_t count = tokens / files + (number < tokens % files);
        TN_FREED char *path = NULL;
        TN_OWNED(tn_output) *output = NULL;
        if (to->format == TN_TOKENS_LLMC)
            TN_TRY(tn_format(&path, "%s/%s_%06" PRIu64 ".bin", folder, stem, number));
        else
            TN_TRY(tn_format(&path, "%s/%s.bin", folder, stem));
        TN_TRY(tn_output_create(path, &output));
        to->output = output;
        TN_TRY(put_header(to, count));
        TN_TRY(put_tokens(to, part, first, first + count));
        TN_TRY(tn_buffer_append(&written->paths, path, strlen(path) + 1));
        TN_TRY(tn_output_commit(output));
        first += count;
    }
    return TN_OK;
}

tn_status tn_token_files_export(tn_shards *shards, tn_token_format format, const char *folder,
                                uint64_t file_tokens, const tn_shard_progress *progress)
{
    if (file_tokens == 0)
        return tn_fail(TN_ERROR_ARGUMENT, "a token file must have room for a token");
    exporter to;
    TN_TRY(exporter_start(&to, shards, format, progress));
    TN_TRY(tn_make_folders(folder));
    TN_TRY(refuse_earlier_files(folder, format));
    file_tokens = format == TN_TOKENS_LLMC ? tn_min(file_tokens, INT32_MAX) : UINT64_MAX;
    TN_SCOPED(written_files) written = {0};
    TN_TRY(export_part(&to, TN_PART_TRAIN, folder, file_tokens, &written));
    TN_TRY(export_part(&to, TN_PART_VAL, folder, file_tokens, &written));
    written.keep = true;
    return TN_OK;
}
