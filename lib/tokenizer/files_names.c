/* The special tokens that a Hugging Face folder names outside its tokenizer.json, taken as
 * transformers 5 takes them. */
#include "tokenizer/files_internal.h"

#include "base/size.h"

#include <stdlib.h>

void folder_configs_release(folder_configs *configs)
{
    tn_json_free(configs->tokenizer);
    tn_json_free(configs->special_tokens);
    tn_json_free(configs->added_tokens);
    tn_json_free(configs->model);
    tn_json_free(configs->generation);
}

/* special_tokens_map.json and added_tokens.json are read only where this is true. */
static bool is_legacy(const folder_configs *configs)
{
    return !json_has(configs->tokenizer, "added_tokens_decoder");
}

static const tn_json *setting(const folder_configs *configs, const char *key)
{
    bool is_mapped = is_legacy(configs) && json_has(configs->special_tokens, key);
    return json_at(is_mapped ? configs->special_tokens : configs->tokenizer, key);
}

/* A token is named by its spelling, or by an object that has it. */
static tn_span spelling_of(const tn_json *token)
{
    return json_is_object(token) ? json_span_at(token, "content") : json_span(token);
}

typedef struct token_adder {
    const tn_json *vocab;
    tn_json *added; /* the tokenizer.json's list */
    tn_json *ids;   /* of those in it, by spelling */
    int64_t next_id, rows;
} token_adder;

static void token_adder_release(token_adder *adder)
{
    tn_json_free(adder->ids);
}

static tn_status note_token(token_adder *adder, tn_span spelling, int64_t id)
{
    if (id >= adder->next_id && id < TN_VOCAB_LIMIT)
        adder->next_id = id + 1;
    return tn_json_set(adder->ids, spelling.data, json_object_new_int64(id));
}

/* A token keeps the id that it has, or else takes the next. One that the model has no row for is
 * left out. A later entry of the list overrides an earlier one. */
static tn_status add_token(token_adder *adder, const tn_json *token, bool is_special)
{
    tn_span spelling = spelling_of(token);
    const tn_json *known = json_at(adder->ids, spelling.data);
    known = known ? known : json_at(adder->vocab, spelling.data);
    int64_t id = known ? json_integer_value(known) : adder->next_id;
    if (spelling.size == 0 || (!known && adder->rows > 0 && id >= adder->rows))
        return TN_OK;
    tn_json *entry = json_object_new_object();
    TN_TRY(tn_json_append(adder->added, entry));
    TN_TRY(tn_json_set(entry, "normalized", json_object_new_boolean(!is_special)));
    for (json_member option = json_members(token); json_next(&option);)
        if (json_is_boolean(option.value))
            TN_TRY(tn_json_set(entry, option.key, json_object_get(option.value)));
    TN_TRY(tn_json_set(entry, "special", json_object_new_boolean(is_special)));
    TN_TRY(tn_json_set(entry, "content", json_string_of(spelling)));
    TN_TRY(tn_json_set(entry, "id", json_object_new_int64(id)));
    return note_token(adder, spelling, id);
}

static tn_status add_named(token_adder *adder, const tn_json *token)
{
    return json_has(adder->ids, spelling_of(token).data) ? TN_OK : add_token(adder, token, true);
}

static bool is_named(const folder_configs *configs, tn_span spelling)
{
    for (tn_token_name name = 0; name < TN_TOKEN_NAMES; name++)
        if (tn_span_equal(spelling_of(setting(configs, tn_token_keys[name])), spelling))
            return true;
    return false;
}

typedef struct numbered_token {
    int64_t id;
    const tn_json *token;
} numbered_token;

static int compare_ids(const void *a, const void *b)
{
    int64_t first = ((const numbered_token *)a)->id, second = ((const numbered_token *)b)->id;
    return (first > second) - (first < second);
}

/* added_tokens_decoder is {"ID": {"content": ...}}, and added_tokens.json is {"content": ID}. */
static tn_status add_listed(token_adder *adder, const folder_configs *configs)
{
    TN_OWNED(tn_json) *spellings = json_object_new_array();
    TN_SCOPED(tn_buffer) list = {0};
    const tn_json *listed = json_at(configs->tokenizer, "added_tokens_decoder");
    for (json_member token = json_members(listed); json_next(&token);) {
        if (!json_is_object(token.value))
            return tn_fail(TN_ERROR_DATA, "the added token %.20s is not an object", token.key);
        numbered_token entry = {strtoll(token.key, NULL, 10), token.value};
        TN_TRY(tn_buffer_append(&list, &entry, sizeof entry));
    }
    listed = is_legacy(configs) ? configs->added_tokens : NULL;
    for (json_member id = json_members(listed); json_next(&id);) {
        tn_json *spelling = json_object_new_string(id.key);
        TN_TRY(tn_json_append(spellings, spelling));
        numbered_token entry = {json_integer_value(id.value), spelling};
        if (!json_has(adder->ids, id.key))
            TN_TRY(tn_buffer_append(&list, &entry, sizeof entry));
    }
    numbered_token *tokens = (numbered_token *)list.data;
    size_t count = list.size / sizeof *tokens;
    if (count > 0)
        qsort(tokens, count, sizeof *tokens, compare_ids);
    for (size_t i = 0; i < count; i++) {
        tn_span spelling = spelling_of(tokens[i].token);
        bool is_special = json_true_at(tokens[i].token, "special") ||
                          (!json_has(adder->ids, spelling.data) && is_named(configs, spelling));
        TN_TRY(add_token(adder, tokens[i].token, is_special));
    }
    return TN_OK;
}

