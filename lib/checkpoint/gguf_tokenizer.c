/* A tokenizer as llama.cpp wants it among a GGUF file's keys. */
#include "checkpoint/gguf.h"

#include "tokenizer/files.h"
#include "tokenizer/pattern.h"

static const char TOKENIZER[] = "tokenizer.ggml";

/* A GGUF file cannot hold a pre-tokenizer, only the name of one that llama.cpp
 * has built in. With no merges, any will do. */
static const char *pre_tokenizer_name(const tn_rules *rules)
{
    const tn_step *steps = rules->steps;
    if (rules->flags == TN_VOCAB_WHOLE_WORDS && rules->step_count == 1 &&
        steps[0].kind == TN_STEP_PATTERN && strcmp(steps[0].pattern, PATTERN_LLAMA("{1,3}")) == 0)
        return "llama-bpe";
    if (rules->flags != 0)
        return NULL;
    if (rules->merge_count == 0 || (rules->step_count == 1 && steps[0].kind == TN_STEP_GPT2))
        return "gpt-2";
    if (rules->step_count == 2 && steps[0].kind == TN_STEP_EACH_DIGIT &&
        steps[1].kind == TN_STEP_GPT2)
        return "smollm";
    return NULL;
}

/* llama.cpp takes the number of rows from the number of tokens, so spare rows get unused ones. */
static tn_status set_tokens(gguf_header *header, const tn_vocab *vocab, size_t rows)
{
    enum {
        NORMAL = 1,
        CONTROL = 3,
        USER_DEFINED = 4,
        UNUSED = 5
    };
    size_t count = tn_vocab_size(vocab);
    TN_SCOPED(tn_buffer) spelling = {0};
    gguf_set_array(header, TOKENIZER, "tokens", GGUF_STRING, rows);
    for (uint32_t id = 0; id < rows; id++) {
        spelling.size = 0;
        TN_TRY(id < count ? tn_vocab_spell(vocab, id, &spelling)
                          : tn_buffer_print(&spelling, "[PAD%u]", id));
        gguf_put_string(header, tn_buffer_span(&spelling));
    }
    gguf_set_array(header, TOKENIZER, "token_type", GGUF_I32, rows);
    for (uint32_t id = 0; id < rows; id++) {
        unsigned flags = id < count ? tn_vocab_token_flags(vocab, id) : 0;
        uint32_t type = flags & TN_TOKEN_SPECIAL ? CONTROL : flags ? USER_DEFINED : NORMAL;
        gguf_put_u32(header, id < count ? type : UNUSED);
    }
    return TN_OK;
}

static tn_status set_merges(gguf_header *header, const tn_vocab *vocab)
{
    const tn_rules *rules = tn_vocab_rules(vocab);
    TN_SCOPED(tn_buffer) line = {0};
    gguf_set_array(header, TOKENIZER, "merges", GGUF_STRING, rules->merge_count);
    for (size_t i = 0; i < rules->merge_count; i++) {
        line.size = 0;
        TN_TRY(tn_vocab_spell_merge(vocab, rules->merges[i], &line));
        gguf_put_string(header, tn_buffer_span(&line));
    }
    return TN_OK;
}

tn_status gguf_set_tokenizer(gguf_header *header, const tn_vocab *vocab, size_t rows)
{
    const char *pre_tokenizer = pre_tokenizer_name(tn_vocab_rules(vocab));
    uint32_t stops[TN_STOP_TOKEN_LIMIT];
    if (!pre_tokenizer || tn_vocab_stop_tokens(vocab, stops) == 0)
        return tn_fail(TN_ERROR_UNSUPPORTED,
                       "GGUF cannot express this tokenizer: it must be byte-level, have an end "
                       "token, and cut words as GPT-2's, SmolLM's or Llama 3's does");
    gguf_set_text(header, TOKENIZER, "model", tn_span_of("gpt2"));
    gguf_set_text(header, TOKENIZER, "pre", tn_span_of(pre_tokenizer));
    TN_TRY(set_tokens(header, vocab, rows));
    TN_TRY(set_merges(header, vocab));

    uint32_t begin = tn_vocab_special(vocab, TN_BEGIN_TEXT);
    gguf_set_flag(header, TOKENIZER, "add_bos_token", begin != TN_NO_TOKEN);
    gguf_set_count(header, TOKENIZER, "bos_token_id", begin != TN_NO_TOKEN ? begin : stops[0]);
    gguf_set_count(header, TOKENIZER, "eos_token_id", stops[0]);
    if (tn_vocab_special(vocab, TN_TURN_END) != TN_NO_TOKEN)
        gguf_set_count(header, TOKENIZER, "eot_token_id", tn_vocab_special(vocab, TN_TURN_END));
    tn_span template = tn_vocab_chat_template(vocab);
    if (template.size > 0)
        gguf_set_text(header, "tokenizer", "chat_template", template);
    return header->status;
}
