/* The scorer handle. Expected log-probabilities are worked out here from the model's logits. In the
 * stored model's tokenizer, which adds no token, a digit's id is its byte. */
#include "api/support.h"

#include <stdio.h>
#include <stdlib.h>
#include <tensor/scorer.h>
#include <unistd.h>

#define TOLERANCE 1e-4
#define assert_property(name, expected)                                                            \
    assert_near(tn_get_number(scorer, name), expected, TOLERANCE)
#define assert_misuse(call, words) assert_fails(call, TN_ERROR_ARGUMENT, words)

enum {
    VOCABULARY = 270
};

static tn_lm *lm;
static tn_scorer *scorer;

/* What the observer has been told. */
static struct {
    struct {
        double index, tokens, logprob, choice, correct;
    } examples[8];
    struct {
        double position, id, logprob;
    } tokens[16];
    size_t example_count, token_count;
} seen;

static tn_status record(void *state, tn_scorer *from, tn_scorer_event event)
{
    assert_ptr_equal(state, &seen);
    if (event == TN_SCORED_TOKEN && seen.token_count < COUNT(seen.tokens)) {
        seen.tokens[seen.token_count].position = tn_get_number(from, "token-position");
        seen.tokens[seen.token_count].id = tn_get_number(from, "token-id");
        seen.tokens[seen.token_count++].logprob = tn_get_number(from, "token-logprob");
    } else if (event == TN_SCORED_EXAMPLE && seen.example_count < COUNT(seen.examples)) {
        seen.examples[seen.example_count].index = tn_get_number(from, "example-index");
        seen.examples[seen.example_count].tokens = tn_get_number(from, "example-tokens");
        seen.examples[seen.example_count].logprob = tn_get_number(from, "example-logprob");
        seen.examples[seen.example_count].choice = tn_get_number(from, "example-choice");
        seen.examples[seen.example_count++].correct = tn_get_number(from, "example-correct");
    }
    return TN_OK;
}

/* Replaces the scorer. `name` is one more setting, or NULL. */
static void open_scorer(const char *task, const char *name, const char *value)
{
    tn_scorer_free(scorer);
    memset(&seen, 0, sizeof seen);
    assert_ok(tn_scorer_create(&scorer));
    assert_ok(tn_set(scorer, "task", task));
    if (name)
        assert_ok(tn_set(scorer, name, value));
    assert_ok(tn_scorer_observe(scorer, record, &seen));
    assert_ok(tn_scorer_open(scorer, strstr("bleu exact", task) ? NULL : lm));
}

static tn_status add(tn_scorer_role role, const char *text)
{
    return tn_scorer_add_text(scorer, role, text, strlen(text));
}

static tn_status add_example(const char *context, const char *target)
{
    assert_ok(add(TN_SCORER_CONTEXT, context));
    assert_ok(add(TN_SCORER_TARGET, target));
    return tn_scorer_end_example(scorer);
}

/* Of the digits from number `given` on. */
static double logprob_of(const char *digits, size_t given)
{
    uint32_t ids[9];
    double sum = 0;
    for (size_t at = 0; digits[at]; at++) {
        ids[at] = (uint8_t)digits[at];
        if (at < given)
            continue;
        float logits[VOCABULARY];
        assert_ok(tn_lm_logits(lm, ids, at, logits, VOCABULARY));
        double total = 0;
        for (size_t id = 0; id < VOCABULARY; id++)
            total += exp((double)logits[id]);
        sum += logits[ids[at]] - log(total);
    }
    return sum;
}

TEST(the_loss_covers_the_targets_of_each_document)
{
    open_scorer("loss", NULL, NULL);
    assert_true(isnan(tn_get_number(scorer, "loss")));
    assert_ok(tn_scorer_add_ids(scorer, TN_SCORER_CONTEXT, (uint32_t[]){'1', '2'}, 2));
    assert_ok(tn_scorer_add_ids(scorer, TN_SCORER_TARGET, (uint32_t[]){'3', '4'}, 2));
    assert_ok(tn_scorer_end_example(scorer));
    assert_ok(tn_scorer_end_example(scorer));
    assert_ok(add_example("", "9876"));
    assert_ok(tn_scorer_flush(scorer));

    double first = logprob_of("1234", 2), second = logprob_of("9876", 1);
    assert_property("tokens", 5);
    assert_property("examples", 2);
    assert_property("loss", -(first + second) / 5);
    assert_property("bits-per-byte", -(first + second) / 5 / log(2));
    assert_int_equal(seen.token_count, 5);
    assert_true(seen.tokens[0].position == 2 && seen.tokens[0].id == '3');
    assert_near(seen.tokens[0].logprob, logprob_of("123", 2), TOLERANCE);
    assert_int_equal(seen.example_count, 2);
    assert_true(seen.examples[1].index == 2 && seen.examples[1].tokens == 3);
    assert_near(seen.examples[0].logprob, first, TOLERANCE);
    assert_near(seen.examples[1].logprob, second, TOLERANCE);
}

