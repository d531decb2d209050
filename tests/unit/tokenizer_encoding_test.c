/* The pre-tokenizer, BPE, split points and threads, each against a naive implementation. */
#include "base/memory.h"
#include "base/random.h"
#include "tokenizer/bpe.h"
#include "tokenizer/bulk.h"
#include "tokenizer/split_points.h"
#include "unit/texts.h"
#include "unit/unit.h"

static tn_status note_word(void *sizes, tn_span word)
{
    return tn_ids_append(sizes, &(uint32_t){word.size}, 1);
}

static tn_status note_token(void *sizes, uint32_t id)
{
    return tn_ids_append(sizes, &(uint32_t){~id}, 1);
}

/* Appends the size of each word, or the complement of an added token's id. */
static void split(pretokenizer *splitter, const char *text, size_t size, tn_ids *sizes)
{
    assert_ok(
        pretokenize(splitter, (tn_span){text, size}, &(word_sink){note_word, note_token, sizes}));
}

static void assert_same(const tn_ids *a, const tn_ids *b)
{
    assert_int_equal(a->count, b->count);
    assert_memory_equal(a->data, b->data, tn_min(a->count, b->count) * sizeof *a->data);
}

TEST(the_hand_written_gpt2_pattern_finds_the_words_that_pcre2_does)
{
    TN_OWNED(tn_vocab) *fast = sample_vocab(RULES_GPT2);
    TN_OWNED(tn_vocab) *plain = sample_vocab(RULES_GPT2_BY_PCRE2);
    TN_SCOPED(pretokenizer) by_hand = {0}, by_pcre2 = {0};
    assert_ok(pretokenizer_init(&by_hand, fast, TN_SPECIALS_ARE_TEXT));
    assert_ok(pretokenizer_init(&by_pcre2, plain, TN_SPECIALS_ARE_TEXT));
    for (uint64_t seed = 0; seed < 20000; seed++) {
        TN_SCOPED(tn_buffer) text = awkward_text(seed, 1 + seed % 30);
        TN_SCOPED(tn_ids) ours = {0}, expected = {0};
        split(&by_hand, text.data, text.size, &ours);
        split(&by_pcre2, text.data, text.size, &expected);
        assert_same(&ours, &expected);
    }
}

static void assert_words(sample_rules rules, const char *marked)
{
    TN_OWNED(tn_vocab) *vocab = sample_vocab(rules);
    TN_SCOPED(pretokenizer) splitter = {0};
    TN_SCOPED(tn_buffer) text = {0};
    TN_SCOPED(tn_ids) ours = {0}, expected = {0};
    for (size_t size; *marked; marked += size + 1) {
        size = strcspn(marked, "|");
        assert_ok(tn_buffer_append(&text, marked, size));
        assert_ok(note_word(&expected, (tn_span){marked, size}));
    }
    assert_ok(pretokenizer_init(&splitter, vocab, TN_SPECIALS_ARE_TEXT));
    split(&splitter, text.data, text.size, &ours);
    assert_same(&ours, &expected);
}

TEST(words_end_where_the_patterns_say)
{
    assert_words(RULES_GPT2, "x|  | y|\t|\t|z|\u00a0|\u00a0|I|'ll| '|s| 2024|!?|  |");
    /* Vowel signs and the virama are marks, not letters. */
    assert_words(RULES_GPT2, "\u0928\u092e\u0938|\u094d|\u0924|\u0947|");
    /* A letter and a digit of Unicode 16. */
    assert_words(RULES_GPT2, "a\U000105c0|1\U00010d40|");
    assert_words(RULES_GPT2, "a|\xf0|\x9f|\xff|b|");
    assert_words(RULES_EACH_DIGIT, "a|  |1|2| b|");
    assert_words(RULES_LLAMA, "I|'LL| |123|45|.\n\n| | a|=b|");
}

