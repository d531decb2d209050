/* Constraints in the engine, on the stored checkpoints. Expected scores come from the model's
 * logits, which use no KV cache. In the decoder's tokenizer a digit's id is its byte, and no two
 * digits merge. Its context is 8. */
#include "api/support.h"

#include <regex.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <tensor/engine.h>

#define assert_misuse(call, words) assert_fails(call, TN_ERROR_ARGUMENT, words)
#define SET(name, value) assert_ok(tn_set(engine, name, value))

enum {
    VOCABULARY = 270,
    END_OF_TEXT = 256,
    END_OF_TURN = 258,
};

static tn_lm *lm;
static tn_engine *engine;

static void open_on(const char *model)
{
    lm = open_stored_model(model);
    assert_ok(tn_engine_create(&engine));
    SET("seed", "1");
    SET("parallel", "4");
    assert_ok(tn_engine_open(engine, lm));
}

static int set_up(void **state)
{
    (void)state;
    open_on("run/best.safetensors");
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

typedef struct outcome {
    char text[256];
    bool is_complete;
    double logprob;
} outcome;

/* Frees the request. */
static outcome finish(tn_request *request, const char *reason)
{
    while (tn_get_number(request, "finished") == 0)
        assert_ok(tn_engine_step(engine));
    const char *text;
    assert_ok(tn_request_read(request, &text, NULL, NULL, NULL, NULL));
    assert_string_equal(tn_get(request, "finish-reason"), reason);
    outcome found = {"", tn_get_number(request, "complete") == 1,
                     tn_get_number(request, "logprob")};
    snprintf(found.text, sizeof found.text, "%s", text);
    tn_request_free(request);
    return found;
}

static void assert_matches(outcome found, const char *pattern)
{
    regex_t compiled;
    assert_int_equal(regcomp(&compiled, pattern, REG_EXTENDED | REG_NOSUB), 0);
    int result = regexec(&compiled, found.text, 0, NULL, 0);
    regfree(&compiled);
    if (result != 0 || !found.is_complete)
        fail_msg("'%s' is incomplete, or does not match '%s'", found.text, pattern);
}

/* The log-probability of the choice and then that end token. */
static double score_to(const char *prompt, const char *choice, uint32_t end)
{
    uint32_t ids[16];
    size_t count = 0;
    for (const char *at = prompt; *at; at++)
        ids[count++] = (uint8_t)*at;
    double total = 0;
    for (size_t i = 0; i <= strlen(choice); i++) {
        float logits[VOCABULARY];
        assert_ok(tn_lm_logits(lm, ids, count, logits, VOCABULARY));
        double sum = 0;
        for (size_t id = 0; id < VOCABULARY; id++)
            sum += exp(logits[id]);
        ids[count] = choice[i] ? (uint8_t)choice[i] : end;
        total += logits[ids[count++]] - log(sum);
    }
    return total;
}

static double score(const char *prompt, const char *choice)
{
    return fmax(score_to(prompt, choice, END_OF_TEXT), score_to(prompt, choice, END_OF_TURN));
}

TEST(a_search_finds_the_choice_that_exhaustive_scoring_does)
{
    enum {
        ROUNDS = 30,
        CHOICES = 12
    };
    char prompts[ROUNDS][4], choices[ROUNDS][CHOICES][8] = {0};
    tn_request *requests[ROUNDS];
    uint64_t random = 1;
    SET("temperature", "0");
    SET("logprobs", "true");
    for (size_t round = 0; round < ROUNDS; round++) {
        SET("reset", "choice");
        for (size_t i = 0; i < CHOICES; i++) {
            size_t length = 1 + round % 3 + (next_random(&random) > -0.5);
            for (size_t at = 0; at < length; at++)
                choices[round][i][at] = (char)('2' + 2 * next_random(&random));
            SET("choice", choices[round][i]);
        }
        snprintf(prompts[round], sizeof prompts[round], "%zu", 31 * round);
        requests[round] = submit(prompts[round]);
    }
    for (size_t round = 0; round < ROUNDS; round++) {
        const char *best = choices[round][0];
        for (size_t i = 1; i < CHOICES; i++)
            if (score(prompts[round], choices[round][i]) > score(prompts[round], best))
                best = choices[round][i];
        outcome found = finish(requests[round], "end");
        assert_string_equal(found.text, best);
        assert_near(found.logprob, score(prompts[round], best), 1e-2);
        assert_true(found.is_complete);
    }
}

TEST(a_search_leaves_alone_what_cannot_win)
{
    SET("temperature", "0");
    SET("choice", "1");
    char longer[41] = "";
    for (int digit = '2'; digit <= '9'; digit++)
        SET("choice", memset(longer, digit, sizeof longer - 1));
    assert_string_equal(finish(submit("123456789"), "end").text, "1");
    assert_in_range(tn_get_number(engine, "decode-tokens"), 1, 8 * strlen(longer) / 3);
}

TEST(a_drawn_output_has_the_total_of_its_tokens_and_its_end)
{
    SET("regex", "[0-9]{1,3}");
    assert_true(isnan(finish(submit("1"), "end").logprob));
    SET("logprobs", "true");
    for (int i = 0; i < 8; i++) {
        outcome found = finish(submit("1"), "end");
        assert_true(fabs(found.logprob - score_to("1", found.text, END_OF_TEXT)) < 1e-2 ||
                    fabs(found.logprob - score_to("1", found.text, END_OF_TURN)) < 1e-2);
    }
}

#define TAGGED(tag)                                                                                \
    "{\"type\": \"object\", \"required\": [\"t\"], \"properties\": {\"t\": {\"const\": \"" tag     \
    "\"}}}"

TEST(requests_in_one_batch_each_keep_their_own_constraint)
{
    static const char *const cases[][3] = {
        {"choice", "naïve", "^naïve$"},
        {"regex", "(é|中|x){2,3}-\\d\\d", "^(é|中|x){2,3}-[0-9]{2}$"},
        {"schema", "{\"type\": \"integer\", \"minimum\": 8, \"exclusiveMaximum\": 12}",
         "^(8|9|10|11)$"},
        {"schema",
         "{\"type\": \"object\", \"required\": [\"b\"], \"properties\": {\"b\": {\"enum\": "
         "[\"\\n\", null]}, \"a\": {\"$ref\": \"#/$defs/x\"}}, \"$defs\": {\"x\": {\"type\": "
         "\"array\", \"items\": {\"const\": true}, \"maxItems\": 1}}}",
         "^\\{\"b\": ?(\"\\\\n\"|null)(, ?\"a\": ?\\[(true)?\\])?\\}$"},
        {"schema",
         "{\"oneOf\": [{\"$ref\": \"#/$defs/a\"}, " TAGGED("b") "], \"$defs\": {\"a\": " TAGGED(
             "a") "}, \"propertyNames\": {\"type\": \"string\"}}",
         "^\\{\"t\": ?\"[ab]\"\\}$"},
    };
    tn_request *requests[10 * COUNT(cases)];
    SET("temperature", "1000");
    SET("repeat-penalty", "2");
    for (size_t i = 0; i < COUNT(requests); i++) {
        SET(cases[i % COUNT(cases)][0], cases[i % COUNT(cases)][1]);
        requests[i] = submit("1");
        SET("reset", cases[i % COUNT(cases)][0]);
    }
    for (size_t i = 0; i < COUNT(requests); i++)
        assert_matches(finish(requests[i], "end"), cases[i % COUNT(cases)][2]);
}

TEST(an_output_is_complete_only_if_it_ended)
{
    SET("tokens", "3");
    SET("regex", "\\d{3}");
    assert_matches(finish(submit("1"), "end"), "^[0-9]{3}$");
    SET("regex", "\\d{4}");
    assert_false(finish(submit("1"), "length").is_complete);
    tn_request *request = submit("1");
    assert_ok(tn_engine_step(engine));
    tn_request_cancel(request);
    assert_false(finish(request, "cancelled").is_complete);
    SET("reset", "regex");
    SET("temperature", "0");
    SET("choice", "1234");
    assert_false(finish(submit("1"), "length").is_complete);
}

TEST(the_space_that_a_template_puts_before_a_reply_is_not_constrained)
{
    const char *role = "user", *text = "1";
    SET("template", "transcript");
    SET("choice", "the");
    SET("choice", "7");
    for (int i = 0; i < 20; i++) {
        tn_request *request;
        SET("temperature", i == 0 ? "0" : "100");
        assert_ok(tn_engine_submit_chat(engine, &role, &text, NULL, 1, &request));
        assert_matches(finish(request, "end"), "^(the|7)$");
    }
}

TEST(a_translation_can_be_constrained)
{
    tear_down(NULL);
    open_on("encdec-bf16.safetensors");
    SET("choice", "12");
    SET("choice", "13");
    assert_matches(finish(submit("1"), "end"), "^1[23]$");
    assert_false(finish(submit(""), "end").is_complete);
}

TEST(what_cannot_be_enforced_is_refused_by_name)
{
    static const char *const cases[][3] = {
        {"choice", "", "empty"},
        {"choice", "\xff", "not UTF-8"},
        {"regex", "a(?=b)", "lookaround"},
        {"regex", "(a)\\1", "'\\1' is not supported"},
        {"regex", "[a", "has no ']'"},
        {"regex", "a{9999999999}", "limit"},
        {"schema", "{\"type\":\n}", "line 2"},
        {"schema", "{\"properties\": {\"n\": {\"multipleOf\": 2}}}",
         "\"n\": the keyword \"multipleOf\""},
        {"schema", "{\"oneOf\": [" TAGGED("a") ", " TAGGED("a") "]}",
         "\"oneOf\" is supported only"},
        {"schema", "{\"oneOf\": [" TAGGED("a") ", {}]}", "\"oneOf\" is supported only"},
        {"schema", "{\"propertyNames\": {\"type\": \"string\", \"maxLength\": 1}}",
         "\"propertyNames\""},
        {"schema", "{\"name\": \"order\", \"schema\": {\"type\": \"object\"}}",
         "not a JSON Schema"},
        {"schema", "{\"$ref\": \"other.json\"}", "must be local"},
        {"schema", "{\"$ref\": \"#\"}", "circular"},
        {"schema", "{\"type\": \"integer\", \"minimum\": 1.2, \"maximum\": 1.8}", "no output can"},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_misuse(tn_set(engine, cases[i][0], cases[i][1]), cases[i][2]);
    SET("regex", "a");
    assert_string_equal(tn_get(engine, "regex"), "a");
    assert_misuse(tn_set(engine, "choice", "a"), "only one of");
    static const char *const conflicts[][2] = {
        {"stop", "a"}, {"ignore-eot", "true"}, {"beam", "2"}};
    for (size_t i = 0; i < COUNT(conflicts); i++) {
        tn_request *request;
        SET(conflicts[i][0], conflicts[i][1]);
        assert_misuse(tn_engine_submit(engine, "1", 1, &request), conflicts[i][0]);
        SET("reset", conflicts[i][0]);
    }
}

TEST(input_past_a_limit_is_refused)
{
    size_t size = (1 << 20) + 1;
    char *text = calloc(size + 1, 1);
    assert_non_null(text);
    memset(text, '(', 201);
    assert_misuse(tn_set(engine, "regex", text), "limit of 200");
    memset(text, ' ', size);
    assert_misuse(tn_set(engine, "regex", text), "limit of 1048576 bytes");
    assert_misuse(tn_set(engine, "schema", text), "limit of 1048576 bytes");
    assert_misuse(tn_set(engine, "choice", text), "limit of 524288 bytes");

    /* Each definition doubles the work of the next. */
    char *end = text + sprintf(text, "{\"$ref\": \"#/d0\", \"d40\": {}");
    for (int i = 0; i < 40; i++)
        end += sprintf(end,
                       ", \"d%d\": {\"type\": \"null\", \"anyOf\": [{\"$ref\": \"#/d%d\"}, "
                       "{\"$ref\": \"#/d%d\"}]}",
                       i, i + 1, i + 1);
    sprintf(end, "}");
    assert_misuse(tn_set(engine, "schema", text), "too large");
    free(text);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int test_constraints(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_search_finds_the_choice_that_exhaustive_scoring_does),
        CASE(a_search_leaves_alone_what_cannot_win),
        CASE(a_drawn_output_has_the_total_of_its_tokens_and_its_end),
        CASE(requests_in_one_batch_each_keep_their_own_constraint),
        CASE(an_output_is_complete_only_if_it_ended),
        CASE(the_space_that_a_template_puts_before_a_reply_is_not_constrained),
        CASE(a_translation_can_be_constrained),
        CASE(what_cannot_be_enforced_is_refused_by_name),
        CASE(input_past_a_limit_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
