/* Shuffling and deduplication, with so little memory that the sort needs several passes. */
#include "unit/corpus.h"
#include "unit/unit.h"

enum {
    DOCUMENTS = 5000,
    IN_MEMORY = 17, /* so there are runs of 17, 272 and 4352 */
};

static corpus reordered(const corpus *documents, tn_reorder_options reorder)
{
    TN_OWNED(tn_vocab) *vocab = corpus_vocab(259);
    tn_shard_options options = {.file_tokens = 1 << 20, .reorder = reorder};
    assert_ok(corpus_write_shards(documents, vocab, "d", options));
    return corpus_of_shards("d", NULL);
}

static bool is_same_document(const corpus *a, size_t i, const corpus *b, size_t j)
{
    size_t first = corpus_start(a, i), other = corpus_start(b, j), count = a->ends[i] - first;
    return count == b->ends[j] - other &&
           memcmp(a->ids + first, b->ids + other, count * sizeof *a->ids) == 0 &&
           memcmp(a->roles + first, b->roles + other, count) == 0;
}

static corpus without_duplicates(const corpus *all)
{
    corpus kept = {all->content};
    for (size_t i = 0; i < all->documents; i++) {
        bool is_new = true;
        for (size_t j = 0; j < kept.documents && is_new; j++)
            is_new = !is_same_document(all, i, &kept, j);
        for (size_t at = corpus_start(all, i); is_new && at < all->ends[i]; at++)
            corpus_add(&kept, all->ids[at], all->roles[at]);
        if (is_new)
            corpus_end_document(&kept);
    }
    return kept;
}

TEST(dedup_keeps_the_first_of_each_document_in_order)
{
    for (tn_content content = TN_CONTENT_TEXT; content <= TN_CONTENT_PAIRS; content++) {
        TN_SCOPED(corpus) all = corpus_random(content, content, DOCUMENTS, 6, 3);
        TN_SCOPED(corpus) expected = without_duplicates(&all);
        assert_in_range(expected.documents, 500, DOCUMENTS - 500);
        tn_reorder_counts counts;
        TN_SCOPED(corpus)
        kept = reordered(
            &all,
            (tn_reorder_options){.dedup = true, .counts = &counts, .sorted_in_memory = IN_MEMORY});
        corpus_assert_equal(&kept, &expected);
        assert_int_equal(counts.examples, DOCUMENTS);
        assert_int_equal(counts.duplicates, DOCUMENTS - expected.documents);
    }
}

TEST(long_documents_that_differ_in_one_token_or_role_are_all_kept)
{
    TN_SCOPED(corpus) all = {TN_CONTENT_CHAT};
    for (size_t i = 0; i < 6; i++) {
        for (size_t at = 0; at < 40000; at++)
            corpus_add(&all, at == 39999 && i % 3 == 1, at == 20000 && i % 3 == 2);
        corpus_end_document(&all);
    }
    TN_SCOPED(corpus) expected = without_duplicates(&all);
    TN_SCOPED(corpus) kept = reordered(&all, (tn_reorder_options){.dedup = true});
    assert_int_equal(kept.documents, 3);
    corpus_assert_equal(&kept, &expected);
}

TEST(a_shuffle_is_a_uniform_permutation_whatever_the_memory)
{
    TN_SCOPED(corpus) all = {TN_CONTENT_TEXT};
    for (uint32_t i = 0; i < DOCUMENTS; i++) {
        corpus_add(&all, i / 100, TN_ROLE_TARGET);
        corpus_add(&all, i % 100, TN_ROLE_TARGET);
        corpus_end_document(&all);
    }
    TN_SCOPED(corpus) shuffled = reordered(&all, (tn_reorder_options){.shuffle = true});
    TN_SCOPED(corpus)
    merged = reordered(&all, (tn_reorder_options){.shuffle = true, .sorted_in_memory = IN_MEMORY});
    corpus_assert_equal(&shuffled, &merged);
    assert_int_equal(shuffled.documents, DOCUMENTS);

    /* From each fifth of the input to each fifth of the output: 200, with a deviation of 11. */
    size_t moves[5][5] = {{0}}, seen[DOCUMENTS] = {0};
    for (size_t i = 0; i < DOCUMENTS; i++) {
        size_t origin = 100 * shuffled.ids[2 * i] + shuffled.ids[2 * i + 1];
        assert_int_equal(seen[origin]++, 0);
        moves[origin / 1000][i / 1000]++;
    }
    for (size_t i = 0; i < 25; i++)
        assert_in_range(moves[i / 5][i % 5], 155, 245);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_IN_FOLDER(dedup_keeps_the_first_of_each_document_in_order),
        TEST_IN_FOLDER(long_documents_that_differ_in_one_token_or_role_are_all_kept),
        TEST_IN_FOLDER(a_shuffle_is_a_uniform_permutation_whatever_the_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
