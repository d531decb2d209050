/* The grammar of statements. */
#include "jinja/syntax.h"

static tn_status parse_body(jinja_parser *p, jinja_node **first);

static bool at(const jinja_parser *p, const char *word)
{
    return jinja_is(&p->current, word);
}

/* Passes the name of the tag that ends a body, and the rest of that tag. */
static tn_status close_tag(jinja_parser *p, const char *name)
{
    TN_TRY(jinja_expect(p, name));
    return jinja_expect(p, "%}");
}

/* A body whose output is gathered; `break` cannot leave it. */
static tn_status parse_enclosed(jinja_parser *p, const char *closer, jinja_node **first)
{
    bool was_in_loop = p->is_in_loop;
    p->is_in_loop = false;
    TN_TRY(parse_body(p, first));
    p->is_in_loop = was_in_loop;
    return close_tag(p, closer);
}

static tn_status parse_else(jinja_parser *p, const char *closer, jinja_node *node)
{
    if (at(p, "else")) {
        TN_TRY(jinja_advance(p));
        TN_TRY(parse_body(p, &node->c));
    }
    return close_tag(p, closer);
}

static tn_status parse_if(jinja_parser *p, jinja_node *node)
{
    for (;; node = node->c) {
        TN_TRY(jinja_parse_tuple(p, jinja_parse_condition, &node->a));
        TN_TRY(parse_body(p, &node->b));
        if (!at(p, "elif"))
            return parse_else(p, "endif", node);
        TN_TRY(jinja_wrap(p, NODE_IF, &node->c));
        TN_TRY(jinja_advance(p));
    }
}

static tn_status parse_for(jinja_parser *p, jinja_node *node)
{
    TN_TRY(jinja_parse_tuple(p, jinja_parse_primary, &node->target));
    TN_TRY(jinja_expect(p, "in"));
    TN_TRY(jinja_parse_tuple(p, jinja_parse_condition, &node->a));
    if (at(p, "if")) {
        TN_TRY(jinja_advance(p));
        TN_TRY(jinja_parse_expression(p, &node->condition));
    }
    if (at(p, "recursive"))
        return jinja_refuse("a recursive loop");
    bool was_in_loop = p->is_in_loop;
    p->is_in_loop = true;
    TN_TRY(parse_body(p, &node->b));
    p->is_in_loop = was_in_loop;
    return parse_else(p, "endfor", node);
}

/* The filters of a `set` or `filter` block, and then its body. */
static tn_status parse_block(jinja_parser *p, bool starts_with_filter, const char *closer,
                             jinja_node **node)
{
    TN_TRY(jinja_wrap(p, NODE_BLOCK, node));
    jinja_node *block = *node;
    if (starts_with_filter)
        TN_TRY(jinja_parse_builtin(p, NODE_FILTER, node));
    while (at(p, "|")) {
        TN_TRY(jinja_advance(p));
        TN_TRY(jinja_parse_builtin(p, NODE_FILTER, node));
    }
    return parse_enclosed(p, closer, &block->a);
}

static tn_status parse_filter(jinja_parser *p, jinja_node *node)
{
    return parse_block(p, true, "endfilter", &node->a);
}

static tn_status parse_set(jinja_parser *p, jinja_node *node)
{
    TN_TRY(jinja_parse_tuple(p, jinja_parse_primary, &node->target));
    if (at(p, ".")) {
        TN_TRY(jinja_wrap(p, NODE_ATTRIBUTE, &node->target));
        TN_TRY(jinja_advance(p));
        TN_TRY(jinja_expect_name(p, &node->target->value));
    }
    if (!at(p, "="))
        return parse_block(p, false, "endset", &node->a);
    TN_TRY(jinja_advance(p));
    TN_TRY(jinja_parse_tuple(p, jinja_parse_expression, &node->a));
    return jinja_expect(p, "%}");
}

