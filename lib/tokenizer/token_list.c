/* From spelled tokens and merges to pieces and ids. */
#include "tokenizer/token_list.h"

#include "base/hash.h"
#include "base/memory.h"
#include "base/utf8.h"
#include "tokenizer/files_internal.h"

#define SHOWN(span) (int)tn_min((span).size, 60), (span).data

tn_status token_list_init(token_list *list, size_t capacity)
{
    if (capacity > TN_VOCAB_LIMIT * (size_t)2)
        return tn_fail(TN_ERROR_DATA, "the tokenizer has more than %d tokens", TN_VOCAB_LIMIT);
    size_t size = hash_table_size(capacity);
    TN_TRY(TN_ALLOC(list->tokens, capacity));
    TN_TRY(TN_ALLOC(list->slots, size));
    memset(list->slots, 0xff, size * sizeof *list->slots);
    list->capacity = capacity;
    list->mask = size - 1;
    return TN_OK;
}

void token_list_release(token_list *list)
{
    free(list->tokens);
    free(list->slots);
    tn_buffer_release(&list->joined);
}

static uint32_t *slot_of(const token_list *list, tn_span spelling)
{
    for (size_t i = hash_span(spelling);; i++) {
        uint32_t *slot = &list->slots[i & list->mask];
        if (*slot == TN_NO_TOKEN || tn_span_equal(list->tokens[*slot].spelling, spelling))
            return slot;
    }
}

tn_status token_list_put(token_list *list, size_t id, listed_token token)
{
    if (token.spelling.size == 0)
        return tn_fail(TN_ERROR_DATA, "token %zu is empty", id);
    listed_token *place = &list->tokens[id];
    if (place->spelling.data && !tn_span_equal(place->spelling, token.spelling))
        return tn_fail(TN_ERROR_DATA, "the tokens '%.*s' and '%.*s' both have id %zu",
                       SHOWN(place->spelling), SHOWN(token.spelling), id);
    token.is_in_model |= place->is_in_model;
    *place = token;
    if (token.is_in_model)
        *slot_of(list, token.spelling) = (uint32_t)id;
    list->count = tn_max(list->count, id + 1);
    return TN_OK;
}

uint32_t token_list_find(const token_list *list, tn_span spelling)
{
    return *slot_of(list, spelling);
}

static tn_status use_in_merge(token_list *list, tn_span spelling, uint32_t *id)
{
    *id = token_list_find(list, spelling);
    if (*id == TN_NO_TOKEN)
        return tn_fail(TN_ERROR_DATA, "'%.*s' is not in the vocabulary", SHOWN(spelling));
    list->tokens[*id].is_in_merge = true;
    return TN_OK;
}

tn_status token_list_merge(token_list *list, tn_span left, tn_span right, tn_vocab_builder *builder)
{
    tn_merge merge;
    list->joined.size = 0;
    TN_TRY(use_in_merge(list, left, &merge.left));
    TN_TRY(use_in_merge(list, right, &merge.right));
    TN_TRY(tn_buffer_append(&list->joined, left.data, left.size));
    TN_TRY(tn_buffer_append(&list->joined, right.data, right.size));
    TN_TRY(use_in_merge(list, tn_buffer_span(&list->joined), &merge.result));
    return tn_vocab_builder_add_merge(builder, merge);
}

tn_status token_list_merge_line(token_list *list, tn_span line, tn_vocab_builder *builder)
{
    const char *space = memchr(line.data, ' ', line.size);
    if (!space)
        return tn_fail(TN_ERROR_DATA, "it is not two tokens");
    size_t size = (size_t)(space - line.data);
    return token_list_merge(list, (tn_span){line.data, size},
                            (tn_span){space + 1, line.size - size - 1}, builder);
}

/* An added token is shared only if that matters, so that version 1 serves where it can: a token
 * that is always found by its spelling first needs no flag for BPE to make it. */
static tn_status add_byte_level(tn_vocab_builder *builder, listed_token token, tn_buffer *piece)
{
    piece->size = 0;
    if (!token.flags) {
        TN_TRY(tokenizer_unspell(token.spelling, piece));
        return tn_vocab_builder_add_token(builder, tn_buffer_span(piece), 0);
    }
    bool is_made = token.is_in_model && tokenizer_unspell(token.spelling, piece) == TN_OK &&
                   (token.is_in_merge || piece->size == 1);
    if (is_made && ((token.flags & (TN_TOKEN_SPECIAL | TN_TOKEN_SINGLE_WORD)) ||
                    piece->size != token.spelling.size))
        return tn_vocab_builder_add_token(builder, tn_buffer_span(piece),
                                          token.flags | TN_TOKEN_SHARED);
    return tn_vocab_builder_add_token(builder, token.spelling, token.flags);
}

static tn_status add_characters(tn_vocab_builder *builder, listed_token token)
{
    uint32_t code;
    bool is_character = utf8_decode(token.spelling, 0, &code) == token.spelling.size;
    bool is_plain = builder->steps.size == 0 && !(token.flags & TN_TOKEN_SINGLE_WORD);
    if ((token.flags & TN_TOKEN_ADDED) && (token.is_in_merge || (is_character && !is_plain)))
        token.flags |= TN_TOKEN_SHARED;
    return tn_vocab_builder_add_token(builder, token.spelling, token.flags);
}

tn_status token_list_finish(const token_list *list, tn_vocab_builder *builder)
{
    TN_SCOPED(tn_buffer) piece = {0};
    for (size_t id = 0; id < list->count; id++) {
        listed_token token = list->tokens[id];
        if (!token.spelling.data)
            return tn_fail(TN_ERROR_DATA, "no token has id %zu", id);
        TN_TRY(builder->flags & TN_VOCAB_CHARACTERS ? add_characters(builder, token)
                                                    : add_byte_level(builder, token, &piece));
    }
    return TN_OK;
}
