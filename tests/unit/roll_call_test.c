/* Which process reports a timeout, and whom it names. A mock launcher holds the roll call. */
#include "ranks/ranks.h"
#include "unit/unit.h"

static const char *answers; /* 'y' for each process that answers */
static double roll_call_seconds;

static void roll_call(bool *is_present, double timeout)
{
    for (size_t rank = 0; answers[rank]; rank++)
        is_present[rank] = answers[rank] == 'y';
    roll_call_seconds = timeout;
}

/* Returns whether that process must report. */
static bool time_out(int rank, const char *roll)
{
    static const tn_launcher launcher = {.roll_call = roll_call};
    tn_ranks ranks = {.world = {.rank = rank, .size = (int)strlen(roll)},
                      .launcher = &launcher,
                      .timeout = 600,
                      .timed_out = true};
    answers = roll;
    assert_int_equal(tn_ranks_finish(&ranks, TN_ERROR_SYSTEM), TN_ERROR_SYSTEM);
    assert_true(ranks.must_abort);
    return tn_ranks_must_report(&ranks);
}

static void the_first_process_that_answers_names_the_first_that_does_not(void **state)
{
    (void)state;
    assert_true(time_out(0, "yyn"));
    assert_non_null(strstr(tn_error_message(), "process 2 has not answered for 600 seconds"));
    assert_false(time_out(1, "yyn"));
    assert_true(time_out(1, "nyny"));
    assert_non_null(strstr(tn_error_message(), "process 0 (and 1 more) has not answered"));
    assert_false(time_out(3, "nyny"));
    assert_true(roll_call_seconds == 60);
}

static void if_all_answer_the_transfer_is_blamed(void **state)
{
    (void)state;
    assert_false(time_out(1, "yy"));
    assert_true(time_out(0, "yy"));
    assert_non_null(strstr(tn_error_message(), "a transfer has taken over 600 seconds"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_process_that_answers_names_the_first_that_does_not),
        cmocka_unit_test(if_all_answer_the_transfer_is_blamed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
