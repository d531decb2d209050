/* The tree-walking interpreter: evaluate.c has the expressions, and execute.c the statements. */
#ifndef JINJA_EVALUATE_H
#define JINJA_EVALUATE_H

#include "jinja/builtins.h"
#include "jinja/syntax.h"

/* A loop's iteration, a macro's call and a block each have a scope; an `if` has none. */
typedef struct jinja_scope {
    const struct jinja_scope *parent;
    jinja_list variables; /* a dictionary */
} jinja_scope;

tn_status jinja_evaluate(jinja_run *run, jinja_scope *scope, const jinja_node *node,
                         jinja_value *result) TN_CHECKED;

/* Runs statements in a new scope, and appends their output. */
tn_status jinja_execute_block(jinja_run *run, const jinja_scope *parent, const jinja_node *first,
                              jinja_text *out) TN_CHECKED;

tn_status jinja_call_macro(jinja_run *run, const jinja_value *macro, jinja_arguments arguments,
                           jinja_value *result) TN_CHECKED;

tn_status jinja_loop_attribute(jinja_run *run, struct jinja_loop *loop, const jinja_value *name,
                               jinja_value *result) TN_CHECKED;

/* Leaves the level that jinja_descend entered for a node. The innermost failure gives the line. */
static inline tn_status jinja_ascend(jinja_run *run, const jinja_node *node, tn_status status)
{
    if (status != TN_OK && run->failed_line == 0)
        run->failed_line = node->line;
    run->depth--;
    return status;
}

#endif
