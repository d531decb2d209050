/* The engine handle, on the stored checkpoints. Expected tokens are worked out here from the
 * model's logits, which use no KV cache. In the decoder's tokenizer, which adds no token, a digit's
 * id is its byte. Its context is 8. */
#include "api/support.h"

#include <stdio.h>
#include <tensor/engine.h>

#define assert_property(handle, name, expected)                                                    \
    assert_near(tn_get_number(handle, name), expected, 0)
#define assert_reason(request, reason) assert_string_equal(tn_get(request, "finish-reason"), reason)
#define assert_misuse(call, words) assert_fails(call, TN_ERROR_ARGUMENT, words)
#define SET(...) set_all((const char *[]){__VA_ARGS__, NULL})

enum {
    VOCABULARY = 270,
    LONGEST = 32
};

static tn_lm *lm;
static tn_engine *engine;

static void set_all(const char *const *pairs)
{
    for (; pairs[0]; pairs += 2)
        assert_ok(tn_set(engine, pairs[0], pairs[1]));
}

static int set_up(void **state)
{
    (void)state;
    lm = open_stored_model("run/best.safetensors");
    assert_ok(tn_engine_create(&engine));
    SET("ignore-eot", "true", "seed", "1");
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    tn_engine_free(engine);
    tn_lm_free(lm);
    return 0;
}

static tn_request *submit(const char *text)
{
    tn_request *request = NULL;
    assert_ok(tn_engine_submit(engine, text, strlen(text), &request));
    return request;
}

typedef struct output {
    char text[8 * LONGEST];
    uint32_t ids[LONGEST];
    double logprobs[LONGEST];
    size_t size, count;
} output;

static output take(tn_request *request)
{
    output found;
    memset(&found, 0, sizeof found);
    const char *text;
    const uint32_t *ids;
    const double *logprobs;
    assert_ok(tn_request_read(request, &text, &found.size, &ids, &logprobs, &found.count));
    assert_true(found.size < sizeof found.text && found.count <= LONGEST && !text[found.size]);
    memcpy(found.text, text, found.size);
    for (size_t i = 0; i < found.count; i++) {
        found.ids[i] = ids[i];
        found.logprobs[i] = logprobs ? logprobs[i] : 0;
    }
    return found;
}

/* Frees the request. */
static output finish(tn_request *request, const char *reason)
{
    while (tn_get_number(request, "finished") == 0)
        assert_ok(tn_engine_step(engine));
    assert_reason(request, reason);
    output found = take(request);
    tn_request_free(request);
    return found;
}

static void assert_same(output found, output expected)
{
    assert_int_equal(found.count, expected.count);
    assert_memory_equal(found.ids, expected.ids, sizeof found.ids);
    assert_memory_equal(found.text, expected.text, sizeof found.text);
}

static void assert_greedy(const char *digits, output found)
{
    uint32_t ids[LONGEST];
    size_t count = strlen(digits);
    for (size_t i = 0; i < count; i++)
        ids[i] = (uint8_t)digits[i];
    assert_int_not_equal(found.count, 0);
    for (size_t i = 0; i < found.count; i++) {
        float logits[VOCABULARY];
        assert_ok(tn_lm_logits(lm, ids, count, logits, VOCABULARY));
        uint32_t best = 0;
        double sum = 0;
        for (uint32_t id = 0; id < VOCABULARY; id++) {
            best = logits[id] > logits[best] ? id : best;
            sum += exp(logits[id]);
        }
        assert_int_equal(found.ids[i], best);
        assert_near(found.logprobs[i], logits[best] - log(sum), 1e-4);
        ids[count++] = best;
    }
}

TEST(requests_take_turns_in_the_slots_and_each_keeps_its_own_settings)
{
    const char *prompts[] = {"1", "234", "56", "7"}, *limits[] = {"6", "2", "3", "1"};
    tn_request *requests[4];
    SET("parallel", "2", "temperature", "0", "logprobs", "true");
    assert_ok(tn_engine_open(engine, lm));
    for (size_t i = 0; i < 4; i++) {
        SET("tokens", limits[i]);
        requests[i] = submit(prompts[i]);
    }
    SET("temperature", "100", "tokens", "9");
    const double unfinished[] = {4, 3, 3, 3, 2, 0};
    for (size_t step = 0; step < COUNT(unfinished); step++) {
        assert_ok(tn_engine_step(engine));
        assert_property(engine, "unfinished", unfinished[step]);
    }
    for (size_t i = 0; i < 4; i++)
        assert_greedy(prompts[i], finish(requests[i], "length"));
    assert_property(engine, "prefill-tokens", 7);
    assert_property(engine, "generated-tokens", 12);
}

