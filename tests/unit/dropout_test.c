/* The dropout mask's statistics. Each limit is five standard deviations of a true coin. */
#include "unit/unit.h"

#include "backend/dropout.h"
#include "base/error.h"

#include <math.h>

enum {
    SIDE = 256,
    SAMPLES = SIDE * SIDE,
};

/* The things that an element's fate depends on. The key's two halves enter the hash apart. */
enum {
    CHANNEL,
    POSITION,
    EXAMPLE,
    HEAD,
    SITE,
    KEY_LOW,
    KEY_HIGH,
    AXES,
};

static bool is_dropped(const uint32_t place[AXES], float rate)
{
    uint64_t key = 0x5851f42d4c957f2d + ((uint64_t)place[KEY_HIGH] << 32) + place[KEY_LOW];
    int32_t position = (int32_t)place[POSITION];
    tn_dropout dropout = {rate, place[SITE], &key, &place[EXAMPLE], &position};
    return !tn_dropout_keeps(tn_dropout_row_key(&dropout, 0, place[HEAD]), place[CHANNEL],
                             tn_dropout_threshold(rate));
}

static void assert_binomial(size_t count, double chance)
{
    double mean = SAMPLES * chance, limit = 5 * sqrt(mean * (1 - chance));
    assert_in_range(count, (size_t)ceil(mean - limit), (size_t)(mean + limit));
}

TEST(the_rate_is_met_along_every_axis)
{
    const float rates[] = {0, 0.001f, 0.1f, 0.5f, 0.999f};
    for (size_t r = 0; r < TN_COUNT(rates); r++) {
        for (int axis = 0; axis < AXES; axis++) {
            uint32_t place[AXES] = {0};
            size_t dropped = 0;
            for (; place[axis] < SAMPLES; place[axis]++)
                dropped += is_dropped(place, rates[r]);
            assert_binomial(dropped, rates[r]);
        }
    }
}

/* How often two elements, `distance` apart along one axis, are both dropped, as another axis and
 * the channel or position run over a square. */
static size_t count_pairs(int axis, uint32_t distance, float rate)
{
    int across = axis == CHANNEL ? EXAMPLE : CHANNEL, down = axis == POSITION ? EXAMPLE : POSITION;
    size_t both = 0;
    for (uint32_t i = 0; i < SAMPLES; i++) {
        uint32_t place[AXES] = {0};
        place[across] = i % SIDE;
        place[down] = i / SIDE;
        bool first = is_dropped(place, rate);
        place[axis] += distance;
        both += first && is_dropped(place, rate);
    }
    return both;
}

TEST(neighbours_are_independent_along_every_axis)
{
    const uint32_t distances[] = {1, 2, 3, 8, 64};
    for (int axis = 0; axis < AXES; axis++) {
        for (size_t d = 0; d < TN_COUNT(distances); d++) {
            assert_binomial(count_pairs(axis, distances[d], 0.5f), 0.25);
            assert_binomial(count_pairs(axis, distances[d], 0.1f), 0.01);
        }
    }
}

/* A hash that merely added its inputs would give example 1, position 2 the mask of example 2,
 * position 1. The key is left out: it is random, so two steps' keys are never neighbours. */
TEST(exchanging_two_coordinates_gives_another_mask)
{
    for (int a = POSITION; a <= SITE; a++) {
        for (int b = a + 1; b <= SITE; b++) {
            uint32_t one[AXES] = {0}, other[AXES] = {0};
            one[a] = other[b] = 1;
            one[b] = other[a] = 2;
            size_t equal = 0;
            for (; one[CHANNEL] < SAMPLES; one[CHANNEL]++, other[CHANNEL]++)
                equal += is_dropped(one, 0.5f) == is_dropped(other, 0.5f);
            assert_binomial(equal, 0.5);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_rate_is_met_along_every_axis),
        cmocka_unit_test(neighbours_are_independent_along_every_axis),
        cmocka_unit_test(exchanging_two_coordinates_gives_another_mask),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
