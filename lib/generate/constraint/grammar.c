/* Building a grammar's rules, and spelling sets of characters as bytes. */
#include "generate/constraint/grammar.h"

#include "base/memory.h"
#include "base/utf8.h"

typedef struct tn_code_range code_range;

void tn_grammar_release(tn_grammar *grammar)
{
    free(grammar->nodes);
    *grammar = (tn_grammar){0};
}

static tn_rule add(tn_grammar *grammar, tn_grammar_node node)
{
    if (grammar->status == TN_OK && grammar->count == TN_GRAMMAR_LIMIT)
        grammar->status = tn_fail(
            TN_ERROR_ARGUMENT, "too large: past the limit of %d grammar rules", TN_GRAMMAR_LIMIT);
    if (grammar->status == TN_OK)
        grammar->status = TN_RESERVE(grammar->nodes, grammar->capacity, grammar->count + 3);
    if (grammar->status != TN_OK)
        return TN_NOTHING;
    if (grammar->count == 0) {
        grammar->nodes[grammar->count++] = (tn_grammar_node){TN_NODE_BYTE};   /* TN_NOTHING */
        grammar->nodes[grammar->count++] = (tn_grammar_node){TN_NODE_REPEAT}; /* TN_EMPTY */
    }
    grammar->nodes[grammar->count] = node;
    return (tn_rule)grammar->count++;
}

tn_rule tn_rule_range(tn_grammar *grammar, int first_byte, int last_byte)
{
    if (first_byte > last_byte)
        return TN_NOTHING;
    if (first_byte == last_byte && grammar->single_bytes[first_byte])
        return grammar->single_bytes[first_byte];
    tn_grammar_node node = {TN_NODE_BYTE};
    for (int byte = first_byte; byte <= last_byte; byte++)
        tn_set_bit(node.bytes.bits, (size_t)byte);
    tn_rule rule = add(grammar, node);
    if (first_byte == last_byte)
        grammar->single_bytes[first_byte] = rule;
    return rule;
}

tn_rule tn_rule_text(tn_grammar *grammar, const char *text)
{
    tn_rule rule = TN_EMPTY;
    for (size_t at = strlen(text); at-- > 0;) {
        uint8_t byte = (uint8_t)text[at];
        rule = tn_rule_then(grammar, tn_rule_range(grammar, byte, byte), rule);
    }
    return rule;
}

tn_rule tn_rule_then(tn_grammar *grammar, tn_rule left, tn_rule right)
{
    if (left == TN_NOTHING || right == TN_NOTHING)
        return TN_NOTHING;
    if (left == TN_EMPTY || right == TN_EMPTY)
        return left == TN_EMPTY ? right : left;
    return add(grammar, (tn_grammar_node){TN_NODE_SEQUENCE, left, right});
}

tn_rule tn_rule_either(tn_grammar *grammar, tn_rule left, tn_rule right)
{
    if (left == TN_NOTHING || right == TN_NOTHING)
        return left == TN_NOTHING ? right : left;
    return add(grammar, (tn_grammar_node){TN_NODE_EITHER, left, right});
}

tn_rule tn_rule_repeat(tn_grammar *grammar, tn_rule rule, uint32_t least, uint32_t most)
{
    if (least > most)
        return TN_NOTHING;
    return add(grammar, (tn_grammar_node){TN_NODE_REPEAT, rule, .least = least, .most = most});
}

tn_rule tn_rule_declare(tn_grammar *grammar)
{
    return add(grammar, (tn_grammar_node){TN_NODE_EITHER});
}

void tn_rule_define(tn_grammar *grammar, tn_rule declared, tn_rule definition)
{
    if (declared != TN_NOTHING)
        grammar->nodes[declared].left = definition;
}

tn_status tn_charset_add(tn_charset *set, uint32_t first, uint32_t last)
{
    if (set->count > 0 && set->ranges[set->count - 1].last + 1 == first) {
        set->ranges[set->count - 1].last = last;
        return TN_OK;
    }
    TN_TRY(TN_RESERVE(set->ranges, set->capacity, set->count + 1));
    set->ranges[set->count++] = (code_range){first, last};
    return TN_OK;
}

void tn_charset_release(tn_charset *set)
{
    free(set->ranges);
    *set = (tn_charset){0};
}

static int compare_ranges(const void *a, const void *b)
{
    return (int)((const code_range *)a)->first - (int)((const code_range *)b)->first;
}

/* Sorts the ranges, and joins those that touch. */
static void normalize(tn_charset *set)
{
    if (set->count < 2)
        return;
    qsort(set->ranges, set->count, sizeof *set->ranges, compare_ranges);
    code_range *kept = set->ranges;
    for (size_t i = 1; i < set->count; i++) {
        if (set->ranges[i].first > kept->last + 1)
            *++kept = set->ranges[i];
        else if (set->ranges[i].last > kept->last)
            kept->last = set->ranges[i].last;
    }
    set->count = (size_t)(kept - set->ranges) + 1;
}

