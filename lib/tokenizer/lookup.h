/* A vocabulary's struct, and the hash tables in which BPE looks up merges and pieces. */
#ifndef TOKENIZER_LOOKUP_H
#define TOKENIZER_LOOKUP_H

#include "base/hash.h"
#include "tokenizer/blob.h"

#define NO_RANK UINT32_MAX

typedef struct rank_slot {
    uint32_t left, right, rank;
} rank_slot;

struct tn_vocab {
    tn_buffer blob;

    /* These point into the blob. */
    const blob_header *header;
    const uint32_t *starts;
    const uint8_t *flags;
    const char *pieces;
    tn_rules rules;
    tn_span chat_template;

    /* These are derived from it. Hash tables are open-addressed and at most half full. */
    uint32_t byte_ids[256]; /* TN_NO_TOKEN for a byte that has none */
    rank_slot *ranks;
    size_t rank_mask;
    uint32_t *piece_ids; /* ordinary tokens by piece; only if the rules have flags */
    size_t piece_mask;
    uint32_t *added; /* the added tokens, in the order of their spellings */
    size_t added_count;
};

static inline size_t piece_size(const tn_vocab *vocab, uint32_t id)
{
    return vocab->starts[id + 1] - vocab->starts[id];
}

/* The slot that holds the merge of two tokens, or else the free one where it would go. */
static inline rank_slot *lookup_pair(const tn_vocab *vocab, uint32_t left, uint32_t right)
{
    for (size_t i = hash_pair(left, right);; i++) {
        rank_slot *slot = &vocab->ranks[i & vocab->rank_mask];
        if (slot->rank == NO_RANK || (slot->left == left && slot->right == right))
            return slot;
    }
}

/* Likewise for the ordinary token with this piece. A free slot holds TN_NO_TOKEN. */
static inline uint32_t *lookup_piece(const tn_vocab *vocab, tn_span piece)
{
    for (size_t i = hash_span(piece);; i++) {
        uint32_t *slot = &vocab->piece_ids[i & vocab->piece_mask];
        if (*slot == TN_NO_TOKEN || tn_span_equal(tn_vocab_piece(vocab, *slot), piece))
            return slot;
    }
}

#endif