static tn_status parse_parameter(jinja_parser *p, jinja_node **node)
{
    TN_TRY(jinja_wrap(p, NODE_KEYWORD, node));
    TN_TRY(jinja_expect_name(p, &(*node)->value));
    if (!at(p, "="))
        return TN_OK;
    TN_TRY(jinja_advance(p));
    return jinja_parse_expression(p, &(*node)->a);
}

static tn_status parse_macro(jinja_parser *p, jinja_node *node)
{
    TN_TRY(jinja_expect_name(p, &node->value));
    TN_TRY(jinja_expect(p, "("));
    TN_TRY(jinja_parse_list(p, parse_parameter, ")", &node->a));
    return parse_enclosed(p, "endmacro", &node->b);
}

static tn_status parse_generation(jinja_parser *p, jinja_node *node)
{
    p->has_generation = true;
    return parse_enclosed(p, "endgeneration", &node->a);
}

static tn_status parse_jump(jinja_parser *p, jinja_node *node)
{
    if (!p->is_in_loop)
        return jinja_fail("'%s' is outside a loop",
                          node->kind == NODE_BREAK ? "break" : "continue");
    return jinja_expect(p, "%}");
}

static const struct {
    const char *name;
    jinja_node_kind kind;
    tn_status (*parse)(jinja_parser *p, jinja_node *node); /* what follows the name */
} tags[] = {
    {"if", NODE_IF, parse_if},
    {"for", NODE_FOR, parse_for},
    {"set", NODE_SET, parse_set},
    {"macro", NODE_MACRO, parse_macro},
    {"filter", NODE_OUTPUT, parse_filter},
    {"generation", NODE_GENERATION, parse_generation},
    {"break", NODE_BREAK, parse_jump},
    {"continue", NODE_CONTINUE, parse_jump},
};

static tn_status parse_tag(jinja_parser *p, jinja_node *node)
{
    for (size_t i = 0; i < TN_COUNT(tags); i++)
        if (at(p, tags[i].name)) {
            node->kind = tags[i].kind;
            TN_TRY(jinja_advance(p));
            return tags[i].parse(p, node);
        }
    return jinja_refuse("the tag '%.*s'", JINJA_SHOWN(p->current.spelling));
}

/* Stops at the end, or at the name of a tag that ends a body. */
static tn_status parse_statements(jinja_parser *p, jinja_node **node)
{
    for (; p->current.kind != LEXEME_END; node = &(*node)->next) {
        jinja_lexeme first = p->current;
        TN_TRY(jinja_advance(p));
        bool is_tag = jinja_is(&first, "{%");
        if (is_tag && (at(p, "else") || at(p, "elif") ||
                       tn_span_starts_with(p->current.spelling, tn_span_of("end"))))
            break;
        TN_TRY(jinja_wrap(p, NODE_OUTPUT, node));
        if (is_tag) {
            TN_TRY(parse_tag(p, *node));
        } else if (first.kind == LEXEME_TEXT) {
            TN_TRY(jinja_wrap(p, NODE_LITERAL, &(*node)->a));
            (*node)->a->value = first.value;
        } else {
            TN_TRY(jinja_parse_tuple(p, jinja_parse_expression, &(*node)->a));
            TN_TRY(jinja_expect(p, "}}"));
        }
    }
    return TN_OK;
}

/* Begins with the end of the tag that opens it. */
static tn_status parse_body(jinja_parser *p, jinja_node **first)
{
    TN_TRY(jinja_expect(p, "%}"));
    TN_TRY(jinja_descend(p->run));
    TN_TRY(parse_statements(p, first));
    p->run->depth--;
    return TN_OK;
}

tn_status jinja_parse_template(jinja_parser *p, jinja_node **statements)
{
    TN_TRY(jinja_advance(p));
    TN_TRY(jinja_advance(p));
    TN_TRY(parse_statements(p, statements));
    if (p->current.kind != LEXEME_END)
        return jinja_fail("'%.*s' closes nothing", JINJA_SHOWN(p->current.spelling));
    return TN_OK;
}
