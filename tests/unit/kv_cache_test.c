/* The paged KV cache under the generator and the engine: what it holds, what it shares, and that
 * neither changes a result. */
#include "base/memory.h"
#include "base/random.h"
#include "generate/engine.h"
#include "model/weights.h"
#include "unit/unit.h"

#include <math.h>

enum {
    VOCABULARY = 259,
    CONTEXT = 1 << 16,
    LONGEST = 600, /* of any sequence here */
    LAYERS = 2,
    KV_WIDTH = 8,
    WINDOW = 20,
    REQUESTS = 10,
    ANSWER = 40,
};

static const double TOLERANCE = 2e-4;

static tn_device *device;
static tn_runner *plain_runner;
static tn_vocab *vocab;
static tn_lm lm = {.handle.is_open = true};

static int close_model(void **state)
{
    (void)state;
    tn_vocab_free(TN_TAKE(vocab));
    tn_runner_free(TN_TAKE(plain_runner));
    tn_model_free(TN_TAKE(lm.model));
    tn_device_free(TN_TAKE(device));
    return 0;
}

/* A window is the first layer's alone. The weights are large, so that every token matters. */
static void open_model(size_t window, tn_precision precision)
{
    close_model(NULL);
    lm.config = tn_config_of(TN_LLAMA);
    lm.config.vocabulary = VOCABULARY;
    lm.context = lm.config.context = CONTEXT;
    lm.config.layers = LAYERS;
    lm.config.heads = 2;
    lm.config.kv_heads = 1;
    lm.config.width = 2 * KV_WIDTH;
    lm.config.window = window;
    lm.config.global_every = window ? 2 : 0;
    assert_ok(tn_config_complete(&lm.config));
    assert_ok(tn_device_open(&(tn_device_request){"cpu", precision, 1}, &device));
    assert_ok(tn_model_create(&lm.config, &lm.model));
    assert_ok(tn_model_place(lm.model, device));
    for (size_t i = 0; i < lm.model->flat_size; i++)
        lm.model->weights[i] = tn_random_normal(1, i) / 2;
    assert_ok(tn_runner_create(lm.model, &(tn_runner_options){LONGEST, 1}, &plain_runner));
    assert_ok(tn_vocab_of_bytes(&vocab));
    lm.vocab = vocab;
}

/* From one pass, with no cache. */
static const float *logits_after(const uint32_t *ids, size_t count)
{
    static float logits[VOCABULARY];
    tn_batch_clear(plain_runner->batch);
    assert_ok(tn_batch_add(plain_runner->batch,
                           &(tn_example){ids, .count = count, .wants_logits = true}));
    assert_ok(tn_run_logits(plain_runner, logits));
    return logits;
}

/* All texts begin with the same `common` tokens, and then differ at once. */
static const uint32_t *text(size_t number, size_t common)
{
    static uint32_t ids[LONGEST];
    for (size_t i = 0; i < LONGEST; i++)
        ids[i] = i == common ? number : tn_random(i < common ? 0 : number + 1, i) % 256;
    return ids;
}

/* In pages of one layer. */
static size_t pages_in_use(const tn_generator *generator, size_t number_bytes)
{
    return tn_kv_cache_bytes(generator->cache) / (number_bytes * TN_PAGE_ROWS * 2 * KV_WIDTH);
}

static void change_at_random(tn_generator *generator, uint64_t key)
{
    size_t count = generator->slot_count, length = 1 + tn_random(key, 0) % 120;
    tn_slot *slot = &generator->slots[tn_random(key, 1) % count];
    tn_slot *other = &generator->slots[tn_random(key, 2) % count];
    const uint32_t *ids = text(tn_random(key, 3) % 3, tn_random(key, 4) % 100);
    switch (tn_random(key, 5) % 4) {
    case 0:
        slot->shares = true;
        tn_generator_set_prompt(generator, slot, ids, length);
        return;
    case 1:
        if (other != slot)
            assert_ok(tn_generator_fork(generator, slot, other));
        break;
    case 2:
        tn_slot_truncate(slot, length);
    }
    tn_generator_append(generator, slot, ids + length, 1 + length % 3);
}

