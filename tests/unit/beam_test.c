/* Beam search through the cache, against searches that make one plain pass for each hypothesis. */
#include "base/memory.h"
#include "base/random.h"
#include "generate/beam.h"
#include "generate/top_k.h"
#include "model/weights.h"
#include "unit/unit.h"

#include <math.h>

enum {
    VOCABULARY = 320, /* padded */
    CONTEXT = 12,
    LONGEST = 9,
    CHOICES = 4,
    PROMPTS = 3,
};

/* The head's bias leaves the model only these, and padding. The last is the end of text. */
static uint32_t choices[CHOICES] = {'a', 'b', 'c'};

static const uint32_t prompts[PROMPTS][4] = {{'x'}, {'y', 'z', 'z', 'y'}, {'q', 'x'}};
static const size_t prompt_counts[PROMPTS] = {1, 4, 2};

static tn_device *device;
static tn_vocab *vocab;
static tn_model *model;
static tn_runner *plain_runner;

static int set_up(void **state)
{
    (void)state;
    assert_ok(tn_device_open(&(tn_device_request){"cpu", TN_PRECISION_FP32, 1}, &device));
    assert_ok(tn_vocab_of_bytes(&vocab));
    choices[CHOICES - 1] = tn_vocab_special(vocab, TN_END_OF_TEXT);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    tn_runner_free(plain_runner);
    tn_model_free(model);
    tn_vocab_free(vocab);
    tn_device_free(device);
    return 0;
}

/* Odd seeds give encoder-decoders. */
static void make_model(uint64_t seed)
{
    tn_runner_free(plain_runner);
    tn_model_free(model);
    tn_config config = tn_config_of(seed % 2 ? TN_ENCDEC : TN_LLAMA);
    config.vocabulary = VOCABULARY;
    config.context = CONTEXT;
    config.layers = config.heads = 2;
    config.width = config.ffn = 16;
    config.head_bias = true;
    assert_ok(tn_config_complete(&config));
    assert_ok(tn_model_create(&config, &model));
    assert_ok(tn_model_place(model, device));
    for (size_t i = 0; i < model->flat_size; i++)
        model->weights[i] = tn_random_normal(seed, i) / 2;
    float *bias = model->weights + model->head.bias->offset;
    for (size_t id = 0; id < VOCABULARY; id++)
        bias[id] = id == VOCABULARY - 1 ? 0 : -1000;
    for (size_t i = 0; i < CHOICES; i++)
        bias[choices[i]] = i == CHOICES - 1 ? -1 : 0;
    assert_ok(tn_runner_create(model, &(tn_runner_options){CONTEXT, 1}, &plain_runner));
}

typedef struct text {
    uint32_t ids[LONGEST];
    size_t count;
    double total, score;
} text;

static void find_children(size_t prompt, const text *parent, text children[CHOICES])
{
    uint32_t ids[CONTEXT + 1];
    size_t count = prompt_counts[prompt], source_count = 0;
    memcpy(ids, prompts[prompt], count * sizeof *ids);
    uint32_t source[CONTEXT];
    if (model->config.has_encoder) {
        memcpy(source, ids, count * sizeof *ids);
        source[count] = ids[0] = choices[CHOICES - 1];
        source_count = count + 1;
        count = 1;
    }
    memcpy(ids + count, parent->ids, parent->count * sizeof *ids);
    tn_example example = {ids, .count = count + parent->count, .wants_logits = true,
                          .source = source, .source_count = source_count};
    float logits[VOCABULARY];
    tn_batch_clear(plain_runner->batch);
    assert_ok(tn_batch_add(plain_runner->batch, &example));
    assert_ok(tn_run_logits(plain_runner, logits));
    double log_sum = log_sum_exp(logits, VOCABULARY);
    for (size_t i = 0; i < CHOICES; i++) {
        children[i] = *parent;
        children[i].ids[children[i].count++] = choices[i];
        children[i].score = children[i].total += logits[choices[i]] - log_sum;
    }
}

/* The only stop string is "ba". */
static bool has_ended(const text *t, const tn_beam_options *options)
{
    const uint32_t *end = t->ids + t->count;
    return t->count == options->limit ||
           (!options->ignores_end_tokens && end[-1] == choices[CHOICES - 1]) ||
           (options->stop_count && t->count >= 2 && end[-2] == 'b' && end[-1] == 'a');
}

static text scored(text t, const tn_beam_options *options)
{
    t.score = t.total / pow((double)t.count, options->length_penalty);
    return t;
}

static int best_first(const void *a, const void *b)
{
    double x = ((const text *)a)->score, y = ((const text *)b)->score;
    return (x < y) - (x > y);
}

static text search_everything(size_t prompt, const tn_beam_options *options)
{
    text stack[LONGEST * CHOICES] = {0}, best = {.score = -INFINITY};
    for (size_t depth = 1; depth > 0;) {
        text top = stack[--depth];
        if (top.count == 0 || !has_ended(&top, options)) {
            find_children(prompt, &top, stack + depth);
            depth += CHOICES;
        } else if (scored(top, options).score > best.score) {
            best = scored(top, options);
        }
    }
    return best;
}