TEST(no_split_point_changes_the_words)
{
    for (sample_rules rules = 0; rules < RULES_COUNT; rules++) {
        TN_OWNED(tn_vocab) *vocab = sample_vocab(rules);
        TN_SCOPED(pretokenizer) splitter = {0};
        TN_SCOPED(tn_buffer) text = awkward_text(rules, 8000);
        TN_SCOPED(tn_ids) whole = {0}, pieces = {0};
        assert_ok(pretokenizer_init(&splitter, vocab, TN_SPECIALS_ARE_TOKENS));
        size_t start = 0, points = 0, last = text.size - SPLIT_CONTEXT;
        for (size_t point = SPLIT_CONTEXT; point < last; start = point, points++) {
            point = find_split_point(&splitter, tn_buffer_span(&text), point + 1, last);
            split(&splitter, text.data + start, (point < last ? point : text.size) - start,
                  &pieces);
        }
        split(&splitter, text.data, text.size, &whole);
        assert_same(&pieces, &whole);
        assert_true(points > 1000);
    }
}

/* The definition: the first merge in the list that fits anywhere, at its leftmost place. */
static bool merge_once(const tn_rules *rules, tn_ids *word)
{
    for (const tn_merge *merge = rules->merges; merge < rules->merges + rules->merge_count; merge++)
        for (size_t at = 0; at + 1 < word->count; at++) {
            if (word->data[at] != merge->left || word->data[at + 1] != merge->right)
                continue;
            word->count--;
            memmove(word->data + at, word->data + at + 1, (word->count - at) * sizeof *word->data);
            word->data[at] = merge->result;
            return true;
        }
    return false;
}

TEST(merging_follows_the_definition_in_short_words_and_long)
{
    TN_OWNED(tn_vocab) *vocab = sample_vocab(RULES_GPT2);
    for (uint64_t seed = 1; seed < 150; seed++) {
        TN_SCOPED(tn_buffer) text = awkward_text(seed, seed % 10 ? 1 + seed % 20 : 2 * seed);
        TN_SCOPED(tn_ids) ours = {0}, expected = {0};
        for (size_t at = 0; at < text.size; at++)
            assert_ok(tn_ids_append(&expected, &(uint32_t){(uint8_t)text.data[at]}, 1));
        assert_ok(tn_ids_append(&ours, expected.data, expected.count));
        assert_ok(bpe_encode(vocab, ours.data, &ours.count));
        while (merge_once(tn_vocab_rules(vocab), &expected))
            continue;
        assert_same(&ours, &expected);
    }
}

static tn_status collect(void *all, const uint32_t *ids, size_t count, unsigned flags)
{
    (void)flags;
    return tn_ids_append(all, ids, count);
}

static tn_ids encode_in_pieces(const tn_vocab *vocab, tn_span text, int threads, size_t most)
{
    tn_ids ids = {0};
    tn_bulk_totals totals;
    TN_OWNED(tn_bulk) *bulk = NULL;
    tn_bulk_options options = {TN_SPECIALS_ARE_TOKENS, false, threads, collect, &ids};
    assert_ok(tn_bulk_create(vocab, &options, &bulk));
    for (size_t at = 0, size; at < text.size; at += size) {
        size = tn_min(1 + tn_random(most, at) % most, text.size - at);
        tn_chunk_end end = at + size < text.size ? TN_TEXT_GOES_ON : TN_DOCUMENT_ENDS;
        assert_ok(tn_send_chunk(tn_bulk_sink(bulk), (tn_text_chunk){{text.data + at, size}, end}));
    }
    assert_ok(tn_bulk_finish(bulk, &totals));
    assert_int_equal(totals.forced_splits, 0);
    return ids;
}

