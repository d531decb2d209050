/* The values of expressions. */
#include "jinja/evaluate.h"

/* Jinja defines these, at least in macros, so they must not pass for undefined. */
static const char *const unsupported_names[] = {"cycler", "joiner",  "lipsum",
                                                "self",   "varargs", "kwargs"};

static tn_status look_up(jinja_run *run, const jinja_scope *scope, const jinja_value *name,
                         jinja_value *result)
{
    tn_span word = jinja_span(name->text);
    for (; scope; scope = scope->parent) {
        const jinja_list *variables = &scope->variables;
        TN_TRY(jinja_spend(run, 1 + variables->count / 16));
        for (size_t i = 0; i < variables->count; i += 2)
            if (tn_span_equal(jinja_span(variables->items[i].text), word) &&
                variables->items[i + 1].kind != JINJA_ABSENT) {
                *result = variables->items[i + 1];
                return TN_OK;
            }
    }
    const jinja_builtin *function = jinja_builtin_named(jinja_functions, word);
    *result = function ? (jinja_value){JINJA_FUNCTION, .function = {function, NULL, word}}
                       : jinja_undefined(word);
    for (size_t i = 0; i < TN_COUNT(unsupported_names); i++)
        if (jinja_says(name, unsupported_names[i]))
            return jinja_refuse("'%s'", unsupported_names[i]);
    return TN_OK;
}

static tn_status evaluate_arguments(jinja_run *run, jinja_scope *scope, const jinja_node *first,
                                    jinja_arguments *arguments)
{
    *arguments = (jinja_arguments){0};
    for (const jinja_node *node = first; node; node = node->next) {
        jinja_value value;
        bool is_keyword = node->kind == NODE_KEYWORD;
        TN_TRY(jinja_evaluate(run, scope, is_keyword ? node->a : node, &value));
        TN_TRY(is_keyword ? jinja_put(run, &arguments->keywords, node->value, value)
                          : jinja_push(run, &arguments->positional, value));
    }
    return TN_OK;
}

static tn_status evaluate_collection(jinja_run *run, jinja_scope *scope, const jinja_node *node,
                                     jinja_value *result)
{
    jinja_arguments given;
    TN_TRY(evaluate_arguments(run, scope, node->a, &given));
    jinja_list items = given.positional;
    if (node->kind != NODE_DICT) {
        *result = (jinja_value){node->kind == NODE_LIST ? JINJA_LIST : JINJA_TUPLE, .list = items};
        return TN_OK;
    }
    *result = (jinja_value){JINJA_DICT, .list = {0}};
    for (size_t i = 0; i < items.count; i += 2)
        TN_TRY(jinja_put(run, &result->list, items.items[i], items.items[i + 1]));
    return TN_OK;
}

/* Below, *value is the value of node->a, and is replaced by that of the node. */

static tn_status call(jinja_run *run, jinja_scope *scope, const jinja_node *node,
                      jinja_value *value)
{
    jinja_value callee = *value;
    jinja_arguments arguments;
    TN_TRY(evaluate_arguments(run, scope, node->b, &arguments));
    if (node->kind != NODE_CALL && !node->builtin)
        return jinja_refuse("the %s '%.*s'", node->kind == NODE_TEST ? "test" : "filter",
                            JINJA_SHOWN(node->value.text));
    if (node->kind != NODE_CALL)
        return jinja_call_builtin(run, node->builtin, &callee, arguments, value);
    if (callee.kind == JINJA_MACRO)
        return jinja_call_macro(run, &callee, arguments, value);
    if (callee.kind != JINJA_FUNCTION)
        return jinja_misused(&callee, "called");
    if (!callee.function.builtin)
        return jinja_refuse("the method '%.*s'", JINJA_SHOWN(callee.function.name));
    return jinja_call_builtin(run, callee.function.builtin, callee.function.subject, arguments,
                              value);
}

static tn_status slice(jinja_run *run, jinja_scope *scope, const jinja_node *bound,
                       jinja_value *value)
{
    jinja_value bounds[3];
    for (size_t i = 0; i < 3; i++, bound = bound->next)
        TN_TRY(jinja_evaluate(run, scope, bound, &bounds[i]));
    return jinja_take_slice(run, *value, bounds, value);
}

/* a < b < c is a < b and b < c. */
static tn_status compare(jinja_run *run, jinja_scope *scope, const jinja_node *link,
                         jinja_value *value)
{
    for (jinja_value left = *value, right; link; link = link->next, left = right) {
        TN_TRY(jinja_evaluate(run, scope, link->b, &right));
        TN_TRY(jinja_operate(run, link->op, left, right, value));
        if (!value->integer)
            break;
    }
    return TN_OK;
}

static tn_status apply(jinja_run *run, jinja_scope *scope, const jinja_node *node,
                       jinja_value *value)
{
    jinja_value other;
    const jinja_node *branch;
    switch (node->kind) {
    case NODE_ATTRIBUTE:
        return jinja_attribute(run, *value, node->value, value);
    case NODE_SUBSCRIPT:
        TN_TRY(jinja_evaluate(run, scope, node->b, &other));
        return jinja_subscript(run, *value, other, value);
    case NODE_SLICE:
        return slice(run, scope, node->b, value);
    case NODE_NOT:
        *value = jinja_boolean(!jinja_is_true(value));
        return TN_OK;
    case NODE_SIGN:
        if (!jinja_is_number(value))
            return jinja_misused(value, "given a sign");
        return jinja_operate(run, JINJA_MULTIPLY, *value,
                             jinja_integer(node->op == JINJA_ADD ? 1 : -1), value);
    case NODE_AND:
    case NODE_OR:
        return jinja_is_true(value) == (node->kind == NODE_OR)
                   ? TN_OK
                   : jinja_evaluate(run, scope, node->b, value);
    case NODE_OPERATION:
        TN_TRY(jinja_evaluate(run, scope, node->b, &other));
        return jinja_operate(run, node->op, *value, other, value);
    case NODE_COMPARISON:
        return compare(run, scope, node->b, value);
    case NODE_CHOICE:
        branch = jinja_is_true(value) ? node->b : node->c;
        *value = jinja_undefined(tn_span_of(""));
        return branch ? jinja_evaluate(run, scope, branch, value) : TN_OK;
    default:
        return call(run, scope, node, value);
    }
}

static tn_status evaluate(jinja_run *run, jinja_scope *scope, const jinja_node *node,
                          jinja_value *result)
{
    TN_TRY(jinja_descend(run));
    switch (node->kind) {
    case NODE_LITERAL:
        *result = node->value;
        return TN_OK;
    case NODE_NAME:
        return look_up(run, scope, &node->value, result);
    case NODE_LIST:
    case NODE_TUPLE:
    case NODE_DICT:
        return evaluate_collection(run, scope, node, result);
    case NODE_BLOCK:
        *result = jinja_string((jinja_text){0});
        return jinja_execute_block(run, scope, node->a, &result->text);
    default:
        TN_TRY(jinja_evaluate(run, scope, node->a, result));
        return apply(run, scope, node, result);
    }
}

tn_status jinja_evaluate(jinja_run *run, jinja_scope *scope, const jinja_node *node,
                         jinja_value *result)
{
    return jinja_ascend(run, node, evaluate(run, scope, node, result));
}
