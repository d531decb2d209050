/* JSON numbers within bounds, in plain decimal notation.
 *
 * A reader rounds a decimal to a double, which could land on an exclusive bound. So each bound is
 * first moved inward to the nearest double, or integer, that is valid. Rounding keeps order, so any
 * decimal between those two is valid too. */
#include "base/field.h"
#include "base/size.h"
#include "generate/constraint/compile.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    WHOLE_DIGITS = 308,    /* the most that are always finite */
    FRACTION_DIGITS = 340, /* enough for any double */
    DECIMAL_SIZE = WHOLE_DIGITS + FRACTION_DIGITS + 4,
};

static const struct keyword {
    const char *name;
    int inward; /* +1 for a lower bound */
    bool is_exclusive;
} keywords[] = {
    {"minimum", 1},
    {"exclusiveMinimum", 1, true},
    {"maximum", -1},
    {"exclusiveMaximum", -1, true},
};

/* A long double holds any 64-bit integer exactly. A longer one may be rounded. */
static long double value_of(const tn_json *number, bool *is_rounded)
{
    *is_rounded = false;
    if (json_is_integer(number))
        return (long double)json_integer_value(number);
    const char *digits = json_object_get_userdata((tn_json *)number);
    if (!digits || strpbrk(digits, ".E") || !strstr(digits, TN_JSON_HUGE_MARK))
        return json_number_value(number);
    long double value = strtold(digits, NULL);
    char printed[DECIMAL_SIZE];
    snprintf(printed, sizeof printed, "%.0Lf" TN_JSON_HUGE_MARK, value);
    *is_rounded = strcmp(printed, digits) != 0;
    return value;
}

bool tn_is_within_bounds(const tn_json *schema, const tn_json *number)
{
    bool is_rounded;
    for (size_t i = 0; i < TN_COUNT(keywords); i++) {
        const tn_json *bound = json_at(schema, keywords[i].name);
        if (!json_is_number(bound))
            continue;
        long double margin =
            keywords[i].inward * (value_of(number, &is_rounded) - value_of(bound, &is_rounded));
        if (margin < 0 || (margin == 0 && keywords[i].is_exclusive))
            return false;
    }
    return true;
}

/* The least integer, or double, that is at least the bound, or above it. */
static long double least_valid(long double bound, bool is_exclusive, bool is_integer)
{
    if (is_exclusive)
        bound = nextafterl(bound, INFINITY);
    if (is_integer)
        return ceill(bound);
    double nearest = (double)bound;
    return nearest < bound ? nextafter(nearest, INFINITY) : nearest;
}

/* A magnitude's digits, with no point and no zeros at the end. */
typedef struct decimal {
    char digits[DECIMAL_SIZE];
    size_t count, whole; /* `whole` of them, perhaps more than `count`, come before the point */
} decimal;

/* The shortest that reads back as the value; for an integer, all its digits. */
static decimal decimal_of(long double magnitude)
{
    decimal result;
    char *digits = result.digits;
    locale_t previous = tn_use_c_locale();
    for (int places = 0; places <= FRACTION_DIGITS; places++) {
        snprintf(digits, DECIMAL_SIZE, "%.*Lf", places, fabsl(magnitude));
        if (magnitude == floorl(magnitude) || strtod(digits, NULL) == magnitude)
            break;
    }
    tn_restore_locale(previous);
    result.whole = strcspn(digits, ".");
    if (digits[result.whole])
        memmove(digits + result.whole, digits + result.whole + 1, strlen(digits + result.whole));
    for (result.count = strlen(digits); result.count > 0 && digits[result.count - 1] == '0';)
        result.count--;
    return result;
}

typedef struct number_builder {
    tn_grammar *grammar;
    bool is_integer;
    size_t whole; /* digits before the point */
} number_builder;

/* The digits from position `at` on, each from 0 to `top`. */
static tn_rule free_digits(const number_builder *b, size_t at, char top)
{
    tn_grammar *g = b->grammar;
    tn_rule digit = tn_rule_range(g, '0', top);
    if (at > b->whole)
        return tn_rule_repeat(g, digit, 0, FRACTION_DIGITS);
    uint32_t missing = (uint32_t)(b->whole - at);
    tn_rule rule = tn_rule_repeat(g, digit, missing, missing);
    if (b->is_integer)
        return rule;
    tn_rule fraction = tn_rule_repeat(g, digit, 1, FRACTION_DIGITS);
    return tn_rule_then(g, rule,
                        tn_rule_optional(g, tn_rule_then(g, tn_rule_text(g, "."), fraction)));
}

