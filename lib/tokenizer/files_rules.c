/* Reading a tokenizer.json's pre-tokenizer and other components, refusing unsupported ones. */
#include "tokenizer/files_internal.h"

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

typedef tn_status (*component_reader)(const tn_json *component, tn_vocab_builder *builder);

/* Reads a component, or each member of a Sequence of them. */
static tn_status read_each(const tn_json *component, const char *members_key, component_reader read,
                           tn_vocab_builder *builder)
{
    if (!component)
        return TN_OK;
    const tn_json *members = json_at(component, members_key);
    if (!has_type(component, "Sequence") || !json_is_array(members))
        return read(component, builder);
    for (size_t i = 0; i < json_array_size(members); i++)
        TN_TRY(read_each(json_array_get(members, i), members_key, read, builder));
    return TN_OK;
}

static tn_status read_normalizer(const tn_json *normalizer, tn_vocab_builder *builder)
{
    (void)builder;
    return refuse("the normalizer", type_of(normalizer));
}

static tn_status read_split(const tn_json *split, tn_vocab_builder *builder)
{
    tn_span pattern = json_span_at(json_at(split, "pattern"), "Regex");
    if (pattern.size == 0 || strlen(pattern.data) != pattern.size)
        return refuse("the Split pattern", "String");
    if (!json_says(split, "behavior", "Isolated"))
        return refuse("the Split behavior", json_span_at(split, "behavior").data);
    if (json_true_at(split, "invert"))
        return refuse("the Split option", "invert");
    return tn_vocab_builder_add_step(builder, (tn_step){TN_STEP_PATTERN, pattern.data});
}

/* A vocabulary is one of characters until its ByteLevel step is met. */
static tn_status read_pre_tokenizer(const tn_json *step, tn_vocab_builder *builder)
{
    if (!(builder->flags & TN_VOCAB_CHARACTERS))
        return refuse("after ByteLevel, the pre-tokenizer", type_of(step));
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
static tn_status read_post_processor(const tn_json *processor, tn_vocab_builder *builder)
{
    if (has_type(processor, "ByteLevel"))
        return TN_OK; /* it only adjusts offsets */
    if (!has_type(processor, "TemplateProcessing"))
        return refuse("the post-processor", type_of(processor));
    const tn_json *single = json_at(processor, "single");
    size_t count = json_array_size(single);
    if (count > 2 || !json_at(json_array_get(single, count - 1), "Sequence"))
        return refuse("adding more than a first token in", "TemplateProcessing");
    tn_span first = json_span_at(json_at(json_array_get(single, 0), "SpecialToken"), "id");
    return tn_buffer_append(&builder->begin_text, first.data, first.size);
}

static tn_status read_decoder(const tn_json *decoder, tn_vocab_builder *builder)
{
    bool is_byte_level = !(builder->flags & TN_VOCAB_CHARACTERS);
    if (has_type(decoder, "Fuse") || (is_byte_level && has_type(decoder, "ByteLevel")))
        return TN_OK;
    return refuse("the decoder", type_of(decoder));
}

static tn_status read_model_options(const tn_json *model, tn_vocab_builder *builder)
{
    static const char *const affixes[] = {"continuing_subword_prefix", "end_of_word_suffix"};
    for (size_t i = 0; i < TN_COUNT(affixes); i++)
        if (json_span_at(model, affixes[i]).size > 0)
            return refuse("the BPE option", affixes[i]);
    if (json_number_value(json_at(model, "dropout")) != 0)
        return refuse("the BPE option", "dropout");
    if (json_true_at(model, "byte_fallback"))
        return refuse("the BPE option", "byte_fallback");
    if (!(builder->flags & TN_VOCAB_CHARACTERS))
        builder->flags = json_true_at(model, "ignore_merges") ? TN_VOCAB_WHOLE_WORDS : 0;
    else if (builder->steps.size > 0 || json_array_size(json_at(model, "merges")) > 0)
        return refuse("BPE without the pre-tokenizer", "ByteLevel");
    return TN_OK;
}

/* The unknown token is never used by a vocabulary that has every byte. */
static tn_status check_unknown_token(const tn_json *model, const tn_vocab_builder *builder)
{
    size_t bytes = 0;
    for (uint32_t id = 0; id < builder->token_count; id++)
        bytes += tn_vocab_builder_piece(builder, id).size == 1 && !builder->token_flags.data[id];
    if (bytes < 256 && json_span_at(model, "unk_token").size > 0)
        return refuse("the BPE option", "unk_token");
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
    TN_TRY(read_each(json_at(root, "normalizer"), "normalizers", read_normalizer, builder));
    TN_TRY(read_each(json_at(root, "pre_tokenizer"), "pretokenizers", read_pre_tokenizer, builder));
    TN_TRY(read_model_options(model, builder));
    TN_TRY(read_each(json_at(root, "post_processor"), "processors", read_post_processor, builder));
    TN_TRY(read_each(json_at(root, "decoder"), "decoders", read_decoder, builder));
    TN_TRY(tokenizer_build_tokens(root, builder));
    return check_unknown_token(model, builder);
}