TEST(files_add_up_and_each_text_is_one_example)
{
    open_scorer("loss", NULL, NULL);
    assert_ok(tn_scorer_add_file(scorer, STORED "text"));
    double tokens = tn_get_number(scorer, "tokens"), loss = tn_get_number(scorer, "loss");
    assert_ok(tn_scorer_add_file(scorer, STORED "text"));
    assert_property("tokens", 2 * tokens);
    assert_property("loss", loss);
    assert_ok(tn_scorer_add_file(scorer, STORED "text.shards"));
    assert_int_equal(seen.example_count, 3);
    assert_true(seen.examples[1].tokens == tokens && seen.examples[2].index == 2);
}

TEST(an_encoder_decoder_scores_a_target_and_its_end_given_the_source)
{
    tn_lm *translator = open_stored_model("encdec-bf16.safetensors");
    tn_scorer_free(scorer);
    assert_ok(tn_scorer_create(&scorer));
    assert_ok(tn_set(scorer, "task", "choice"));
    assert_fails(tn_scorer_open(scorer, translator), TN_ERROR_DATA, "encoder-decoder");
    assert_ok(tn_set(scorer, "task", "loss"));
    assert_ok(tn_scorer_open(scorer, translator));
    assert_ok(add_example("one two", "eins zwei"));
    assert_ok(add_example("three", "drei"));
    assert_ok(add_example("four five six", "vier fünf sechs"));
    assert_ok(tn_scorer_flush(scorer));
    assert_property("tokens", 10 + 5 + 16);
    assert_property("too-long-count", 1);
    double loss = tn_get_number(scorer, "loss");
    assert_ok(tn_scorer_add_file(scorer, STORED "pairs.tok"));
    assert_property("loss", loss);
    tn_scorer_free(scorer);
    scorer = NULL;
    tn_lm_free(translator);
}

TEST(a_likelihood_is_truncated_from_the_context_and_then_from_its_end)
{
    open_scorer("likelihood", NULL, NULL);
    assert_ok(add_example("12", "345"));
    assert_ok(add_example("0123456789", "12"));
    assert_ok(add_example("55", "0123456789"));
    assert_ok(add_example("", ""));
    assert_ok(tn_scorer_flush(scorer));
    assert_near(seen.examples[0].logprob, logprob_of("12345", 2), TOLERANCE);
    assert_near(seen.examples[1].logprob, logprob_of("345678912", 7), TOLERANCE);
    assert_near(seen.examples[2].logprob, logprob_of("501234567", 1), TOLERANCE);
    assert_true(seen.examples[3].index == 3 && seen.examples[3].tokens == 0);
    assert_property("too-long-count", 2);
}

TEST(an_example_that_is_too_long_is_skipped_or_refused_and_the_rest_go_on)
{
    open_scorer("likelihood", "too-long", "skip");
    assert_ok(add_example("0123456789", "1"));
    assert_ok(tn_scorer_flush(scorer));
    assert_true(seen.example_count == 1 && isnan(seen.examples[0].logprob));

    open_scorer("likelihood", "too-long", "error");
    assert_fails(add_example("0123456789", "1"), TN_ERROR_DATA, "do not fit the context of 8");
    assert_ok(add_example("1", "2"));
    assert_ok(tn_scorer_flush(scorer));
    assert_int_equal(seen.example_count, 1);
    assert_near(seen.examples[0].logprob, logprob_of("12", 1), TOLERANCE);
}

