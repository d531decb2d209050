/* Reading the tokens and merges in a tokenizer.json. */
#include "tokenizer/files_internal.h"

#include "base/memory.h"
#include "base/utf8.h"

typedef struct listed_token {
    tn_span spelling; /* data is NULL for an id that nothing has */
    unsigned flags;
} listed_token;

typedef struct token_list {
    listed_token *tokens;
    size_t capacity, count; /* the count is one more than the highest id */
} token_list;

static tn_status list_token(token_list *list, const tn_json *number, listed_token token)
{
    int64_t id = json_integer_value(number);
    if (!json_is_integer(number) || id < 0 || (size_t)id >= list->capacity)
        return tn_fail(TN_ERROR_DATA, "the id of token '%.60s' is not a number from 0 to %zu",
                       token.spelling.data, list->capacity - 1);
    if (token.spelling.size == 0)
        return tn_fail(TN_ERROR_DATA, "token %zu is empty", (size_t)id);
    listed_token *place = &list->tokens[id];
    if (place->spelling.data && !tn_span_equal(place->spelling, token.spelling))
        return tn_fail(TN_ERROR_DATA, "the tokens '%.60s' and '%.60s' both have id %zu",
                       place->spelling.data, token.spelling.data, (size_t)id);
    *place = token;
    list->count = tn_max(list->count, (size_t)id + 1);
    return TN_OK;
}

static tn_status list_added_token(token_list *list, const tn_json *added)
{
    static const char *const options[] = {"single_word", "lstrip", "rstrip"};
    listed_token token = {json_span_at(added, "content"), TN_TOKEN_ADDED};
    for (size_t i = 0; i < TN_COUNT(options); i++)
        if (json_true_at(added, options[i]))
            return tn_fail(TN_ERROR_UNSUPPORTED,
                           "the option '%s' of the added token '%.60s' is not implemented",
                           options[i], token.spelling.data);
    token.flags |= json_true_at(added, "special") ? TN_TOKEN_SPECIAL : 0;
    token.flags |= json_true_at(added, "normalized") ? TN_TOKEN_LATE : 0;
    return list_token(list, json_at(added, "id"), token);
}

static tn_status add_token(tn_vocab_builder *builder, listed_token token, tn_buffer *piece)
{
    uint32_t code;
    if (!token.spelling.data)
        return tn_fail(TN_ERROR_DATA, "no token has id %zu", builder->token_count);
    if (token.flags)
        return tn_vocab_builder_add_token(builder, token.spelling, token.flags);
    if (builder->flags & TN_VOCAB_CHARACTERS) {
        if (utf8_decode(token.spelling, 0, &code) != token.spelling.size)
            return tn_fail(TN_ERROR_UNSUPPORTED,
                           "without the pre-tokenizer 'ByteLevel', a token of several characters "
                           "such as '%.60s' is not implemented",
                           token.spelling.data);
        return tn_vocab_builder_add_token(builder, token.spelling, 0);
    }
    piece->size = 0;
    TN_TRY(tokenizer_unspell(token.spelling, piece));
    return tn_vocab_builder_add_token(builder, tn_buffer_span(piece), 0);
}

static tn_status read_tokens(tn_json *vocab, const tn_json *added, tn_vocab_builder *builder)
{
    size_t most = json_member_count(vocab) + json_array_size(added);
    if (json_member_count(vocab) == 0)
        return tn_fail(TN_ERROR_DATA, "the vocabulary has no tokens");
    TN_FREED listed_token *tokens = NULL;
    TN_TRY(TN_ALLOC(tokens, most));
    token_list list = {tokens, most, 0};
    for (json_member token = json_members(vocab); json_next(&token);) {
        if (strchr(token.key, TN_JSON_NUL_IN_KEY[0]))
            return tn_fail(TN_ERROR_UNSUPPORTED, "a token spelled with NUL is not implemented");
        TN_TRY(list_token(&list, token.value, (listed_token){tn_span_of(token.key)}));
    }
    for (size_t i = 0; i < json_array_size(added); i++)
        TN_TRY(list_added_token(&list, json_array_get(added, i)));
    TN_SCOPED(tn_buffer) piece = {0};
    for (size_t id = 0; id < list.count; id++)
        TN_TRY(add_token(builder, tokens[id], &piece));
    return TN_OK;
}

/* A NUL must follow the spelling. */
static tn_status find_id(const tn_json *vocab, tn_span spelling, uint32_t *id)
{
    const tn_json *number =
        strlen(spelling.data) == spelling.size ? json_at(vocab, spelling.data) : NULL;
    if (!number)
        return tn_fail(TN_ERROR_DATA, "'%.*s' is not in the vocabulary",
                       (int)tn_min(spelling.size, 60), spelling.data);
    *id = (uint32_t)json_integer_value(number);
    return TN_OK;
}

/* A merge is "left right", or ["left", "right"]. */
static tn_status read_merge(const tn_json *vocab, const tn_json *listed, tn_buffer *joined,
                            tn_vocab_builder *builder)
{
    tn_span left = json_span(json_array_get(listed, 0));
    tn_span right = json_span(json_array_get(listed, 1));
    tn_span line = json_span(listed);
    const char *space = memchr(line.data, ' ', line.size);
    if (space) {
        left = (tn_span){line.data, (size_t)(space - line.data)};
        right = (tn_span){space + 1, line.size - left.size - 1};
    } else if (json_array_size(listed) != 2) {
        return tn_fail(TN_ERROR_DATA, "it is not two tokens");
    }
    joined->size = 0;
    TN_TRY(tn_buffer_append(joined, left.data, left.size));
    tn_merge merge;
    TN_TRY(find_id(vocab, tn_buffer_span(joined), &merge.left));
    TN_TRY(find_id(vocab, right, &merge.right));
    TN_TRY(tn_buffer_append(joined, right.data, right.size));
    TN_TRY(find_id(vocab, tn_buffer_span(joined), &merge.result));
    return tn_vocab_builder_add_merge(builder, merge);
}

tn_status tokenizer_build_tokens(const tn_json *root, tn_vocab_builder *builder)
{
    const tn_json *model = json_at(root, "model");
    const tn_json *merges = json_at(model, "merges");
    tn_json *vocab = json_at(model, "vocab");
    TN_TRY(read_tokens(vocab, json_at(root, "added_tokens"), builder));
    if (!json_is_array(merges))
        return tn_fail(TN_ERROR_DATA, "the model has no list of merges");
    TN_SCOPED(tn_buffer) joined = {0};
    for (size_t i = 0; i < json_array_size(merges); i++)
        TN_TRY_AT(read_merge(vocab, json_array_get(merges, i), &joined, builder), "merge %zu",
                  i + 1);
    return TN_OK;
}
