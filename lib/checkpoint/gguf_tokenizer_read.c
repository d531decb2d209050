/* Reading the tokenizer among a GGUF file's keys. */
#include "checkpoint/gguf_tokenizer.h"

#include "base/memory.h"
#include "tokenizer/files_internal.h"
#include "tokenizer/pattern.h"
#include "tokenizer/token_list.h"

#include <math.h>
#include <stdio.h>

#define KEY(name) "tokenizer.ggml." name
#define SHOWN(span) (int)tn_min((span).size, 60), (span).data

const gguf_pre_tokenizer gguf_pre_tokenizers[] = {
    {"gpt-2", {{TN_STEP_GPT2}}},
    {"smollm", {{TN_STEP_EACH_DIGIT}, {TN_STEP_GPT2}}},
    {"llama-bpe", {{TN_STEP_PATTERN, PATTERN_LLAMA("{1,3}")}}, TN_VOCAB_WHOLE_WORDS, false, true},
    {"llama3", {{TN_STEP_PATTERN, PATTERN_LLAMA("{1,3}")}}, TN_VOCAB_WHOLE_WORDS, false, true},
    {"llama-v3", {{TN_STEP_PATTERN, PATTERN_LLAMA("{1,3}")}}, TN_VOCAB_WHOLE_WORDS, false, true},
    {"smaug-bpe", {{TN_STEP_PATTERN, PATTERN_LLAMA("{1,3}")}}}, /* SmolLM3's files have it */
    {"qwen2", {{TN_STEP_PATTERN, PATTERN_LLAMA("")}}, .has_nfc = true},
    {"deepseek-r1-qwen", {{TN_STEP_PATTERN, PATTERN_LLAMA("")}}, .has_nfc = true},
    {"tekken", {{TN_STEP_PATTERN, PATTERN_TEKKEN}}, TN_VOCAB_WHOLE_WORDS, false, true},
    {NULL},
};

const char *const gguf_token_keys[TN_TOKEN_NAMES] = {"bos_token_id", "eos_token_id",
                                                     "padding_token_id", "unknown_token_id"};

typedef struct tokenizer_reader {
    const gguf_file *file;
    bool is_sentencepiece, has_scores, adds_bos;
    gguf_values tokens, types;
    token_list list;
    tn_vocab_builder builder;
} tokenizer_reader;

static void tokenizer_reader_release(tokenizer_reader *reader)
{
    token_list_release(&reader->list);
    tn_vocab_builder_release(&reader->builder);
}

static bool says(tn_span text, const char *expected)
{
    return tn_span_equal(text, tn_span_of(expected));
}

static tn_status find_kind(tokenizer_reader *reader)
{
    tn_span kind = tn_span_of("none");
    bool adds_eos = false;
    TN_TRY(gguf_get_text(reader->file, KEY("model"), &kind));
    TN_TRY(gguf_get_texts(reader->file, KEY("tokens"), &reader->tokens));
    TN_TRY(gguf_get_flag(reader->file, KEY("add_eos_token"), &adds_eos));
    if (reader->tokens.count == 0)
        return tn_fail(TN_ERROR_DATA, "this GGUF file has no tokenizer");
    reader->has_scores = says(kind, "llama");
    reader->adds_bos = reader->is_sentencepiece = reader->has_scores || says(kind, "gemma4");
    if (!reader->is_sentencepiece && !says(kind, "gpt2"))
        return tn_fail(TN_ERROR_UNSUPPORTED, "the tokenizer kind '%.*s' is not implemented",
                       SHOWN(kind));
    if (adds_eos)
        return tn_fail(TN_ERROR_UNSUPPORTED, "'%s' is not implemented", KEY("add_eos_token"));
    return TN_OK;
}

/* An array that has a number for each token, or is absent. */
static tn_status get_per_token(const tokenizer_reader *reader, const char *key, gguf_values *values)
{
    TN_TRY(gguf_get_numbers(reader->file, key, values));
    if (values->data && values->count != reader->tokens.count)
        return tn_fail(TN_ERROR_DATA, "'%s' has %zu numbers, but there are %zu tokens", key,
                       values->count, reader->tokens.count);
    return TN_OK;
}

