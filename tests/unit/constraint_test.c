/* The cache of token masks, and vocabularies that lack bytes. tests/api has the rest. */
#include "unit/unit.h"

#include "generate/constraint/constraint.h"

typedef struct fixture {
    tn_vocab *vocab; /* a byte's id is its value */
    tn_token_trie *trie;
    tn_constraint *constraint;
} fixture;

static void fixture_release(fixture *f)
{
    tn_constraint_free(f->constraint);
    tn_token_trie_free(f->trie);
    tn_vocab_free(f->vocab);
}

static fixture compile(const char *pattern)
{
    fixture f;
    assert_ok(tn_vocab_of_bytes(&f.vocab));
    assert_ok(tn_token_trie_create(f.vocab, &f.trie));
    assert_ok(tn_constraint_create(TN_CONSTRAINT_REGEX, tn_span_of(pattern), &f.constraint));
    return f;
}

static tn_guide *start(const fixture *f)
{
    tn_guide *guide = NULL;
    assert_ok(tn_guide_create(f->constraint, f->trie, f->vocab, TN_NO_TOKEN, &guide));
    return guide;
}

/* The allowed bytes in order, with a $ for the end of text. */
static void assert_allows(tn_guide *guide, const char *expected)
{
    char found[258] = "";
    assert_ok(tn_guide_find_allowed(guide));
    for (size_t id = 1, count = 0; id <= 256; id++)
        if (tn_has_bit(guide->allowed, id))
            found[count++] = (char)(id < 256 ? id : '$');
    assert_string_equal(found, expected);
}

TEST(a_state_that_recurs_has_its_mask_made_once)
{
    TN_SCOPED(fixture) f = compile("(ab)+");
    for (int output = 0; output < 3; output++) {
        TN_OWNED(tn_guide) *guide = start(&f);
        for (int i = 0; i < 10; i++) {
            assert_allows(guide, i == 0 ? "a" : i % 2 ? "b" : "a$");
            assert_ok(tn_guide_add(guide, tn_span_of(i % 2 ? "b" : "a")));
        }
    }
    assert_int_equal(f.constraint->mask_count, 3);
}

TEST(guides_keep_their_places_when_a_full_cache_starts_afresh)
{
    TN_SCOPED(fixture) f = compile("a{50}x|b{50}y");
    f.constraint->cache_budget = 2000;
    TN_OWNED(tn_guide) *first = start(&f);
    TN_OWNED(tn_guide) *second = start(&f);
    for (int i = 0; i < 50; i++) {
        assert_allows(first, i == 0 ? "ab" : "a");
        assert_allows(second, i == 0 ? "ab" : "b");
        assert_ok(tn_guide_add(first, tn_span_of("a")));
        assert_ok(tn_guide_add(second, tn_span_of("b")));
    }
    assert_allows(first, "x");
    assert_allows(second, "y");
    assert_true(f.constraint->epoch > 1 && f.constraint->mask_count < 50);
}

TEST(no_output_sets_out_towards_a_byte_that_the_vocabulary_lacks)
{
    TN_SCOPED(fixture) f = compile("aé|b");
    f.trie->bytes.bits[2] = f.trie->bytes.bits[3] = 0;
    TN_OWNED(tn_guide) *guide = start(&f);
    assert_allows(guide, "b");

    TN_SCOPED(fixture) g = compile("aé");
    g.trie->bytes = f.trie->bytes;
    tn_guide *none;
    assert_fails(tn_guide_create(g.constraint, g.trie, g.vocab, TN_NO_TOKEN, &none),
                 TN_ERROR_ARGUMENT, "the vocabulary lacks");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_state_that_recurs_has_its_mask_made_once),
        cmocka_unit_test(guides_keep_their_places_when_a_full_cache_starts_afresh),
        cmocka_unit_test(no_output_sets_out_towards_a_byte_that_the_vocabulary_lacks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
