/* Regular expressions, parsed by recursive descent into a grammar.
 *
 * PCRE2's partial matching would need no parser, but it cannot tell whether the first bytes of a
 * character can be completed, nor whether a partial match can ever end; and it starts again from
 * the first byte for each candidate token. */
#include "base/memory.h"
#include "base/utf8.h"
#include "generate/constraint/compile.h"

#include <ctype.h>
#include <utf8proc.h>

enum {
    COUNT_LIMIT = 1000000000, /* in {m,n} */
    SCAN_LIMIT = 256,
    NO_CHARACTER = UTF8_CODE_POINTS,
};

typedef struct parser {
    tn_grammar *grammar;
    tn_span rest; /* well-formed UTF-8 */
    tn_spelling spelling;
    bool searches; /* any text may come before and after a match that is not anchored */
    size_t depth;
} parser;

typedef struct fragment {
    tn_rule rule;
    size_t least, most; /* characters; SIZE_MAX for no limit */
    tn_rule elastic;    /* the repetition of one character, if nothing else varies in length */
} fragment;

static bool take(parser *p, const char *text)
{
    return tn_span_skip(&p->rest, tn_span_of(text));
}

static bool is_next(const parser *p, const char *any_of)
{
    return p->rest.size > 0 && p->rest.data[0] && strchr(any_of, p->rest.data[0]);
}

static uint32_t take_character(parser *p)
{
    uint32_t code = NO_CHARACTER;
    size_t size = p->rest.size > 0 ? utf8_decode(p->rest, 0, &code) : 0;
    p->rest = (tn_span){p->rest.data + size, p->rest.size - size};
    return code;
}

/* Quotes the pattern from `start` to where the parser is. */
static tn_status refuse(const parser *p, const char *start, const char *cause)
{
    return tn_fail(TN_ERROR_ARGUMENT, "'%.*s' %s", (int)tn_min((size_t)(p->rest.data - start), 40),
                   start, cause);
}

/* Whether a character is in \d, \s or \w as Python has them, or in the general category `name`. */
static bool is_in_class(uint32_t code, char letter, tn_span name)
{
    const char *category = utf8proc_category_string((utf8proc_int32_t)code);
    switch (letter) {
    case 'd':
        return category[0] == 'N' && category[1] == 'd';
    case 's':
        return category[0] == 'Z' || (code >= '\t' && code <= '\r') ||
               (code >= 0x1c && code <= 0x1f) || code == 0x85;
    case 'w':
        return category[0] == 'L' || category[0] == 'N' || code == '_';
    default:
        return tn_span_starts_with((tn_span){category, 2}, name);
    }
}

/* Programs disagree on whether \d, \s and \w reach beyond ASCII. So that all accept the output, a
 * class is ASCII where it allows characters, and Unicode where it forbids them. */
static tn_status add_class(parser *p, char escape, tn_span name, bool in_negated, tn_charset *set)
{
    char letter = (char)(escape | 0x20);
    bool is_inverse = escape != letter, is_unicode = letter == 'p' || is_inverse != in_negated;
    if (is_unicode && ++p->grammar->unicode_scans > SCAN_LIMIT)
        return tn_fail(TN_ERROR_ARGUMENT, "past the limit of %d Unicode classes", SCAN_LIMIT);
    TN_SCOPED(tn_charset) members = {0};
    for (uint32_t code = 0; code < (is_unicode ? UTF8_CODE_POINTS : 128); code++)
        if (is_in_class(code, letter, name) && (is_unicode || code < 0x1c || code > 0x1f))
            TN_TRY(tn_charset_add(&members, code, code));
    if (members.count == 0)
        return tn_fail(TN_ERROR_ARGUMENT, "'%.*s' is not a Unicode general category",
                       (int)tn_min(name.size, 40), name.data);
    if (is_inverse)
        TN_TRY(tn_charset_invert(&members));
    for (size_t i = 0; i < members.count; i++)
        TN_TRY(tn_charset_add(set, members.ranges[i].first, members.ranges[i].last));
    return TN_OK;
}

static tn_status parse_hex(parser *p, const char *start, int digits, uint32_t *code)
{
    uint64_t value = 0;
    for (; digits > 0 && is_next(p, "0123456789abcdefABCDEF"); digits--) {
        uint32_t digit = take_character(p);
        value = value * 16 + (digit <= '9' ? digit - '0' : (digit | 0x20) - 'a' + 10);
    }
    *code = (uint32_t)value;
    bool is_surrogate = value >= 0xd800 && value <= 0xdfff;
    return digits > 0 || value >= UTF8_CODE_POINTS || is_surrogate
               ? refuse(p, start, "is not a character")
               : TN_OK;
}

