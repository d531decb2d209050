/* cmocka, and assertions about statuses and real numbers. */
#ifndef UNIT_UNIT_H
#define UNIT_UNIT_H

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>
#include <tensor/status.h>

#define assert_ok(call)                                                                            \
    do {                                                                                           \
        if ((call) != TN_OK)                                                                       \
            fail_msg("%s: %s", #call, tn_error_message());                                         \
    } while (0)

/* The call fails with `status`, and its message contains `words`. */
#define assert_fails(call, status, words)                                                          \
    do {                                                                                           \
        assert_int_equal(call, status);                                                            \
        if (!strstr(tn_error_message(), words))                                                    \
            fail_msg("'%s' is not in '%s'", words, tn_error_message());                            \
    } while (0)

/* Unlike cmocka's assert_float_equal, this fails on NaN and on infinities. */
#define assert_near(actual, expected, tolerance)                                                   \
    do {                                                                                           \
        double near_found = (actual), near_wanted = (expected);                                    \
        if (!(fabs(near_found - near_wanted) <= (tolerance)))                                      \
            fail_msg("%s is %.9g, not %.9g", #actual, near_found, near_wanted);                    \
    } while (0)

/* A logit less this is its token's log-probability. For logits of moderate size. */
static inline double log_sum_exp(const float *logits, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += exp(logits[i]);
    return log(sum);
}

/* Declares a test. Its name states the behaviour. */
#define TEST(name) static void name(void **state __attribute__((unused)))

#endif
