/* Filters, tests, methods and global functions: each is a row of a table. */
#ifndef JINJA_BUILTINS_H
#define JINJA_BUILTINS_H

#include "jinja/value.h"

typedef struct jinja_arguments {
    jinja_list positional;
    jinja_list keywords; /* a dictionary */
} jinja_arguments;

enum {
    JINJA_PARAMETER_LIMIT = 5
};

typedef struct jinja_call {
    jinja_run *run;
    int variant;
    /* By parameter, checked and converted. The subject of a filter, test or method is the first. */
    jinja_value arg[JINJA_PARAMETER_LIMIT];
    jinja_arguments rest;
    jinja_value result; /* starts as the empty string */
} jinja_call;

/* A signature has a word for each parameter: its type, and then its name in Jinja or Python.
 *
 *     .  any value      $  a string      ~  any value, as a string
 *     #  an integer     @  any iterable, as a list
 *
 * Those after the word "/" are optional. They are absent if left out, or if none is given where a
 * string or an integer is wanted. A last word "*" takes the rest of the arguments. */
typedef struct jinja_builtin {
    const char *name; /* NULL ends a table */
    const char *signature;
    tn_status (*function)(jinja_call *call);
    int variant; /* tells apart the rows that share a function */
} jinja_builtin;

extern const jinja_builtin jinja_filters[], jinja_tests[], jinja_functions[];
extern const jinja_builtin jinja_string_methods[], jinja_dict_methods[];

/* NULL if the table lacks it. */
const jinja_builtin *jinja_builtin_named(const jinja_builtin *table, tn_span name);

/* The subject is NULL for a global function. */
tn_status jinja_call_builtin(jinja_run *run, const jinja_builtin *builtin,
                             const jinja_value *subject, jinja_arguments arguments,
                             jinja_value *result) TN_CHECKED;

/* A new list of (key, value) tuples. */
tn_status jinja_dict_pairs(jinja_run *run, jinja_list dict, jinja_list *pairs) TN_CHECKED;

/* Replaces the items by a new list, in the order of their keys. The sort is stable. */
tn_status jinja_sort(jinja_run *run, jinja_list *items, jinja_list keys,
                     bool is_reversed) TN_CHECKED;

#endif