TEST(a_draw_depends_on_the_seed_and_the_index_and_not_on_other_requests)
{
    SET("tokens", "20", "beam", "3");
    assert_ok(tn_engine_open(engine, lm));
    output searched = finish(submit("34"), "length");
    SET("reset", "beam", "index", "0");
    output first = finish(submit("12"), "length"), second = finish(submit("12"), "length");
    assert_memory_not_equal(first.ids, second.ids, sizeof first.ids);

    tn_request *drawn = NULL;
    SET("index", "1");
    assert_ok(tn_engine_submit_ids(engine, (const uint32_t[]){'1', '2'}, 2, &drawn));
    SET("beam", "3");
    assert_same(finish(submit("34"), "length"), searched);
    assert_same(finish(drawn, "length"), second);
    SET("reset", "beam", "index", "0", "seed", "2");
    assert_memory_not_equal(finish(submit("12"), "length").ids, first.ids, sizeof first.ids);
}

TEST(a_stop_string_ends_the_text_and_its_start_is_held_back_until_cancelling)
{
    SET("tokens", "1");
    assert_ok(tn_engine_open(engine, lm));
    output first;
    char index[8], stop[8];
    unsigned number = 0;
    do {
        snprintf(index, sizeof index, "%u", number++);
        SET("index", index);
        first = finish(submit("1"), "length");
    } while (first.size != 1 || first.text[0] < ' ');

    SET("index", index, "tokens", "inf", "stop", first.text);
    output stopped = finish(submit("1"), "stop");
    assert_true(stopped.count == 1 && stopped.size == 0);

    snprintf(stop, sizeof stop, "%c...", first.text[0]);
    SET("index", index, "reset", "stop", "stop", stop);
    tn_request *request = submit("1");
    assert_ok(tn_engine_step(engine));
    assert_int_equal(take(request).size, 0);
    tn_request_cancel(request);
    assert_string_equal(finish(request, "cancelled").text, first.text);
}

TEST(chunked_prefill_and_pausing_delay_tokens_but_do_not_change_them)
{
    SET("temperature", "0", "logprobs", "true", "tokens", "3", "prefill-chunk", "2");
    assert_ok(tn_engine_open(engine, lm));
    tn_request *request = submit("12345");
    assert_ok(tn_set(request, "paused", "true"));
    for (int step = 1; step <= 5; step++) {
        assert_ok(tn_engine_step(engine));
        assert_property(engine, "prefill-tokens", step < 3 ? 2 * step : 5);
        assert_property(engine, "generated-tokens", step >= 3);
    }
    assert_ok(tn_set(request, "paused", "false"));
    assert_greedy("12345", finish(request, "length"));
}

TEST(a_prefix_that_is_in_the_cache_is_not_computed_again)
{
    SET("temperature", "0", "logprobs", "true", "tokens", "1", "parallel", "2");
    assert_ok(tn_engine_open(engine, lm));
    const char *prompts[] = {"1234", "1789", "123456", "17890", "17890"};
    const double computed[] = {4, 7, 9, 10, 15};
    for (size_t i = 0; i < COUNT(prompts); i++) {
        SET("prefix-cache", i < 4 ? "true" : "false");
        assert_greedy(prompts[i], finish(submit(prompts[i]), "length"));
        assert_property(engine, "prefill-tokens", computed[i]);
    }
}

TEST(a_conversation_loses_its_oldest_exchange_and_keeps_its_system_prompt)
{
    const char *roles[] = {"user", "assistant", "user"}, *texts[] = {"1234", "5", "67"};
    tn_request *request;
    assert_ok(tn_engine_open(engine, lm));
    assert_fails(tn_engine_submit_chat(engine, roles, texts, NULL, 3, &request),
                 TN_ERROR_UNSUPPORTED, "has no chat template");
    SET("template", "none", "echo", "true", "tokens", "0");
    assert_ok(tn_engine_submit_chat(engine, roles, texts, NULL, 3, &request));
    assert_string_equal(finish(request, "length").text, "12345\n67");
    SET("system", "9");
    assert_ok(tn_engine_submit_chat(engine, roles, texts, NULL, 3, &request));
    assert_property(request, "dropped-messages", 2);
    assert_property(request, "prompt-length", 4);
    assert_string_equal(finish(request, "length").text, "9\n67");
}

