/* Writing tokenizer.json and tokenizer_config.json.
 *
 * Functions that build a value give NULL when they fail, and Jansson's constructors pass that on,
 * so there is one check, at the end. */
#include "tokenizer/files.h"
#include "tokenizer/files_internal.h"

static json_t *spelling_of(const tn_vocab *vocab, uint32_t id)
{
    TN_SCOPED(tn_buffer) text = {0};
    if (id == TN_NO_TOKEN)
        return json_null();
    return tn_vocab_spell(vocab, id, &text) == TN_OK ? json_stringn(text.data, text.size) : NULL;
}

static json_t *added_tokens(const tn_vocab *vocab)
{
    json_auto_t *list = json_array();
    for (uint32_t id = 0; id < tn_vocab_size(vocab); id++) {
        int flags = (int)tn_vocab_token_flags(vocab, id);
        if (!flags)
            continue;
        json_t *token =
            json_pack("{si so sb sb sb sb sb}", "id", (int)id, "content", spelling_of(vocab, id),
                      "single_word", false, "lstrip", false, "rstrip", false, "normalized",
                      flags & TN_TOKEN_LATE, "special", flags & TN_TOKEN_SPECIAL);
        if (json_array_append_new(list, token) != 0)
            return NULL;
    }
    return json_incref(list);
}

static json_t *byte_level(bool use_regex)
{
    return json_pack("{ss sb sb sb}", "type", "ByteLevel", "add_prefix_space", false,
                     "trim_offsets", true, "use_regex", use_regex);
}

static json_t *splitting_step(tn_step step)
{
    if (step.kind == TN_STEP_EACH_DIGIT || step.kind == TN_STEP_DIGIT_RUNS)
        return json_pack("{ss sb}", "type", "Digits", "individual_digits",
                         step.kind == TN_STEP_EACH_DIGIT);
    return json_pack("{ss s{ss} ss sb}", "type", "Split", "pattern", "Regex", tn_step_pattern(step),
                     "behavior", "Isolated", "invert", false);
}

/* ByteLevel comes last, and can apply GPT-2's pattern itself. */
static json_t *pre_tokenizer(const tn_rules *rules)
{
    if (rules->flags & TN_VOCAB_CHARACTERS)
        return json_null();
    size_t count = rules->step_count;
    bool ends_with_gpt2 = count > 0 && rules->steps[count - 1].kind == TN_STEP_GPT2;
    count -= ends_with_gpt2;
    if (count == 0)
        return byte_level(ends_with_gpt2);
    json_auto_t *steps = json_array();
    for (size_t i = 0; i <= count; i++)
        if (json_array_append_new(steps, i < count ? splitting_step(rules->steps[i])
                                                   : byte_level(ends_with_gpt2)) != 0)
            return NULL;
    return json_pack("{ss sO}", "type", "Sequence", "pretokenizers", steps);
}

static json_t *template_item(const char *kind, const char *name, int type_id)
{
    return json_pack("{s{ss si}}", kind, "id", name, "type_id", type_id);
}

static json_t *post_processor(const tn_vocab *vocab)
{
    uint32_t begin = tn_vocab_special(vocab, TN_BEGIN_TEXT);
    if (begin == TN_NO_TOKEN)
        return json_null();
    json_auto_t *spelling = spelling_of(vocab, begin);
    const char *name = json_string_value(spelling);
    json_auto_t *token = template_item("SpecialToken", name, 0);
    json_auto_t *text = template_item("Sequence", "A", 0);
    return json_pack("{ss s[OO] s[OOoo] s{s{ss s[i] s[s]}}}", "type", "TemplateProcessing",
                     "single", token, text, "pair", token, text,
                     template_item("SpecialToken", name, 1), template_item("Sequence", "B", 1),
                     "special_tokens", name, "id", name, "ids", (int)begin, "tokens", name);
}

