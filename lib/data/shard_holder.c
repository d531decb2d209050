/* Holding a document until its end. Its latest tokens are in memory, and all earlier ones in a
 * scratch file, as whole buffers. Each is its id with its role in the top bit. */
#include "data/shard_holder.h"

#include "base/file.h"
#include "base/memory.h"

#include <unistd.h>

enum {
    HELD_TOKENS = 1 << 18,
    ROLE_SHIFT = 31,
};

/* The hash is 64-bit FNV-1a. */
static const uint64_t HASH_BASIS = 0xcbf29ce484222325, HASH_PRIME = 0x100000001b3;

struct shard_holder {
    const tn_vocab *vocab;
    const shard_folder *folder;
    int scratch;
    uint64_t spilled_buffers;
    uint64_t hash;
    size_t count;
    uint32_t held[HELD_TOKENS], recalled[HELD_TOKENS];
};

tn_status shard_holder_create(const tn_vocab *vocab, const shard_folder *folder,
                              shard_holder **result)
{
    shard_holder *holder = NULL;
    TN_TRY(TN_ALLOC(holder, 1));
    holder->vocab = vocab;
    holder->folder = folder;
    holder->scratch = -1;
    holder->hash = HASH_BASIS;
    *result = holder;
    return TN_OK;
}

static tn_status spill(shard_holder *holder)
{
    if (holder->scratch < 0)
        TN_TRY(shard_folder_scratch(holder->folder, &holder->scratch));
    holder->spilled_buffers++;
    holder->count = 0;
    return tn_write_fully(holder->scratch, shard_folder_name(holder->folder), holder->held,
                          sizeof holder->held);
}

tn_status shard_holder_add(shard_holder *holder, const tn_run *run)
{
    uint64_t hash = holder->hash;
    for (size_t i = 0; i < run->count; i++) {
        tn_span piece = tn_vocab_piece(holder->vocab, run->ids[i]);
        for (size_t at = 0; at < piece.size; at++)
            hash = (hash ^ (unsigned char)piece.data[at]) * HASH_PRIME;
        if (holder->count == HELD_TOKENS)
            TN_TRY(spill(holder));
        holder->held[holder->count++] = run->ids[i] | (uint32_t)run->role << ROLE_SHIFT;
    }
    holder->hash = hash;
    return TN_OK;
}

double shard_holder_lot(const shard_holder *holder)
{
    return (double)(tn_split_mix(holder->hash) >> 11) * 0x1p-53;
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

static tn_status recall(shard_holder *holder, sequence_writer *sequence,
                        const tn_shard_progress *progress)
{
    const char *name = shard_folder_name(holder->folder);
    if (lseek(holder->scratch, 0, SEEK_SET) != 0)
        return tn_fail_errno("%s: cannot seek in the scratch file", name);
    for (; holder->spilled_buffers > 0; holder->spilled_buffers--) {
        size_t got;
        TN_TRY(
            tn_read_fully(holder->scratch, name, holder->recalled, sizeof holder->recalled, &got));
        if (got != sizeof holder->recalled)
            return tn_fail(TN_ERROR_SYSTEM, "%s: the scratch file is cut short", name);
        TN_TRY(append_held(sequence, holder->recalled, HELD_TOKENS));
        TN_TRY(tn_shard_report(progress, sequence->counts.tokens));
    }
    close(holder->scratch);
    holder->scratch = -1;
    return TN_OK;
}

tn_status shard_holder_drain(shard_holder *holder, sequence_writer *sequence,
                             const tn_shard_progress *progress)
{
    if (holder->spilled_buffers > 0)
        TN_TRY(recall(holder, sequence, progress));
    TN_TRY(append_held(sequence, holder->held, holder->count));
    holder->count = 0;
    holder->hash = HASH_BASIS;
    return sequence_append(sequence, &(tn_run){.ends_document = true});
}

void shard_holder_free(shard_holder *holder)
{
    if (!holder)
        return;
    tn_close_descriptor(&holder->scratch);
    free(holder);
}