static bool has_type(const tokenizer_reader *reader, size_t id, gguf_token_type type)
{
    return type == (reader->types.data ? gguf_number(&reader->types, id) : GGUF_TOKEN_NORMAL);
}

static unsigned flags_of(const tokenizer_reader *reader, size_t id)
{
    if (has_type(reader, id, GGUF_TOKEN_UNKNOWN))
        return TN_TOKEN_ADDED | TN_TOKEN_SPECIAL |
               (reader->is_sentencepiece ? TN_TOKEN_UNKNOWN : 0);
    if (has_type(reader, id, GGUF_TOKEN_CONTROL))
        return TN_TOKEN_ADDED | TN_TOKEN_SPECIAL;
    return has_type(reader, id, GGUF_TOKEN_USER_DEFINED) ? TN_TOKEN_ADDED : 0;
}

/* Converters give each spare row of the embedding table a token: [PAD151665] and so on. */
static bool is_padding(tn_span spelling, size_t id)
{
    char expected[32];
    return tn_span_starts_with(spelling, tn_span_of("[PAD")) &&
           snprintf(expected, sizeof expected, "[PAD%zu]", id) > 0 && says(spelling, expected);
}

static tn_status list_tokens(tokenizer_reader *reader)
{
    token_list *list = &reader->list;
    gguf_values texts = reader->tokens;
    TN_TRY(get_per_token(reader, KEY("token_type"), &reader->types));
    TN_TRY(token_list_init(list, texts.count));
    for (size_t id = 0; texts.count > 0; id++)
        TN_TRY(token_list_put(list, id,
                              (listed_token){gguf_next_text(&texts), flags_of(reader, id), true}));
    while (list->count > 1 && is_padding(list->tokens[list->count - 1].spelling, list->count - 1))
        list->count--;
    return TN_OK;
}

static tn_status read_merges(tokenizer_reader *reader)
{
    gguf_values merges = {0};
    TN_TRY(gguf_get_texts(reader->file, KEY("merges"), &merges));
    if (!merges.data)
        return tn_fail(TN_ERROR_DATA, "'%s' is missing", KEY("merges"));
    for (size_t i = 1; merges.count > 0; i++)
        TN_TRY_AT(token_list_merge_line(&reader->list, gguf_next_text(&merges), &reader->builder),
                  "merge %zu", i);
    return TN_OK;
}

/* With no merges, it cannot matter how words are cut. */
static tn_status read_byte_level(tokenizer_reader *reader)
{
    tn_vocab_builder *builder = &reader->builder;
    tn_span name = tn_span_of("default");
    TN_TRY(gguf_get_text(reader->file, KEY("pre"), &name));
    const gguf_pre_tokenizer *row = gguf_pre_tokenizers;
    while (row->name && !says(name, row->name))
        row++;
    if (!row->name)
        return tn_fail(TN_ERROR_UNSUPPORTED, "the pre-tokenizer '%.*s' (%s) is not implemented",
                       SHOWN(name), KEY("pre"));
    builder->flags = row->flags;
    reader->adds_bos = row->adds_bos;
    if (row->has_nfc)
        TN_TRY(tn_vocab_builder_add_step(builder, (tn_step){TN_STEP_FORM, "NFC"}));
    TN_TRY(read_merges(reader));
    for (size_t i = 0; i < TN_COUNT(row->steps); i++)
        if (row->steps[i].kind && (builder->merges.size > 0 || row->flags))
            TN_TRY(tn_vocab_builder_add_step(builder, row->steps[i]));
    return TN_OK;
}

/* A user-defined token is found before BPE could make it, unless it stands for spaces. */
static bool can_merge(const tokenizer_reader *reader, size_t id)
{
    return has_type(reader, id, GGUF_TOKEN_NORMAL) ||
           (has_type(reader, id, GGUF_TOKEN_USER_DEFINED) &&
            has_space_mark(reader->list.tokens[id].spelling));
}

