/* Writing tokenizer.json and tokenizer_config.json. Each is printed compactly, then indented. */
#include "tokenizer/files.h"
#include "tokenizer/files_internal.h"

#include "base/utf8.h"

static const char *boolean(bool value)
{
    return value ? "true" : "false";
}

static tn_status print_text(tn_buffer *json, tn_span text)
{
    if (utf8_valid_size(text) < text.size)
        return tn_fail(TN_ERROR_DATA, "cannot write the tokenizer as JSON: it is not all UTF-8");
    return tn_json_quote(json, text);
}

static tn_status print_spelling(tn_buffer *json, const tn_vocab *vocab, uint32_t id)
{
    if (id == TN_NO_TOKEN)
        return tn_json_print(json, "null");
    TN_SCOPED(tn_buffer) text = {0};
    TN_TRY(tn_vocab_spell(vocab, id, &text));
    return print_text(json, tn_buffer_span(&text));
}

static tn_status print_added_tokens(tn_buffer *json, const tn_vocab *vocab)
{
    const char *comma = "";
    for (uint32_t id = 0; id < tn_vocab_size(vocab); id++) {
        unsigned flags = tn_vocab_token_flags(vocab, id);
        if (!flags)
            continue;
        TN_TRY(tn_json_print(json, "%s{'id':%u,'content':", comma, id));
        TN_TRY(print_spelling(json, vocab, id));
        TN_TRY(tn_json_print(
            json,
            ",'single_word':false,'lstrip':false,'rstrip':false,'normalized':%s,'special':%s}",
            boolean(flags & TN_TOKEN_LATE), boolean(flags & TN_TOKEN_SPECIAL)));
        comma = ",";
    }
    return TN_OK;
}

static tn_status print_byte_level(tn_buffer *json, bool use_regex)
{
    return tn_json_print(
        json, "{'type':'ByteLevel','add_prefix_space':false,'trim_offsets':true,'use_regex':%s}",
        boolean(use_regex));
}

static tn_status print_splitting_step(tn_buffer *json, tn_step step)
{
    if (step.kind == TN_STEP_EACH_DIGIT || step.kind == TN_STEP_DIGIT_RUNS)
        return tn_json_print(json, "{'type':'Digits','individual_digits':%s}",
                             boolean(step.kind == TN_STEP_EACH_DIGIT));
    TN_TRY(tn_json_print(json, "{'type':'Split','pattern':{'Regex':"));
    TN_TRY(print_text(json, tn_span_of(tn_step_pattern(step))));
    return tn_json_print(json, "},'behavior':'Isolated','invert':false}");
}

/* ByteLevel comes last, and can apply GPT-2's pattern itself. */
static tn_status print_pre_tokenizer(tn_buffer *json, const tn_rules *rules)
{
    if (rules->flags & TN_VOCAB_CHARACTERS)
        return tn_json_print(json, "null");
    size_t count = rules->step_count;
    bool ends_with_gpt2 = count > 0 && rules->steps[count - 1].kind == TN_STEP_GPT2;
    count -= ends_with_gpt2;
    if (count == 0)
        return print_byte_level(json, ends_with_gpt2);
    TN_TRY(tn_json_print(json, "{'type':'Sequence','pretokenizers':["));
    for (size_t i = 0; i < count; i++) {
        TN_TRY(print_splitting_step(json, rules->steps[i]));
        TN_TRY(tn_json_print(json, ","));
    }
    TN_TRY(print_byte_level(json, ends_with_gpt2));
    return tn_json_print(json, "]}");
}

/* The token that begins a text, and then the text. `token` is quoted. */
static tn_status print_template(tn_buffer *json, const char *token, char text, int type_id)
{
    return tn_json_print(
        json, "{'SpecialToken':{'id':%s,'type_id':%d}},{'Sequence':{'id':'%c','type_id':%d}}",
        token, type_id, text, type_id);
}