/* A character, which goes in *code; or a class like \d, which goes in the set. */
static tn_status parse_member(parser *p, bool in_negated, tn_charset *set, uint32_t *code)
{
    static const char letters[] = "afnrtv", controls[] = "\a\f\n\r\t\v";
    const char *start = p->rest.data;
    *code = take_character(p);
    if (*code != '\\')
        return TN_OK;
    *code = NO_CHARACTER;
    if (is_next(p, "dDsSwW"))
        return add_class(p, (char)take_character(p), tn_span_of(""), in_negated, set);
    if (take(p, "p{") || take(p, "P{")) {
        tn_span name = {p->rest.data, 0};
        while (p->rest.size > 0 && !is_next(p, "}"))
            take_character(p);
        name.size = (size_t)(p->rest.data - name.data);
        if (name.size == 0 || !take(p, "}"))
            return refuse(p, start, "needs a category and a '}'");
        return add_class(p, start[1], name, in_negated, set);
    }
    int digits = take(p, "x") ? 2 : take(p, "u") ? 4 : take(p, "U") ? 8 : 0;
    if (digits > 0)
        return parse_hex(p, start, digits, code);
    if (is_next(p, letters)) {
        *code = (uint32_t)controls[strchr(letters, (int)take_character(p)) - letters];
        return TN_OK;
    }
    *code = take_character(p);
    if (*code == NO_CHARACTER)
        return refuse(p, start, "ends the pattern");
    return *code < 128 && isalnum((int)*code) ? refuse(p, start, "is not supported") : TN_OK;
}

/* After the '['. */
static tn_status parse_brackets(parser *p, tn_charset *set)
{
    const char *start = p->rest.data - 1;
    bool is_negated = take(p, "^");
    do {
        const char *member = p->rest.data;
        if (p->rest.size == 0)
            return refuse(p, start, "has no ']'");
        if (take(p, "[:"))
            return refuse(p, member, "begins a POSIX class, which is not supported");
        uint32_t first, last;
        TN_TRY(parse_member(p, is_negated, set, &first));
        last = first;
        if (p->rest.size > 1 && p->rest.data[1] != ']' && first != NO_CHARACTER && take(p, "-")) {
            TN_TRY(parse_member(p, is_negated, set, &last));
            if (last < first || last == NO_CHARACTER)
                return refuse(p, member, "is not a range");
        }
        if (first != NO_CHARACTER)
            TN_TRY(tn_charset_add(set, first, last));
    } while (!take(p, "]"));
    return is_negated ? tn_charset_invert(set) : TN_OK;
}

static tn_status parse_alternatives(parser *p, fragment *result);

/* After the '('. */
static tn_status parse_group(parser *p, fragment *result)
{
    const char *start = p->rest.data - 1;
    if (take(p, "?<=") || take(p, "?<!") || take(p, "?=") || take(p, "?!"))
        return refuse(p, start, "begins a lookaround, which is not supported");
    if (take(p, "?P<") || take(p, "?<")) {
        while (p->rest.size > 0 && take_character(p) != '>')
            continue;
    } else if (!take(p, "?:") && take(p, "?")) {
        take_character(p);
        return refuse(p, start, "is not supported");
    }
    if (++p->depth > TN_CONSTRAINT_DEPTH_LIMIT)
        return tn_fail(TN_ERROR_ARGUMENT, "groups are nested deeper than the limit of %d",
                       TN_CONSTRAINT_DEPTH_LIMIT);
    TN_TRY(parse_alternatives(p, result));
    p->depth--;
    return take(p, ")") ? TN_OK : refuse(p, start, "has no ')'");
}

static tn_status parse_atom(parser *p, fragment *result)
{
    const char *start = p->rest.data;
    if (take(p, "("))
        return parse_group(p, result);
    if (take(p, "*") || take(p, "+") || take(p, "?"))
        return refuse(p, start, "has nothing to repeat");
    if (take(p, "{"))
        return refuse(p, start, "must follow something as a count like {2,5}, or be escaped");
    if (take(p, "^") || take(p, "$"))
        return refuse(p, start, "is supported only at an end of the pattern, outside groups");
    TN_SCOPED(tn_charset) set = {0};
    uint32_t code = NO_CHARACTER;
    if (take(p, ".")) {
        TN_TRY(tn_charset_add(&set, '\n', '\n'));
        TN_TRY(tn_charset_invert(&set));
    } else {
        TN_TRY(take(p, "[") ? parse_brackets(p, &set) : parse_member(p, false, &set, &code));
    }
    if (code != NO_CHARACTER)
        TN_TRY(tn_charset_add(&set, code, code));
    *result = (fragment){tn_rule_charset(p->grammar, &set, p->spelling), 1, 1};
    return p->grammar->status;
}

static uint32_t take_count(parser *p, uint32_t if_absent)
{
    if (!is_next(p, "0123456789"))
        return if_absent;
    size_t count = 0;
    while (is_next(p, "0123456789"))
        count = tn_min(count * 10 + take_character(p) - '0', COUNT_LIMIT + 1);
    return (uint32_t)count;
}

static fragment repeat(parser *p, fragment body, uint32_t least, uint32_t most)
{
    tn_rule rule = tn_rule_repeat(p->grammar, body.rule, least, most);
    return (fragment){rule, tn_size_product(body.least, least),
                      tn_size_product(body.most, most == TN_UNBOUNDED ? SIZE_MAX : most),
                      body.least == 1 && body.most == 1 ? rule : TN_NOTHING};
}

