/* The grammar of expressions, from the tightest binding to the loosest. */
#include "jinja/builtins.h"
#include "jinja/syntax.h"

bool jinja_is(const jinja_lexeme *lexeme, const char *word)
{
    return lexeme->kind >= LEXEME_NAME && tn_span_equal(lexeme->spelling, tn_span_of(word));
}

static bool at(const jinja_parser *p, const char *word)
{
    return jinja_is(&p->current, word);
}

tn_status jinja_advance(jinja_parser *p)
{
    p->current = p->following;
    tn_status status = jinja_next_lexeme(&p->lexer, &p->following);
    if (status != TN_OK)
        p->current.line = p->following.line;
    return status;
}

static tn_status unexpected(const jinja_parser *p, const char *quote, const char *wanted)
{
    if (p->current.kind == LEXEME_END)
        return jinja_fail("expected %s%s%s before the end", quote, wanted, quote);
    return jinja_fail("expected %s%s%s, not '%.*s'", quote, wanted, quote,
                      JINJA_SHOWN(p->current.spelling));
}

tn_status jinja_expect(jinja_parser *p, const char *word)
{
    return at(p, word) ? jinja_advance(p) : unexpected(p, "'", word);
}

tn_status jinja_expect_name(jinja_parser *p, jinja_value *name)
{
    *name = p->current.value;
    return p->current.kind == LEXEME_NAME ? jinja_advance(p) : unexpected(p, "", "a name");
}

tn_status jinja_wrap(jinja_parser *p, jinja_node_kind kind, jinja_node **node)
{
    jinja_node *made;
    TN_TRY(JINJA_ALLOC(p->run, made, 1));
    *made = (jinja_node){kind, .line = p->current.line, .value = {JINJA_NONE}, .a = *node};
    *node = made;
    return TN_OK;
}

/* Makes a node for the current lexeme, and passes it. */
static tn_status take(jinja_parser *p, jinja_node_kind kind, jinja_node **node)
{
    TN_TRY(jinja_wrap(p, kind, node));
    (*node)->value = p->current.value;
    return jinja_advance(p);
}

static tn_status nested(jinja_parser *p, jinja_rule *rule, jinja_node **node)
{
    TN_TRY(jinja_descend(p->run));
    TN_TRY(rule(p, node));
    p->run->depth--;
    return TN_OK;
}

tn_status jinja_parse_list(jinja_parser *p, jinja_rule *item, const char *closer,
                           jinja_node **first)
{
    for (jinja_node **last = first; !at(p, closer);) {
        TN_TRY(item(p, last));
        while (*last)
            last = &(*last)->next;
        if (!at(p, ","))
            break;
        TN_TRY(jinja_advance(p));
    }
    return jinja_expect(p, closer);
}

tn_status jinja_parse_tuple(jinja_parser *p, jinja_rule *item, jinja_node **node)
{
    TN_TRY(item(p, node));
    if (at(p, ","))
        TN_TRY(jinja_wrap(p, NODE_TUPLE, node));
    for (jinja_node *last = (*node)->a; at(p, ","); last = last->next) {
        TN_TRY(jinja_advance(p));
        if (at(p, ")") || at(p, "}}") || at(p, "%}"))
            break;
        TN_TRY(item(p, &last->next));
    }
    return TN_OK;
}

static tn_status parse_entry(jinja_parser *p, jinja_node **key)
{
    TN_TRY(jinja_parse_expression(p, key));
    TN_TRY(jinja_expect(p, ":"));
    return jinja_parse_expression(p, &(*key)->next);
}

static bool is_at_string(const jinja_parser *p)
{
    return p->current.kind == LEXEME_LITERAL && p->current.value.kind == JINJA_STRING;
}

/* Adjacent strings are one. A literal has no spare room, since runs share it. */
static tn_status parse_strings(jinja_parser *p, jinja_node **node)
{
    TN_TRY(take(p, NODE_LITERAL, node));
    jinja_text text = (*node)->value.text;
    while (is_at_string(p)) {
        TN_TRY(jinja_append(p->run, &text, p->current.value.text));
        TN_TRY(jinja_advance(p));
    }
    (*node)->value.text = jinja_own(jinja_span(text));
    return TN_OK;
}

