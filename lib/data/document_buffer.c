/* Buffering a document until its end. Its latest tokens are in memory, and all earlier ones in a
 * scratch file, as whole buffers. Each is its id with its role in the top bit. */
#include "data/document_buffer.h"

#include "base/memory.h"
#include "data/scratch_file.h"

enum {
    HELD_TOKENS = 1 << 18,
    ROLE_SHIFT = 31,
};

/* The hash is 64-bit FNV-1a. */
static const uint64_t HASH_BASIS = 0xcbf29ce484222325, HASH_PRIME = 0x100000001b3;

struct document_buffer {
    const tn_vocab *vocab;
    scratch_file spilled;
    uint64_t hash;
    size_t count;
    uint32_t held[HELD_TOKENS], recalled[HELD_TOKENS];
};

tn_status document_buffer_create(const tn_vocab *vocab, const shard_folder *folder,
                                 document_buffer **result)
{
    document_buffer *buffer = NULL;
    TN_TRY(TN_ALLOC(buffer, 1));
    buffer->vocab = vocab;
    buffer->spilled.folder = folder;
    buffer->hash = HASH_BASIS;
    *result = buffer;
    return TN_OK;
}

static tn_status spill(document_buffer *buffer)
{
    buffer->count = 0;
    return scratch_file_append(&buffer->spilled, buffer->held, sizeof buffer->held);
}

tn_status document_buffer_add(document_buffer *buffer, const tn_run *run)
{
    uint64_t hash = buffer->hash;
    for (size_t i = 0; i < run->count; i++) {
        tn_span piece = tn_vocab_piece(buffer->vocab, run->ids[i]);
        for (size_t at = 0; at < piece.size; at++)
            hash = (hash ^ (unsigned char)piece.data[at]) * HASH_PRIME;
        if (buffer->count == HELD_TOKENS)
            TN_TRY(spill(buffer));
        buffer->held[buffer->count++] = run->ids[i] | (uint32_t)run->role << ROLE_SHIFT;
    }
    buffer->hash = hash;
    return TN_OK;
}

double document_buffer_hash(const document_buffer *buffer)
{
    return (double)(tn_split_mix(buffer->hash) >> 11) * 0x1p-53;
}

/* Strips the roles from the tokens as it goes. */
static tn_status append_held(sequence_writer *sequence, uint32_t *tokens, size_t count)
{
    for (size_t start = 0, end = 0; start < count; start = end) {
        uint32_t role = tokens[start] >> ROLE_SHIFT;
        for (; end < count && tokens[end] >> ROLE_SHIFT == role; end++)
            tokens[end] ^= role << ROLE_SHIFT;
        TN_TRY(sequence_append(sequence, &(tn_run){tokens + start, end - start, role}));
    }
    return TN_OK;
}

static tn_status recall(document_buffer *buffer, sequence_writer *sequence,
                        const tn_shard_progress *progress)
{
    for (uint64_t at = 0; at < buffer->spilled.size; at += sizeof buffer->recalled) {
        TN_TRY(scratch_file_read(&buffer->spilled, at, buffer->recalled, sizeof buffer->recalled));
        TN_TRY(append_held(sequence, buffer->recalled, HELD_TOKENS));
        TN_TRY(tn_shard_report(progress, sequence->counts.tokens));
    }
    scratch_file_release(&buffer->spilled);
    return TN_OK;
}

tn_status document_buffer_drain(document_buffer *buffer, sequence_writer *sequence,
                                const tn_shard_progress *progress)
{
    TN_TRY(recall(buffer, sequence, progress));
    TN_TRY(append_held(sequence, buffer->held, buffer->count));
    buffer->count = 0;
    buffer->hash = HASH_BASIS;
    return sequence_append(sequence, &(tn_run){.ends_document = true});
}

void document_buffer_free(document_buffer *buffer)
{
    if (!buffer)
        return;
    scratch_file_release(&buffer->spilled);
    free(buffer);
}