TEST(sharing_forking_and_truncating_change_no_logits_and_lose_no_page)
{
    for (size_t window = 0; window <= WINDOW; window += WINDOW) {
        open_model(window, TN_PRECISION_FP32);
        TN_OWNED(tn_generator) *generator = NULL;
        assert_ok(tn_generator_create(lm.model, 5, 125, &generator));
        tn_slot *end = generator->slots + generator->slot_count;
        size_t checked = 0;
        for (size_t step = 0; step < 300; step++) {
            for (size_t i = 0; i <= step % 4; i++)
                change_at_random(generator, tn_random(step, i));
            assert_ok(tn_generator_run(generator, step % 5 ? 0 : 30));
            for (const tn_slot *slot = generator->slots; slot < end; slot++) {
                if (!slot->next.logits)
                    continue;
                const float *expected = logits_after(slot->tokens, slot->count);
                for (size_t id = 0; id < VOCABULARY; id++)
                    assert_near(slot->next.logits[id], expected[id], TOLERANCE);
                checked++;
            }
        }
        assert_true(checked > 400);
        for (tn_slot *slot = generator->slots; slot < end; slot++)
            tn_slot_truncate(slot, 0);
        assert_ok(tn_generator_run(generator, 0));
        assert_int_equal(tn_kv_cache_bytes(generator->cache), 0);
    }
}

TEST(memory_follows_the_tokens_and_takes_16_bits_unless_fp32_is_asked_for)
{
    for (size_t bytes = 2; bytes <= 4; bytes += 2) {
        open_model(0, bytes == 4 ? TN_PRECISION_FP32 : TN_PRECISION_AUTO);
        TN_OWNED(tn_generator) *generator = NULL;
        assert_ok(tn_generator_create(lm.model, 32, CONTEXT, &generator));
        for (size_t i = 0; i < 32; i++)
            tn_generator_set_prompt(generator, &generator->slots[i], text(i, 0), 20);
        assert_ok(tn_generator_run(generator, 0));
        assert_int_equal(pages_in_use(generator, bytes), LAYERS * 32 * 2);
        assert_in_range(generator->cache->pools[0].capacity, 32 * 2, 2 * 32 * 2);
    }
}

TEST(a_windowed_layer_keeps_only_its_window)
{
    open_model(WINDOW, TN_PRECISION_FP32);
    TN_OWNED(tn_generator) *generator = NULL;
    assert_ok(tn_generator_create(lm.model, 1, CONTEXT, &generator));
    tn_generator_set_prompt(generator, generator->slots, text(0, 0), 100);
    for (size_t count = 100; count < LONGEST; count++) {
        assert_ok(tn_generator_run(generator, 0));
        size_t whole = tn_divide_up(count, TN_PAGE_ROWS);
        assert_in_range(pages_in_use(generator, 4) - whole, 2, 3);
        tn_generator_append(generator, generator->slots, text(0, 0) + count, 1);
    }
    assert_in_range(generator->cache->pools[1].capacity, 1, 16);
}

static tn_engine *open_engine(const char *parallel, const char *chunk, size_t tokens)
{
    tn_engine *engine;
    assert_ok(tn_engine_create(&engine));
    const char *settings[][2] = {{"parallel", parallel}, {"prefill-chunk", chunk},
                                 {"ignore-eot", "true"}, {"logprobs", "true"},
                                 {"temperature", "1"},   {"seed", "1"}};
    for (size_t i = 0; i < TN_COUNT(settings); i++)
        assert_ok(tn_set(engine, settings[i][0], settings[i][1]));
    engine->options.tokens = tokens;
    assert_ok(tn_engine_open(engine, &lm));
    return engine;
}

static tn_request *submit(tn_engine *engine, size_t number, size_t common, size_t own)
{
    tn_request *request;
    engine->options.index = number;
    assert_ok(tn_engine_submit_ids(engine, text(number, common), common + own, &request));
    return request;
}

static void finish_all(tn_engine *engine)
{
    for (size_t steps = 0; engine->unfinished > 0; steps++) {
        assert_true(steps < 1000);
        assert_ok(tn_engine_step(engine));
    }
}