tn_status jinja_parse_primary(jinja_parser *p, jinja_node **node)
{
    bool is_true = at(p, "true") || at(p, "True"), is_none = at(p, "none") || at(p, "None");
    if (is_true || is_none || at(p, "false") || at(p, "False")) {
        p->current.value = is_none ? (jinja_value){JINJA_NONE} : jinja_boolean(is_true);
        return take(p, NODE_LITERAL, node);
    }
    if (is_at_string(p))
        return parse_strings(p, node);
    if (p->current.kind == LEXEME_LITERAL || p->current.kind == LEXEME_NAME)
        return take(p, p->current.kind == LEXEME_NAME ? NODE_NAME : NODE_LITERAL, node);
    if (at(p, "[") || at(p, "{")) {
        bool is_list = at(p, "[");
        TN_TRY(take(p, is_list ? NODE_LIST : NODE_DICT, node));
        return jinja_parse_list(p, is_list ? jinja_parse_expression : parse_entry,
                                is_list ? "]" : "}", &(*node)->a);
    }
    if (!at(p, "("))
        return unexpected(p, "", "an expression");
    TN_TRY(jinja_advance(p));
    TN_TRY(at(p, ")") ? jinja_wrap(p, NODE_TUPLE, node)
                      : jinja_parse_tuple(p, jinja_parse_expression, node));
    return jinja_expect(p, ")");
}

static tn_status parse_argument(jinja_parser *p, jinja_node **node)
{
    if (at(p, "*") || at(p, "**"))
        return jinja_refuse("unpacking arguments with '*' or '**'");
    if (p->current.kind != LEXEME_NAME || !jinja_is(&p->following, "="))
        return jinja_parse_expression(p, node);
    TN_TRY(take(p, NODE_KEYWORD, node));
    TN_TRY(jinja_advance(p));
    return jinja_parse_expression(p, &(*node)->a);
}

static tn_status parse_arguments(jinja_parser *p, jinja_node *call)
{
    TN_TRY(jinja_expect(p, "("));
    return jinja_parse_list(p, parse_argument, ")", &call->b);
}

/* A bound that is left out is none. */
static tn_status parse_subscript(jinja_parser *p, jinja_node **node)
{
    TN_TRY(take(p, NODE_SUBSCRIPT, node));
    jinja_node **bound = &(*node)->b;
    for (size_t i = 0; i < 3; i++, bound = &(*bound)->next) {
        bool is_left_out = at(p, ":") || (i > 0 && at(p, "]"));
        TN_TRY(is_left_out ? jinja_wrap(p, NODE_LITERAL, bound) : jinja_parse_expression(p, bound));
        if (i < 2 && at(p, ":")) {
            (*node)->kind = NODE_SLICE;
            TN_TRY(jinja_advance(p));
        } else if (i == 0 || !at(p, "]")) {
            break;
        }
    }
    return jinja_expect(p, "]");
}

static tn_status parse_postfixes(jinja_parser *p, jinja_node **node)
{
    for (;;) {
        if (at(p, ".") && p->following.value.kind == JINJA_INTEGER) {
            TN_TRY(take(p, NODE_SUBSCRIPT, node));
            TN_TRY(take(p, NODE_LITERAL, &(*node)->b));
        } else if (at(p, ".")) {
            TN_TRY(take(p, NODE_ATTRIBUTE, node));
            TN_TRY(jinja_expect_name(p, &(*node)->value));
        } else if (at(p, "[")) {
            TN_TRY(parse_subscript(p, node));
        } else if (at(p, "(")) {
            TN_TRY(jinja_wrap(p, NODE_CALL, node));
            TN_TRY(parse_arguments(p, *node));
        } else {
            return TN_OK;
        }
    }
}

/* As in Jinja, a missing filter or test matters only on a branch that is taken. A test's one
 * argument needs no parentheses. */
tn_status jinja_parse_builtin(jinja_parser *p, jinja_node_kind kind, jinja_node **node)
{
    TN_TRY(jinja_wrap(p, kind, node));
    jinja_node *call = *node;
    TN_TRY(jinja_expect_name(p, &call->value));
    call->builtin = jinja_builtin_named(kind == NODE_TEST ? jinja_tests : jinja_filters,
                                        jinja_span(call->value.text));
    if (at(p, "("))
        return parse_arguments(p, call);
    bool is_operand =
        p->current.kind == LEXEME_LITERAL || at(p, "[") || at(p, "{") ||
        (p->current.kind == LEXEME_NAME && !at(p, "else") && !at(p, "or") && !at(p, "and"));
    if (kind != NODE_TEST || !is_operand)
        return TN_OK;
    TN_TRY(jinja_parse_primary(p, &call->b));
    return parse_postfixes(p, &call->b);
}

static tn_status parse_signed(jinja_parser *p, jinja_node **node)
{
    if (at(p, "-") || at(p, "+")) {
        jinja_operator op = at(p, "-") ? JINJA_SUBTRACT : JINJA_ADD;
        TN_TRY(take(p, NODE_SIGN, node));
        (*node)->op = op;
        return nested(p, parse_signed, &(*node)->a);
    }
    TN_TRY(jinja_parse_primary(p, node));
    return parse_postfixes(p, node);
}

