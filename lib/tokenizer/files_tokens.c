/* Reading the tokens and merges in a tokenizer.json. */
#include "tokenizer/files_internal.h"

#include "tokenizer/token_list.h"

const token_option token_options[TOKEN_OPTION_COUNT] = {
    {"single_word", TN_TOKEN_SINGLE_WORD}, {"lstrip", TN_TOKEN_LSTRIP},
    {"rstrip", TN_TOKEN_RSTRIP},           {"normalized", TN_TOKEN_LATE},
    {"special", TN_TOKEN_SPECIAL},
};

static tn_status list_token(token_list *list, const tn_json *number, listed_token token)
{
    int64_t id = json_integer_value(number);
    if (!json_is_integer(number) || id < 0 || (size_t)id >= list->capacity)
        return tn_fail(TN_ERROR_DATA, "the id of token '%.60s' is not a number from 0 to %zu",
                       token.spelling.data, list->capacity - 1);
    return token_list_put(list, (size_t)id, token);
}

static tn_status list_added_token(token_list *list, const tn_json *added)
{
    listed_token token = {json_span_at(added, "content"), TN_TOKEN_ADDED};
    for (size_t i = 0; i < TOKEN_OPTION_COUNT; i++)
        token.flags |= json_true_at(added, token_options[i].key) ? token_options[i].flag : 0;
    return list_token(list, json_at(added, "id"), token);
}

static tn_status read_tokens(const tn_json *vocab, const tn_json *added, token_list *list)
{
    if (json_member_count(vocab) == 0)
        return tn_fail(TN_ERROR_DATA, "the vocabulary has no tokens");
    TN_TRY(token_list_init(list, json_member_count(vocab) + json_array_size(added)));
    for (json_member token = json_members(vocab); json_next(&token);) {
        tn_span spelling = tn_span_of(token.key);
        if (strcmp(token.key, TN_JSON_NUL_IN_KEY) == 0)
            spelling = (tn_span){"", 1};
        else if (strchr(token.key, TN_JSON_NUL_IN_KEY[0]))
            return tn_fail(TN_ERROR_UNSUPPORTED,
                           "a token of NUL and other characters is not implemented");
        TN_TRY(list_token(list, token.value, (listed_token){spelling, .is_in_model = true}));
    }
    for (size_t i = 0; i < json_array_size(added); i++)
        TN_TRY(list_added_token(list, json_array_get(added, i)));
    return TN_OK;
}

/* A merge is "left right", or ["left", "right"]. */
static tn_status read_merge(token_list *list, const tn_json *merge, tn_vocab_builder *builder)
{
    if (json_array_size(merge) != 2)
        return token_list_merge_line(list, json_span(merge), builder);
    return token_list_merge(list, json_span(json_array_get(merge, 0)),
                            json_span(json_array_get(merge, 1)), builder);
}

static tn_status mark_unknown(token_list *list, tn_span name, tn_vocab_builder *builder)
{
    uint32_t id = token_list_find(list, name);
    if (name.size == 0 || !(builder->flags & TN_VOCAB_CHARACTERS))
        return TN_OK;
    if (id == TN_NO_TOKEN)
        return tn_fail(TN_ERROR_DATA, "the unk_token '%.60s' is not in the vocabulary", name.data);
    list->tokens[id].flags |= TN_TOKEN_UNKNOWN;
    return TN_OK;
}

tn_status tokenizer_build_tokens(const tn_json *root, tn_vocab_builder *builder)
{
    const tn_json *model = json_at(root, "model");
    const tn_json *merges = json_at(model, "merges");
    TN_SCOPED(token_list) list = {0};
    TN_TRY(read_tokens(json_at(model, "vocab"), json_at(root, "added_tokens"), &list));
    TN_TRY(mark_unknown(&list, json_span_at(model, "unk_token"), builder));
    if (!json_is_array(merges))
        return tn_fail(TN_ERROR_DATA, "the model has no list of merges");
    for (size_t i = 0; i < json_array_size(merges); i++)
        TN_TRY_AT(read_merge(&list, json_array_get(merges, i), builder), "merge %zu", i + 1);
    return token_list_finish(&list, builder);
}

uint32_t tokenizer_id_of(const tn_json *root, tn_span spelling)
{
    const tn_json *added = json_at(root, "added_tokens");
    const tn_json *id = json_at(json_at(json_at(root, "model"), "vocab"), spelling.data);
    for (size_t i = 0; i < json_array_size(added); i++)
        if (tn_span_equal(json_span_at(json_array_get(added, i), "content"), spelling))
            id = json_at(json_array_get(added, i), "id");
    return id ? (uint32_t)json_integer_value(id) : TN_NO_TOKEN;
}
