/* Tokenizers that rewrite text: SentencePiece's kind, normalizers, and tokens that strip spaces. */
#include "base/random.h"
#include "base/utf8.h"
#include "tokenizer/normalizer.h"
#include "tokenizer/pattern.h"
#include "tokenizer/split_points.h"
#include "tokenizer/token_list.h"
#include "unit/texts.h"
#include "unit/unit.h"

#include <math.h>

#define MARK "\u2581"

enum {
    TOKENS = 1200
};

typedef struct scored_tokens {
    token_list list;
    tn_buffer spellings[TOKENS];
    float scores[TOKENS];
} scored_tokens;

static void scored_tokens_release(scored_tokens *tokens)
{
    token_list_release(&tokens->list);
    for (size_t id = 0; id < TOKENS; id++)
        tn_buffer_release(&tokens->spellings[id]);
}

static void put(scored_tokens *tokens, tn_span text, unsigned flags, float score)
{
    size_t id = tokens->list.count;
    tn_buffer *spelling = &tokens->spellings[id];
    spelling->size = 0;
    assert_ok(append_replaced(spelling, text, tn_span_of(" "), tn_span_of(MARK)));
    if (token_list_find(&tokens->list, tn_buffer_span(spelling)) != TN_NO_TOKEN)
        return;
    assert_ok(
        token_list_put(&tokens->list, id, (listed_token){tn_buffer_span(spelling), flags, true}));
    tokens->scores[id] = score;
}

/* The 256 fallback bytes, a special token, and scraps of awkward texts with random scores. */
static tn_vocab *scored_vocab(const tn_step *steps, unsigned options, scored_tokens *tokens)
{
    TN_SCOPED(tn_vocab_builder) builder = {TN_VOCAB_CHARACTERS | TN_VOCAB_BYTE_FALLBACK};
    for (; steps->kind; steps++)
        assert_ok(tn_vocab_builder_add_step(&builder, *steps));
    assert_ok(token_list_init(&tokens->list, TOKENS));
    for (unsigned byte = 0; byte < 256; byte++) {
        TN_SCOPED(tn_buffer) name = {0};
        assert_ok(tn_buffer_print(&name, "<0x%02X>", byte));
        put(tokens, tn_buffer_span(&name), 0, NAN);
    }
    put(tokens, tn_span_of("<|endoftext|>"), TN_TOKEN_ADDED | TN_TOKEN_SPECIAL | options, NAN);
    put(tokens, tn_span_of("23"), TN_TOKEN_ADDED | TN_TOKEN_LATE | options, NAN);
    for (uint64_t seed = 0; tokens->list.count < TOKENS; seed++) {
        TN_SCOPED(tn_buffer) text = awkward_text(seed, 1 + seed % 3);
        tn_span scrap = tn_buffer_span(&text);
        if (utf8_valid_size(scrap) == scrap.size)
            put(tokens, scrap, 0, (float)(tn_random(1, seed) >> 40));
    }
    tn_vocab *vocab = NULL;
    assert_ok(token_list_merge_by_scores(&tokens->list, tokens->scores, &builder));
    assert_ok(token_list_finish(&tokens->list, &builder));
    assert_ok(tn_vocab_builder_finish(&builder, &vocab));
    return vocab;
}

/* SentencePiece's definition: the two neighbours that make the token of the highest score. */
static bool join_best(const scored_tokens *tokens, tn_ids *word)
{
    size_t best_at = 0;
    uint32_t best = TN_NO_TOKEN;
    for (size_t at = 0; at + 1 < word->count; at++) {
        TN_SCOPED(tn_buffer) joined = {0};
        for (size_t i = at; i <= at + 1; i++) {
            const tn_buffer *part = &tokens->spellings[word->data[i]];
            assert_ok(tn_buffer_append(&joined, part->data, part->size));
        }
        uint32_t id = token_list_find(&tokens->list, tn_buffer_span(&joined));
        if (id != TN_NO_TOKEN && (best == TN_NO_TOKEN || tokens->scores[id] > tokens->scores[best]))
            best = id, best_at = at;
    }
    if (best == TN_NO_TOKEN)
        return false;
    word->count--;
    memmove(word->data + best_at, word->data + best_at + 1, (word->count - best_at) * sizeof best);
    word->data[best_at] = best;
    return true;
}