tn_status tn_charset_invert(tn_charset *set)
{
    normalize(set);
    TN_SCOPED(tn_charset) old = *set;
    *set = (tn_charset){0};
    uint32_t next = 0;
    for (size_t i = 0; i < old.count; next = old.ranges[i++].last + 1)
        if (old.ranges[i].first > next)
            TN_TRY(tn_charset_add(set, next, old.ranges[i].first - 1));
    return next < UTF8_CODE_POINTS ? tn_charset_add(set, next, UTF8_CODE_POINTS - 1) : TN_OK;
}

/* The first range of a sorted set that ends at or after the code point, or NULL. */
static const code_range *range_from(const tn_charset *set, uint32_t code)
{
    size_t low = 0, high = set->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (set->ranges[middle].last < code)
            low = middle + 1;
        else
            high = middle;
    }
    return low < set->count ? &set->ranges[low] : NULL;
}

/* One byte of a UTF-8 sequence, and the `following` ones after it. Its values run from
 * `first_byte`, and each stands for the next 64^following code points from `base`. */
typedef struct utf8_position {
    int first_byte, byte_count, following;
    uint32_t base;
    code_range valid; /* leaves out over-long forms and surrogates */
} utf8_position;

/* A trie of the set's members: byte values whose code points are all members share one branch. */
static tn_rule spell_utf8(tn_grammar *grammar, const tn_charset *set, utf8_position at)
{
    uint32_t span = 1U << 6 * at.following;
    tn_grammar_node whole = {TN_NODE_BYTE};
    bool has_whole = false;
    tn_rule rule = TN_NOTHING;
    for (int i = 0; i < at.byte_count; i++) {
        uint32_t first = at.base + (uint32_t)i * span, last = first + span - 1;
        const code_range *range = range_from(set, first);
        if (!range || range->first > last || last < at.valid.first || first > at.valid.last)
            continue;
        int byte = at.first_byte + i;
        if (first >= tn_max(range->first, at.valid.first) &&
            last <= tn_min(range->last, at.valid.last)) {
            tn_set_bit(whole.bytes.bits, (size_t)byte);
            has_whole = true;
            continue;
        }
        utf8_position next = {0x80, 64, at.following - 1, first, at.valid};
        tn_rule rest = spell_utf8(grammar, set, next);
        rule = tn_rule_either(grammar, rule,
                              tn_rule_then(grammar, tn_rule_range(grammar, byte, byte), rest));
    }
    tn_rule branch = has_whole ? add(grammar, whole) : TN_NOTHING;
    for (int i = 0; has_whole && i < at.following; i++)
        branch = tn_rule_then(grammar, branch, tn_rule_range(grammar, 0x80, 0xbf));
    return tn_rule_either(grammar, rule, branch);
}

/* What follows the backslash. A character has one spelling, but for the case of a hex digit. */
static tn_rule spell_escape(tn_grammar *grammar, uint32_t code)
{
    static const char escaped[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt";
    const char *place = code ? strchr(escaped, (int)code) : NULL;
    if (place)
        return tn_rule_text(grammar, (char[]){letters[place - escaped], 0});
    tn_rule digit = tn_rule_text(grammar, (char[]){"0123456789abcdef"[code % 16], 0});
    if (code % 16 >= 10)
        digit = tn_rule_either(grammar, digit,
                               tn_rule_text(grammar, (char[]){"ABCDEF"[code % 16 - 10], 0}));
    return tn_rule_then(grammar, tn_rule_text(grammar, code < 16 ? "u000" : "u001"), digit);
}

static tn_rule spell_ascii(tn_grammar *grammar, const tn_charset *set, tn_spelling spelling)
{
    tn_grammar_node plain = {TN_NODE_BYTE};
    tn_rule escapes = TN_NOTHING;
    for (size_t i = 0; i < set->count; i++) {
        for (uint32_t code = set->ranges[i].first; code <= tn_min(set->ranges[i].last, 127); code++)
            if (spelling == TN_SPELL_JSON && (code < ' ' || code == '"' || code == '\\'))
                escapes = tn_rule_either(grammar, escapes, spell_escape(grammar, code));
            else
                tn_set_bit(plain.bytes.bits, code);
    }
    tn_rule rule = plain.bytes.bits[0] || plain.bytes.bits[1] ? add(grammar, plain) : TN_NOTHING;
    return tn_rule_either(grammar, rule,
                          tn_rule_then(grammar, tn_rule_text(grammar, "\\"), escapes));
}

tn_rule tn_rule_charset(tn_grammar *grammar, tn_charset *set, tn_spelling spelling)
{
    static const utf8_position leads[] = {
        {0xc0, 32, 1, 0, {0x80, 0x7ff}},
        {0xe0, 16, 2, 0, {0x800, 0xd7ff}},
        {0xe0, 16, 2, 0, {0xe000, 0xffff}},
        {0xf0, 5, 3, 0, {0x10000, UTF8_CODE_POINTS - 1}},
    };
    normalize(set);
    tn_rule rule = spell_ascii(grammar, set, spelling);
    for (size_t i = 0; i < TN_COUNT(leads) && range_from(set, leads[i].valid.first); i++)
        rule = tn_rule_either(grammar, rule, spell_utf8(grammar, set, leads[i]));
    return rule;
}

tn_rule tn_rule_characters(tn_grammar *grammar, uint32_t first, uint32_t last, tn_spelling spelling)
{
    return tn_rule_charset(grammar, &(tn_charset){&(code_range){first, last}, 1}, spelling);
}
