/* Comparison and arithmetic. */
#include "jinja/operators.h"

#include "jinja/print.h"
#include "jinja/strings.h"

const char *const jinja_operator_names[JINJA_OPERATORS] = {
    "==", "!=", "<", "<=", ">", ">=", "in", "not in", "+", "-", "~", "*", "/", "//", "%", "**",
};

static tn_status mismatch(jinja_operator op, const jinja_value *a, const jinja_value *b)
{
    if (a->kind == JINJA_UNDEFINED || b->kind == JINJA_UNDEFINED)
        return jinja_misused(a->kind == JINJA_UNDEFINED ? a : b, "an operand");
    return jinja_fail("'%s' cannot take %s and %s", jinja_operator_names[op],
                      jinja_kind_name(a->kind), jinja_kind_name(b->kind));
}

/* A long double holds every int64_t and every double exactly. */
static long double exact(const jinja_value *number)
{
    return number->kind == JINJA_FLOAT ? (long double)number->real : (long double)number->integer;
}

static tn_status equal_items(jinja_run *run, const jinja_value *a, const jinja_value *b,
                             bool *is_equal)
{
    bool is_dict = a->kind == JINJA_DICT;
    *is_equal = a->list.count == b->list.count;
    TN_TRY(jinja_descend(run));
    for (size_t i = is_dict; *is_equal && i < a->list.count; i += 1 + is_dict) {
        jinja_value *other = &b->list.items[i];
        if (is_dict)
            TN_TRY(jinja_find(run, b->list, &a->list.items[i - 1], &other));
        *is_equal = false;
        if (other)
            TN_TRY(jinja_equal(run, &a->list.items[i], other, is_equal));
    }
    run->depth--;
    return TN_OK;
}

tn_status jinja_equal(jinja_run *run, const jinja_value *a, const jinja_value *b, bool *is_equal)
{
    size_t steps = 1;
    if (jinja_is_number(a) && jinja_is_number(b)) {
        *is_equal = exact(a) == exact(b);
    } else if (a->kind != b->kind || a->kind <= JINJA_NONE) {
        *is_equal = a->kind == b->kind;
    } else if (a->kind == JINJA_STRING) {
        *is_equal = tn_span_equal(jinja_span(a->text), jinja_span(b->text));
        steps += a->text.size == b->text.size ? a->text.size / 64 : 0;
    } else if (jinja_is_array(a) || a->kind == JINJA_DICT) {
        return equal_items(run, a, b, is_equal);
    } else {
        return jinja_refuse("comparing %s with another", jinja_kind_name(a->kind));
    }
    return jinja_spend(run, steps);
}

static bool is_ordered(jinja_operator op, long double a, long double b)
{
    return op == JINJA_LESS      ? a < b
           : op == JINJA_AT_MOST ? a <= b
           : op == JINJA_GREATER ? a > b
                                 : a >= b;
}

/* Strings and lists are ordered by their first difference, or else by length. */
static tn_status order(jinja_run *run, jinja_operator op, const jinja_value *a,
                       const jinja_value *b, bool *truth)
{
    if (jinja_is_number(a) && jinja_is_number(b)) {
        *truth = is_ordered(op, exact(a), exact(b));
        return TN_OK;
    }
    if (a->kind == JINJA_STRING && b->kind == JINJA_STRING) {
        tn_span left = jinja_span(a->text), right = jinja_span(b->text);
        size_t common = left.size < right.size ? left.size : right.size;
        int sign = memcmp(left.data, right.data, common);
        *truth = sign ? is_ordered(op, sign, 0) : is_ordered(op, left.size, right.size);
        return jinja_spend(run, 1 + common / 64);
    }
    if (a->kind != b->kind || (a->kind != JINJA_LIST && a->kind != JINJA_TUPLE))
        return mismatch(op, a, b);
    for (size_t i = 0; i < a->list.count && i < b->list.count; i++) {
        TN_TRY(jinja_equal(run, &a->list.items[i], &b->list.items[i], truth));
        if (*truth)
            continue;
        TN_TRY(jinja_descend(run));
        TN_TRY(order(run, op, &a->list.items[i], &b->list.items[i], truth));
        run->depth--;
        return TN_OK;
    }
    *truth = is_ordered(op, a->list.count, b->list.count);
    return TN_OK;
}

static tn_status contains(jinja_run *run, const jinja_value *whole, const jinja_value *part,
                          bool *truth)
{
    if (whole->kind == JINJA_STRING) {
        if (part->kind != JINJA_STRING)
            return mismatch(JINJA_IN, part, whole);
        size_t at;
        TN_TRY(jinja_search(run, whole->text, part->text, 0, &at));
        *truth = at != SIZE_MAX;
        return TN_OK;
    }
    if (whole->kind == JINJA_DICT) {
        jinja_value *found;
        TN_TRY(jinja_find(run, whole->list, part, &found));
        *truth = found;
        return TN_OK;
    }
    jinja_list items;
    TN_TRY(jinja_items(run, whole, &items));
    *truth = false;
    for (; items.count > 0 && !*truth; items.items++, items.count--)
        TN_TRY(jinja_equal(run, items.items, part, truth));
    if (whole->kind == JINJA_GENERATOR)
        *whole->shared = items;
    return TN_OK;
}

