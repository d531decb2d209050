/* Sizes, number types, random numbers, and fields read from text. */
#include "base/dtype.h"
#include "base/field.h"
#include "base/random.h"
#include "base/size.h"
#include "unit/unit.h"

#include <math.h>

TEST(sizes_saturate_rather_than_wrap)
{
    assert_int_equal(tn_size_product(48 * 1024, 50257), 2470232064);
    assert_true(tn_size_product((size_t)1 << 32, (size_t)1 << 32) == SIZE_MAX);
    assert_true(tn_size_sum(SIZE_MAX, 1) == SIZE_MAX);
    assert_true(tn_round_up(SIZE_MAX - 1, 256) == SIZE_MAX);
}

TEST(every_f16_has_the_value_that_its_fields_define)
{
    for (uint32_t half = 0; half < 0x7c00; half++) {
        int exponent = (int)(half >> 10);
        double value = exponent ? ldexp(1024 + (half & 1023), exponent - 25) : ldexp(half, -24);
        assert_true(tn_f16_to_float((uint16_t)half) == value);
        assert_true(tn_f16_to_float((uint16_t)(half | 0x8000)) == -value);
    }
    assert_true(isinf(tn_f16_to_float(0x7c00)) && isnan(tn_f16_to_float(0x7c01)));
}

static void assert_rounds_to_even(uint16_t limit, float (*widen)(uint16_t),
                                  uint16_t (*narrow)(float))
{
    for (uint16_t low = 0; low < limit; low++) {
        float middle = (float)(((double)widen(low) + widen(low + 1)) / 2);
        assert_int_equal(narrow(widen(low)), low);
        assert_int_equal(narrow(nextafterf(middle, 0)), low);
        assert_int_equal(narrow(middle), low + low % 2);
        assert_int_equal(narrow(nextafterf(middle, INFINITY)), low + 1);
    }
    assert_true(isnan(widen(narrow(NAN))) && isinf(widen(narrow(3.4e38f))));
}

TEST(narrowing_rounds_to_the_nearest_and_ties_to_even)
{
    assert_rounds_to_even(0x7bff, tn_f16_to_float, tn_float_to_f16);
    assert_rounds_to_even(0x7f7f, tn_bf16_to_float, tn_float_to_bf16);
}

TEST(q8_0_is_a_scale_and_32_bytes_and_keeps_a_nan)
{
    float values[64] = {-254, 5, -4.9f, 0.9f, [32] = NAN};
    const int8_t expected[34] = {0x00, 0x40, -127, 3, -2, 0}; /* the scale is 2, in f16 */
    int8_t blocks[68];
    tn_convert(blocks, TN_Q8_0, values, TN_F32, 64);
    assert_memory_equal(blocks, expected, sizeof expected);
    tn_convert(values, TN_F32, blocks, TN_Q8_0, 64);
    assert_true(values[0] == -254 && values[1] == 6 && values[2] == -4 && isnan(values[32]));
}

TEST(q4_0_is_a_scale_and_32_nibbles_and_keeps_a_nan)
{
    float values[64] = {-16, 14, 2, [16] = -4, [32] = NAN}, back[64];
    uint8_t blocks[36], expected[18] = {0x00, 0x40, 0x60, 0x8f, 0x89}; /* the scale is 2 */
    memset(expected + 5, 0x88, sizeof expected - 5);
    tn_convert(blocks, TN_Q4_0, values, TN_F32, 64);
    assert_memory_equal(blocks, expected, sizeof expected);
    tn_convert(back, TN_F32, blocks, TN_Q4_0, 64);
    assert_memory_equal(back, values, 32 * sizeof *back);
    assert_true(isnan(back[32]));
}

TEST(q8_0_keeps_an_important_column_closer_and_the_same_when_done_twice)
{
    float importance[64], plain_error = 0, chosen_error = 0;
    for (size_t i = 0; i < 64; i++)
        importance[i] = i == 7 ? 1000 : 1;
    for (uint64_t row = 0; row < 200; row++) {
        float values[64], plain[64], chosen[64];
        char usual[68], blocks[68], again[68];
        for (size_t i = 0; i < 64; i++)
            values[i] = row == 0 ? 0 : tn_random_normal(row, i);
        tn_convert(usual, TN_Q8_0, values, TN_F32, 64);
        tn_dtypes[TN_Q8_0].quantize(blocks, values, importance, 64);
        assert_memory_equal(blocks + 34, usual + 34, 34); /* the second block's columns are alike */
        tn_convert(plain, TN_F32, usual, TN_Q8_0, 64);
        tn_convert(chosen, TN_F32, blocks, TN_Q8_0, 64);
        plain_error += powf(plain[7] - values[7], 2);
        chosen_error += powf(chosen[7] - values[7], 2);
        tn_dtypes[TN_Q8_0].quantize(again, chosen, importance, 64);
        assert_memory_equal(again, blocks, sizeof blocks);
    }
    assert_true(chosen_error < plain_error / 5);
}

