/* Choosing tokens from logits, and holding back a reply's text. */
#include "base/random.h"
#include "generate/reply.h"
#include "graph/device.h"
#include "unit/unit.h"

#include <math.h>
#include <stdlib.h>

enum {
    TOKENS = 40,
    SWEEP = 2000,
};

static const tn_sampling PLAIN = {.repeat_penalty = 1, .temperature = 1, .top_p = 1};

static tn_device *device;

static int open_cpu(void **state)
{
    (void)state;
    return tn_device_open(&(tn_device_request){"cpu", .threads = 1}, &device) != TN_OK;
}

static int close_cpu(void **state)
{
    (void)state;
    tn_device_free(device);
    return 0;
}

static int32_t sample(tn_draw draw, const float *logits, size_t tokens)
{
    int32_t id;
    double logprob;
    draw.is_wanted = true;
    tn_sample_args args = {&id, &logprob, logits, &draw, 1, tokens, tokens, tokens};
    assert_ok(device->backend->sample(device, &args));
    return id;
}

/* A bit for each id that comes up as the random number sweeps [0, 1). */
static uint64_t reachable(tn_sampling sampling, const float *logits, size_t tokens)
{
    uint64_t seen = 0;
    for (int i = 0; i <= SWEEP; i++) {
        double uniform = i < SWEEP ? (double)i / SWEEP : nextafter(1, 0);
        seen |= UINT64_C(1) << sample((tn_draw){sampling, uniform}, logits, tokens);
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

    const int draws = 5000;
    int counts[10] = {0};
    for (int i = 0; i < draws; i++) {
        int32_t id = sample((tn_draw){sampling, tn_random_uniform(7, i)}, logits, 10);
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
        assert_int_equal(reachable(sampling, logits, 4), 1 << 1);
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
        assert_int_equal(reachable(sampling, logits, 3), kept[i]);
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
        assert_int_equal(reachable(sampling, logits, TOKENS), expected);
    }
}

TEST(the_penalty_lowers_a_logit_of_either_sign)
{
    tn_sampling greedy = {.repeat_penalty = 2, .top_p = 1};
    const uint64_t seen = 1;
    const float logits[][2] = {{3, 2}, {5, 2}, {-2, -3}, {-1, -3}};
    for (size_t i = 0; i < TN_COUNT(logits); i++)
        assert_int_equal(sample((tn_draw){greedy, .seen = &seen}, logits[i], 2), i % 2 ? 0 : 1);
}

TEST(logits_that_are_not_finite_are_refused)
{
    const float bad[] = {NAN, INFINITY, -INFINITY};
    for (size_t i = 0; i < TN_COUNT(bad) * TOKENS; i++) {
        float logits[TOKENS] = {0};
        logits[i % TOKENS] = bad[i / TOKENS];
        assert_int_equal(sample((tn_draw){PLAIN}, logits, TOKENS), TN_NO_DRAW);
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
        cmocka_unit_test(the_penalty_lowers_a_logit_of_either_sign),
        cmocka_unit_test(logits_that_are_not_finite_are_refused),
        cmocka_unit_test(a_character_comes_out_whole_or_not_at_all),
        cmocka_unit_test(a_stop_string_is_found_across_tokens),
    };
    return cmocka_run_group_tests(tests, open_cpu, close_cpu);
}
