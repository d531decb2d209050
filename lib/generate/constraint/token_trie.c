/* Sorting a vocabulary into a trie, and walking that with a matcher to get a token mask. */
#include "generate/constraint/token_trie.h"

#include "base/memory.h"
#include "tokenizer/prompt.h"

typedef struct tn_trie_token trie_token;

static int compare_tokens(const void *a, const void *b)
{
    tn_span left = ((const trie_token *)a)->piece, right = ((const trie_token *)b)->piece;
    int order = memcmp(left.data, right.data, tn_min(left.size, right.size));
    return order ? order : (left.size > right.size) - (left.size < right.size);
}

tn_status tn_token_trie_create(const tn_vocab *vocab, tn_token_trie **result)
{
    TN_OWNED(tn_token_trie) *trie = NULL;
    TN_TRY(TN_ALLOC(trie, 1));
    TN_TRY(TN_ALLOC(trie->tokens, tn_vocab_size(vocab)));
    trie->mask_words = tn_divide_up(tn_vocab_size(vocab), 64);
    size_t longest = 0;
    for (uint32_t id = 0; id < tn_vocab_size(vocab); id++) {
        tn_span piece = tn_vocab_piece(vocab, id);
        if (piece.size == 0 || tn_is_end_token(vocab, id) ||
            (tn_vocab_token_flags(vocab, id) & (TN_TOKEN_SPECIAL | TN_TOKEN_UNKNOWN)))
            continue;
        trie->tokens[trie->count++] = (trie_token){piece, id};
        longest = tn_max(longest, piece.size);
        for (size_t at = 0; at < piece.size; at++)
            tn_set_bit(trie->bytes.bits, (uint8_t)piece.data[at]);
    }
    TN_TRY(TN_ALLOC(trie->path, longest + 1));
    qsort(trie->tokens, trie->count, sizeof *trie->tokens, compare_tokens);
    for (trie_token *token = trie->tokens + 1; token < trie->tokens + trie->count; token++)
        while (token->shared < tn_min(token[-1].piece.size, token->piece.size) &&
               token[-1].piece.data[token->shared] == token->piece.data[token->shared])
            token->shared++;
    *result = TN_TAKE(trie);
    return TN_OK;
}

void tn_token_trie_free(tn_token_trie *trie)
{
    if (!trie)
        return;
    free(trie->tokens);
    free(trie->path);
    free(trie);
}

tn_status tn_token_trie_match(tn_token_trie *trie, tn_matcher *matcher, uint32_t state,
                              bool drops_space, uint64_t *mask)
{
    uint32_t *path = trie->path;
    size_t dead_depth = SIZE_MAX; /* the bytes of the latest token that led to TN_DEAD */
    path[0] = state;
    matcher->work = 0;
    for (const trie_token *token = trie->tokens; token < trie->tokens + trie->count; token++) {
        if (token->shared >= dead_depth)
            continue;
        size_t depth = token->shared;
        for (state = path[depth]; depth < token->piece.size && state != TN_DEAD;) {
            if (!(drops_space && depth == 0 && token->piece.data[0] == ' '))
                TN_TRY(tn_matcher_step(matcher, &state, token->piece.data[depth]));
            path[++depth] = state;
        }
        dead_depth = state == TN_DEAD ? depth : SIZE_MAX;
        if (state != TN_DEAD)
            tn_set_bit(mask, token->id);
    }
    return TN_OK;
}
