/* Listing a corpus's files, and reading them in order. */
#include "data/corpus.h"

#include "base/memory.h"

#include <errno.h>
#include <fts.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_output(const tn_corpus *corpus, const struct stat *file)
{
    struct stat output;
    return S_ISREG(file->st_mode) && fstat(corpus->output_fd, &output) == 0 &&
           output.st_dev == file->st_dev && output.st_ino == file->st_ino;
}

static tn_status add_file(tn_corpus *corpus, const char *path, const struct stat *file)
{
    corpus->has_unknown_size |= !S_ISREG(file->st_mode) || tn_is_named_as_compressed(path);
    corpus->total_bytes =
        corpus->has_unknown_size ? 0 : corpus->total_bytes + (uint64_t)file->st_size;
    TN_TRY(TN_RESERVE(corpus->paths, corpus->path_capacity, corpus->path_count + 1));
    return tn_format(&corpus->paths[corpus->path_count++], "%s", path);
}

static int by_name(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

/* Links are followed, except back into a folder that is being read. */
static tn_status walk(tn_corpus *corpus, FTS *tree, const char *folder)
{
    for (FTSENT *entry; (errno = 0, entry = fts_read(tree));) {
        int kind = entry->fts_info;
        if (entry->fts_level > FTS_ROOTLEVEL && entry->fts_name[0] == '.') {
            fts_set(tree, entry, FTS_SKIP);
        } else if (kind == FTS_SLNONE) {
            return tn_fail(TN_ERROR_DATA, "%s: is a broken link; mend or remove it",
                           entry->fts_path);
        } else if (kind == FTS_DNR || kind == FTS_ERR || kind == FTS_NS) {
            errno = entry->fts_errno;
            return tn_fail_errno("%s", entry->fts_path);
        } else if (kind == FTS_F && !is_output(corpus, entry->fts_statp)) {
            TN_TRY(add_file(corpus, entry->fts_path, entry->fts_statp));
        }
    }
    return errno ? tn_fail_errno("%s", folder) : TN_OK;
}

static tn_status add_folder(tn_corpus *corpus, const char *folder)
{
    size_t before = corpus->path_count;
    FTS *tree = fts_open((char *[]){(char *)folder, NULL}, FTS_LOGICAL, by_name);
    if (!tree)
        return tn_fail_errno("%s", folder);
    tn_status status = walk(corpus, tree, folder);
    fts_close(tree);
    if (status == TN_OK && corpus->path_count == before)
        return tn_fail(TN_ERROR_DATA, "%s: the folder has no files to read", folder);
    return status;
}

static tn_status add_path(tn_corpus *corpus, const char *path)
{
    struct stat file;
    bool is_stdin = strcmp(path, "-") == 0;
    if (is_stdin ? fstat(STDIN_FILENO, &file) : stat(path, &file))
        return tn_fail_errno("%s", tn_name_of_path(path));
    if (is_output(corpus, &file))
        return tn_fail(TN_ERROR_DATA, "%s: is also the output", tn_name_of_path(path));
    if (S_ISDIR(file.st_mode) && !is_stdin && corpus->reader.layout != TN_LAYOUT_PAIRS)
        return add_folder(corpus, path);
    return add_file(corpus, path, &file);
}

tn_status tn_corpus_find(tn_corpus *corpus, const char *const *paths, size_t count, int output_fd)
{
    if (corpus->reader.layout == TN_LAYOUT_PAIRS && count != 2)
        return tn_fail(TN_ERROR_ARGUMENT, "`pairs` needs two files, the source and the target");
    corpus->output_fd = output_fd;
    for (size_t i = 0; i < count; i++) {
        if (!paths || !paths[i])
            return tn_fail(TN_ERROR_ARGUMENT, "a path is NULL");
        TN_TRY(add_path(corpus, paths[i]));
    }
    return TN_OK;
}

static tn_status report_progress(const tn_corpus *corpus)
{
    if (!corpus->progress)
        return TN_OK;
    return corpus->progress(corpus->progress_context, corpus->bytes, corpus->total_bytes);
}

static tn_status count_and_pass_on(void *context, const tn_text_chunk *chunk)
{
    tn_corpus *corpus = context;
    corpus->bytes += chunk->text.size;
    if (chunk->text.size > 4096 || ++corpus->chunks % 256 == 0)
        TN_TRY(report_progress(corpus));
    return tn_send_chunk(corpus->sink, *chunk);
}

/* The report comes last, so that the observer can flush what it was given. */
static tn_status flush_and_report(void *context)
{
    tn_corpus *corpus = context;
    if (corpus->sink.flush)
        TN_TRY(corpus->sink.flush(corpus->sink.context));
    return report_progress(corpus);
}

tn_status tn_corpus_read(tn_corpus *corpus, tn_chunk_sink sink)
{
    tn_document_reader *reader = &corpus->reader;
    corpus->sink = sink;
    reader->sink = (tn_chunk_sink){count_and_pass_on, corpus, flush_and_report};
    TN_TRY(report_progress(corpus));
    if (reader->layout == TN_LAYOUT_PAIRS)
        return tn_read_pairs(reader, corpus->paths[0], corpus->paths[1]);
    for (size_t i = 0; i < corpus->path_count; i++)
        TN_TRY(tn_read_documents(reader, corpus->paths[i]));
    return TN_OK;
}

void tn_corpus_release(tn_corpus *corpus)
{
    for (size_t i = 0; i < corpus->path_count; i++)
        free(corpus->paths[i]);
    free(corpus->paths);
    tn_document_reader_release(&corpus->reader);
}
