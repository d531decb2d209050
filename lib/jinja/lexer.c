/* Jinja's lexical rules, with trim_blocks and lstrip_blocks, as transformers sets them. */
#include "jinja/lexer.h"

#include "jinja/strings.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <utf8proc.h>

static char peek(const jinja_lexer *lexer, size_t ahead)
{
    return lexer->at + ahead < lexer->source.size ? lexer->source.data[lexer->at + ahead] : '\0';
}

static bool is_one_of(char c, const char *set)
{
    return c && strchr(set, c);
}

static bool skip(jinja_lexer *lexer, const char *word)
{
    tn_span rest = {lexer->source.data + lexer->at, lexer->source.size - lexer->at};
    bool is_next = tn_span_starts_with(rest, tn_span_of(word));
    lexer->at += is_next ? strlen(word) : 0;
    return is_next;
}

static void skip_spaces(jinja_lexer *lexer)
{
    jinja_text rest = jinja_slice(jinja_own(lexer->source), lexer->at, lexer->source.size);
    lexer->at += rest.size - jinja_strip_spaces(rest, JINJA_LEFT).size;
}

static tn_status yield(jinja_lexeme *lexeme, jinja_lexeme_kind kind, tn_span spelling)
{
    *lexeme = (jinja_lexeme){kind, lexeme->line, spelling, jinja_string(jinja_own(spelling))};
    return TN_OK;
}

/* A tag that ends with '-' strips the whitespace after it. Otherwise a statement or a comment
 * strips one newline, unless it ends with '+'. */
static bool skip_closer(jinja_lexer *lexer, const char *closer)
{
    char sign = is_one_of(peek(lexer, 0), *closer == '}' ? "-" : "-+") ? peek(lexer, 0) : '\0';
    size_t offset = sign != '\0';
    if (peek(lexer, offset) != closer[0] || peek(lexer, offset + 1) != closer[1])
        return false;
    lexer->at += offset + 2;
    if (sign == '-')
        skip_spaces(lexer);
    else if (!sign && *closer != '}')
        skip(lexer, "\n");
    return true;
}

static bool is_at_tag(const jinja_lexer *lexer)
{
    return peek(lexer, 0) == '{' && is_one_of(peek(lexer, 1), "{%#");
}

/* A tag that starts with '-' strips the whitespace before it. Otherwise a statement or a comment
 * strips its indentation, unless it starts with '+'. */
static tn_span read_text(jinja_lexer *lexer)
{
    size_t start = lexer->at;
    while (lexer->at < lexer->source.size && !is_at_tag(lexer))
        lexer->at++;
    tn_span text = {lexer->source.data + start, lexer->at - start};
    if (!is_at_tag(lexer))
        return text;
    size_t stripped = jinja_strip_spaces(jinja_own(text), JINJA_RIGHT).size;
    if (peek(lexer, 2) == '-')
        return (tn_span){text.data, stripped};
    const char *newline = memrchr(text.data, '\n', text.size);
    size_t line_start = newline ? (size_t)(newline + 1 - text.data) : 0;
    bool starts_line = newline || start == 0 || text.data[-1] == '\n';
    if (peek(lexer, 1) != '{' && peek(lexer, 2) != '+' && starts_line && stripped <= line_start)
        text.size = line_start;
    return text;
}

/* The digits of \x, \u, \U or an octal escape. */
static tn_status read_code(jinja_lexer *lexer, int base, size_t most, jinja_text *text)
{
    char digits[9] = {0};
    size_t count = 0;
    while (count < most &&
           is_one_of(peek(lexer, 0), base == 8 ? "01234567" : "0123456789abcdefABCDEF"))
        digits[count++] = lexer->source.data[lexer->at++];
    long code = strtol(digits, NULL, base);
    if ((base == 16 && count < most) || code > 0x10ffff)
        return jinja_fail("a string has a malformed escape");
    if (!utf8proc_codepoint_valid((utf8proc_int32_t)code))
        return jinja_refuse("a surrogate in a string");
    return jinja_append_character(lexer->run, text, (uint32_t)code, 0);
}

static tn_status read_escape(jinja_lexer *lexer, jinja_text *text)
{
    static const char letters[] = "abfnrtv\\'\"", meanings[] = "\a\b\f\n\r\t\v\\'\"";
    char c = peek(lexer, 0);
    if (is_one_of(c, "01234567"))
        return read_code(lexer, 8, 3, text);
    if (c == 'N' || !isascii(c))
        return jinja_refuse("a backslash before 'N' or a character outside ASCII");
    if (!is_one_of(c, letters) && !is_one_of(c, "xuU\n"))
        return jinja_append_word(lexer->run, text, "\\");
    lexer->at++;
    if (is_one_of(c, "xuU"))
        return read_code(lexer, 16, c == 'x' ? 2 : c == 'u' ? 4 : 8, text);
    if (c == '\n')
        return TN_OK;
    return jinja_append_character(lexer->run, text,
                                  (uint32_t)meanings[strchr(letters, c) - letters], 0);
}

