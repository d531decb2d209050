/* A context-free grammar over bytes. Choices, regular expressions and JSON schemas all compile to
 * one. A rule is an index into the grammar's nodes, and may be used any number of times. */
#ifndef GENERATE_CONSTRAINT_GRAMMAR_H
#define GENERATE_CONSTRAINT_GRAMMAR_H

#include "base/bytes.h"

typedef uint32_t tn_rule;

#define TN_UNBOUNDED UINT32_MAX

enum {
    TN_NOTHING,                 /* the rule that matches no text, */
    TN_EMPTY,                   /* and the one that matches only the empty text */
    TN_GRAMMAR_LIMIT = 1 << 20, /* nodes */
};

typedef struct tn_byte_set {
    uint64_t bits[4];
} tn_byte_set;

static inline bool tn_has_bit(const uint64_t *bits, size_t index)
{
    return bits[index / 64] >> index % 64 & 1;
}

static inline void tn_set_bit(uint64_t *bits, size_t index)
{
    bits[index / 64] |= (uint64_t)1 << index % 64;
}

typedef enum tn_node_kind {
    TN_NODE_BYTE,     /* any one of `bytes` */
    TN_NODE_SEQUENCE, /* `left`, then `right` */
    TN_NODE_EITHER,   /* `left` or `right` */
    TN_NODE_REPEAT,   /* `left`, from `least` to `most` times */
} tn_node_kind;

typedef struct tn_grammar_node {
    tn_node_kind kind;
    tn_rule left, right;
    uint32_t least, most;
    tn_byte_set bytes;
} tn_grammar_node;

/* Starts as {0}. So that calls can be nested, a function that fails to add a rule returns
 * TN_NOTHING and leaves its failure in `status`, which is checked once at the end. */
typedef struct tn_grammar {
    tn_grammar_node *nodes;
    size_t count, capacity;
    tn_rule root;
    tn_rule single_bytes[256]; /* made when first used */
    size_t unicode_scans;      /* classes that took a pass over all of Unicode */
    tn_status status;
} tn_grammar;

void tn_grammar_release(tn_grammar *grammar);

tn_rule tn_rule_range(tn_grammar *grammar, int first_byte, int last_byte);
tn_rule tn_rule_text(tn_grammar *grammar, const char *text);
tn_rule tn_rule_then(tn_grammar *grammar, tn_rule left, tn_rule right);
tn_rule tn_rule_either(tn_grammar *grammar, tn_rule left, tn_rule right);
tn_rule tn_rule_repeat(tn_grammar *grammar, tn_rule rule, uint32_t least, uint32_t most);

static inline tn_rule tn_rule_optional(tn_grammar *grammar, tn_rule rule)
{
    return tn_rule_either(grammar, rule, TN_EMPTY);
}

/* For recursion: a rule that can be used before it is defined. It must not begin with itself. */
tn_rule tn_rule_declare(tn_grammar *grammar);
void tn_rule_define(tn_grammar *grammar, tn_rule declared, tn_rule definition);

/* A set of characters, as ranges of code points in any order. Starts as {0}. */
typedef struct tn_charset {
    struct tn_code_range {
        uint32_t first, last;
    } * ranges;
    size_t count, capacity;
} tn_charset;

tn_status tn_charset_add(tn_charset *set, uint32_t first, uint32_t last) TN_CHECKED;
tn_status tn_charset_invert(tn_charset *set) TN_CHECKED;
void tn_charset_release(tn_charset *set);

typedef enum tn_spelling {
    TN_SPELL_UTF8,
    TN_SPELL_JSON, /* inside a string: UTF-8, with only the escapes that JSON requires */
} tn_spelling;

/* Any one character of the set, which is sorted in passing. */
tn_rule tn_rule_charset(tn_grammar *grammar, tn_charset *set, tn_spelling spelling);
tn_rule tn_rule_characters(tn_grammar *grammar, uint32_t first, uint32_t last,
                           tn_spelling spelling);

#endif