static tn_status print_post_processor(tn_buffer *json, const tn_vocab *vocab)
{
    uint32_t begin = tn_vocab_special(vocab, TN_BEGIN_TEXT);
    if (begin == TN_NO_TOKEN)
        return tn_json_print(json, "null");
    TN_SCOPED(tn_buffer) name = {0}, first = {0}, second = {0};
    TN_TRY(print_spelling(&name, vocab, begin));
    TN_TRY(print_template(&first, name.data, 'A', 0));
    TN_TRY(print_template(&second, name.data, 'B', 1));
    return tn_json_print(json,
                         "{'type':'TemplateProcessing','single':[%s],'pair':[%s,%s],"
                         "'special_tokens':{%s:{'id':%s,'ids':[%u],'tokens':[%s]}}}",
                         first.data, first.data, second.data, name.data, name.data, begin,
                         name.data);
}

/* Merges are strings, not pairs, since every version of tokenizers reads those. */
static tn_status print_model(tn_buffer *json, const tn_vocab *vocab)
{
    const tn_rules *rules = tn_vocab_rules(vocab);
    TN_TRY(tn_json_print(json,
                         "{'type':'BPE','dropout':null,'unk_token':null,"
                         "'continuing_subword_prefix':null,'end_of_word_suffix':null,"
                         "'fuse_unk':false,'byte_fallback':false,'ignore_merges':%s,'vocab':{",
                         boolean(rules->flags & TN_VOCAB_WHOLE_WORDS)));
    for (uint32_t id = 0; id < tn_vocab_size(vocab); id++) {
        TN_TRY(tn_buffer_append(json, ",", id > 0));
        TN_TRY(print_spelling(json, vocab, id));
        TN_TRY(tn_buffer_print(json, ":%u", id));
    }
    TN_TRY(tn_json_print(json, "},'merges':["));
    TN_SCOPED(tn_buffer) line = {0};
    for (size_t i = 0; i < rules->merge_count; i++) {
        line.size = 0;
        TN_TRY(tn_vocab_spell_merge(vocab, rules->merges[i], &line));
        TN_TRY(tn_buffer_append(json, ",", i > 0));
        TN_TRY(print_text(json, tn_buffer_span(&line)));
    }
    return tn_json_print(json, "]}");
}

tn_status tn_vocab_json(const tn_vocab *vocab, tn_buffer *text)
{
    const tn_rules *rules = tn_vocab_rules(vocab);
    TN_SCOPED(tn_buffer) json = {0};
    TN_TRY(
        tn_json_print(&json, "{'version':'1.0','truncation':null,'padding':null,'added_tokens':["));
    TN_TRY(print_added_tokens(&json, vocab));
    TN_TRY(tn_json_print(&json, "],'normalizer':null,'pre_tokenizer':"));
    TN_TRY(print_pre_tokenizer(&json, rules));
    TN_TRY(tn_json_print(&json, ",'post_processor':"));
    TN_TRY(print_post_processor(&json, vocab));
    TN_TRY(tn_json_print(&json, ",'decoder':"));
    TN_TRY(rules->flags & TN_VOCAB_CHARACTERS ? tn_json_print(&json, "{'type':'Fuse'}")
                                              : print_byte_level(&json, true));
    TN_TRY(tn_json_print(&json, ",'model':"));
    TN_TRY(print_model(&json, vocab));
    TN_TRY(tn_json_print(&json, "}"));
    TN_TRY_AT(tn_json_indent(text, tn_buffer_span(&json)), "cannot write the tokenizer as JSON");
    return TN_OK;
}

tn_status tn_vocab_config_json(const tn_vocab *vocab, tn_buffer *text)
{
    uint32_t stop = tn_vocab_special(vocab, TN_STOP);
    if (stop == TN_NO_TOKEN)
        stop = tn_vocab_special(vocab, TN_END_OF_TEXT);
    tn_span source = tn_vocab_chat_template(vocab);
    TN_SCOPED(tn_buffer) json = {0};
    TN_TRY(tn_json_print(&json, "{'tokenizer_class':'PreTrainedTokenizerFast','bos_token':"));
    TN_TRY(print_spelling(&json, vocab, tn_vocab_special(vocab, TN_BEGIN_TEXT)));
    TN_TRY(tn_json_print(&json, ",'eos_token':"));
    TN_TRY(print_spelling(&json, vocab, stop));
    TN_TRY(tn_json_print(&json, ",'clean_up_tokenization_spaces':false,'chat_template':"));
    TN_TRY(source.size > 0 ? print_text(&json, source) : tn_json_print(&json, "null"));
    TN_TRY(tn_json_print(&json, "}"));
    return tn_json_indent(text, tn_buffer_span(&json));
}