/* The digits from position `at` on. A bound is NULL once the digits so far differ from its own. */
static tn_rule digits_between(const number_builder *b, size_t at, const decimal *low,
                              const decimal *high)
{
    tn_grammar *g = b->grammar;
    if (low && at >= low->count)
        low = NULL;
    if (high ? at >= high->count : !low)
        return free_digits(b, at, high ? '0' : '9');
    int first = low ? low->digits[at] : '0' - 1, last = high ? high->digits[at] : '9' + 1;
    tn_rule rule =
        tn_rule_then(g, tn_rule_range(g, first + 1, last - 1), free_digits(b, at + 1, '9'));
    if (low) {
        tn_rule rest = digits_between(b, at + 1, low, first == last ? high : NULL);
        rule = tn_rule_either(g, rule, tn_rule_then(g, tn_rule_range(g, first, first), rest));
    }
    if (high && first != last) {
        tn_rule rest = digits_between(b, at + 1, NULL, high);
        rule = tn_rule_either(g, rule, tn_rule_then(g, tn_rule_range(g, last, last), rest));
    }
    if (at == b->whole)
        rule = tn_rule_then(g, tn_rule_text(g, "."), rule);
    return at >= b->whole && !low ? tn_rule_optional(g, rule) : rule;
}

/* Those as long as the lower bound, those as long as the upper, and all of the lengths between. */
static tn_rule magnitudes(tn_grammar *g, bool is_integer, long double least, long double most)
{
    static const decimal power_of_ten = {"1", 1};
    if (least > most || least > DBL_MAX)
        return TN_NOTHING;
    bool is_bounded = most <= DBL_MAX;
    decimal low = decimal_of(least), high = decimal_of(is_bounded ? most : 0);
    number_builder b = {g, is_integer, low.whole};
    if (is_bounded && low.whole == high.whole)
        return digits_between(&b, 0, &low, &high);
    tn_rule rule = digits_between(&b, 0, &low, NULL);
    uint32_t longest = is_bounded ? (uint32_t)high.whole - 1 : WHOLE_DIGITS;
    tn_rule more = tn_rule_repeat(g, tn_rule_range(g, '0', '9'), (uint32_t)low.whole, longest - 1);
    more = tn_rule_then(g, tn_rule_range(g, '1', '9'), more);
    rule = tn_rule_either(g, rule, tn_rule_then(g, more, free_digits(&b, b.whole, '9')));
    b.whole = high.whole;
    return is_bounded ? tn_rule_either(g, rule, digits_between(&b, 0, &power_of_ten, &high)) : rule;
}

tn_status tn_compile_number(tn_grammar *grammar, const tn_json *schema, bool is_integer,
                            tn_rule *rule)
{
    long double least = -INFINITY, most = INFINITY;
    for (const struct keyword *word = keywords; word < keywords + TN_COUNT(keywords); word++) {
        const tn_json *bound = json_at(schema, word->name);
        if (!bound)
            continue;
        if (!json_is_number(bound) || isnan(json_number_value(bound)))
            return tn_fail(TN_ERROR_ARGUMENT, "\"%s\" must be a number", word->name);
        bool is_rounded;
        long double value = word->inward * value_of(bound, &is_rounded);
        value = least_valid(value, word->is_exclusive || is_rounded, is_integer);
        if (word->inward > 0)
            least = fmaxl(least, value);
        else
            most = fminl(most, -value);
    }
    tn_rule negative =
        least < 0 ? magnitudes(grammar, is_integer, fmaxl(-most, is_integer), -least) : TN_NOTHING;
    *rule = tn_rule_either(grammar, magnitudes(grammar, is_integer, fmaxl(least, 0), most),
                           tn_rule_then(grammar, tn_rule_text(grammar, "-"), negative));
    return grammar->status;
}
