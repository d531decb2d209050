/* Jinja's tests, as in `x is defined`. */
#include "jinja/builtins.h"
#include "jinja/operators.h"

#define KIND(name) (1 << JINJA_##name)

/* An undefined value has a length and items, though it has no use for them. */
enum {
    SEQUENCES =
        KIND(UNDEFINED) | KIND(STRING) | KIND(LIST) | KIND(TUPLE) | KIND(RANGE) | KIND(DICT),
};

/* The variant is a set of kinds. */
static tn_status has_kind(jinja_call *call)
{
    call->result = jinja_boolean(call->variant >> call->arg[0].kind & 1);
    return TN_OK;
}

/* The variant is the boolean. */
static tn_status is_exactly(jinja_call *call)
{
    call->result =
        jinja_boolean(call->arg[0].kind == JINJA_BOOLEAN && call->arg[0].integer == call->variant);
    return TN_OK;
}

/* The variant is the operator. */
static tn_status compares(jinja_call *call)
{
    return jinja_operate(call->run, (jinja_operator)call->variant, call->arg[0], call->arg[1],
                         &call->result);
}

static tn_status is_same(jinja_call *call)
{
    const jinja_value *a = &call->arg[0], *b = &call->arg[1];
    if (a->kind == b->kind && a->kind != JINJA_NONE && a->kind != JINJA_BOOLEAN)
        return jinja_refuse("'sameas' with %s", jinja_kind_name(a->kind));
    call->result = jinja_boolean(a->kind == b->kind && jinja_is_true(a) == jinja_is_true(b));
    return TN_OK;
}

/* The variant is the remainder. */
static tn_status has_remainder(jinja_call *call)
{
    jinja_value divisor = call->arg[1].kind == JINJA_ABSENT ? jinja_integer(2) : call->arg[1];
    TN_TRY(jinja_operate(call->run, JINJA_MODULO, call->arg[0], divisor, &call->result));
    call->result = jinja_boolean(call->result.integer == call->variant);
    return TN_OK;
}

const jinja_builtin jinja_tests[] = {
    {"boolean", ".value", has_kind, KIND(BOOLEAN)},
    {"callable", ".value", has_kind, KIND(UNDEFINED) | KIND(LOOP) | KIND(MACRO) | KIND(FUNCTION)},
    {"defined", ".value", has_kind, ~KIND(UNDEFINED)},
    {"float", ".value", has_kind, KIND(FLOAT)},
    {"integer", ".value", has_kind, KIND(INTEGER)},
    {"iterable", ".value", has_kind, SEQUENCES | KIND(VIEW) | KIND(GENERATOR) | KIND(LOOP)},
    {"mapping", ".value", has_kind, KIND(DICT)},
    {"none", ".value", has_kind, KIND(NONE)},
    {"number", ".value", has_kind, KIND(BOOLEAN) | KIND(INTEGER) | KIND(FLOAT)},
    {"sequence", ".value", has_kind, SEQUENCES},
    {"string", ".value", has_kind, KIND(STRING)},
    {"undefined", ".value", has_kind, KIND(UNDEFINED)},
    {"false", ".value", is_exactly, false},
    {"true", ".value", is_exactly, true},
    {"sameas", ".value .other", is_same},
    {"divisibleby", "#value #num", has_remainder, 0},
    {"even", "#value", has_remainder, 0},
    {"odd", "#value", has_remainder, 1},
    {"in", ".value .seq", compares, JINJA_IN},
    {"==", ".a .b", compares, JINJA_EQUAL},
    {"eq", ".a .b", compares, JINJA_EQUAL},
    {"equalto", ".a .b", compares, JINJA_EQUAL},
    {"!=", ".a .b", compares, JINJA_UNEQUAL},
    {"ne", ".a .b", compares, JINJA_UNEQUAL},
    {"lt", ".a .b", compares, JINJA_LESS},
    {"le", ".a .b", compares, JINJA_AT_MOST},
    {"gt", ".a .b", compares, JINJA_GREATER},
    {"ge", ".a .b", compares, JINJA_AT_LEAST},
    {NULL},
};