static tn_status read_scores(tokenizer_reader *reader)
{
    gguf_values stored = {0};
    TN_TRY(get_per_token(reader, KEY("scores"), &stored));
    TN_FREED float *scores = NULL;
    TN_TRY(TN_ALLOC(scores, reader->tokens.count));
    for (size_t id = 0; id < reader->tokens.count; id++) {
        bool merges = id < reader->list.count && can_merge(reader, id);
        scores[id] = !merges ? NAN : stored.data ? (float)gguf_number(&stored, id) : 0;
    }
    return token_list_merge_by_scores(&reader->list, scores, &reader->builder);
}

/* The steps are those of Llama 2's tokenizer.json. Gemma's files have no unknown token to fuse. */
static tn_status read_sentencepiece(tokenizer_reader *reader)
{
    static const tn_step steps[] = {{TN_STEP_PREPEND, SPACE_MARK},
                                    {TN_STEP_REPLACE, " " SPACE_MARK},
                                    {TN_STEP_DECODE_REPLACE, SPACE_MARK " "},
                                    {TN_STEP_DECODE_BYTES},
                                    {TN_STEP_DECODE_STRIP}};
    bool adds_space = reader->has_scores;
    TN_TRY(gguf_get_flag(reader->file, KEY("add_space_prefix"), &adds_space));
    reader->builder.flags = TN_VOCAB_CHARACTERS | TN_VOCAB_BYTE_FALLBACK;
    for (size_t id = 0; id < reader->list.count; id++)
        if (reader->list.tokens[id].flags & TN_TOKEN_UNKNOWN)
            reader->builder.flags |= TN_VOCAB_FUSE_UNKNOWN;
    for (size_t i = !adds_space; i < TN_COUNT(steps) - !adds_space; i++)
        TN_TRY(tn_vocab_builder_add_step(&reader->builder, steps[i]));
    return reader->has_scores ? read_scores(reader) : read_merges(reader);
}

/* GGUF has no place for a token's options, so llama.cpp knows Phi-3's by the model's name. */
static tn_status restore_rstrip(tokenizer_reader *reader)
{
    tn_span stored = {0};
    TN_FREED char *name = NULL;
    TN_TRY(gguf_get_text(reader->file, "general.name", &stored));
    TN_TRY(tn_format(&name, "%.*s", (int)tn_min(stored.size, 200), stored.data ? stored.data : ""));
    if (!strcasestr(name, "phi-3") && !strcasestr(name, "phi3"))
        return TN_OK;
    for (size_t id = 0; id < reader->list.count; id++) {
        listed_token *token = &reader->list.tokens[id];
        if (token->flags && !says(token->spelling, "<unk>") && !says(token->spelling, "<s>") &&
            !says(token->spelling, "<|endoftext|>"))
            token->flags |= TN_TOKEN_RSTRIP;
    }
    return TN_OK;
}

static tn_status read_tokens(tokenizer_reader *reader)
{
    TN_TRY(list_tokens(reader));
    TN_TRY(reader->is_sentencepiece ? read_sentencepiece(reader) : read_byte_level(reader));
    TN_TRY(restore_rstrip(reader));
    return token_list_finish(&reader->list, &reader->builder);
}

static tn_status read_json(tn_span text, tn_vocab_builder *builder)
{
    TN_OWNED(tn_json) *root = NULL;
    TN_TRY(tn_json_parse(text, NULL, &root));
    return tokenizer_build(root, builder);
}

/* An id that the tokenizer lacks, such as -1, names nothing. */
static uint32_t valid_id(const tokenizer_reader *reader, double id)
{
    return id >= 0 && id < (double)reader->builder.token_count ? (uint32_t)id : TN_NO_TOKEN;
}

/* `id` is the default. */
static tn_status get_id(const tokenizer_reader *reader, const char *name, double id,
                        uint32_t *result)
{
    char key[64];
    snprintf(key, sizeof key, KEY("%s"), name);
    TN_TRY(gguf_get_real(reader->file, key, &id));
    *result = valid_id(reader, id);
    return TN_OK;
}

