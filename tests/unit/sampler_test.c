/* Choosing tokens from logits, and holding back a reply's text. */
#include "base/random.h"
#include "generate/reply.h"
#include "generate/sampler.h"
#include "unit/unit.h"

#include <math.h>
#include <stdlib.h>

enum {
    TOKENS = 40,
    SWEEP = 2000,
};

static const tn_sampling PLAIN = {.repeat_penalty = 1, .temperature = 1, .top_p = 1};

/* A bit for each id that comes up as the random number sweeps [0, 1). */
static uint64_t reachable(tn_sampling sampling, tn_draw draw, size_t tokens)
{
    TN_OWNED(tn_sampler) *sampler = NULL;
    assert_ok(tn_sampler_create(tokens, &sampler));
    draw.sampling = &sampling;
    uint64_t seen = 0;
    for (int i = 0; i <= SWEEP; i++) {
        uint32_t id;
        draw.uniform = i < SWEEP ? (double)i / SWEEP : nextafter(1, 0);
        assert_ok(tn_sample(sampler, &draw, &id));
        seen |= UINT64_C(1) << id;
    }
    return seen;
}

/* At temperature 1/2, logits log(1) .. log(10) weigh 1, 4 .. 100. Top-k leaves 3 to 10, of weight
 * 380; top-p 0.95 of that leaves 4 to 10, of weight 371; min-p 0.2 leaves 5 to 10, of weight 355.
 */
TEST(frequencies_pass_a_chi_square_test)
{
    float logits[10];
    for (int i = 0; i < 10; i++)
        logits[i] = logf((float)i + 1) - 100;
    tn_sampling sampling = {1, .temperature = 0.5, .top_k = 8, .top_p = 0.95, .min_p = 0.2};
    TN_OWNED(tn_sampler) *sampler = NULL;
    assert_ok(tn_sampler_create(10, &sampler));

    const int draws = 5000;
    int counts[10] = {0};
    for (int i = 0; i < draws; i++) {
        uint32_t id;
        assert_ok(tn_sample(
            sampler, &(tn_draw){&sampling, logits, .uniform = tn_random_uniform(7, i)}, &id));
        assert_in_range(id, 4, 9);
        counts[id]++;
    }
    double chi_square = 0;
    for (int i = 4; i < 10; i++) {
        double expected = draws * (i + 1) * (i + 1) / 355.0;
        chi_square += pow(counts[i] - expected, 2) / expected;
    }
    assert_true(chi_square < 20.52); /* 5 degrees of freedom, p = 0.001 */
}

TEST(a_vanishing_temperature_takes_the_maximum)
{
    const float logits[] = {-100.5F, -99.99F, -100, -3e38F};
    const double temperatures[] = {0, 1e-30, 1e-320};
    for (size_t i = 0; i < TN_COUNT(temperatures); i++) {
        tn_sampling sampling = PLAIN;
        sampling.temperature = temperatures[i];
        assert_int_equal(reachable(sampling, (tn_draw){NULL, logits}, 4), 1 << 1);
    }
}

TEST(top_p_keeps_the_token_that_crosses_it)
{
    const float logits[] = {logf(0.2F), logf(0.5F), logf(0.3F)};
    const double shares[] = {0, 0.4, 0.6, 0.9};
    const uint64_t kept[] = {2, 2, 2 | 4, 1 | 2 | 4};
    for (size_t i = 0; i < TN_COUNT(shares); i++) {
        tn_sampling sampling = PLAIN;
        sampling.top_p = shares[i];
        assert_int_equal(reachable(sampling, (tn_draw){NULL, logits}, 3), kept[i]);
    }
}

/* The oracle ranks by counting. Half the rounds have many ties, and the rest have close values. */
TEST(top_k_keeps_what_sorting_would)
{
    for (uint64_t round = 0; round < 8; round++) {
        float logits[TOKENS];
        for (size_t i = 0; i < TOKENS; i++)
            logits[i] = round % 2 ? (float)(tn_random(round, i) % 4) / 2
                                  : (float)(tn_random(round, i) % 1000) / 1e5F;
        tn_sampling sampling = PLAIN;
        sampling.top_k = 1 + 6 * round;

        uint64_t expected = 0;
        for (size_t i = 0; i < TOKENS; i++) {
            size_t rank = 0;
            for (size_t j = 0; j < TOKENS; j++)
                rank += logits[j] > logits[i] || (logits[j] == logits[i] && j < i);
            expected |= (uint64_t)(rank < sampling.top_k) << i;
        }
        assert_int_equal(reachable(sampling, (tn_draw){NULL, logits}, TOKENS), expected);
    }
}