/* Gemma 3's text models have no row for the image token that their tokenizer ends with. */
static void drop_image_token(tn_json *added, const folder_configs *configs, int64_t rows)
{
    size_t count = json_array_size(added);
    if (json_says(configs->model, "model_type", "gemma3_text") && count > 0 &&
        json_integer_value(json_at(json_array_get(added, count - 1), "id")) == rows)
        json_object_array_del_idx(added, count - 1, 1);
}

tn_status tokenizer_add_configured(tn_json *root, const folder_configs *configs)
{
    static const char *const single_keys[] = {"bos_token", "eos_token", "unk_token", "sep_token",
                                              "pad_token", "cls_token", "mask_token"};
    static const char *const list_keys[] = {"extra_special_tokens", "additional_special_tokens"};
    if (!json_is_object(root))
        return TN_OK;
    if (!json_is_array(json_at(root, "added_tokens")))
        TN_TRY(tn_json_set(root, "added_tokens", json_object_new_array()));
    const tn_json *vocab = json_at(json_at(root, "model"), "vocab");
    TN_SCOPED(token_adder)
    adder = {vocab, json_at(root, "added_tokens"), json_object_new_object(),
             (int64_t)json_member_count(vocab),
             json_integer_value(json_at(configs->model, "vocab_size"))};
    drop_image_token(adder.added, configs, adder.rows);
    for (size_t i = 0; i < json_array_size(adder.added); i++) {
        const tn_json *token = json_array_get(adder.added, i);
        TN_TRY(note_token(&adder, spelling_of(token), json_integer_value(json_at(token, "id"))));
    }
    TN_TRY(add_listed(&adder, configs));
    for (size_t i = 0; i < TN_COUNT(single_keys); i++)
        TN_TRY(add_named(&adder, setting(configs, single_keys[i])));
    for (size_t i = 0; i < TN_COUNT(list_keys); i++) {
        const tn_json *list = setting(configs, list_keys[i]);
        for (size_t j = 0; j < json_array_size(list); j++)
            TN_TRY(add_named(&adder, json_array_get(list, j)));
        for (json_member token = json_members(list); json_next(&token);)
            TN_TRY(add_named(&adder, token.value));
    }
    return TN_OK;
}

/* Written as 7 or as 7.0, and below the limit; or else -1. */
static int64_t whole_number(const tn_json *number, double limit)
{
    double value = json_is_number(number) ? json_number_value(number) : -1;
    return value >= 0 && value < limit && value == (double)(int64_t)value ? (int64_t)value : -1;
}

/* An id that the tokenizer lacks, such as a default that was never changed, names nothing. */
static uint32_t valid_id(const tn_json *number, const tn_vocab_builder *builder)
{
    int64_t id = whole_number(number, (double)builder->token_count);
    return id < 0 ? TN_NO_TOKEN : (uint32_t)id;
}

/* "eos_token_id" is one id or a list of them. */
static tn_status add_stops(const tn_json *config, tn_vocab_builder *builder)
{
    const tn_json *ids = json_at(config, "eos_token_id");
    for (size_t i = 0; i < tn_max(json_array_size(ids), 1); i++) {
        const tn_json *number = json_is_array(ids) ? json_array_get(ids, i) : ids;
        if (number && !json_is_number(number))
            return tn_fail(TN_ERROR_DATA, "an 'eos_token_id' in config.json or "
                                          "generation_config.json is not a number");
        uint32_t id = valid_id(number, builder);
        TN_TRY(tn_ids_append(&builder->stops, &id, id != TN_NO_TOKEN));
    }
    return TN_OK;
}

/* The model's configs name a token that the tokenizer's does not, if it is a special one. */
static void name_by_id(const tn_json *config, const char *key, tn_token_name name,
                       tn_vocab_builder *builder)
{
    const tn_json *ids = json_at(config, key);
    uint32_t id = valid_id(json_is_array(ids) ? json_array_get(ids, 0) : ids, builder);
    if (id != TN_NO_TOKEN && !builder->names[name].is_set &&
        (builder->token_flags.data[id] & TN_TOKEN_SPECIAL))
        builder->names[name] = tn_some_token(id);
}

tn_status tokenizer_read_names(const tn_json *root, const folder_configs *configs,
                               tn_vocab_builder *builder)
{
    for (tn_token_name name = 0; name < TN_TOKEN_NAMES; name++)
        builder->names[name] = tn_some_token(
            tokenizer_id_of(root, spelling_of(setting(configs, tn_token_keys[name]))));
    const tn_json *sources[] = {configs->generation, configs->model};
    for (size_t i = 0; i < TN_COUNT(sources); i++) {
        TN_TRY(add_stops(sources[i], builder));
        name_by_id(sources[i], "eos_token_id", TN_EOS_TOKEN, builder);
        name_by_id(sources[i], "pad_token_id", TN_PAD_TOKEN, builder);
        /* The end of text stands there for want of a BOS. */
        if (valid_id(json_at(sources[i], "bos_token_id"), builder) !=
            tn_vocab_builder_end_of_text(builder))
            name_by_id(sources[i], "bos_token_id", TN_BOS_TOKEN, builder);
    }
    /* The model's context need not be kept, nor transformers' default of 1e30. */
    int64_t length = whole_number(json_at(configs->tokenizer, "model_max_length"), 0x1p53);
    if (length > 0 && length != json_integer_value(json_at(configs->model, "n_positions")) &&
        length != json_integer_value(json_at(configs->model, "max_position_embeddings")))
        builder->max_length = (uint64_t)length;
    return TN_OK;
}