TEST(the_likeliest_choice_is_taken_from_pieces_and_from_records_alike)
{
    size_t best = logprob_of("124", 2) > logprob_of("123", 2);
    open_scorer("choice", "delimiter", "");
    for (size_t label = 0; label < 2; label++) {
        assert_ok(add(TN_SCORER_CONTEXT, "12"));
        assert_ok(add(label == 0 ? TN_SCORER_REFERENCE : TN_SCORER_TARGET, "3"));
        assert_ok(add(label == 1 ? TN_SCORER_REFERENCE : TN_SCORER_TARGET, "4"));
        assert_ok(tn_scorer_end_example(scorer));
    }
    char path[4096];
    make_temporary_file(path, "{\"context\": \"12\", \"choices\": [\"3\", \"4\"], \"label\": 1}\n");
    assert_ok(tn_scorer_add_file(scorer, path));
    unlink(path);

    assert_int_equal(seen.example_count, 3);
    for (size_t i = 0; i < 3; i++) {
        assert_near(seen.examples[i].choice, (double)best, 0);
        assert_near(seen.examples[i].correct, best == (i > 0), 0);
        assert_near(seen.examples[i].logprob, logprob_of(best ? "124" : "123", 2), TOLERANCE);
    }
    assert_property("accuracy", best ? 2. / 3 : 1. / 3);
}

TEST(examples_past_the_limit_are_ignored)
{
    open_scorer("lambada", "limit", "1");
    assert_ok(add_example("1", "2"));
    assert_ok(add_example("3", "4"));
    assert_ok(tn_scorer_flush(scorer));
    assert_property("examples", 1);
    assert_near(log(tn_get_number(scorer, "perplexity")), -logprob_of("1 2", 1), TOLERANCE);
}

/* Four of five words, three of four bigrams, two of three trigrams, one of two 4-grams. */
TEST(bleu_needs_no_model)
{
    open_scorer("bleu", NULL, NULL);
    assert_misuse(add(TN_SCORER_REFERENCE, "a"), "one translation, and then its references");
    assert_ok(add(TN_SCORER_TARGET, "a b c d \xff"));
    assert_fails(add(TN_SCORER_REFERENCE, "\xff"), TN_ERROR_DATA, "not UTF-8");
    assert_ok(add(TN_SCORER_REFERENCE, "a b c d e"));
    assert_ok(tn_scorer_end_example(scorer));
    assert_ok(add(TN_SCORER_TARGET, "a"));
    assert_misuse(tn_scorer_end_example(scorer), "no reference");
    assert_ok(tn_scorer_flush(scorer));
    assert_property("bleu", 100 * pow(1. / 5, 0.25));
    assert_property("not-utf8-count", 1);
}

TEST(exact_match_is_counted_from_pieces_and_from_records_alike)
{
    open_scorer("exact", "fields", "a,b");
    assert_ok(add(TN_SCORER_TARGET, " yes\n"));
    assert_ok(add(TN_SCORER_REFERENCE, "yes"));
    assert_ok(tn_scorer_end_example(scorer));
    assert_ok(add(TN_SCORER_TARGET, "yes"));
    assert_misuse(tn_scorer_end_example(scorer), "one target and one reference");
    char path[4096];
    make_temporary_file(path, "{\"a\": \"Yes\", \"b\": \"yes\"}\n{\"a\": null, \"b\": 1}\n");
    assert_ok(tn_scorer_add_file(scorer, path));
    unlink(path);

    assert_int_equal(seen.example_count, 3);
    for (size_t i = 0; i < 3; i++)
        assert_near(seen.examples[i].correct, i == 0, 0);
    assert_property("accuracy", 1. / 3);
    assert_property("null-count", 1);
}

static tn_status keep_record(void *line, tn_scorer *from, tn_scorer_event event)
{
    const char *json = tn_get(from, "example-record");
    if (event == TN_SCORED_EXAMPLE && tn_get_number(from, "example-index") == 1)
        snprintf(line, 100, "%s", json);
    else
        assert_true(!json || !*json);
    return TN_OK;
}

TEST(a_record_gets_its_own_result_even_if_other_examples_were_waiting)
{
    char path[4096], line[100] = "";
    tn_scorer_free(scorer);
    assert_ok(tn_scorer_create(&scorer));
    assert_ok(tn_set(scorer, "task", "lambada"));
    assert_ok(tn_set(scorer, "per-example", "true"));
    assert_ok(tn_scorer_observe(scorer, keep_record, line));
    assert_ok(tn_scorer_open(scorer, lm));
    assert_ok(add_example("3", "456"));
    make_temporary_file(path, "{\"n\": 1.10, \"text\": \"1 2\"}\n");
    assert_ok(tn_scorer_add_file(scorer, path));
    unlink(path);

    const char start[] = "{\"n\": 1.10, \"text\": \"1 2\",\"logprob\":";
    assert_memory_equal(line, start, strlen(start));
    assert_near(strtod(line + strlen(start), NULL), logprob_of("1 2", 1), TOLERANCE);
}