TEST(padding_is_never_chosen)
{
    static float logits[320];
    for (size_t i = 259; i < 320; i++)
        logits[i] = 50;
    TN_OWNED(tn_sampler) *sampler = NULL;
    uint32_t id;
    assert_ok(tn_sampler_create(259, &sampler));
    assert_ok(tn_sample(sampler, &(tn_draw){&PLAIN, logits, .uniform = nextafter(1, 0)}, &id));
    assert_int_equal(id, 258);
}

TEST(the_penalty_lowers_a_logit_of_either_sign_once)
{
    tn_sampling greedy = {.repeat_penalty = 2, .top_p = 1};
    const uint32_t history[] = {0, 0, 0};
    const float logits[][2] = {{3, 2}, {5, 2}, {-2, -3}, {-1, -3}};
    for (size_t i = 0; i < TN_COUNT(logits); i++)
        assert_int_equal(reachable(greedy, (tn_draw){NULL, logits[i], history, 3}, 2),
                         i % 2 ? 1 : 2);
}

TEST(logits_that_are_not_finite_are_refused)
{
    const float bad[] = {NAN, INFINITY, -INFINITY};
    TN_OWNED(tn_sampler) *sampler = NULL;
    assert_ok(tn_sampler_create(TOKENS, &sampler));
    for (size_t i = 0; i < TN_COUNT(bad) * TOKENS; i++) {
        float logits[TOKENS] = {0};
        uint32_t id;
        logits[i % TOKENS] = bad[i / TOKENS];
        assert_fails(tn_sample(sampler, &(tn_draw){&PLAIN, logits}, &id), TN_ERROR_DATA,
                     "not finite");
    }
}

/* Adds the pieces between bars, and expects what comes out after each and at the end, likewise. */
static void expect_reply(const char *stop, const char *pieces, const char *expected, bool stops)
{
    tn_span stop_strings[] = {tn_span_of("never"), tn_span_of(stop)};
    TN_SCOPED(tn_reply) reply = {stop_strings, 2};
    TN_SCOPED(tn_buffer) seen = {0};
    tn_span ready;
    for (const char *bar; !reply.has_stopped && (bar = strchr(pieces, '|')); pieces = bar + 1) {
        assert_ok(tn_reply_add(&reply, (tn_span){pieces, (size_t)(bar - pieces)}, &ready));
        assert_ok(tn_buffer_print(&seen, "%.*s|", (int)ready.size, ready.data));
    }
    ready = tn_reply_rest(&reply);
    assert_ok(tn_buffer_append(&seen, ready.data, ready.size));
    assert_string_equal(seen.data, expected);
    assert_int_equal(reply.has_stopped, stops);
}

TEST(a_character_comes_out_whole_or_not_at_all)
{
    expect_reply("x", "\xf0|\x9f|\x98|\x80|", "|||\xf0\x9f\x98\x80|", false);
    expect_reply("x", "a\xc3|\xa9z\xe2\x82|", "a|\xc3\xa9z|", false);
    expect_reply("x", "\xf0|z|\xff|\x80|", "|\xf0z|\xff|\x80|", false);
}

TEST(a_stop_string_is_found_across_tokens)
{
    expect_reply("END", "theE|N|Ding|more|", "the|||", true);
    expect_reply("END", "a END b|", "a |", true);
    expect_reply("aab", "a|a|a|b|", "||a||", true);
    expect_reply("END", "E|N|T|EN|", "||ENT||EN", false);
    expect_reply("e", "ne|", "n|", true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frequencies_pass_a_chi_square_test),
        cmocka_unit_test(a_vanishing_temperature_takes_the_maximum),
        cmocka_unit_test(top_p_keeps_the_token_that_crosses_it),
        cmocka_unit_test(top_k_keeps_what_sorting_would),
        cmocka_unit_test(padding_is_never_chosen),
        cmocka_unit_test(the_penalty_lowers_a_logit_of_either_sign_once),
        cmocka_unit_test(logits_that_are_not_finite_are_refused),
        cmocka_unit_test(a_character_comes_out_whole_or_not_at_all),
        cmocka_unit_test(a_stop_string_is_found_across_tokens),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