TEST(a_common_prefix_is_computed_and_stored_once_for_requests_together_and_later)
{
    enum {
        COMMON = 530, /* more than a batch, and not a whole number of pages */
        OWN = 60,     /* more than the window */
    };
    for (size_t trial = 0; trial < 3; trial++) {
        open_model(trial == 1 ? WINDOW : 0, TN_PRECISION_FP32);
        TN_OWNED(tn_engine) *engine = open_engine("32", trial == 2 ? "100" : "0", 3);
        tn_request *requests[REQUESTS + 1];
        for (size_t i = 0; i < REQUESTS; i++)
            requests[i] = submit(engine, i, COMMON, OWN);
        finish_all(engine);
        assert_int_equal(engine->prefill_tokens, COMMON + REQUESTS * OWN);
        assert_in_range(pages_in_use(engine->generator, 4), 1,
                        LAYERS * (COMMON / TN_PAGE_ROWS + REQUESTS * (OWN / TN_PAGE_ROWS + 2)));
        requests[REQUESTS] = submit(engine, REQUESTS, COMMON, OWN);
        finish_all(engine);
        assert_int_equal(engine->prefill_tokens, COMMON + (REQUESTS + 1) * OWN);
        for (size_t i = 0; i <= REQUESTS; i++)
            tn_request_free(requests[i]);
    }
}

TEST(finished_requests_leave_little_behind)
{
    open_model(0, TN_PRECISION_FP32);
    TN_OWNED(tn_engine) *engine = open_engine("32", "0", 1);
    for (size_t i = 0; i < 20; i++) {
        TN_OWNED(tn_request) *request = submit(engine, i, 0, 512);
        finish_all(engine);
        assert_ok(request->status);
    }
    assert_in_range(pages_in_use(engine->generator, 4), 1, LAYERS * (4096 + 512) / TN_PAGE_ROWS);
}

/* The same draws, with the log-probabilities of a pass that has no cache. */
static void expect_answer_as_alone(tn_request *request, size_t number, size_t common, size_t own)
{
    TN_OWNED(tn_engine) *engine = open_engine("1", "0", ANSWER);
    TN_OWNED(tn_request) *alone = submit(engine, number, common, own);
    finish_all(engine);
    assert_int_equal(request->ids.count, ANSWER);
    assert_memory_equal(request->ids.data, alone->ids.data, ANSWER * sizeof(uint32_t));

    uint32_t ids[LONGEST];
    memcpy(ids, text(number, common), sizeof ids);
    memcpy(ids + common + own, request->ids.data, ANSWER * sizeof *ids);
    for (size_t i = 0; i < ANSWER; i += 13) {
        const float *logits = logits_after(ids, common + own + i);
        assert_near(((const double *)request->logprobs.data)[i],
                    logits[request->ids.data[i]] - log_sum_exp(logits, VOCABULARY), TOLERANCE);
    }
}

/* In the second half of the trials the limit holds the prompts but not the answers. */
TEST(an_answer_does_not_depend_on_its_neighbours_even_if_they_preempt_it)
{
    for (size_t trial = 0; trial < 4; trial++) {
        open_model(trial % 2 * WINDOW, TN_PRECISION_FP32);
        TN_OWNED(tn_engine) *engine = open_engine("7", "0", ANSWER);
        tn_generator *generator = engine->generator;
        size_t page = tn_kv_cache_bytes_for(generator->cache, 1), most = 0, preemptions = 0;
        if (trial >= 2)
            generator->cache_limit = 16 * page;
        tn_request *requests[REQUESTS];
        for (size_t step = 0; step <= REQUESTS || engine->unfinished > 0; step++) {
            assert_true(step < 1000);
            if (step < REQUESTS)
                requests[step] = submit(engine, step, step % 3 * 19, 1 + step);
            if (step % 4 != 3 && step < REQUESTS)
                continue;
            assert_ok(tn_engine_step(engine));
            most = tn_max(most, tn_kv_cache_bytes(generator->cache));
            for (size_t i = 0; i < generator->slot_count; i++)
                preemptions += generator->slots[i].is_preempted;
        }
        assert_int_equal(preemptions > 0, trial >= 2);
        assert_true(most <= generator->cache_limit + generator->slot_count * page);
        for (size_t i = 0; i < REQUESTS; i++) {
            expect_answer_as_alone(requests[i], i, i % 3 * 19, 1 + i);
            tn_request_free(requests[i]);
        }
    }
}

TEST(a_request_that_is_over_the_limit_alone_still_runs)
{
    open_model(0, TN_PRECISION_FP32);
    TN_OWNED(tn_engine) *engine = open_engine("2", "0", ANSWER);
    engine->generator->cache_limit = 1;
    TN_OWNED(tn_request) *first = submit(engine, 0, 0, 50);
    assert_non_null(first);
    TN_OWNED(tn_request) *second = submit(engine, 1, 0, 50);
    assert_ok(tn_engine_step(engine));
    assert_null(second->slot);
    finish_all(engine);
    expect_answer_as_alone(second, 1, 0, 50);
}

