/* Writing tokenizer.json and tokenizer_config.json. Each is printed compactly, then indented. */
#include "tokenizer/files.h"
#include "tokenizer/files_internal.h"

#include "base/utf8.h"
#include "tokenizer/lookup.h"
#include "tokenizer/normalizer.h"

#include <inttypes.h>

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
        if (!(flags & TN_TOKEN_ADDED))
            continue;
        TN_TRY(tn_json_print(json, "%s{'id':%u,'content':", comma, id));
        TN_TRY(print_spelling(json, vocab, id));
        for (size_t i = 0; i < TOKEN_OPTION_COUNT; i++)
            TN_TRY(tn_json_print(json, ",'%s':%s", token_options[i].key,
                                 boolean(flags & token_options[i].flag)));
        TN_TRY(tn_json_print(json, "}"));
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

static tn_status print_replace(tn_buffer *json, tn_step step)
{
    tn_span from, to;
    replacement_of(step, &from, &to);
    TN_TRY(tn_json_print(json, "{'type':'Replace','pattern':{'String':"));
    TN_TRY(print_text(json, from));
    TN_TRY(tn_json_print(json, "},'content':"));
    TN_TRY(print_text(json, to));
    return tn_json_print(json, "}");
}

static tn_status print_metaspace(tn_buffer *json, tn_metaspace step)
{
    TN_TRY(tn_json_print(json, "{'type':'Metaspace','replacement':"));
    TN_TRY(print_text(json, step.replacement));
    const char *scheme = step.scheme == TN_PREPEND_ALWAYS  ? "always"
                         : step.scheme == TN_PREPEND_FIRST ? "first"
                                                           : "never";
    return tn_json_print(json, ",'prepend_scheme':'%s','split':%s}", scheme, boolean(step.splits));
}

static tn_status print_split(tn_buffer *json, const char *kind, tn_step step, const char *behavior)
{
    TN_TRY(tn_json_print(json, "{'type':'Split','pattern':{'%s':", kind));
    TN_TRY(print_text(json, tn_span_of(tn_step_pattern(step))));
    return tn_json_print(json, "},'behavior':'%s','invert':false}", behavior);
}

static tn_status print_step(tn_buffer *json, tn_step step)
{
    switch (step.kind) {
    case TN_STEP_FORM:
        return tn_json_print(json, "{'type':'%s'}", step.pattern);
    case TN_STEP_PREPEND:
        TN_TRY(tn_json_print(json, "{'type':'Prepend','prepend':"));
        TN_TRY(print_text(json, tn_span_of(step.pattern)));
        return tn_json_print(json, "}");
    case TN_STEP_REPLACE:
    case TN_STEP_DECODE_REPLACE:
        return print_replace(json, step);
    case TN_STEP_METASPACE:
    case TN_STEP_DECODE_METASPACE:
        return print_metaspace(json, tn_metaspace_of(step));
    case TN_STEP_EACH_DIGIT:
    case TN_STEP_DIGIT_RUNS:
        return tn_json_print(json, "{'type':'Digits','individual_digits':%s}",
                             boolean(step.kind == TN_STEP_EACH_DIGIT));
    case TN_STEP_SPLIT_AFTER:
        return print_split(json, "String", step, "MergedWithPrevious");
    case TN_STEP_DECODE_BYTES:
        return tn_json_print(json, "{'type':'ByteFallback'}");
    case TN_STEP_DECODE_STRIP:
        return tn_json_print(json,
                             "{'type':'Fuse'},{'type':'Strip','content':' ','start':1,'stop':0}");
    default:
        return print_split(json, "Regex", step, "Isolated");
    }
}

/* The steps and then `last`, a component that is already printed or "". Several are a Sequence. */
static tn_status print_steps(tn_buffer *json, const char *key, const tn_step *steps, size_t count,
                             const char *last)
{
    if (count == 0)
        return tn_buffer_print(json, "%s", *last ? last : "null");
    if (count == 1 && !*last && steps[0].kind != TN_STEP_DECODE_STRIP)
        return print_step(json, steps[0]);
    TN_TRY(tn_json_print(json, "{'type':'Sequence','%s':[", key));
    for (size_t i = 0; i < count; i++) {
        TN_TRY(print_step(json, steps[i]));
        TN_TRY(tn_buffer_append(json, ",", i + 1 < count || *last));
    }
    return tn_buffer_print(json, "%s]}", last);
}

/* ByteLevel comes last, and can apply GPT-2's pattern itself. */
static tn_status print_pre_tokenizer(tn_buffer *json, const tn_rules *rules)
{
    TN_SCOPED(tn_buffer) last = {0};
    size_t count = rules->step_count;
    if (!(rules->flags & TN_VOCAB_CHARACTERS)) {
        bool ends_with_gpt2 = count > 0 && rules->steps[count - 1].kind == TN_STEP_GPT2;
        count -= ends_with_gpt2;
        TN_TRY(print_byte_level(&last, ends_with_gpt2));
    }
    return print_steps(json, "pretokenizers", rules->steps, count, tn_buffer_span(&last).data);
}