TEST(a_translation_is_greedy_and_as_long_as_the_context_allows)
{
    tn_lm_free(lm);
    lm = open_stored_model("encdec-bf16.safetensors");
    assert_ok(tn_engine_open(engine, lm));
    output plain = finish(submit("one"), "length");
    assert_property(lm, "context", (double)plain.count);
    SET("temperature", "0", "tokens", "inf");
    assert_same(finish(submit("one"), "length"), plain);
    SET("reset", "temperature", "top-p", "1");
    assert_memory_not_equal(finish(submit("one"), "length").ids, plain.ids, sizeof plain.ids);
    assert_int_equal(finish(submit(""), "end").count, 0);
    tn_request *request;
    assert_fails(tn_engine_submit_chat(engine, NULL, NULL, NULL, 0, &request), TN_ERROR_UNSUPPORTED,
                 "encoder-decoder");
}

TEST(requests_may_be_freed_early_or_outlive_the_engine)
{
    SET("parallel", "1");
    assert_ok(tn_engine_open(engine, lm));
    tn_request *first = submit("1"), *second = submit("2"), *third = submit("3");
    assert_ok(tn_engine_step(engine));
    tn_request_free(first);
    assert_ok(tn_engine_step(engine));
    tn_engine_free(engine);
    engine = NULL;
    assert_int_equal(finish(second, "cancelled").count, 1);
    assert_int_equal(finish(third, "cancelled").count, 0);
}

static int count_bytes(void *count, const char *text, size_t size)
{
    (void)text;
    *(size_t *)count += size;
    return 0;
}

TEST(a_model_that_was_opened_and_not_loaded_can_generate)
{
    tn_lm_generate_options options = TN_LM_GENERATE_OPTIONS_INIT;
    options.tokens = 20;
    options.seed = 1;
    size_t size = 0;
    assert_false(tn_lm_reached_end(lm));
    assert_ok(tn_lm_generate(lm, "12", 2, &options, count_bytes, &size));
    SET("tokens", "20", "reset", "ignore-eot");
    assert_ok(tn_engine_open(engine, lm));
    assert_int_equal(size, finish(submit("12"), tn_lm_reached_end(lm) ? "end" : "length").size);
}

TEST(misuse_is_refused)
{
    tn_request *request;
    const char *role = "narrator", *text = "1", *none = NULL;
    assert_misuse(tn_engine_create(NULL), "NULL");
    assert_misuse(tn_engine_step(engine), "not open");
    assert_misuse(tn_engine_submit(engine, "1", 1, &request), "not open");
    assert_misuse(tn_engine_open(engine, NULL), "NULL");
    SET("parallel", "2", "template", "none");
    assert_ok(tn_engine_open(engine, lm));
    assert_misuse(tn_engine_open(engine, lm), "already open");
    assert_misuse(tn_set(engine, "parallel", "3"), "before the engine is opened");
    assert_misuse(tn_set(engine, "reset", "parallel"), "not a setting that can be reset");
    assert_misuse(tn_set(engine, "stop", ""), "empty");
    assert_misuse(tn_engine_submit(NULL, "1", 1, &request), "NULL");
    assert_misuse(tn_engine_submit(engine, NULL, 1, &request), "NULL");
    assert_misuse(tn_engine_submit(engine, "1", 1, NULL), "NULL");
    assert_misuse(tn_engine_submit_ids(engine, &(uint32_t){VOCABULARY}, 1, &request), "id 270");
    assert_misuse(tn_engine_submit_chat(engine, &role, &text, NULL, 1, &request), "1: the role");
    assert_misuse(tn_engine_submit_chat(engine, &none, &text, NULL, 1, &request), "NULL");
    SET("beam", "3");
    assert_misuse(tn_engine_submit(engine, "1", 1, &request), "before the engine is opened");
    SET("beam", "2", "tokens", "inf");
    assert_misuse(tn_engine_submit(engine, "1", 1, &request), "cannot be inf");
    assert_null(request);
    assert_property(engine, "unfinished", 0);
    assert_misuse(tn_request_read(NULL, NULL, NULL, NULL, NULL, NULL), "NULL");
    tn_request_cancel(NULL);
    tn_request_free(NULL);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int test_engine(void)
{
    const struct CMUnitTest tests[] = {
        CASE(requests_take_turns_in_the_slots_and_each_keeps_its_own_settings),
        CASE(a_draw_depends_on_the_seed_and_the_index_and_not_on_other_requests),
        CASE(a_stop_string_ends_the_text_and_its_start_is_held_back_until_cancelling),
        CASE(chunked_prefill_and_pausing_delay_tokens_but_do_not_change_them),
        CASE(a_prefix_that_is_in_the_cache_is_not_computed_again),
        CASE(a_conversation_loses_its_oldest_exchange_and_keeps_its_system_prompt),
        CASE(a_translation_is_greedy_and_as_long_as_the_context_allows),
        CASE(requests_may_be_freed_early_or_outlive_the_engine),
        CASE(a_model_that_was_opened_and_not_loaded_can_generate),
        CASE(misuse_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