static tn_status read_string(jinja_lexer *lexer, jinja_value *value)
{
    const char quote[] = {lexer->source.data[lexer->at++], '\0'};
    jinja_text text = {0};
    while (!skip(lexer, quote)) {
        if (lexer->at == lexer->source.size)
            return jinja_fail("a string is never closed");
        if (skip(lexer, "\\"))
            TN_TRY(read_escape(lexer, &text));
        else
            TN_TRY(jinja_append_marked(lexer->run, &text,
                                       (tn_span){lexer->source.data + lexer->at++, 1}, 0));
    }
    *value = jinja_string(jinja_own(jinja_span(text)));
    return TN_OK;
}

static void skip_digits(jinja_lexer *lexer, size_t after)
{
    for (lexer->at += after; isdigit((uint8_t)peek(lexer, 0));)
        lexer->at++;
}

/* After a dot a number is an index, as in a.0.1, and has no fraction. */
static tn_status read_number(jinja_lexer *lexer, jinja_value *value)
{
    size_t start = lexer->at;
    bool is_index = lexer->source.data[start - 1] == '.';
    skip_digits(lexer, 0);
    size_t integer_end = lexer->at;
    if (!is_index && peek(lexer, 0) == '.' && isdigit((uint8_t)peek(lexer, 1)))
        skip_digits(lexer, 1);
    size_t exponent = 1 + is_one_of(peek(lexer, 1), "+-");
    if (!is_index && is_one_of(peek(lexer, 0), "eE") && isdigit((uint8_t)peek(lexer, exponent)))
        skip_digits(lexer, exponent);
    char digits[64] = {0};
    if (lexer->at - start >= sizeof digits || is_one_of(peek(lexer, 0), "_xXbB"))
        return jinja_refuse("a number that is not plain decimal");
    memcpy(digits, lexer->source.data + start, lexer->at - start);
    if (lexer->at > integer_end) {
        *value = jinja_float(strtod(digits, NULL));
        return TN_OK;
    }
    errno = 0;
    *value = jinja_integer(strtoll(digits, NULL, 10));
    return errno ? jinja_refuse("an integer beyond 64 bits") : TN_OK;
}

static tn_status read_symbol(jinja_lexer *lexer)
{
    static const char *const pairs[] = {"**", "//", "==", "!=", "<=", ">="};
    for (size_t i = 0; i < TN_COUNT(pairs); i++)
        if (skip(lexer, pairs[i]))
            return TN_OK;
    char c = peek(lexer, 0);
    if (!is_one_of(c, "+-*/%~<>=.,:|()[]{}"))
        return jinja_fail("unexpected character '%c'", isgraph((uint8_t)c) ? c : '?');
    lexer->open_brackets += is_one_of(c, "([{");
    lexer->open_brackets -= is_one_of(c, ")]}") && lexer->open_brackets > 0;
    lexer->at++;
    return TN_OK;
}

static tn_status read_in_tag(jinja_lexer *lexer, jinja_lexeme *lexeme)
{
    size_t start = lexer->at;
    char c = peek(lexer, 0);
    if (lexer->open_brackets == 0 && skip_closer(lexer, lexer->closer))
        return yield(lexeme, LEXEME_SYMBOL, tn_span_of(TN_TAKE(lexer->closer)));
    if (c == '"' || c == '\'' || isdigit((uint8_t)c)) {
        TN_TRY(isdigit((uint8_t)c) ? read_number(lexer, &lexeme->value)
                                   : read_string(lexer, &lexeme->value));
        lexeme->kind = LEXEME_LITERAL;
        lexeme->spelling = (tn_span){lexer->source.data + start, lexer->at - start};
        return TN_OK;
    }
    while (isalnum((uint8_t)peek(lexer, 0)) || peek(lexer, 0) == '_')
        lexer->at++;
    bool is_name = lexer->at > start;
    if (!is_name)
        TN_TRY(read_symbol(lexer));
    return yield(lexeme, is_name ? LEXEME_NAME : LEXEME_SYMBOL,
                 (tn_span){lexer->source.data + start, lexer->at - start});
}

tn_status jinja_next_lexeme(jinja_lexer *lexer, jinja_lexeme *lexeme)
{
    for (;;) {
        if (lexer->closer)
            skip_spaces(lexer);
        for (; lexer->counted < lexer->at; lexer->counted++)
            lexer->newlines += lexer->source.data[lexer->counted] == '\n';
        lexeme->line = lexer->newlines + 1;
        if (lexer->at == lexer->source.size)
            return yield(lexeme, LEXEME_END, tn_span_of(""));
        if (lexer->closer)
            return read_in_tag(lexer, lexeme);
        if (!is_at_tag(lexer)) {
            tn_span text = read_text(lexer);
            if (text.size > 0)
                return yield(lexeme, LEXEME_TEXT, text);
            continue;
        }
        char kind = peek(lexer, 1);
        lexer->at += 2 + is_one_of(peek(lexer, 2), "-+");
        if (kind != '#') {
            lexer->closer = kind == '{' ? "}}" : "%}";
            return yield(lexeme, LEXEME_SYMBOL, tn_span_of(kind == '{' ? "{{" : "{%"));
        }
        while (!skip_closer(lexer, "#}"))
            if (lexer->at++ == lexer->source.size)
                return jinja_fail("a comment is never closed");
    }
}