static tn_status parse_filtered(jinja_parser *p, jinja_node **node)
{
    TN_TRY(parse_signed(p, node));
    while (at(p, "|") || at(p, "is")) {
        jinja_node_kind kind = at(p, "|") ? NODE_FILTER : NODE_TEST;
        TN_TRY(jinja_advance(p));
        bool is_negated = kind == NODE_TEST && at(p, "not");
        if (is_negated)
            TN_TRY(jinja_advance(p));
        TN_TRY(jinja_parse_builtin(p, kind, node));
        if (is_negated)
            TN_TRY(jinja_wrap(p, NODE_NOT, node));
    }
    return TN_OK;
}

/* The operator from `first` to `last` that is next, or JINJA_OPERATORS. */
static jinja_operator next_operator(const jinja_parser *p, jinja_operator first,
                                    jinja_operator last)
{
    for (jinja_operator op = first; op <= last; op++)
        if (op == JINJA_NOT_IN ? at(p, "not") && jinja_is(&p->following, "in")
                               : at(p, jinja_operator_names[op]))
            return op;
    return JINJA_OPERATORS;
}

/* Every level is left-associative, even the power. */
static tn_status parse_arithmetic(jinja_parser *p, size_t level, jinja_node **node)
{
    static const jinja_operator levels[][2] = {{JINJA_ADD, JINJA_SUBTRACT},
                                               {JINJA_CONCATENATE, JINJA_CONCATENATE},
                                               {JINJA_MULTIPLY, JINJA_MODULO},
                                               {JINJA_POWER, JINJA_POWER}};
    if (level == TN_COUNT(levels))
        return parse_filtered(p, node);
    TN_TRY(parse_arithmetic(p, level + 1, node));
    jinja_operator op;
    while ((op = next_operator(p, levels[level][0], levels[level][1])) != JINJA_OPERATORS) {
        TN_TRY(take(p, NODE_OPERATION, node));
        (*node)->op = op;
        TN_TRY(parse_arithmetic(p, level + 1, &(*node)->b));
    }
    return TN_OK;
}

static tn_status parse_comparison(jinja_parser *p, jinja_node **node)
{
    TN_TRY(parse_arithmetic(p, 0, node));
    if (next_operator(p, JINJA_EQUAL, JINJA_NOT_IN) == JINJA_OPERATORS)
        return TN_OK;
    TN_TRY(jinja_wrap(p, NODE_COMPARISON, node));
    jinja_operator op;
    for (jinja_node **link = &(*node)->b;
         (op = next_operator(p, JINJA_EQUAL, JINJA_NOT_IN)) != JINJA_OPERATORS;
         link = &(*link)->next) {
        TN_TRY(take(p, NODE_OPERATION, link));
        (*link)->op = op;
        if (op == JINJA_NOT_IN)
            TN_TRY(jinja_advance(p));
        TN_TRY(parse_arithmetic(p, 0, &(*link)->b));
    }
    return TN_OK;
}

static tn_status parse_negation(jinja_parser *p, jinja_node **node)
{
    if (!at(p, "not"))
        return parse_comparison(p, node);
    TN_TRY(take(p, NODE_NOT, node));
    return nested(p, parse_negation, &(*node)->a);
}

static tn_status parse_logic(jinja_parser *p, jinja_node_kind kind, jinja_rule *operand,
                             jinja_node **node)
{
    TN_TRY(operand(p, node));
    while (at(p, kind == NODE_AND ? "and" : "or")) {
        TN_TRY(take(p, kind, node));
        TN_TRY(operand(p, &(*node)->b));
    }
    return TN_OK;
}

static tn_status parse_conjunction(jinja_parser *p, jinja_node **node)
{
    return parse_logic(p, NODE_AND, parse_negation, node);
}

tn_status jinja_parse_condition(jinja_parser *p, jinja_node **node)
{
    return parse_logic(p, NODE_OR, parse_conjunction, node);
}

static tn_status parse_choice(jinja_parser *p, jinja_node **node)
{
    TN_TRY(jinja_parse_condition(p, node));
    while (at(p, "if")) {
        TN_TRY(take(p, NODE_CHOICE, node));
        (*node)->b = TN_TAKE((*node)->a);
        TN_TRY(jinja_parse_condition(p, &(*node)->a));
        if (at(p, "else")) {
            TN_TRY(jinja_advance(p));
            TN_TRY(jinja_parse_expression(p, &(*node)->c));
        }
    }
    return TN_OK;
}

tn_status jinja_parse_expression(jinja_parser *p, jinja_node **node)
{
    return nested(p, parse_choice, node);
}
