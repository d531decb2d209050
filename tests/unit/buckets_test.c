/* Batches of translation pairs, bucketed by length. */
#include "unit/corpus.h"
#include "unit/unit.h"

#include "base/random.h"
#include "base/size.h"
#include "train/loader.h"
#include "train/recipe.h"

enum {
    PAIRS = 200,
    LONGEST = 20,
};

/* Every token of a pair is its index. Either side may be empty, but not both. */
static tn_data random_pairs(uint64_t seed)
{
    TN_SCOPED(corpus) pairs = {TN_CONTENT_PAIRS};
    for (uint32_t i = 0; i < PAIRS; i++) {
        size_t length = 1 + tn_random(seed, 2 * (uint64_t)i) % LONGEST;
        size_t source = tn_random(seed, 2 * (uint64_t)i + 1) % (length + 1);
        for (size_t j = 0; j < length; j++)
            corpus_add(&pairs, i, j < source ? TN_ROLE_GIVEN : TN_ROLE_TARGET);
        corpus_end_document(&pairs);
    }
    TN_OWNED(tn_vocab) *vocab = corpus_vocab(259);
    assert_ok(corpus_write_shards(&pairs, vocab, "pairs", (tn_shard_options){.file_tokens = 500}));
    tn_data data;
    assert_ok(tn_data_open(&data, (tn_data_request){"pairs", "pairs"}));
    return data;
}

static tn_plan plan_for(const tn_data *data, size_t context, size_t budget)
{
    tn_recipe recipe;
    tn_unchoose(&recipe, sizeof recipe);
    recipe.context = context;
    recipe.batch_tokens = budget;
    recipe.epochs = 1;
    tn_plan plan;
    assert_ok(tn_plan_make(&recipe, data, NULL, &plan));
    return plan;
}

static tn_loader loader_for(const tn_data *data, const tn_plan *plan, uint64_t seed)
{
    tn_loader loader;
    assert_ok(tn_loader_open(&loader, data, plan->recipe.context, seed));
    assert_ok(tn_loader_bucket(&loader, plan->recipe.batch_tokens));
    return loader;
}

typedef struct batch {
    size_t count, shortest, longest;
    uint32_t pairs[PAIRS];
} batch;

static batch batch_at(tn_loader *loader, uint64_t step)
{
    tn_example_range examples = tn_loader_batch(loader, step, 0);
    batch b = {examples.count, SIZE_MAX};
    for (size_t i = 0; i < examples.count; i++) {
        tn_loaded loaded;
        assert_ok(tn_loader_read(loader, examples.first + i, &loaded));
        const tn_example *pair = &loaded.example;
        b.pairs[i] = pair->source_count > 1 ? pair->source[0] : (uint32_t)pair->targets[0];
        size_t length = tn_max(pair->count, pair->source_count);
        b.shortest = tn_min(b.shortest, length);
        b.longest = tn_max(b.longest, length);
    }
    return b;
}

static void assert_micro_batches_fit(const batch *b, const tn_plan *plan)
{
    assert_in_range(b->count, 1, plan->batch);
    for (size_t micro_batches = 1; micro_batches < 8; micro_batches++)
        assert_true(tn_divide_up(b->count, micro_batches) * b->longest <=
                    tn_plan_rows(plan, micro_batches));
}

static void check_epoch(tn_loader *loader, const tn_plan *plan, uint64_t epoch)
{
    size_t budget = plan->recipe.batch_tokens, with_room = 0, spread = 0;
    int seen[PAIRS] = {0};
    for (uint64_t step = 0; step < plan->steps; step++) {
        batch b = batch_at(loader, epoch * plan->steps + step);
        assert_true(b.count * b.longest <= budget);
        assert_micro_batches_fit(&b, plan);
        with_room += (b.count + 1) * b.longest <= budget;
        spread += b.longest - b.shortest;
        for (size_t i = 0; i < b.count; i++)
            seen[b.pairs[i]]++;
    }
    for (size_t i = 0; i < PAIRS; i++)
        assert_int_equal(seen[i], 1);
    assert_true(with_room <= 1);
    assert_true(spread < LONGEST); /* so the batches' ranges of length do not overlap */
}

TEST(an_epoch_has_each_pair_once_in_full_batches_of_like_lengths)
{
    for (uint64_t seed = 0; seed < 12; seed++) {
        TN_SCOPED(tn_data) data = random_pairs(seed);
        size_t context = 2 + 2 * seed;
        tn_plan plan = plan_for(&data, context, context + seed * seed * seed * 3);
        TN_SCOPED(tn_loader) loader = loader_for(&data, &plan, seed);
        check_epoch(&loader, &plan, 0);
        check_epoch(&loader, &plan, 7);
    }
}

static bool have_same_pairs(batch a, batch b)
{
    return a.count == b.count && memcmp(a.pairs, b.pairs, sizeof a.pairs) == 0;
}

TEST(a_batch_depends_on_the_seed_and_the_step_alone)
{
    TN_SCOPED(tn_data) data = random_pairs(1);
    tn_plan plan = plan_for(&data, 32, 64);
    TN_SCOPED(tn_loader) loader = loader_for(&data, &plan, 1);
    size_t same_for_other_seed = 0, same_in_next_epoch = 0, longer_than_last = 0;
    for (uint64_t step = 0; step < plan.steps; step++) {
        TN_SCOPED(tn_loader) fresh = loader_for(&data, &plan, 1);
        TN_SCOPED(tn_loader) reseeded = loader_for(&data, &plan, 2);
        batch b = batch_at(&loader, step);
        assert_true(have_same_pairs(b, batch_at(&fresh, step)));
        same_for_other_seed += have_same_pairs(b, batch_at(&reseeded, step));
        longer_than_last += batch_at(&loader, step + 1).longest > b.longest;
        for (uint64_t later = plan.steps; later < 2 * plan.steps; later++)
            same_in_next_epoch += have_same_pairs(b, batch_at(&loader, later));
    }
    assert_true(same_for_other_seed <= 1 && same_in_next_epoch <= 1);
    assert_in_range(longer_than_last, plan.steps / 4, 3 * plan.steps / 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_IN_FOLDER(an_epoch_has_each_pair_once_in_full_batches_of_like_lengths),
        TEST_IN_FOLDER(a_batch_depends_on_the_seed_and_the_step_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
