/* Listing the files to read, and reading them. */
#include "tok/corpus.h"

#include "base/memory.h"
#include "common/progress.h"
#include "common/tool.h"

#include <errno.h>
#include <fts.h>
#include <inttypes.h>
#include <math.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_our_output(const struct stat *file)
{
    struct stat output;
    return S_ISREG(file->st_mode) && fstat(STDOUT_FILENO, &output) == 0 &&
           output.st_dev == file->st_dev && output.st_ino == file->st_ino;
}

static tn_status add_file(corpus *text, const char *path, const struct stat *file)
{
    const char *suffix = strrchr(path, '.');
    bool size_is_known = S_ISREG(file->st_mode) && !(suffix && strcmp(suffix, ".gz") == 0);
    text->total_bytes += size_is_known ? (double)file->st_size : NAN;
    TN_TRY(TN_RESERVE(text->paths, text->path_capacity, text->path_count + 1));
    return tn_format(&text->paths[text->path_count++], "%s", path);
}

static int by_name(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

/* Links are followed, except back into a folder that is being read. */
static tn_status walk(corpus *text, FTS *tree, const char *folder)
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
        } else if (kind == FTS_F && !is_our_output(entry->fts_statp)) {
            TN_TRY(add_file(text, entry->fts_path, entry->fts_statp));
        }
    }
    return errno ? tn_fail_errno("%s", folder) : TN_OK;
}

static tn_status add_folder(corpus *text, char *folder)
{
    size_t before = text->path_count;
    FTS *tree = fts_open((char *[]){folder, NULL}, FTS_LOGICAL, by_name);
    if (!tree)
        return tn_fail_errno("%s", folder);
    tn_status status = walk(text, tree, folder);
    fts_close(tree);
    if (status == TN_OK && text->path_count == before)
        return tn_fail(TN_ERROR_DATA, "%s: the folder has no files to read", folder);
    return status;
}

static tn_status add_operand(corpus *text, char *path)
{
    struct stat file;
    bool is_stdin = strcmp(path, "-") == 0;
    if (is_stdin ? fstat(STDIN_FILENO, &file) : stat(path, &file))
        return tn_fail_errno("%s", tn_name_of_path(path));
    if (is_our_output(&file))
        return tn_fail(TN_ERROR_DATA, "%s: is also the output", tn_name_of_path(path));
    if (S_ISDIR(file.st_mode) && !is_stdin && !text->chosen->pairs)
        return add_folder(text, path);
    return add_file(text, path, &file);
}

static tn_layout layout_of(const settings *chosen)
{
    static const tn_layout of_split[] = {TN_LAYOUT_FILE, TN_LAYOUT_LINE, TN_LAYOUT_BLANK};
    if (chosen->chat)
        return TN_LAYOUT_CHAT;
    if (chosen->field)
        return TN_LAYOUT_FIELD;
    return chosen->separator ? TN_LAYOUT_SEPARATOR : of_split[chosen->split];
}

tn_status corpus_open(corpus *text, const settings *chosen, const tn_vocab *vocab)
{
    text->chosen = chosen;
    text->reader = (tn_document_reader){
        .layout = layout_of(chosen),
        .mode = chosen->raw ? TN_INPUT_RAW : TN_INPUT_TEXT,
        .key = chosen->field ? chosen->field : chosen->separator,
    };
    if (chosen->chat)
        TN_TRY(tn_chat_style_of(vocab, TN_CHAT_AUTO, &text->reader.style));
    if (text->reader.style.format == TN_CHAT_TRANSCRIPT)
        note("conversations are written as transcripts (User: ..., Assistant: ...), not as ChatML");
    for (size_t i = 0; i < chosen->operand_count; i++)
        TN_TRY(add_operand(text, chosen->operands[i]));
    return TN_OK;
}

static tn_status count_and_pass_on(void *context, const tn_text_chunk *part)
{
    corpus *text = context;
    text->bytes += (double)part->text.size;
    if (part->text.size > 4096 || ++text->parts % 256 == 0)
        progress_update(text->bytes, "%sB read", abbreviated(text->bytes).text);
    return tn_send_chunk(text->sink, *part);
}

tn_status corpus_read(corpus *text, tn_chunk_sink sink)
{
    tn_document_reader *reader = &text->reader;
    text->sink = sink;
    reader->sink = (tn_chunk_sink){count_and_pass_on, text};
    progress_start("B", 0, isnan(text->total_bytes) ? 0 : text->total_bytes);
    if (text->chosen->pairs)
        TN_TRY(tn_read_pairs(reader, text->paths[0], text->paths[1]));
    else
        for (size_t i = 0; i < text->path_count; i++)
            TN_TRY(tn_read_documents(reader, text->paths[i]));
    if (reader->bare_cr_file)
        warn("%s: was read as one line, since a bare CR does not end one; save it with LF or CRLF",
             reader->bare_cr_file);
    if (reader->layout == TN_LAYOUT_SEPARATOR && reader->separators == 0 && text->bytes > 0)
        warn("no whole line equals the separator '%s', so each file is one document", reader->key);
    if (reader->unanswered > 0)
        warn("conversations with no reply, and so nothing to learn: %" PRIu64, reader->unanswered);
    if (reader->one_sided > 0)
        warn("pairs that are blank on one side: %" PRIu64 "; check that the files line up",
             reader->one_sided);
    return TN_OK;
}

void corpus_release(corpus *text)
{
    for (size_t i = 0; i < text->path_count; i++)
        free(text->paths[i]);
    free(text->paths);
}