/* For widths up to CHOICES. */
static text search_plainly(size_t prompt, const tn_beam_options *options)
{
    text live[CHOICES] = {0}, all[CHOICES * CHOICES], results[CHOICES * LONGEST];
    size_t width = options->width, live_count = 1, result_count = 0;
    while (live_count > 0 &&
           (result_count < width || scored(live[0], options).score > results[width - 1].score)) {
        size_t count = live_count * CHOICES;
        for (size_t i = 0; i < live_count; i++)
            find_children(prompt, &live[i], all + i * CHOICES);
        qsort(all, count, sizeof *all, best_first);
        live_count = 0;
        for (size_t i = 0; i < tn_min(count, 2 * width); i++)
            if (!has_ended(&all[i], options) && live_count < width)
                live[live_count++] = all[i];
            else if (has_ended(&all[i], options) && i < width)
                results[result_count++] = scored(all[i], options);
        qsort(results, result_count, sizeof *results, best_first);
    }
    return results[0];
}

static tn_beam *begin(tn_generator *generator, size_t search, const tn_beam_options *options,
                      size_t prompt)
{
    tn_slot *slots = &generator->slots[search * options->width];
    for (size_t i = 0; i < options->width; i++)
        tn_slot_truncate(&slots[i], 0);
    uint32_t ids[CONTEXT];
    size_t count = prompt_counts[prompt];
    memcpy(ids, prompts[prompt], count * sizeof *ids);
    ids[count] = choices[CHOICES - 1];
    if (model->config.has_encoder)
        tn_generator_set_source(generator, slots, ids, count + 1);
    else
        tn_generator_set_prompt(generator, slots, ids, count);
    tn_beam *beam = NULL;
    assert_ok(tn_beam_create(generator, slots, vocab, options, &beam));
    return beam;
}

static void expect_text(const tn_hypothesis *actual, text expected)
{
    assert_int_equal(actual->count, expected.count);
    double total = 0;
    for (size_t i = 0; i < actual->count; i++) {
        assert_int_equal(actual->tokens[i].id, expected.ids[i]);
        total += actual->tokens[i].logprob;
    }
    assert_near(total, expected.total, 1e-3);
}

/* Two searches share the generator, and whichever ends first takes the next prompt. */
static void compare(tn_beam_options options, text (*oracle)(size_t, const tn_beam_options *))
{
    TN_OWNED(tn_generator) *generator = NULL;
    assert_ok(tn_generator_create(model, 2 * options.width, CONTEXT, &generator));
    tn_beam *beams[2];
    size_t prompt_of[2], begun = 0;
    for (size_t i = 0; i < 2; i++)
        beams[i] = begin(generator, i, &options, prompt_of[i] = begun++);
    while (beams[0] || beams[1]) {
        assert_ok(tn_generator_run(generator, 0));
        for (size_t i = 0; i < 2; i++) {
            const tn_hypothesis *result = NULL;
            if (beams[i])
                assert_ok(tn_beam_step(beams[i], &result));
            if (!result)
                continue;
            expect_text(result, oracle(prompt_of[i], &options));
            tn_beam_free(TN_TAKE(beams[i]));
            if (begun < PROMPTS)
                beams[i] = begin(generator, i, &options, prompt_of[i] = begun++);
        }
    }
}

static const double penalties[] = {1, 0, 0.6, 2, -1};
static const tn_span stops[] = {{"ba", 2}};

TEST(a_beam_with_room_for_every_text_finds_the_best)
{
    for (uint64_t seed = 0; seed < 10; seed++) {
        make_model(seed);
        compare((tn_beam_options){108, penalties[seed / 2], 4, false, stops, seed % 3 == 0},
                search_everything);
    }
}

TEST(a_narrow_beam_keeps_what_a_search_without_a_cache_keeps)
{
    for (uint64_t seed = 0; seed < 30; seed++) {
        make_model(seed);
        for (size_t width = 1; width <= CHOICES; width++)
            compare((tn_beam_options){width, penalties[seed % 5], LONGEST, seed % 7 == 0, stops,
                                      seed % 3 == 0},
                    search_plainly);
    }
}

TEST(the_top_k_is_the_head_of_the_sorted_list_and_ties_go_to_the_first)
{
    enum {
        TOKENS = 1000,
        PADDED = 1030
    };
    float logits[PADDED];
    for (size_t id = 0; id < PADDED; id++)
        logits[id] = -100 + (float)(id * 37 % 500) / 64 + (id >= TOKENS ? 2.0f : 0);
    TN_SCOPED(tn_top_k) list = {0};
    assert_ok(tn_top_k_init(&list, 10, TOKENS, PADDED));
    assert_ok(tn_top_k_offer(&list, 0, -50, logits));
    assert_ok(tn_top_k_offer(&list, 1, -2, logits));
    assert_int_equal(list.count, 10);
    for (size_t i = 0; i < list.count; i++) {
        tn_candidate next = list.best[i];
        assert_int_equal(next.parent, 1);
        assert_int_equal(next.id * 37 % 500, 499 - i / 2);
        assert_int_equal(next.id / 500, i % 2);
        assert_near(next.total, logits[next.id] - log_sum_exp(logits, PADDED) - 2, 1e-5);
    }
    const float damage[] = {NAN, INFINITY};
    for (size_t i = 0; i < TN_COUNT(damage); i++) {
        logits[700] = damage[i];
        assert_int_equal(tn_top_k_offer(&list, 0, 0, logits), TN_ERROR_DATA);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_beam_with_room_for_every_text_finds_the_best),
        cmocka_unit_test(a_narrow_beam_keeps_what_a_search_without_a_cache_keeps),
        cmocka_unit_test(the_top_k_is_the_head_of_the_sorted_list_and_ties_go_to_the_first),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