static tn_status compare(jinja_run *run, jinja_operator op, const jinja_value *a,
                         const jinja_value *b, jinja_value *result)
{
    bool truth = false;
    if (op == JINJA_EQUAL || op == JINJA_UNEQUAL)
        TN_TRY(jinja_equal(run, a, b, &truth));
    else if (op == JINJA_IN || op == JINJA_NOT_IN)
        TN_TRY(contains(run, b, a, &truth));
    else
        TN_TRY(order(run, op, a, b, &truth));
    *result = jinja_boolean(truth != (op == JINJA_UNEQUAL || op == JINJA_NOT_IN));
    return TN_OK;
}

/* Division rounds down, so a remainder has the divisor's sign. */
static tn_status integer_arithmetic(jinja_operator op, int64_t a, int64_t b, jinja_value *result)
{
    int64_t value = 1;
    bool overflows = false;
    if (op == JINJA_ADD) {
        overflows = __builtin_add_overflow(a, b, &value);
    } else if (op == JINJA_SUBTRACT) {
        overflows = __builtin_sub_overflow(a, b, &value);
    } else if (op == JINJA_MULTIPLY) {
        overflows = __builtin_mul_overflow(a, b, &value);
    } else if (op == JINJA_POWER) {
        for (; b > 0 && !overflows; b /= 2)
            overflows = (b % 2 && __builtin_mul_overflow(value, a, &value)) ||
                        (b > 1 && __builtin_mul_overflow(a, a, &a));
    } else if (!(overflows = a == INT64_MIN && b == -1)) {
        bool rounds = a % b != 0 && (a < 0) != (b < 0);
        value = op == JINJA_MODULO ? a % b + (rounds ? b : 0) : a / b - rounds;
    }
    *result = jinja_integer(value);
    return overflows ? jinja_refuse("an integer beyond 64 bits") : TN_OK;
}

static tn_status arithmetic(jinja_operator op, const jinja_value *a, const jinja_value *b,
                            jinja_value *result)
{
    double x = jinja_real(a), y = jinja_real(b);
    if (a->is_rounded || b->is_rounded)
        return jinja_refuse("an integer beyond 64 bits");
    if (y == 0 && op >= JINJA_DIVIDE && op <= JINJA_MODULO)
        return jinja_fail("division by zero");
    if (jinja_is_integer(a) && jinja_is_integer(b) && op != JINJA_DIVIDE &&
        (op != JINJA_POWER || y >= 0))
        return integer_arithmetic(op, a->integer, b->integer, result);
    if (op > JINJA_DIVIDE)
        return jinja_refuse("'%s' with a float", jinja_operator_names[op]);
    *result = jinja_float(op == JINJA_ADD        ? x + y
                          : op == JINJA_SUBTRACT ? x - y
                          : op == JINJA_MULTIPLY ? x * y
                                                 : x / y);
    return TN_OK;
}

static tn_status extend(jinja_run *run, jinja_value *sequence, const jinja_value *more)
{
    if (sequence->kind == JINJA_STRING)
        return jinja_append(run, &sequence->text, more->text);
    for (size_t i = 0; i < more->list.count; i++)
        TN_TRY(jinja_push(run, &sequence->list, more->list.items[i]));
    return TN_OK;
}

static tn_status repeat(jinja_run *run, const jinja_value *sequence, int64_t count,
                        jinja_value *result)
{
    *result = (jinja_value){sequence->kind, sequence->is_safe, .text = {0}};
    for (int64_t i = 0; i < count && jinja_is_true(sequence); i++) {
        TN_TRY(jinja_spend(run, 1));
        TN_TRY(extend(run, result, sequence));
    }
    return TN_OK;
}

static bool is_extensible(const jinja_value *value)
{
    return value->kind >= JINJA_STRING && value->kind <= JINJA_TUPLE;
}

tn_status jinja_operate(jinja_run *run, jinja_operator op, jinja_value a, jinja_value b,
                        jinja_value *result)
{
    if (op <= JINJA_NOT_IN)
        return compare(run, op, &a, &b, result);
    if (op == JINJA_CONCATENATE) {
        TN_TRY(jinja_make_string(run, &a));
        *result = jinja_string(a.text);
        return jinja_print(run, &result->text, &b);
    }
    if (jinja_is_number(&a) && jinja_is_number(&b))
        return arithmetic(op, &a, &b, result);
    if (op == JINJA_ADD && a.kind == b.kind && is_extensible(&a)) {
        /* Even without autoescaping, what is added to a safe string is escaped. */
        if (a.is_safe != b.is_safe)
            TN_TRY(jinja_escape_html(run, a.is_safe ? &b : &a));
        *result = a;
        return extend(run, result, &b);
    }
    if (op == JINJA_MULTIPLY && is_extensible(&a) && jinja_is_integer(&b))
        return repeat(run, &a, b.integer, result);
    if (op == JINJA_MULTIPLY && is_extensible(&b) && jinja_is_integer(&a))
        return repeat(run, &b, a.integer, result);
    if (op == JINJA_MODULO && a.kind == JINJA_STRING)
        return jinja_refuse("formatting a string with '%%'");
    return mismatch(op, &a, &b);
}
