/* A sequence of a shard directory. */
#include "data/shard_sequence.h"

#include "base/size.h"
#include "data/packed_ids.h"

#include <inttypes.h>

tn_status sequence_writer_open(sequence_writer *writer, column_ref ref)
{
    writer->manifest = ref.manifest;
    for (ref.kind = 0; ref.kind < COLUMN_KINDS; ref.kind++)
        TN_TRY(column_writer_create(&ref, &writer->columns[ref.kind]));
    return TN_OK;
}

static tn_status append_chunk(sequence_writer *writer, const uint32_t *ids, size_t count,
                              tn_role role)
{
    uint64_t digest = 0;
    for (size_t i = 0; i < count; i++)
        digest += shard_token_term(writer->counts.tokens + i, ids[i], role);
    writer->digest += digest;
    writer->counts.tokens += count;

    char items[SEQUENCE_CHUNK * sizeof *ids];
    ids_pack(items, writer->manifest->id_width, ids, count);
    TN_TRY(column_append(writer->columns[COLUMN_TOKENS], items, count));
    if (writer->manifest->content == TN_CONTENT_TEXT)
        return TN_OK;
    memset(items, role, count);
    return column_append(writer->columns[COLUMN_ROLES], items, count);
}

static tn_status begin_document(sequence_writer *writer)
{
    const uint32_t *separator = &writer->manifest->separator;
    if (writer->counts.documents > 0 && *separator != TN_NO_TOKEN)
        TN_TRY(append_chunk(writer, separator, 1, TN_ROLE_TARGET));
    writer->counts.documents++;
    writer->digest += shard_start_term(writer->counts.tokens);
    return column_append(writer->columns[COLUMN_DOCUMENTS], &writer->counts.tokens, 1);
}

tn_status sequence_append(sequence_writer *writer, const tn_run *run)
{
    if (!writer->in_document)
        TN_TRY(begin_document(writer));
    writer->in_document = !run->ends_document;
    for (size_t done = 0; done < run->count; done += SEQUENCE_CHUNK)
        TN_TRY(append_chunk(writer, run->ids + done, tn_min(SEQUENCE_CHUNK, run->count - done),
                            run->role));
    return TN_OK;
}

tn_status sequence_seal(sequence_writer *writer)
{
    for (column_kind kind = 0; kind < COLUMN_KINDS; kind++)
        TN_TRY(column_seal(writer->columns[kind]));
    return TN_OK;
}

void sequence_writer_release(sequence_writer *writer)
{
    for (column_kind kind = 0; kind < COLUMN_KINDS; kind++)
        column_writer_free(writer->columns[kind]);
}

tn_status sequence_reader_open(sequence_reader *reader, column_ref ref, size_t vocab_size)
{
    reader->manifest = ref.manifest;
    reader->counts = ref.manifest->sequences[ref.sequence];
    reader->vocab_size = vocab_size;
    for (ref.kind = 0; ref.kind < COLUMN_KINDS; ref.kind++)
        TN_TRY(column_reader_create(&ref, &reader->columns[ref.kind]));
    return TN_OK;
}

void sequence_reader_release(sequence_reader *reader)
{
    for (column_kind kind = 0; kind < COLUMN_KINDS; kind++)
        column_reader_free(reader->columns[kind]);
}

/* Puts the name of the file that holds an item before the latest message. */
static tn_status blame(const column_reader *column, uint64_t item, tn_status status)
{
    const column_ref *ref = column_ref_of(column);
    tn_prefix_error("%s/%s", ref->path, column_file_of(ref, item).text);
    return status;
}

static tn_status read_ids(sequence_reader *reader, uint64_t first, size_t count, uint32_t *ids)
{
    column_reader *column = reader->columns[COLUMN_TOKENS];
    for (size_t done = 0, got = 0; done < count; done += got) {
        const char *items;
        TN_TRY(column_view(column, first + done, count - done, &items, &got));
        ids_unpack(ids + done, items, reader->manifest->id_width, got);
        if (ids_check(ids + done, got, reader->vocab_size) != TN_OK)
            return blame(column, first + done, TN_ERROR_DATA);
    }
    return TN_OK;
}

