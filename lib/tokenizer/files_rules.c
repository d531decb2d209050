/* Reading a tokenizer.json's pre-tokenizer and other components, refusing unsupported ones. */
#include "tokenizer/files_internal.h"

#include "base/utf8.h"

typedef struct rules_reader {
    tn_vocab_builder *builder;
    size_t pre_tokenizers;
    bool has_fused; /* the decoders so far have joined the tokens */
    tn_span begin_text;
} rules_reader;

static const char *type_of(const tn_json *component)
{
    const char *type = json_string_value(json_at(component, "type"));
    return type ? type : "(no type)";
}

static bool has_type(const tn_json *component, const char *type)
{
    return json_says(component, "type", type);
}

static tn_status refuse(const char *what, const char *name)
{
    return tn_fail(TN_ERROR_UNSUPPORTED, "%s '%.60s' is not implemented", what, name);
}

typedef tn_status (*component_reader)(const tn_json *component, rules_reader *reader);

/* Reads a component, or each member of a Sequence of them. */
static tn_status read_each(const tn_json *component, const char *members_key, component_reader read,
                           rules_reader *reader)
{
    if (!component)
        return TN_OK;
    const tn_json *members = json_at(component, members_key);
    if (!has_type(component, "Sequence") || !json_is_array(members))
        return read(component, reader);
    for (size_t i = 0; i < json_array_size(members); i++)
        TN_TRY(read_each(json_array_get(members, i), members_key, read, reader));
    return TN_OK;
}

static bool is_one_character(tn_span text)
{
    uint32_t code;
    return text.size > 0 && utf8_decode(text, 0, &code) == text.size && code > 0;
}

/* Adds a step whose text is `head` and then one character. */
static tn_status add_step(const tn_json *component, tn_step_kind kind, const char *head,
                          tn_span character, tn_vocab_builder *builder)
{
    if (!is_one_character(character))
        return refuse("anything but one character in", type_of(component));
    TN_SCOPED(tn_buffer) text = {0};
    TN_TRY(tn_buffer_print(&text, "%s%s", head, character.data));
    return tn_vocab_builder_add_step(builder, (tn_step){kind, text.data});
}

static tn_status read_replace(const tn_json *replace, tn_step_kind kind, tn_vocab_builder *builder)
{
    tn_span from = json_span_at(json_at(replace, "pattern"), "String");
    if (!is_one_character(from))
        return refuse("a pattern that is not a String of one character in", "Replace");
    return add_step(replace, kind, from.data, json_span_at(replace, "content"), builder);
}

/* Older files have add_prefix_space in place of the scheme, and always split. */
static tn_status read_metaspace(const tn_json *step, tn_step_kind kind, tn_vocab_builder *builder)
{
    const char *scheme = json_string_value(json_at(step, "prepend_scheme"));
    if (json_is_false(json_at(step, "add_prefix_space")))
        scheme = "never";
    scheme = scheme ? scheme : "always";
    if (strcmp(scheme, "always") != 0 && strcmp(scheme, "first") != 0 &&
        strcmp(scheme, "never") != 0)
        return refuse("the prepend_scheme", scheme);
    char head[] = {scheme[0], json_is_false(json_at(step, "split")) ? '0' : '1', '\0'};
    return add_step(step, kind, head, json_span_at(step, "replacement"), builder);
}

static tn_status read_normalizer(const tn_json *step, rules_reader *reader)
{
    tn_step form = {TN_STEP_FORM, type_of(step)};
    if (tn_step_is_sound(form))
        return tn_vocab_builder_add_step(reader->builder, form);
    if (has_type(step, "Replace"))
        return read_replace(step, TN_STEP_REPLACE, reader->builder);
    if (has_type(step, "Prepend"))
        return add_step(step, TN_STEP_PREPEND, "", json_span_at(step, "prepend"), reader->builder);
    return refuse("the normalizer", type_of(step));
}

static tn_status read_split(const tn_json *split, tn_vocab_builder *builder)
{
    tn_span pattern = json_span_at(json_at(split, "pattern"), "Regex");
    tn_span string = json_span_at(json_at(split, "pattern"), "String");
    if (json_true_at(split, "invert"))
        return refuse("the Split option", "invert");
    if (string.size > 0 && json_says(split, "behavior", "MergedWithPrevious"))
        return add_step(split, TN_STEP_SPLIT_AFTER, "", string, builder);
    if (pattern.size == 0 || strlen(pattern.data) != pattern.size)
        return refuse("the Split pattern", "String");
    if (!json_says(split, "behavior", "Isolated"))
        return refuse("the Split behavior", json_span_at(split, "behavior").data);
    return tn_vocab_builder_add_step(builder, (tn_step){TN_STEP_PATTERN, pattern.data});
}

/* A vocabulary is one of characters until its ByteLevel step is met. */
static tn_status read_pre_tokenizer(const tn_json *step, rules_reader *reader)
{
    tn_vocab_builder *builder = reader->builder;
    bool is_first = reader->pre_tokenizers++ == 0;
    if (!(builder->flags & TN_VOCAB_CHARACTERS))
        return refuse("after ByteLevel, the pre-tokenizer", type_of(step));
    if (has_type(step, "Metaspace"))
        return is_first ? read_metaspace(step, TN_STEP_METASPACE, builder)
                        : refuse("after another, the pre-tokenizer", "Metaspace");
    if (has_type(step, "Split"))
        return read_split(step, builder);
    if (has_type(step, "Digits")) {
        bool each = json_true_at(step, "individual_digits");
        return tn_vocab_builder_add_step(builder,
                                         (tn_step){each ? TN_STEP_EACH_DIGIT : TN_STEP_DIGIT_RUNS});
    }
    if (!has_type(step, "ByteLevel"))
        return refuse("the pre-tokenizer", type_of(step));
    if (json_true_at(step, "add_prefix_space"))
        return refuse("the ByteLevel option", "add_prefix_space");
    builder->flags &= ~TN_VOCAB_CHARACTERS;
    if (json_is_false(json_at(step, "use_regex")))
        return TN_OK;
    return tn_vocab_builder_add_step(builder, (tn_step){TN_STEP_GPT2});
}

