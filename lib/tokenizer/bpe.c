/* Byte-pair encoding (BPE) in O(n log n) time and 5 extra bytes per byte, however long the word.
 *
 * The word keeps one slot for each of its bytes. A token's id is in its first slot and in its last,
 * so with the size of its piece both neighbours are one step away. Its first slot also holds the
 * rank of its merge with the next token. A tournament tree over blocks of slots gives the least
 * (rank, slot); a short word is one block, and its tree is only the root. */
#include "tokenizer/bpe.h"

#include "base/memory.h"
#include "tokenizer/lookup.h"

enum {
    BLOCK = 16,
    SHORT_WORD = 16 * BLOCK /* slots that fit on the stack */
};

typedef struct word_slots {
    const tn_vocab *vocab;
    uint32_t *ids, *ranks;
    size_t count;
    uint64_t *tree; /* rank << 32 | slot; node i is the lesser of 2i and 2i + 1; leaves come last */
    size_t leaf_count;
} word_slots;

static uint64_t least_in_block(const word_slots *word, size_t block)
{
    uint64_t least = UINT64_MAX;
    size_t end = tn_min((block + 1) * BLOCK, word->count);
    for (size_t slot = block * BLOCK; slot < end; slot++)
        least = tn_min(least, (uint64_t)word->ranks[slot] << 32 | slot);
    return least;
}

static void update_tree(word_slots *word, size_t block)
{
    size_t node = word->leaf_count + block;
    uint64_t least = least_in_block(word, block);
    for (; node > 1 && word->tree[node] != least; node /= 2) {
        word->tree[node] = least;
        least = tn_min(least, word->tree[node ^ 1]);
    }
    word->tree[node] = least;
}

/* The rank of the merge across the boundary just before `slot`. */
static uint32_t rank_before(const word_slots *word, size_t slot)
{
    if (slot == word->count)
        return NO_RANK;
    return lookup_pair(word->vocab, word->ids[slot - 1], word->ids[slot])->rank;
}

static void merge_at(word_slots *word, size_t left, tn_merge merge)
{
    size_t right = left + piece_size(word->vocab, merge.left);
    size_t end = right + piece_size(word->vocab, merge.right);
    size_t before = left > 0 ? left - piece_size(word->vocab, word->ids[left - 1]) : left;
    word->ids[left] = word->ids[end - 1] = merge.result;
    word->ranks[right] = NO_RANK;
    word->ranks[left] = rank_before(word, end);
    if (left > 0)
        word->ranks[before] = rank_before(word, left);

    update_tree(word, left / BLOCK);
    if (right / BLOCK != left / BLOCK)
        update_tree(word, right / BLOCK);
    if (before / BLOCK != left / BLOCK)
        update_tree(word, before / BLOCK);
}

static void rank_characters(word_slots *word)
{
    memset(word->ranks, 0xff, word->count * sizeof *word->ranks);
    for (size_t slot = 0, next; slot < word->count; slot = next) {
        next = slot + piece_size(word->vocab, word->ids[slot]);
        word->ranks[slot] = rank_before(word, next);
    }
}

/* Returns the number of tokens, which are left at the start of the ids. */
static size_t merge_all(word_slots *word)
{
    if (word->vocab->rules.flags & TN_VOCAB_CHARACTERS)
        rank_characters(word);
    else
        for (size_t slot = 0; slot < word->count; slot++)
            word->ranks[slot] = rank_before(word, slot + 1);
    for (size_t block = 0; block < word->leaf_count; block++)
        word->tree[word->leaf_count + block] = least_in_block(word, block);
    for (size_t node = word->leaf_count - 1; node > 0; node--)
        /* NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): there is at least one leaf */
        word->tree[node] = tn_min(word->tree[2 * node], word->tree[2 * node + 1]);

    while (word->tree[1] >> 32 != NO_RANK)
        merge_at(word, (uint32_t)word->tree[1], word->vocab->rules.merges[word->tree[1] >> 32]);

    size_t count = 0;
    for (size_t slot = 0; slot < word->count; count++) {
        word->ids[count] = word->ids[slot];
        slot += piece_size(word->vocab, word->ids[count]);
    }
    return count;
}

tn_status bpe_encode(const tn_vocab *vocab, uint32_t *ids, size_t *count)
{
    if (*count < 2 ||
        (vocab->rules.merge_count == 0 && !(vocab->rules.flags & TN_VOCAB_CHARACTERS)))
        return TN_OK;
    if (*count > UINT32_MAX)
        return tn_fail(TN_ERROR_DATA, "a word is longer than the limit of 4 GiB");
    uint32_t short_ranks[SHORT_WORD];
    uint64_t short_tree[2 * SHORT_WORD / BLOCK];
    word_slots word = {vocab, ids, short_ranks, *count, short_tree, (*count - 1) / BLOCK + 1};
    TN_FREED uint32_t *long_ranks = NULL;
    TN_FREED uint64_t *long_tree = NULL;
    if (word.count > SHORT_WORD) {
        TN_TRY(TN_ALLOC(long_ranks, word.count));
        TN_TRY(TN_ALLOC(long_tree, 2 * word.leaf_count));
        word.ranks = long_ranks;
        word.tree = long_tree;
    }
    *count = merge_all(&word);
    return TN_OK;
}