static json_t *ids_by_spelling(const tn_vocab *vocab)
{
    json_auto_t *ids = json_object();
    for (uint32_t id = 0; id < tn_vocab_size(vocab); id++) {
        json_auto_t *spelling = spelling_of(vocab, id);
        tn_span key = json_span(spelling);
        if (!spelling || json_object_setn_new(ids, key.data, key.size, json_integer(id)) != 0)
            return NULL;
    }
    return json_object_size(ids) == tn_vocab_size(vocab) ? json_incref(ids) : NULL;
}

/* As strings, not as pairs, since every version of tokenizers reads those. */
static json_t *merge_lines(const tn_vocab *vocab)
{
    const tn_rules *rules = tn_vocab_rules(vocab);
    json_auto_t *lines = json_array();
    TN_SCOPED(tn_buffer) line = {0};
    for (size_t i = 0; i < rules->merge_count; i++) {
        line.size = 0;
        if (tn_vocab_spell_merge(vocab, rules->merges[i], &line) != TN_OK ||
            json_array_append_new(lines, json_stringn(line.data, line.size)) != 0)
            return NULL;
    }
    return json_incref(lines);
}

static json_t *model(const tn_vocab *vocab)
{
    return json_pack("{ss sn sn sn sn sb sb sb so so}", "type", "BPE", "dropout", "unk_token",
                     "continuing_subword_prefix", "end_of_word_suffix", "fuse_unk", false,
                     "byte_fallback", false, "ignore_merges",
                     (int)(tn_vocab_rules(vocab)->flags & TN_VOCAB_WHOLE_WORDS), "vocab",
                     ids_by_spelling(vocab), "merges", merge_lines(vocab));
}

/* Jansson overlooks a failure while it writes a key, so one is kept for all later calls. */
typedef struct dumping {
    tn_buffer *text;
    tn_status status;
} dumping;

static int append_text(const char *data, size_t size, void *context)
{
    dumping *to = context;
    if (to->status == TN_OK)
        to->status = tn_buffer_append(to->text, data, size);
    return to->status == TN_OK ? 0 : -1;
}

static tn_status dump(const json_t *root, tn_buffer *text)
{
    if (!root || json_dump_callback(root, append_text, &(dumping){text}, JSON_INDENT(2)) != 0)
        return tn_fail(TN_ERROR_DATA, "cannot write the tokenizer as JSON: a spelling is repeated "
                                      "or is not UTF-8, or memory ran out");
    return tn_buffer_append(text, "\n", 1);
}

tn_status tn_vocab_json(const tn_vocab *vocab, tn_buffer *text)
{
    const tn_rules *rules = tn_vocab_rules(vocab);
    json_t *decoder =
        rules->flags & TN_VOCAB_CHARACTERS ? json_pack("{ss}", "type", "Fuse") : byte_level(true);
    json_auto_t *root = json_pack("{ss sn sn so sn so so so so}", "version", "1.0", "truncation",
                                  "padding", "added_tokens", added_tokens(vocab), "normalizer",
                                  "pre_tokenizer", pre_tokenizer(rules), "post_processor",
                                  post_processor(vocab), "decoder", decoder, "model", model(vocab));
    return dump(root, text);
}

tn_status tn_vocab_config_json(const tn_vocab *vocab, tn_buffer *text)
{
    uint32_t stop = tn_vocab_special(vocab, TN_STOP);
    if (stop == TN_NO_TOKEN)
        stop = tn_vocab_special(vocab, TN_END_OF_TEXT);
    tn_span source = tn_vocab_chat_template(vocab);
    json_auto_t *root =
        json_pack("{ss so so sb so}", "tokenizer_class", "PreTrainedTokenizerFast", "bos_token",
                  spelling_of(vocab, tn_vocab_special(vocab, TN_BEGIN_TEXT)), "eos_token",
                  spelling_of(vocab, stop), "clean_up_tokenization_spaces", false, "chat_template",
                  source.size > 0 ? json_stringn(source.data, source.size) : json_null());
    return dump(root, text);
}
