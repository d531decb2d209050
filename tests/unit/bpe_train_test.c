/* BPE training, against recounting every pair before each merge. */
#include "base/random.h"
#include "tokenizer/bpe_train.h"
#include "unit/unit.h"

enum {
    WORDS = 60,
    LONGEST = 24,
    LETTERS = 3, /* so few that pairs overlap and counts tie */
    IDS = 256 + 80,
};

typedef struct plain_word {
    uint32_t ids[LONGEST];
    size_t size;
    uint64_t count;
} plain_word;

static tn_merge most_frequent(const plain_word *words, uint32_t next_id)
{
    static uint64_t counts[IDS][IDS];
    memset(counts, 0, sizeof counts);
    for (const plain_word *word = words; word < words + WORDS; word++)
        for (size_t at = 0; at + 1 < word->size; at++)
            counts[word->ids[at]][word->ids[at + 1]] += word->count;
    tn_merge best = {0, 0, next_id};
    for (uint32_t left = 0; left < next_id; left++)
        for (uint32_t right = 0; right < next_id; right++)
            if (counts[left][right] > counts[best.left][best.right])
                best = (tn_merge){left, right, next_id};
    return best;
}

static void apply(plain_word *word, tn_merge merge)
{
    size_t size = 0;
    for (size_t at = 0; at < word->size; at++) {
        bool fits =
            at + 1 < word->size && word->ids[at] == merge.left && word->ids[at + 1] == merge.right;
        word->ids[size++] = fits ? merge.result : word->ids[at];
        at += fits;
    }
    word->size = size;
}

/* Counts are from 1 to 3, times `scale`. */
static void compare_with_recounting(uint64_t seed, uint64_t scale)
{
    plain_word words[WORDS];
    TN_SCOPED(word_counts) counts = {0}, others = {0};
    for (size_t i = 0; i < WORDS; i++) {
        uint64_t key = tn_random(seed, i);
        char text[LONGEST];
        words[i] = (plain_word){.size = 1 + key % LONGEST, .count = (1 + i % 3) * scale};
        for (size_t at = 0; at < words[i].size; at++)
            text[at] = (char)(words[i].ids[at] = 'a' + tn_random(key, at) % LETTERS);
        assert_ok(word_counts_add(i % 2 ? &counts : &others, (tn_span){text, words[i].size},
                                  words[i].count));
    }
    TN_SCOPED(tn_vocab_builder) builder = {0};
    assert_ok(word_counts_absorb(&counts, &others));
    assert_ok(tn_vocab_builder_add_bytes(&builder));
    assert_ok(bpe_train(&counts, IDS, &builder));
    assert_int_equal(builder.token_count, IDS);
    for (uint32_t id = 256; id < IDS; id++) {
        tn_merge expected = most_frequent(words, id);
        assert_memory_equal((const tn_merge *)builder.merges.data + (id - 256), &expected,
                            sizeof expected);
        for (size_t i = 0; i < WORDS; i++)
            apply(&words[i], expected);
    }
}

TEST(each_merge_is_of_the_most_frequent_pair)
{
    for (uint64_t seed = 0; seed < 5; seed++)
        compare_with_recounting(seed, 1);
}

TEST(counts_may_pass_32_bits)
{
    compare_with_recounting(5, 1ULL << 40);
}

TEST(the_word_that_passes_the_limit_is_refused_as_it_is_counted)
{
    TN_SCOPED(word_counts) counts = {0};
    assert_ok(word_counts_add(&counts, tn_span_of("old"), 1));
    counts.text.size = WORDS_LIMIT - 4; /* as if other words had filled it */
    assert_ok(word_counts_add(&counts, tn_span_of("old"), 1));
    assert_fails(word_counts_add(&counts, tn_span_of("new"), 1), TN_ERROR_DATA, "limit of 1 GiB");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_merge_is_of_the_most_frequent_pair),
        cmocka_unit_test(counts_may_pass_32_bits),
        cmocka_unit_test(the_word_that_passes_the_limit_is_refused_as_it_is_counted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