static void assert_same(const tn_ids *ours, const tn_ids *expected)
{
    assert_int_equal(ours->count, expected->count);
    assert_memory_equal(ours->data, expected->data, ours->count * sizeof *ours->data);
}

TEST(merges_made_from_scores_follow_sentencepieces_definition)
{
    static const char *const characters[] = {MARK, "\n", "'", "l", "e", "a", "\u00e9", "."};
    TN_SCOPED(scored_tokens) tokens = {0};
    TN_OWNED(tn_vocab) *vocab = scored_vocab((tn_step[]){{0}}, 0, &tokens);
    TN_OWNED(tn_encoder) *encoder = NULL;
    assert_ok(tn_encoder_create(vocab, TN_SPECIALS_ARE_TEXT, &encoder));
    size_t joins = 0;
    for (uint64_t seed = 0; seed < 500; seed++) {
        TN_SCOPED(tn_buffer) text = {0};
        TN_SCOPED(tn_ids) ours = {0}, expected = {0};
        for (size_t i = 0; i < 20; i++) {
            tn_span next = tn_span_of(characters[tn_random(seed, i) % TN_COUNT(characters)]);
            assert_ok(tn_buffer_append(&text, next.data, next.size));
            assert_ok(
                tn_ids_append(&expected, &(uint32_t){token_list_find(&tokens.list, next)}, 1));
        }
        while (join_best(&tokens, &expected))
            joins++;
        assert_ok(tn_encode(encoder, tn_buffer_span(&text), &ours));
        assert_same(&ours, &expected);
    }
    assert_true(joins > 1000);
}

static void assert_splits_safely(const tn_vocab *vocab, tn_span text)
{
    TN_OWNED(tn_encoder) *encoder = NULL;
    TN_SCOPED(pretokenizer) splitter = {0};
    TN_SCOPED(tn_ids) whole = {0}, parts = {0};
    assert_ok(tn_encoder_create(vocab, TN_SPECIALS_ARE_TOKENS, &encoder));
    assert_ok(pretokenizer_init(&splitter, vocab, TN_SPECIALS_ARE_TOKENS));
    size_t start = 0, points = 0, last = text.size - SPLIT_CONTEXT;
    for (size_t point = SPLIT_CONTEXT; point < last; start = point, points++) {
        point = find_split_point(&splitter, text, point + 1, last);
        tn_span part = {text.data + start, (point < last ? point : text.size) - start};
        assert_ok(tn_encode_part(encoder, part, start ? TN_AFTER_TEXT : TN_AT_START, &parts));
    }
    assert_ok(tn_encode(encoder, text, &whole));
    assert_same(&parts, &whole);
    assert_true(points > 300);
}

TEST(no_split_point_changes_the_ids_of_rewritten_text)
{
    static const tn_step steps[][3] = {
        {{TN_STEP_PREPEND, MARK}, {TN_STEP_REPLACE, " " MARK}},
        {{TN_STEP_REPLACE, " " MARK}, {TN_STEP_SPLIT_AFTER, " "}},
        {{TN_STEP_METASPACE, "f0" MARK}},
        {{TN_STEP_FORM, "NFKC"}, {TN_STEP_METASPACE, "a1" MARK}},
        {{TN_STEP_FORM, "NFC"}, {TN_STEP_PATTERN, PATTERN_LLAMA("")}},
        {{TN_STEP_FORM, "NFD"}},
    };
    static const unsigned options[] = {0, TN_TOKEN_LSTRIP, TN_TOKEN_RSTRIP, TN_TOKEN_SINGLE_WORD};
    for (size_t i = 0; i < TN_COUNT(steps) * TN_COUNT(options); i++) {
        TN_SCOPED(scored_tokens) tokens = {0};
        TN_OWNED(tn_vocab) *vocab =
            scored_vocab(steps[i / TN_COUNT(options)], options[i % TN_COUNT(options)], &tokens);
        TN_SCOPED(tn_buffer) text = awkward_text(i, 4000);
        assert_splits_safely(vocab, tn_buffer_span(&text));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(merges_made_from_scores_follow_sentencepieces_definition),
        cmocka_unit_test(no_split_point_changes_the_ids_of_rewritten_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
