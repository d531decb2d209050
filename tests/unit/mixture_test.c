/* Interleaving lists by weight. tests/tools/train_mixture.bats has the runs that use it. */
#include "train/mixture.h"
#include "unit/unit.h"

#include <math.h>

TEST(each_list_is_read_in_order_and_stays_near_its_share)
{
    static const double weights[] = {0.013, 7, 1, 2.5, 0.4};
    const double sum = 10.913;
    tn_mixture mixture;
    assert_ok(tn_parse_weights("0.013,7,1,2.5,0.4", &mixture, NULL));
    uint64_t counts[TN_COUNT(weights)] = {0};
    for (uint64_t draws = 1; draws <= 5000; draws++) {
        tn_list_item item = tn_mixture_draw(&mixture, draws - 1);
        assert_int_equal(item.number, counts[item.list]++);
        for (size_t i = 0; i < TN_COUNT(weights); i++) {
            assert_int_equal(tn_mixture_drawn(&mixture, i, draws), counts[i]);
            assert_near((double)counts[i], (double)draws * weights[i] / sum,
                        (double)(i + 1) / 2 + 1e-6);
        }
    }
}

TEST(the_longest_run_does_not_overflow)
{
    const uint64_t draws = 4000000000000000000;
    tn_mixture mixture;
    assert_ok(tn_parse_weights("3,1", &mixture, NULL));
    assert_int_equal(tn_mixture_drawn(&mixture, 1, draws), draws / 4);
    assert_int_equal(tn_mixture_draw(&mixture, draws).number, draws / 4 * 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_list_is_read_in_order_and_stays_near_its_share),
        cmocka_unit_test(the_longest_run_does_not_overflow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
