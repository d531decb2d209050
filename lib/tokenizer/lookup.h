/* A vocabulary's struct, and the hash tables in which BPE looks up merges and pieces. */
#ifndef TOKENIZER_LOOKUP_H
#define TOKENIZER_LOOKUP_H

#include "base/hash.h"
#include "base/size.h"
#include "tokenizer/added_tokens.h"
#include "tokenizer/blob.h"

#define NO_RANK UINT32_MAX
#define damaged(...) tn_fail(TN_ERROR_DATA, "the tokenizer is damaged: " __VA_ARGS__)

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

    blob_names names;

    /* These are derived from it. Hash tables are open-addressed and at most half full. */
    uint32_t byte_ids[256]; /* TN_NO_TOKEN for a byte that has none */
    rank_slot *ranks;
    size_t rank_mask;
    uint32_t *piece_ids; /* ordinary tokens by piece; only if the rules have flags */
    size_t piece_mask;
    added_token *added; /* in the order of their spellings */
    size_t added_count;
    tn_buffer added_spellings;
    unsigned added_options; /* the TN_TOKEN_OPTIONS that any has */
    bool is_in_late_token[256];
    tn_ids late_specials; /* only if there is a normalizer */

    /* For vocabularies of characters. */
    uint32_t fallback_ids[256], unknown_id;
    bool has_every_fallback;
    uint8_t *joins; /* see may_join */
    size_t join_mask;
    tn_buffer decoded; /* the pieces after the decoders, if there are any */
    uint32_t *decoded_starts;
};

tn_status read_steps(tn_span text, tn_rules *rules) TN_CHECKED;
tn_status decode_pieces(tn_vocab *vocab) TN_CHECKED;

static inline bool has_metaspace(const tn_rules *rules)
{
    return rules->step_count > 0 && rules->steps[0].kind == TN_STEP_METASPACE;
}

/* Whether the pieces of a text's tokens may be other bytes than the text. */
static inline bool rewrites_text(const tn_vocab *vocab)
{
    return vocab->rules.normalizer_count > 0 || has_metaspace(&vocab->rules) ||
           vocab->added_options;
}

static inline size_t piece_size(const tn_vocab *vocab, uint32_t id)
{
    return vocab->starts[id + 1] - vocab->starts[id];
}

/* A piece as BPE sees it, before any decoder. */
static inline tn_span stored_piece(const tn_vocab *vocab, uint32_t id)
{
    return (tn_span){vocab->pieces + vocab->starts[id], piece_size(vocab, id)};
}

/* False only if no merge has these characters on the two sides of its seam, so that BPE can take
 * the sides apart. A Bloom filter with one hash. */
static inline bool may_join(const tn_vocab *vocab, uint32_t before, uint32_t after)
{
    size_t bit = hash_pair(before, after) & vocab->join_mask;
    return vocab->joins[bit / 8] >> bit % 8 & 1;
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
        if (*slot == TN_NO_TOKEN || tn_span_equal(stored_piece(vocab, *slot), piece))
            return slot;
    }
}

/* The token of one character, or of a stray byte; or TN_NO_TOKEN. */
static inline uint32_t character_id(const tn_vocab *vocab, tn_span symbol)
{
    return symbol.size == 1 ? vocab->byte_ids[(uint8_t)*symbol.data] : *lookup_piece(vocab, symbol);
}

#endif
