/* The syntax tree, and the recursive-descent parser that makes it. */
#ifndef JINJA_SYNTAX_H
#define JINJA_SYNTAX_H

#include "jinja/lexer.h"
#include "jinja/operators.h"

/* What `a`, `b` and `c` are for each kind. "..." is a list, linked by `next`. */
typedef enum jinja_node_kind {
    NODE_LITERAL,
    NODE_NAME,
    NODE_LIST,       /* [a...] */
    NODE_TUPLE,      /* (a...) */
    NODE_DICT,       /* {a...}, keys and values in turn */
    NODE_ATTRIBUTE,  /* a.name */
    NODE_SUBSCRIPT,  /* a[b] */
    NODE_SLICE,      /* a[b...], three bounds */
    NODE_CALL,       /* a(b...) */
    NODE_KEYWORD,    /* name=a, an argument or a macro's parameter, which may lack `a` */
    NODE_FILTER,     /* a | name(b...) */
    NODE_TEST,       /* a is name(b...) */
    NODE_NOT,        /* not a */
    NODE_SIGN,       /* op a */
    NODE_AND,        /* a and b */
    NODE_OR,         /* a or b */
    NODE_OPERATION,  /* a op b */
    NODE_COMPARISON, /* a b..., where each is an operation without its left operand */
    NODE_CHOICE,     /* b if a else c */
    NODE_BLOCK,      /* the output of the statements a..., as a string */

    NODE_OUTPUT,     /* {{ a }} */
    NODE_IF,         /* if a: b... else c... */
    NODE_FOR,        /* for target in a if condition: b... else c... */
    NODE_SET,        /* set target = a */
    NODE_MACRO,      /* macro name(a...): b... */
    NODE_GENERATION, /* generation: a... */
    NODE_BREAK,
    NODE_CONTINUE,
} jinja_node_kind;

typedef struct jinja_node {
    jinja_node_kind kind;
    jinja_operator op;
    size_t line;
    jinja_value value;                   /* a literal, or a name as a string */
    const struct jinja_builtin *builtin; /* a filter's or a test's; NULL if it is not supported */
    struct jinja_node *a, *b, *c, *target, *condition, *next;
} jinja_node;

typedef struct jinja_parser {
    jinja_run *run;
    jinja_lexer lexer;
    jinja_lexeme current, following;
    bool is_in_loop, has_generation;
} jinja_parser;

/* Starts the parser, which has its run and its lexer, and parses all the statements. */
tn_status jinja_parse_template(jinja_parser *parser, jinja_node **statements) TN_CHECKED;

/* The rest is what the grammars of expressions and of statements share. */

/* Whether the lexeme is that name or symbol. */
bool jinja_is(const jinja_lexeme *lexeme, const char *word);
tn_status jinja_advance(jinja_parser *parser) TN_CHECKED;
tn_status jinja_expect(jinja_parser *parser, const char *word) TN_CHECKED;
tn_status jinja_expect_name(jinja_parser *parser, jinja_value *name) TN_CHECKED;

/* Puts a new node in *node, with what was there as its `a`. */
tn_status jinja_wrap(jinja_parser *parser, jinja_node_kind kind, jinja_node **node) TN_CHECKED;

/* Each rule fills an empty *node. */
typedef tn_status jinja_rule(jinja_parser *parser, jinja_node **node);
jinja_rule jinja_parse_expression, jinja_parse_condition, jinja_parse_primary;

/* One item, or a tuple if there is a comma. A condition is an expression with no inline if. */
tn_status jinja_parse_tuple(jinja_parser *parser, jinja_rule *item, jinja_node **node) TN_CHECKED;

/* Items up to and including the closer, with commas between them. */
tn_status jinja_parse_list(jinja_parser *parser, jinja_rule *item, const char *closer,
                           jinja_node **first) TN_CHECKED;

/* Applies a filter or a test, whose name is next, to *node. */
tn_status jinja_parse_builtin(jinja_parser *parser, jinja_node_kind kind,
                              jinja_node **node) TN_CHECKED;

#endif
