/* Python's operators, and Jinja's rules for attributes and subscripts. */
#ifndef JINJA_OPERATORS_H
#define JINJA_OPERATORS_H

#include "jinja/value.h"

typedef enum jinja_operator {
    JINJA_EQUAL,
    JINJA_UNEQUAL,
    JINJA_LESS,
    JINJA_AT_MOST,
    JINJA_GREATER,
    JINJA_AT_LEAST,
    JINJA_IN,
    JINJA_NOT_IN,
    JINJA_ADD,
    JINJA_SUBTRACT,
    JINJA_CONCATENATE,
    JINJA_MULTIPLY,
    JINJA_DIVIDE,
    JINJA_FLOOR_DIVIDE,
    JINJA_MODULO,
    JINJA_POWER,
    JINJA_OPERATORS,
} jinja_operator;

extern const char *const jinja_operator_names[JINJA_OPERATORS];

tn_status jinja_equal(jinja_run *run, const jinja_value *a, const jinja_value *b,
                      bool *is_equal) TN_CHECKED;

/* Here and below, the result may be one of the operands. */
tn_status jinja_operate(jinja_run *run, jinja_operator op, jinja_value a, jinja_value b,
                        jinja_value *result) TN_CHECKED;

/* subject.name looks for a method and then for an item; subject[key] does the reverse. */
tn_status jinja_attribute(jinja_run *run, jinja_value subject, jinja_value name,
                          jinja_value *result) TN_CHECKED;
tn_status jinja_subscript(jinja_run *run, jinja_value subject, jinja_value key,
                          jinja_value *result) TN_CHECKED;

/* subject[start:stop:step], where each bound is an integer or none. */
tn_status jinja_take_slice(jinja_run *run, jinja_value subject, const jinja_value bounds[3],
                           jinja_value *result) TN_CHECKED;

#endif