static tn_status print_decoder(tn_buffer *json, const tn_rules *rules)
{
    if (!(rules->flags & TN_VOCAB_CHARACTERS))
        return print_byte_level(json, true);
    size_t count = rules->decoder_count;
    tn_step_kind kind = count > 0 ? rules->decoders[count - 1].kind : TN_STEP_DECODE_BYTES;
    bool needs_fuse = kind != TN_STEP_DECODE_STRIP && kind != TN_STEP_DECODE_METASPACE;
    return print_steps(json, "decoders", rules->decoders, count,
                       needs_fuse ? "{\"type\":\"Fuse\"}" : "");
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

/* Every version of tokenizers reads a merge as a string, but that cannot hold a space. */
static tn_status print_merges(tn_buffer *json, const tn_vocab *vocab)
{
    const tn_rules *rules = tn_vocab_rules(vocab);
    bool as_pairs = false;
    for (size_t i = 0; (rules->flags & TN_VOCAB_CHARACTERS) && i < rules->merge_count; i++) {
        tn_span result = stored_piece(vocab, rules->merges[i].result);
        as_pairs = as_pairs || memchr(result.data, ' ', result.size);
    }
    TN_SCOPED(tn_buffer) line = {0};
    for (size_t i = 0; i < rules->merge_count; i++) {
        TN_TRY(tn_buffer_append(json, ",", i > 0));
        if (as_pairs) {
            TN_TRY(tn_json_print(json, "["));
            TN_TRY(print_spelling(json, vocab, rules->merges[i].left));
            TN_TRY(tn_json_print(json, ","));
            TN_TRY(print_spelling(json, vocab, rules->merges[i].right));
            TN_TRY(tn_json_print(json, "]"));
        } else {
            line.size = 0;
            TN_TRY(tn_vocab_spell_merge(vocab, rules->merges[i], &line));
            TN_TRY(print_text(json, tn_buffer_span(&line)));
        }
    }
    return TN_OK;
}

static tn_status print_model(tn_buffer *json, const tn_vocab *vocab)
{
    uint32_t flags = tn_vocab_rules(vocab)->flags;
    TN_TRY(tn_json_print(json, "{'type':'BPE','dropout':null,'unk_token':"));
    TN_TRY(print_spelling(json, vocab, vocab->unknown_id));
    TN_TRY(tn_json_print(json,
                         ",'continuing_subword_prefix':null,'end_of_word_suffix':null,"
                         "'fuse_unk':%s,'byte_fallback':%s,'ignore_merges':%s,'vocab':{",
                         boolean(flags & TN_VOCAB_FUSE_UNKNOWN),
                         boolean(flags & TN_VOCAB_BYTE_FALLBACK),
                         boolean(flags & TN_VOCAB_WHOLE_WORDS)));
    for (uint32_t id = 0; id < tn_vocab_size(vocab); id++) {
        TN_TRY(tn_buffer_append(json, ",", id > 0));
        TN_TRY(print_spelling(json, vocab, id));
        TN_TRY(tn_buffer_print(json, ":%u", id));
    }
    TN_TRY(tn_json_print(json, "},'merges':["));
    TN_TRY(print_merges(json, vocab));
    return tn_json_print(json, "]}");
}

tn_status tn_vocab_json(const tn_vocab *vocab, tn_buffer *text)
{
    const tn_rules *rules = tn_vocab_rules(vocab);
    TN_SCOPED(tn_buffer) json = {0};
    TN_TRY(
        tn_json_print(&json, "{'version':'1.0','truncation':null,'padding':null,'added_tokens':["));
    TN_TRY(print_added_tokens(&json, vocab));
    TN_TRY(tn_json_print(&json, "],'normalizer':"));
    TN_TRY(print_steps(&json, "normalizers", rules->normalizers, rules->normalizer_count, ""));
    TN_TRY(tn_json_print(&json, ",'pre_tokenizer':"));
    TN_TRY(print_pre_tokenizer(&json, rules));
    TN_TRY(tn_json_print(&json, ",'post_processor':"));
    TN_TRY(print_post_processor(&json, vocab));
    TN_TRY(tn_json_print(&json, ",'decoder':"));
    TN_TRY(print_decoder(&json, rules));
    TN_TRY(tn_json_print(&json, ",'model':"));
    TN_TRY(print_model(&json, vocab));
    TN_TRY(tn_json_print(&json, "}"));
    TN_TRY_AT(tn_json_indent(text, tn_buffer_span(&json)), "cannot write the tokenizer as JSON");
    return TN_OK;
}

tn_status tn_vocab_config_json(const tn_vocab *vocab, size_t context, tn_buffer *text)
{
    tn_span source = tn_vocab_chat_template(vocab);
    TN_SCOPED(tn_buffer) json = {0};
    TN_TRY(tn_json_print(&json, "{'tokenizer_class':'PreTrainedTokenizerFast'"));
    for (tn_token_name name = 0; name < TN_TOKEN_NAMES; name++) {
        TN_TRY(tn_json_print(&json, ",'%s':", tn_token_keys[name]));
        TN_TRY(print_spelling(&json, vocab, tn_vocab_named(vocab, name)));
    }
    uint64_t length = tn_vocab_max_length(vocab) ? tn_vocab_max_length(vocab) : context;
    if (length > 0)
        TN_TRY(tn_json_print(&json, ",'model_max_length':%" PRIu64, length));
    TN_TRY(tn_json_print(&json, ",'clean_up_tokenization_spaces':false,'chat_template':"));
    TN_TRY(source.size > 0 ? print_text(&json, source) : tn_json_print(&json, "null"));
    TN_TRY(tn_json_print(&json, "}"));
    return tn_json_indent(text, tn_buffer_span(&json));
}