static void assert_round_trip(const tn_vocab *vocab, tn_span text)
{
    TN_OWNED(tn_encoder) *encoder = NULL;
    TN_SCOPED(tn_ids) whole = {0};
    TN_SCOPED(tn_buffer) decoded = {0};
    assert_ok(tn_encoder_create(vocab, TN_SPECIALS_ARE_TOKENS, &encoder));
    assert_ok(tn_encode(encoder, text, &whole));
    for (size_t i = 0; i < whole.count; i++) {
        tn_span piece = tn_vocab_piece(vocab, whole.data[i]);
        assert_ok(tn_buffer_append(&decoded, piece.data, piece.size));
    }
    assert_true(tn_span_equal(tn_buffer_span(&decoded), text));
    TN_SCOPED(tn_ids) dribbled = encode_in_pieces(vocab, text, 1, 100);
    TN_SCOPED(tn_ids) poured = encode_in_pieces(vocab, text, 3, 300000);
    assert_same(&dribbled, &whole);
    assert_same(&poured, &whole);
}

TEST(any_bytes_round_trip_with_the_same_ids_whatever_the_chunks_and_threads)
{
    for (sample_rules rules = 0; rules < RULES_COUNT; rules++) {
        TN_OWNED(tn_vocab) *vocab = sample_vocab(rules);
        TN_SCOPED(tn_buffer) text = awkward_text(rules, rules == RULES_GPT2 ? 300000 : 60000);
        for (uint64_t i = 0; i < 10000; i++)
            assert_ok(tn_buffer_append(&text, &(uint64_t){tn_random(rules, i)}, sizeof i));
        assert_round_trip(vocab, tn_buffer_span(&text));
    }
}

TEST(pcre2_does_not_give_up_on_megabytes_of_spaces)
{
    TN_OWNED(tn_vocab) *vocab = sample_vocab(RULES_LLAMA);
    TN_SCOPED(pretokenizer) splitter = {0};
    TN_SCOPED(tn_buffer) text = {0};
    TN_SCOPED(tn_ids) sizes = {0};
    assert_ok(tn_buffer_print(&text, "%8000001s", "x"));
    assert_ok(pretokenizer_init(&splitter, vocab, TN_SPECIALS_ARE_TEXT));
    split(&splitter, text.data, text.size, &sizes);
    assert_same(&sizes, &(tn_ids){(uint32_t[]){7999999, 2}, 2});
}

TEST(a_byte_with_no_token_is_refused_unless_skipping_is_asked_for)
{
    TN_SCOPED(tn_vocab_builder) builder = {0};
    TN_OWNED(tn_vocab) *vocab = NULL;
    TN_OWNED(tn_encoder) *encoder = NULL;
    TN_SCOPED(tn_ids) ids = {0};
    assert_ok(tn_vocab_builder_add_token(&builder, tn_span_of("!"), 0));
    assert_ok(tn_vocab_builder_add_token(&builder, tn_span_of("!!"), 0));
    assert_ok(tn_vocab_builder_add_merge(&builder, (tn_merge){0, 0, 1}));
    assert_ok(tn_vocab_builder_finish(&builder, &vocab));
    assert_ok(tn_encoder_create(vocab, TN_SPECIALS_ARE_TEXT, &encoder));
    assert_fails(tn_encode(encoder, tn_span_of("!\x04!"), &ids), TN_ERROR_DATA, "byte 0x04");
    tn_encoder_skip_unknown(encoder);
    for (uint64_t times = 1; times <= 2; times++) {
        assert_ok(tn_encode(encoder, tn_span_of("!\x04!"), &ids));
        assert_int_equal(tn_encoder_skipped(encoder), times);
    }
    assert_same(&ids, &(tn_ids){(uint32_t[]){1, 1}, 2});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_hand_written_gpt2_pattern_finds_the_words_that_pcre2_does),
        cmocka_unit_test(words_end_where_the_patterns_say),
        cmocka_unit_test(no_split_point_changes_the_words),
        cmocka_unit_test(merging_follows_the_definition_in_short_words_and_long),
        cmocka_unit_test(any_bytes_round_trip_with_the_same_ids_whatever_the_chunks_and_threads),
        cmocka_unit_test(pcre2_does_not_give_up_on_megabytes_of_spaces),
        cmocka_unit_test(a_byte_with_no_token_is_refused_unless_skipping_is_asked_for),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
