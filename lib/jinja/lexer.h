/* A template's source as lexemes. They are not called tokens, which are a model's. */
#ifndef JINJA_LEXER_H
#define JINJA_LEXER_H

#include "jinja/value.h"

typedef enum jinja_lexeme_kind {
    LEXEME_END,
    LEXEME_TEXT,    /* what lies between tags, less the whitespace that they strip */
    LEXEME_LITERAL, /* a string or a number */
    LEXEME_NAME,
    LEXEME_SYMBOL, /* an operator, a bracket, or one of {{ }} {% %} */
} jinja_lexeme_kind;

typedef struct jinja_lexeme {
    jinja_lexeme_kind kind;
    size_t line;
    tn_span spelling;
    jinja_value value; /* a literal's; for the others, the spelling as a string */
} jinja_lexeme;

/* Starts as {run, source}, with lines that end in LF. */
typedef struct jinja_lexer {
    jinja_run *run;
    tn_span source;
    size_t at, newlines, counted; /* there are so many newlines before source[counted] */
    const char *closer;           /* "}}" or "%}" inside a tag */
    size_t open_brackets;
} jinja_lexer;

/* Sets the lexeme's line even if it fails. */
tn_status jinja_next_lexeme(jinja_lexer *lexer, jinja_lexeme *lexeme) TN_CHECKED;

#endif