static tn_status fail_at(void *state, tn_scorer *from, tn_scorer_event event)
{
    assert_misuse(tn_scorer_flush(from), "observer");
    return event == *(tn_scorer_event *)state ? TN_ERROR_SYSTEM : TN_OK;
}

TEST(an_observers_failure_ends_the_scoring)
{
    for (tn_scorer_event event = TN_SCORED_TOKEN; event <= TN_SCORED_BATCH; event++) {
        open_scorer("loss", NULL, NULL);
        assert_ok(tn_scorer_observe(scorer, fail_at, &event));
        assert_int_equal(tn_scorer_add_file(scorer, STORED "text"), TN_ERROR_SYSTEM);
        assert_int_equal(tn_scorer_flush(scorer), TN_ERROR_SYSTEM);
        assert_misuse(add(TN_SCORER_TARGET, "1"), "has failed");
    }
}

TEST(misuse_of_a_scorer_is_refused)
{
    assert_misuse(tn_scorer_create(NULL), "NULL");
    assert_misuse(tn_scorer_flush(NULL), "NULL");
    assert_misuse(tn_scorer_observe(NULL, record, NULL), "NULL");
    tn_scorer_free(scorer);
    assert_ok(tn_scorer_create(&scorer));
    assert_misuse(add(TN_SCORER_TARGET, "1"), "not open");
    assert_misuse(tn_scorer_open(scorer, NULL), "NULL");
    assert_ok(tn_set(scorer, "stride", "9"));
    assert_misuse(tn_scorer_open(scorer, lm), "stride of 9");
    assert_ok(tn_set(scorer, "stride", "8"));
    assert_ok(tn_scorer_open(scorer, lm));
    assert_misuse(tn_set(scorer, "task", "bleu"), "before");
    assert_misuse(tn_scorer_add_file(scorer, NULL), "NULL");
    assert_misuse(tn_scorer_add_text(scorer, TN_SCORER_TARGET, NULL, 1), "NULL");
    assert_misuse(tn_scorer_add_ids(scorer, TN_SCORER_TARGET, (uint32_t[]){270}, 1), "id 270");
    assert_misuse(add(TN_SCORER_REFERENCE, "1"), "role 2");
    assert_ok(add(TN_SCORER_TARGET, "1"));
    assert_misuse(tn_scorer_flush(scorer), "not been ended");

    open_scorer("likelihood", NULL, NULL);
    assert_misuse(tn_scorer_add_file(scorer, STORED "text"), "not files");
    assert_misuse(tn_scorer_add_ids(scorer, TN_SCORER_TARGET, NULL, 0), "not ids");
    assert_misuse(tn_scorer_end_example(scorer), "no target");
    assert_ok(add(TN_SCORER_TARGET, "1"));
    assert_misuse(add(TN_SCORER_TARGET, "2"), "at most 1");
    open_scorer("choice", NULL, NULL);
    assert_misuse(add_example("1", "2"), "exactly one");
}

static int open_model(void **state)
{
    (void)state;
    lm = open_stored_model("run/best.safetensors");
    return 0;
}

static int free_all(void **state)
{
    (void)state;
    tn_scorer_free(scorer);
    tn_lm_free(lm);
    return 0;
}

int test_scorer(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_loss_covers_the_targets_of_each_document),
        cmocka_unit_test(files_add_up_and_each_text_is_one_example),
        cmocka_unit_test(an_encoder_decoder_scores_a_target_and_its_end_given_the_source),
        cmocka_unit_test(a_likelihood_is_truncated_from_the_context_and_then_from_its_end),
        cmocka_unit_test(an_example_that_is_too_long_is_skipped_or_refused_and_the_rest_go_on),
        cmocka_unit_test(the_likeliest_choice_is_taken_from_pieces_and_from_records_alike),
        cmocka_unit_test(examples_past_the_limit_are_ignored),
        cmocka_unit_test(bleu_needs_no_model),
        cmocka_unit_test(exact_match_is_counted_from_pieces_and_from_records_alike),
        cmocka_unit_test(a_record_gets_its_own_result_even_if_other_examples_were_waiting),
        cmocka_unit_test(an_observers_failure_ends_the_scoring),
        cmocka_unit_test(misuse_of_a_scorer_is_refused),
    };
    return cmocka_run_group_tests(tests, open_model, free_all);
}