static tn_status parse_piece(parser *p, fragment *result)
{
    TN_TRY(parse_atom(p, result));
    if (!is_next(p, "*+?{"))
        return TN_OK;
    const char *start = p->rest.data;
    uint32_t mark = take_character(p), least = mark == '+', most = mark == '?' ? 1 : TN_UNBOUNDED;
    if (mark == '{') {
        least = take_count(p, 0);
        most = take(p, ",") ? take_count(p, TN_UNBOUNDED) : least;
        if (p->rest.data == start + 1 || !take(p, "}") || least > most)
            return refuse(p, start, "is not a count like {2,5}; a brace is written \\{");
        if (least > COUNT_LIMIT || most == COUNT_LIMIT + 1)
            return refuse(p, start, "is past the limit of a billion");
    }
    if (take(p, "+"))
        return refuse(p, start, "is possessive, which is not supported");
    take(p, "?"); /* a lazy repetition matches the same texts */
    *result = repeat(p, *result, least, most);
    return TN_OK;
}

static fragment join(parser *p, fragment a, fragment b)
{
    tn_rule elastic = a.least == a.most ? b.elastic : b.least == b.most ? a.elastic : TN_NOTHING;
    return (fragment){tn_rule_then(p->grammar, a.rule, b.rule), tn_size_sum(a.least, b.least),
                      tn_size_sum(a.most, b.most), elastic};
}

static fragment any_text(parser *p)
{
    tn_rule any = tn_rule_characters(p->grammar, 0, UTF8_CODE_POINTS - 1, p->spelling);
    return repeat(p, (fragment){any, 1, 1}, 0, TN_UNBOUNDED);
}

static bool take_end_anchor(parser *p)
{
    parser ahead = *p;
    if (p->depth > 0 || !(take(&ahead, "$") || take(&ahead, "\\Z") || take(&ahead, "\\z")) ||
        (ahead.rest.size > 0 && !is_next(&ahead, "|")))
        return false;
    *p = ahead;
    return true;
}

static tn_status parse_sequence(parser *p, fragment *result)
{
    bool pads = p->searches && p->depth == 0;
    bool is_anchored = p->depth == 0 && (take(p, "^") || take(p, "\\A"));
    *result = pads && !is_anchored ? any_text(p) : (fragment){TN_EMPTY};
    while (p->rest.size > 0 && !is_next(p, "|)")) {
        if (take_end_anchor(p))
            return TN_OK;
        fragment piece;
        TN_TRY(parse_piece(p, &piece));
        *result = join(p, *result, piece);
    }
    if (pads)
        *result = join(p, *result, any_text(p));
    return p->grammar->status;
}

static tn_status parse_alternatives(parser *p, fragment *result)
{
    TN_TRY(parse_sequence(p, result));
    while (take(p, "|")) {
        fragment other;
        TN_TRY(parse_sequence(p, &other));
        *result = (fragment){tn_rule_either(p->grammar, result->rule, other.rule),
                             tn_min(result->least, other.least), tn_max(result->most, other.most)};
    }
    return TN_OK;
}

static tn_status parse(parser *p, fragment *result)
{
    if (p->rest.size > TN_CONSTRAINT_TEXT_LIMIT)
        return tn_fail(TN_ERROR_ARGUMENT, "past the limit of %d bytes", TN_CONSTRAINT_TEXT_LIMIT);
    if (utf8_valid_size(p->rest) < p->rest.size)
        return tn_fail(TN_ERROR_ARGUMENT, "a byte is not UTF-8");
    TN_TRY(parse_alternatives(p, result));
    return p->rest.size > 0 ? tn_fail(TN_ERROR_ARGUMENT, "a ')' has no '('") : p->grammar->status;
}

tn_status tn_compile_regex(tn_grammar *grammar, tn_span pattern)
{
    fragment whole;
    TN_TRY(parse(&(parser){grammar, pattern, TN_SPELL_UTF8}, &whole));
    grammar->root = tn_rule_repeat(grammar, whole.rule, 1, 1); /* a node, even if it is empty */
    return TN_OK;
}

tn_status tn_compile_string_pattern(tn_grammar *grammar, tn_span pattern, uint32_t least,
                                    uint32_t most, tn_rule *rule)
{
    fragment whole;
    TN_TRY(parse(&(parser){grammar, pattern, TN_SPELL_JSON, .searches = true}, &whole));
    bool is_apart = whole.most < least || whole.least > most || least > most;
    *rule = is_apart ? TN_NOTHING : whole.rule;
    if (is_apart || (whole.least >= least && (whole.most <= most || most == TN_UNBOUNDED)))
        return TN_OK;
    if (whole.elastic == TN_NOTHING)
        return tn_fail(TN_ERROR_ARGUMENT,
                       "cannot be combined with minLength or maxLength unless "
                       "it is anchored and only one repetition varies in length");
    tn_grammar_node *elastic = &grammar->nodes[whole.elastic];
    size_t fixed = whole.least - elastic->least;
    elastic->least = (uint32_t)(tn_max(least, whole.least) - fixed);
    if (most != TN_UNBOUNDED)
        elastic->most = (uint32_t)(tn_min(most, whole.most) - fixed);
    return TN_OK;
}