static tn_status read_roles(sequence_reader *reader, uint64_t first, size_t count, uint8_t *roles)
{
    if (reader->manifest->content == TN_CONTENT_TEXT) {
        memset(roles, TN_ROLE_TARGET, count);
        return TN_OK;
    }
    column_reader *column = reader->columns[COLUMN_ROLES];
    for (size_t done = 0, got = 0; done < count; done += got) {
        const char *items;
        TN_TRY(column_view(column, first + done, count - done, &items, &got));
        memcpy(roles + done, items, got);
        for (size_t i = done; i < done + got; i++)
            if (roles[i] > TN_ROLE_GIVEN)
                return blame(column, first + i, tn_fail(TN_ERROR_DATA, "holds an unknown role"));
    }
    return TN_OK;
}

tn_status sequence_read(sequence_reader *reader, uint64_t first, size_t count, uint32_t *ids,
                        uint8_t *roles)
{
    TN_TRY(read_ids(reader, first, count, ids));
    return roles ? read_roles(reader, first, count, roles) : TN_OK;
}

static tn_status read_start(sequence_reader *reader, uint64_t index, uint64_t *start)
{
    const char *item;
    size_t got;
    TN_TRY(column_view(reader->columns[COLUMN_DOCUMENTS], index, 1, &item, &got));
    *start = tn_load_u64(item);
    return TN_OK;
}

static tn_status misplaced(const sequence_reader *reader, uint64_t index)
{
    return blame(reader->columns[COLUMN_DOCUMENTS], index,
                 tn_fail(TN_ERROR_DATA, "document %" PRIu64 " is out of place", index));
}

tn_status sequence_document(sequence_reader *reader, uint64_t index, uint64_t *start, uint64_t *end)
{
    TN_TRY(read_start(reader, index, start));
    *end = reader->counts.tokens;
    if (index + 1 < reader->counts.documents) {
        TN_TRY(read_start(reader, index + 1, end));
        *end -= reader->manifest->separator != TN_NO_TOKEN;
    }
    if (*start > *end || *end > reader->counts.tokens || (index == 0 && *start != 0))
        return misplaced(reader, index);
    return TN_OK;
}

tn_status sequence_document_in(sequence_reader *reader, const shard_range *range, uint64_t index,
                               uint64_t *first, uint64_t *count)
{
    uint64_t start;
    uint64_t end;
    TN_TRY(sequence_document(reader, range->first_document + index, &start, &end));
    start = tn_max(start, range->first_token);
    end = tn_min(end, range->first_token + range->tokens);
    if (start > end)
        return misplaced(reader, range->first_document + index);
    *first = start - range->first_token;
    *count = end - start;
    return TN_OK;
}

tn_status sequence_digest(sequence_reader *reader, const shard_range *range, uint64_t origin,
                          const tn_shard_progress *progress, uint64_t *digest)
{
    uint64_t sum = 0;
    for (uint64_t done = 0; done < range->tokens; done += SEQUENCE_CHUNK) {
        uint32_t ids[SEQUENCE_CHUNK];
        uint8_t roles[SEQUENCE_CHUNK];
        size_t count = tn_min(SEQUENCE_CHUNK, range->tokens - done);
        TN_TRY(sequence_read(reader, range->first_token + done, count, ids, roles));
        for (size_t i = 0; i < count; i++)
            sum += shard_token_term(origin + done + i, ids[i], roles[i]);
        TN_TRY(tn_shard_report(progress, done + count));
    }
    for (uint64_t index = 0; index < range->documents; index++) {
        uint64_t first;
        uint64_t count;
        TN_TRY(sequence_document_in(reader, range, index, &first, &count));
        sum += shard_start_term(origin + first);
    }
    *digest = sum;
    return TN_OK;
}