/* In turn a draw, a beam search, a pattern and a choice search. Prompts and answers may overflow.
 */
static tn_request *submit_of_kind(tn_engine *engine, size_t number)
{
    static const char *const kinds[][5][2] = {
        {{"temperature", "1"}},
        {{"beam", "3"}},
        {{"temperature", "1"}, {"regex", "[a-z]{30}"}},
        {{"temperature", "0"},
         {"choice", "a long choice, number one"},
         {"choice", "a long way round"},
         {"choice", "another that is as long"}},
    };
    const char *const resets[] = {"beam", "regex", "choice", "ignore-eot"};
    for (size_t i = 0; i < TN_COUNT(resets); i++)
        assert_ok(tn_set(engine, "reset", resets[i]));
    for (const char *const(*setting)[2] = kinds[number % TN_COUNT(kinds)]; **setting; setting++)
        assert_ok(tn_set(engine, (*setting)[0], (*setting)[1]));
    return submit(engine, number % 256, tn_random(number, 0) % 3 * 25,
                  1 + tn_random(number, 1) % 40);
}

static void run_mixture(size_t trial)
{
    TN_OWNED(tn_engine) *engine =
        open_engine("8", (const char *[]){"0", "7", "17"}[trial % 3], ANSWER);
    TN_OWNED(tn_engine) *quiet = open_engine("3", "0", ANSWER);
    assert_ok(tn_set(quiet, "prefix-cache", "false"));
    if (trial % 4 >= 2)
        engine->generator->cache_limit = 20 * tn_kv_cache_bytes_for(engine->generator->cache, 1);
    tn_request *requests[REQUESTS];
    size_t count = 0;
    for (size_t step = 0; count < REQUESTS || engine->unfinished > 0; step++) {
        assert_true(step < 5000);
        uint64_t key = tn_random(trial, step);
        if (count < REQUESTS && (count == 0 || key % 3 == 0)) {
            requests[count] = submit_of_kind(engine, trial * REQUESTS + count);
            count++;
        }
        tn_request *any = requests[tn_random(key, 0) % count];
        any->is_paused = tn_random(key, 1) % 4 == 0;
        if (tn_random(key, 2) % 60 == 0)
            tn_request_cancel(any);
        assert_ok(tn_engine_step(engine));
    }
    for (size_t i = 0; i < REQUESTS; i++) {
        TN_OWNED(tn_request) *request = requests[i];
        TN_OWNED(tn_request) *alone = submit_of_kind(quiet, trial * REQUESTS + i);
        finish_all(quiet);
        assert_ok(request->status);
        assert_true(request->ids.count <= alone->ids.count);
        for (size_t at = 0; at < request->ids.count; at++)
            assert_int_equal(request->ids.data[at], alone->ids.data[at]);
        if (request->finish_reason == TN_FINISH_CANCELLED)
            continue;
        assert_int_equal(request->finish_reason, alone->finish_reason);
        assert_near(request->logprob, alone->logprob, ANSWER * TOLERANCE);
    }
}

TEST(searches_and_constraints_answer_as_alone_among_chunks_pauses_and_full_contexts)
{
    for (size_t trial = 0; trial < 24; trial++) {
        open_model(trial % 2 * WINDOW, TN_PRECISION_FP32);
        lm.context = 70;
        run_mixture(trial);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sharing_forking_and_truncating_change_no_logits_and_lose_no_page),
        cmocka_unit_test(memory_follows_the_tokens_and_takes_16_bits_unless_fp32_is_asked_for),
        cmocka_unit_test(a_windowed_layer_keeps_only_its_window),
        cmocka_unit_test(
            a_common_prefix_is_computed_and_stored_once_for_requests_together_and_later),
        cmocka_unit_test(finished_requests_leave_little_behind),
        cmocka_unit_test(an_answer_does_not_depend_on_its_neighbours_even_if_they_preempt_it),
        cmocka_unit_test(a_request_that_is_over_the_limit_alone_still_runs),
        cmocka_unit_test(
            searches_and_constraints_answer_as_alone_among_chunks_pauses_and_full_contexts),
    };
    return cmocka_run_group_tests(tests, NULL, close_model);
}
