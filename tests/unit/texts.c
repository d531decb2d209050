/* Random texts and small vocabularies. */
#include "unit/texts.h"

#include "base/random.h"
#include "tokenizer/bpe_train.h"
#include "tokenizer/pattern.h"
#include "unit/unit.h"

tn_buffer awkward_text(uint64_t seed, size_t count)
{
    /* clang-format off */
    static const char *const fragments[] = {
        " ", " ", " ", "\n", "\n", "\r", "\t", "\x1c", "\xc2\x85", "\u00a0", "\u3000",
        "'", "'s", "'S", "'l", "l", "'re", "'v", "e", "a", "the", "\u00e9", "\u65e5", "\U000105c0",
        "1", "23", "\u00b2", "\U00010d40", "\U00011de0", ".", "=", "\u0301", "\U0001f600",
        "\xff", "\x80", "\xe6\x97", "\xed\xa0\x80", "\xc0\xaf", "", "<|endoftext|>", "<|", "<a", ">",
    };
    /* clang-format on */
    tn_buffer text = {0};
    for (size_t i = 0; i < count; i++) {
        const char *fragment = fragments[tn_random(seed, i) % TN_COUNT(fragments)];
        assert_ok(tn_buffer_append(&text, fragment, *fragment ? strlen(fragment) : 1));
    }
    return text;
}

static void add_rules(tn_vocab_builder *builder, sample_rules rules)
{
    static const tn_step steps[RULES_COUNT][2] = {
        [RULES_GPT2] = {{TN_STEP_GPT2}},
        [RULES_GPT2_BY_PCRE2] = {{TN_STEP_PATTERN, PATTERN_GPT2}},
        [RULES_EACH_DIGIT] = {{TN_STEP_EACH_DIGIT}, {TN_STEP_GPT2}},
        [RULES_DIGIT_RUNS] = {{TN_STEP_DIGIT_RUNS}, {TN_STEP_PATTERN, PATTERN_LLAMA("")}},
        [RULES_LLAMA] = {{TN_STEP_PATTERN, PATTERN_LLAMA("{1,3}")}},
        [RULES_TEKKEN] = {{TN_STEP_PATTERN, PATTERN_TEKKEN}},
        [RULES_OTHER_PATTERN] = {{TN_STEP_PATTERN, "\\S{1,5}"}},
    };
    for (size_t i = 0; i < 2 && steps[rules][i].kind; i++)
        assert_ok(tn_vocab_builder_add_step(builder, steps[rules][i]));
    if (rules == RULES_LLAMA) {
        builder->flags = TN_VOCAB_WHOLE_WORDS;
        builder->begin_text = tn_some_token(256 + TN_TURN_START);
        builder->names[TN_EOS_TOKEN] = tn_some_token(256 + TN_TURN_END);
        assert_ok(tn_buffer_print(&builder->chat_template, "{{ messages }}"));
    }
}

tn_vocab *sample_vocab(sample_rules rules)
{
    TN_SCOPED(word_counts) words = {0};
    for (uint64_t seed = 0; seed < 2000; seed++) {
        TN_SCOPED(tn_buffer) word = awkward_text(seed, 3);
        if (!memmem(word.data, word.size, "<", 1))
            assert_ok(word_counts_add(&words, tn_buffer_span(&word), 1));
    }
    TN_SCOPED(tn_vocab_builder) builder = {0};
    assert_ok(tn_vocab_builder_add_bytes(&builder));
    assert_ok(tn_vocab_builder_add_specials(&builder));
    assert_ok(bpe_train(&words, 700, &builder));
    assert_ok(tn_vocab_builder_add_token(&builder, tn_span_of("<a"), TN_TOKEN_ADDED));
    assert_ok(tn_vocab_builder_add_token(&builder, tn_span_of("<a>"), TN_TOKEN_ADDED));
    assert_ok(
        tn_vocab_builder_add_token(&builder, tn_span_of(" <"), TN_TOKEN_ADDED | TN_TOKEN_LATE));
    add_rules(&builder, rules);
    tn_vocab *vocab = NULL;
    assert_ok(tn_vocab_builder_finish(&builder, &vocab));
    return vocab;
}
