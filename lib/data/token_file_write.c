/* Writing a shard directory as llm.c's or nanoGPT's token files. */
#include "data/token_file.h"

#include "base/file.h"
#include "base/memory.h"
#include "data/packed_ids.h"
#include "data/token_file_layout.h"

#include <dirent.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <unistd.h>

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
                       " tokens are too many for one file of llm.c's; `output` writes several",
                       tn_shards_path(to->shards), count);
    llmc_token_header narrow = {LLMC_NARROW_MAGIC, LLMC_NARROW_VERSION, (int32_t)count};
    llmc_token_header wide = {LLMC_WIDE_MAGIC, LLMC_WIDE_VERSION, (int32_t)count};
    return put(to, to->width == 2 ? &narrow : &wide, sizeof narrow);
}

static tn_status put_ids(const exporter *to, const uint32_t *ids, size_t count)
{
    char packed[TOKEN_FILE_CHUNK * sizeof *ids];
    ids_pack(packed, to->width, ids, count);
    return put(to, packed, count * to->width);
}

static tn_status put_tokens(exporter *to, tn_split split, uint64_t first, uint64_t end)
{
    for (; first < end; first += TOKEN_FILE_CHUNK) {
        uint32_t ids[TOKEN_FILE_CHUNK];
        size_t count = tn_min(TOKEN_FILE_CHUNK, end - first);
        TN_TRY(tn_shards_read(to->shards, split, first, count, ids, NULL));
        TN_TRY(put_ids(to, ids, count));
        to->done += count;
        TN_TRY(tn_shard_report(to->progress, to->done));
    }
    return TN_OK;
}

tn_status tn_token_file_write(tn_shards *shards, const tn_split *split, tn_token_format format,
                              int fd, const char *name, const tn_shard_progress *progress)
{
    exporter to;
    TN_TRY(exporter_start(&to, shards, format, progress));
    to.fd = fd;
    to.name = name;
    uint64_t train =
        split && *split != TN_SPLIT_TRAIN ? 0 : tn_shards_tokens(shards, TN_SPLIT_TRAIN);
    uint64_t val = split && *split != TN_SPLIT_VAL ? 0 : tn_shards_tokens(shards, TN_SPLIT_VAL);
    /* Splits chosen by hash have no end-of-text id between them yet. */
    uint32_t end_of_text = tn_vocab_special(tn_shards_vocab(shards), TN_END_OF_TEXT);
    size_t between =
        train > 0 && val > 0 && tn_shards_split_by_hash(shards) && end_of_text != TN_NO_TOKEN;
    TN_TRY(put_header(&to, train + between + val));
    TN_TRY(put_tokens(&to, TN_SPLIT_TRAIN, 0, train));
    TN_TRY(put_ids(&to, &end_of_text, between));
    return put_tokens(&to, TN_SPLIT_VAL, 0, val);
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
        tn_set_error("%s: already holds %s; remove that, or choose another folder with `output`",
                     folder, entries[0]->d_name);
    for (int i = 0; i < count; i++)
        free(entries[i]);
    free((void *)entries);
    return count > 0 ? TN_ERROR_SYSTEM : TN_OK;
}

/* The files are of even size, because llm.c stops at one that is shorter than a batch. */
static tn_status export_split(exporter *to, tn_split split, const char *folder,
                              uint64_t file_tokens, written_files *written)
{
    const char *stem = tn_split_names[split];
    uint64_t tokens = tn_shards_tokens(to->shards, split);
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
        TN_TRY(put_tokens(to, split, first, first + count));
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
    TN_TRY(export_split(&to, TN_SPLIT_TRAIN, folder, file_tokens, &written));
    TN_TRY(export_split(&to, TN_SPLIT_VAL, folder, file_tokens, &written));
    written.keep = true;
    return TN_OK;
}
