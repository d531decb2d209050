/* Making a shard directory of llm.c's or nanoGPT's token files. */
#include "data/token_file.h"

#include "base/lfs.h"
#include "base/size.h"
#include "data/packed_ids.h"
#include "data/token_file_layout.h"

#include <ctype.h>
#include <inttypes.h>
#include <unistd.h>

/* The width of the ids, or 0 if these bytes do not start as a token file of llm.c's does. */
static size_t llmc_width(tn_span start)
{
    if (start.size < offsetof(llmc_token_header, count))
        return 0;
    uint32_t magic = tn_load_u32(start.data);
    uint32_t version = tn_load_u32(start.data + offsetof(llmc_token_header, version));
    if (magic == LLMC_NARROW_MAGIC && version == LLMC_NARROW_VERSION)
        return 2;
    return magic == LLMC_WIDE_MAGIC && version == LLMC_WIDE_VERSION ? 4 : 0;
}

/* Pairs of letters are valid ids in a large vocabulary, so text would pass for nanoGPT's tokens.
 * Real tokens soon have a byte that is a control character, for the commonest ids are small. */
static bool looks_like_text(tn_span start)
{
    size_t size = tn_min(start.size, sizeof(llmc_token_header));
    for (size_t i = 0; i < size; i++) {
        unsigned char byte = (unsigned char)start.data[i];
        if (byte < ' ' && !isspace(byte))
            return false;
    }
    return size >= 256;
}

/* Fails if the file is not in the format that was asked for, saying what it is instead. */
static tn_status check_format(tn_span start, bool is_stream, tn_token_format format)
{
    if (start.size == 0)
        return tn_fail(TN_ERROR_DATA, "is empty");
    if (is_stream)
        return tn_fail(TN_ERROR_DATA,
                       "is a token stream; give it to shard on stdin, without `from`");
    if (is_lfs_pointer(start))
        return tn_fail(TN_ERROR_DATA, "is %s", LFS_POINTER_ADVICE);
    if (llmc_width(start))
        return format == TN_TOKENS_LLMC
                   ? TN_OK
                   : tn_fail(TN_ERROR_DATA, "has llm.c's header; use `from` llmc");
    if (looks_like_text(start))
        return tn_fail(TN_ERROR_DATA, "is text, not tokens; run it through tok");
    if (format == TN_TOKENS_LLMC)
        return tn_fail(TN_ERROR_DATA,
                       "lacks the header of llm.c's token files; for bare ids, use `from` nanogpt");
    return TN_OK;
}

/* Consumes the header, if the format has one. Where it has none, *count is UINT64_MAX. */
static tn_status read_header(tn_input *input, tn_token_format format, size_t *width,
                             uint64_t *count)
{
    bool is_stream;
    tn_span start;
    TN_TRY(tn_stream_detect(input, &is_stream));
    TN_TRY(tn_input_peek(input, sizeof(llmc_token_header), &start));
    TN_TRY_AT(check_format(start, is_stream, format), "%s", tn_input_name(input));
    *width = llmc_width(start) == 4 ? 4 : 2;
    *count = UINT64_MAX;
    if (format == TN_TOKENS_NANOGPT)
        return TN_OK;
    if (start.size < sizeof(llmc_token_header))
        return tn_fail(TN_ERROR_DATA, "%s: is cut short in its header", tn_input_name(input));
    *count = tn_load_u32(start.data + offsetof(llmc_token_header, count));
    tn_input_skip(input, sizeof(llmc_token_header));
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
    bool may_be_compressed = format == TN_TOKENS_LLMC || tn_is_named_as_compressed(path);
    return may_be_compressed ? TN_INPUT_BINARY : TN_INPUT_RAW;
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
        size_t count = tn_min(bytes.size / width, TOKEN_FILE_CHUNK);
        if (count == 0)
            break;
        uint32_t ids[TOKEN_FILE_CHUNK];
        ids_unpack(ids, bytes.data, width, count);
        tn_input_skip(input, count * width);
        found += count;
        if (ids_check(ids, count, tn_vocab_size(files->vocab)) != TN_OK)
            return tn_fail(TN_ERROR_DATA, "%s: %s; is `vocab` the tokenizer that it was made with?",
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