/* A template may put one special token before the text. */
static tn_status read_post_processor(const tn_json *processor, rules_reader *reader)
{
    if (has_type(processor, "ByteLevel"))
        return TN_OK; /* it only adjusts offsets */
    if (!has_type(processor, "TemplateProcessing"))
        return refuse("the post-processor", type_of(processor));
    const tn_json *single = json_at(processor, "single");
    size_t count = json_array_size(single);
    if (count > 2 || !json_at(json_array_get(single, count - 1), "Sequence"))
        return refuse("adding more than a first token in", "TemplateProcessing");
    reader->begin_text = json_span_at(json_at(json_array_get(single, 0), "SpecialToken"), "id");
    return TN_OK;
}

static tn_status read_decoder(const tn_json *step, rules_reader *reader)
{
    tn_vocab_builder *builder = reader->builder;
    bool is_byte_level = !(builder->flags & TN_VOCAB_CHARACTERS);
    reader->has_fused |= has_type(step, "Fuse");
    if (has_type(step, "Fuse") || (is_byte_level && has_type(step, "ByteLevel")))
        return TN_OK;
    if (is_byte_level)
        return refuse("with ByteLevel, the decoder", type_of(step));
    if (has_type(step, "Replace"))
        return read_replace(step, TN_STEP_DECODE_REPLACE, builder);
    if (has_type(step, "Metaspace"))
        return read_metaspace(step, TN_STEP_DECODE_METASPACE, builder);
    if (has_type(step, "ByteFallback") && !reader->has_fused)
        return tn_vocab_builder_add_step(builder, (tn_step){TN_STEP_DECODE_BYTES});
    if (!has_type(step, "Strip"))
        return refuse("the decoder", type_of(step));
    if (!reader->has_fused || !json_says(step, "content", " ") ||
        json_integer_value(json_at(step, "start")) != 1 ||
        json_integer_value(json_at(step, "stop")))
        return refuse("other than for a text's first space, the decoder", "Strip");
    return tn_vocab_builder_add_step(builder, (tn_step){TN_STEP_DECODE_STRIP});
}

static tn_status read_model_options(const tn_json *model, tn_vocab_builder *builder)
{
    static const char *const affixes[] = {"continuing_subword_prefix", "end_of_word_suffix"};
    for (size_t i = 0; i < TN_COUNT(affixes); i++)
        if (json_span_at(model, affixes[i]).size > 0)
            return refuse("the BPE option", affixes[i]);
    if (json_number_value(json_at(model, "dropout")) != 0)
        return refuse("the BPE option", "dropout");
    bool ignores_merges = json_true_at(model, "ignore_merges");
    bool falls_back = json_true_at(model, "byte_fallback");
    if (!(builder->flags & TN_VOCAB_CHARACTERS)) {
        builder->flags = ignores_merges ? TN_VOCAB_WHOLE_WORDS : 0;
        return falls_back ? refuse("with ByteLevel, the BPE option", "byte_fallback") : TN_OK;
    }
    if (ignores_merges && builder->steps.size + json_array_size(json_at(model, "merges")) > 0)
        return refuse("without ByteLevel, the BPE option", "ignore_merges");
    builder->flags |= falls_back ? TN_VOCAB_BYTE_FALLBACK : 0;
    if (json_true_at(model, "fuse_unk") && json_at(model, "unk_token"))
        builder->flags |= TN_VOCAB_FUSE_UNKNOWN;
    return TN_OK;
}

/* A byte-level vocabulary that has every byte never uses the unknown token. */
static tn_status check_unknown_token(const tn_json *model, const tn_vocab_builder *builder)
{
    size_t bytes = 0;
    for (uint32_t id = 0; id < builder->token_count; id++)
        bytes += tn_vocab_builder_piece(builder, id).size == 1;
    if (bytes < 256 && !(builder->flags & TN_VOCAB_CHARACTERS) &&
        json_span_at(model, "unk_token").size > 0)
        return refuse("with ByteLevel, the BPE option", "unk_token");
    return TN_OK;
}

tn_status tokenizer_build(const tn_json *root, tn_vocab_builder *builder)
{
    const tn_json *model = json_at(root, "model");
    if (!json_is_object(model))
        return tn_fail(TN_ERROR_DATA, "not a tokenizer.json, since it has no \"model\"; for a "
                                      "vocab.json or an encoder.json, name its folder");
    if (json_at(model, "type") && !has_type(model, "BPE"))
        return refuse("the model", type_of(model));
    builder->flags = TN_VOCAB_CHARACTERS;
    rules_reader reader = {builder, .begin_text = {"", 0}};
    TN_TRY(read_each(json_at(root, "normalizer"), "normalizers", read_normalizer, &reader));
    TN_TRY(read_each(json_at(root, "pre_tokenizer"), "pretokenizers", read_pre_tokenizer, &reader));
    TN_TRY(read_model_options(model, builder));
    TN_TRY(read_each(json_at(root, "post_processor"), "processors", read_post_processor, &reader));
    TN_TRY(read_each(json_at(root, "decoder"), "decoders", read_decoder, &reader));
    TN_TRY(tokenizer_build_tokens(root, builder));
    builder->begin_text = tn_some_token(tokenizer_id_of(root, reader.begin_text));
    return check_unknown_token(model, builder);
}