TEST(a_permutation_gives_each_number_once)
{
    for (uint64_t count = 1; count < 300; count++) {
        bool seen[300] = {0};
        for (uint64_t i = 0; i < count; i++) {
            uint64_t value = tn_random_permutation(count * 7, count, i);
            assert_true(value < count && !seen[value]);
            seen[value] = true;
        }
    }
}

/* Chi-square with 81 degrees of freedom passes 130 once in two thousand times. */
TEST(a_permutation_sends_a_number_anywhere_alike)
{
    double counts[10][10] = {{0}};
    for (uint64_t key = 0; key < 5000; key++)
        for (uint64_t i = 0; i < 10; i++)
            counts[i][tn_random_permutation(key, 10, i)]++;
    double chi_square = 0;
    for (size_t i = 0; i < 100; i++)
        chi_square += pow(counts[i / 10][i % 10] - 500, 2) / 500;
    assert_true(chi_square < 130);
}

TEST(normal_numbers_have_a_normal_distribution_s_moments)
{
    double moments[5] = {0};
    for (uint64_t i = 0; i < 200000; i++)
        for (int power = 1; power <= 4; power++)
            moments[power] += pow(tn_random_normal(1, i), power) / 200000;
    assert_true(fabs(moments[1]) < 0.01 && fabs(moments[2] - 1) < 0.015);
    assert_true(fabs(moments[3]) < 0.04 && fabs(moments[4] - 3) < 0.1);
}

typedef struct record {
    size_t count;
    double real;
} record;

static const tn_field count_field = TN_COUNT_FIELD("count", record, count, 1, INFINITY);
static const tn_field real_field = TN_REAL_FIELD("real", record, real, 0, 1);

TEST(a_field_refuses_all_but_a_number_in_its_range)
{
    record values = {5, 0.5};
    const char *counts[] = {"", "0", "-1", " 1", "1x", "1.5", "0x10", "18446744073709551616"};
    for (size_t i = 0; i < TN_COUNT(counts); i++)
        assert_fails(tn_field_parse(&count_field, counts[i], &values), TN_ERROR_ARGUMENT,
                     "a whole number of at least 1");
    const char *reals[] = {"", "nan", "inf", "1.01", "-0.1", "0,5", "1e"};
    for (size_t i = 0; i < TN_COUNT(reals); i++)
        assert_fails(tn_field_parse(&real_field, reals[i], &values), TN_ERROR_ARGUMENT,
                     "a number from 0 to 1");
    assert_true(values.count == 5 && values.real == 0.5);
}

TEST(a_printed_real_reads_back_exactly)
{
    for (uint64_t i = 0; i < 1000; i++) {
        record written = {.real = i ? tn_random_uniform(2, i) : 0.1};
        record read = {0};
        TN_SCOPED(tn_buffer) text = {0};
        assert_ok(tn_field_print(&real_field, &written, &text));
        assert_ok(tn_field_parse(&real_field, text.data, &read));
        assert_true(read.real == written.real);
        if (i == 0)
            assert_string_equal(text.data, "0.1");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_saturate_rather_than_wrap),
        cmocka_unit_test(every_f16_has_the_value_that_its_fields_define),
        cmocka_unit_test(narrowing_rounds_to_the_nearest_and_ties_to_even),
        cmocka_unit_test(q8_0_is_a_scale_and_32_bytes_and_keeps_a_nan),
        cmocka_unit_test(q4_0_is_a_scale_and_32_nibbles_and_keeps_a_nan),
        cmocka_unit_test(q8_0_keeps_an_important_column_closer_and_the_same_when_done_twice),
        cmocka_unit_test(a_permutation_gives_each_number_once),
        cmocka_unit_test(a_permutation_sends_a_number_anywhere_alike),
        cmocka_unit_test(normal_numbers_have_a_normal_distribution_s_moments),
        cmocka_unit_test(a_field_refuses_all_but_a_number_in_its_range),
        cmocka_unit_test(a_printed_real_reads_back_exactly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