static tn_status read_names(tokenizer_reader *reader)
{
    tn_vocab_builder *builder = &reader->builder;
    static const int defaults[2][TN_TOKEN_NAMES] = {{-1, -1, -1, -1}, {1, 2, -1, -1}};
    for (tn_token_name name = 0; name < TN_TOKEN_NAMES; name++) {
        uint32_t id;
        TN_TRY(get_id(reader, gguf_token_keys[name], defaults[reader->has_scores][name], &id));
        builder->names[name] = tn_some_token(id);
    }
    TN_TRY(gguf_get_flag(reader->file, KEY("add_bos_token"), &reader->adds_bos));
    bool adds_bos = reader->adds_bos, names_bos = true;
    size_t max_length = 0;
    TN_TRY(gguf_get_flag(reader->file, "tokenizer.lmpipe.add_bos_token", &adds_bos));
    TN_TRY(gguf_get_flag(reader->file, "tokenizer.lmpipe.has_bos_token", &names_bos));
    TN_TRY(gguf_get_count(reader->file, "tokenizer.lmpipe.model_max_length", &max_length));
    builder->max_length = max_length;
    builder->begin_text = adds_bos ? builder->names[TN_BOS_TOKEN] : (tn_optional_token){0};
    builder->names[TN_BOS_TOKEN].is_set &= names_bos;
    return TN_OK;
}

static tn_status add_stop(tokenizer_reader *reader, uint32_t id)
{
    return tn_ids_append(&reader->builder.stops, &id, id != TN_NO_TOKEN);
}

/* Most files name only EOS, since llama.cpp also stops at the usual spellings of a turn's end. */
static tn_status read_stops(tokenizer_reader *reader)
{
    static const char *const keys[] = {"eot_token_id", "eom_token_id"};
    static const char *const spellings[] = {"<|eom_id|>", "<|eot_id|>", "<|end|>", "<end_of_turn>",
                                            "<turn|>"};
    gguf_values listed = {0};
    TN_TRY(gguf_get_numbers(reader->file, "tokenizer.lmpipe.eos_token_ids", &listed));
    for (size_t i = 0; i < listed.count; i++)
        TN_TRY(add_stop(reader, valid_id(reader, gguf_number(&listed, i))));
    for (size_t i = 0; !listed.data && i < TN_COUNT(keys); i++) {
        uint32_t id;
        TN_TRY(get_id(reader, keys[i], -1, &id));
        TN_TRY(add_stop(reader, id));
    }
    for (size_t i = 0; !listed.data && i < TN_COUNT(spellings); i++)
        TN_TRY(add_stop(reader, tn_vocab_builder_special(&reader->builder, spellings[i])));
    return TN_OK;
}

/* llama.cpp adds BOS to chats too, and some publishers take it out of the template for that reason.
 * The comment swallows the line break, after which the template begins a line as it did. */
static tn_status read_template(tokenizer_reader *reader)
{
    tn_vocab_builder *builder = &reader->builder;
    tn_span template = {0};
    TN_TRY(gguf_get_text(reader->file, "tokenizer.chat_template", &template));
    if (reader->adds_bos && builder->begin_text.is_set &&
        template_lacks_bos(template, tn_vocab_builder_piece(builder, builder->begin_text.id)))
        TN_TRY(tn_buffer_print(&builder->chat_template, "{{ bos_token }}{# add_bos_token #}\n"));
    return tn_buffer_append(&builder->chat_template, template.data, template.size);
}

tn_status gguf_get_tokenizer(const gguf_file *file, tn_vocab **vocab)
{
    TN_SCOPED(tokenizer_reader) reader = {file};
    tn_span json = {0};
    TN_TRY(find_kind(&reader));
    TN_TRY(gguf_get_text(file, "tokenizer.huggingface.json", &json));
    if (json.data)
        TN_TRY_AT(read_json(json, &reader.builder), "'tokenizer.huggingface.json'");
    else
        TN_TRY(read_tokens(&reader));
    TN_TRY(read_names(&reader));
    TN_TRY(read_stops(&reader));
    TN_TRY(read_template(&reader));
    return tn_vocab_builder_finish(&reader.builder, vocab);
}
