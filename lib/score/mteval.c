/* The 13a tokenisation. Each rule is one pass from left to right over what the last one left, and
 * goes on after what it has matched. Scores depend on that: "a..1" becomes "a . .1". */
#include "score/mteval.h"

#include "score/spaces.h"

static bool spells(const tn_ids *text, size_t at, const char *word)
{
    for (; *word; word++, at++)
        if (at == text->count || text->data[at] != (uint8_t)*word)
            return false;
    return true;
}

/* In place: no replacement is longer than what it replaces. */
static void replace(tn_ids *text, const char *word, const char *replacement)
{
    size_t kept = 0;
    for (size_t at = 0; at < text->count;) {
        if (spells(text, at, word)) {
            at += strlen(word);
            for (const char *next = replacement; *next; next++)
                text->data[kept++] = (uint8_t)*next;
        } else {
            text->data[kept++] = text->data[at++];
        }
    }
    text->count = kept;
}

static bool is_among(uint32_t code, const char *characters)
{
    return code > 0 && code < 0x80 && strchr(characters, (int)code);
}

static bool is_digit(uint32_t code)
{
    return code >= '0' && code <= '9';
}

static tn_status append_spaced(tn_ids *text, uint32_t code)
{
    return tn_ids_append(text, (uint32_t[]){' ', code, ' '}, 3);
}

/* The spaces put at both ends stand for "no digit" there. */
static tn_status split_symbols(const tn_ids *from, tn_ids *to)
{
    uint32_t space = ' ';
    to->count = 0;
    TN_TRY(tn_ids_append(to, &space, 1));
    for (size_t at = 0; at < from->count; at++)
        TN_TRY(is_among(from->data[at], "!\"#$%&()*+/:;<=>?@[\\]^_`{|}~")
                   ? append_spaced(to, from->data[at])
                   : tn_ids_append(to, from->data + at, 1));
    return tn_ids_append(to, &space, 1);
}

/* Punctuation is split off if its neighbour on one side is a digit, or if it is not one. */
typedef struct punctuation_rule {
    const char *marks;
    bool looks_back, wants_digit;
} punctuation_rule;

static tn_status split_punctuation(punctuation_rule rule, const tn_ids *from, tn_ids *to)
{
    to->count = 0;
    for (size_t at = 0; at < from->count; at++) {
        const uint32_t *pair = from->data + at;
        bool matches = at + 1 < from->count && is_among(pair[rule.looks_back], rule.marks) &&
                       is_digit(pair[!rule.looks_back]) == rule.wants_digit;
        TN_TRY(matches && !rule.looks_back ? append_spaced(to, pair[0])
                                           : tn_ids_append(to, pair, 1));
        if (!matches)
            continue;
        TN_TRY(rule.looks_back ? append_spaced(to, pair[1]) : tn_ids_append(to, pair + 1, 1));
        at++;
    }
    return TN_OK;
}

tn_status tn_tokenize_13a(tn_ids *text)
{
    static const char *const replacements[][2] = {
        {"<skipped>", ""}, {"-\n", ""},   {"&quot;", "\""},
        {"&amp;", "&"},    {"&lt;", "<"}, {"&gt;", ">"},
    };
    while (text->count > 0 && is_space(text->data[text->count - 1]))
        text->count--;
    for (size_t i = 0; i < TN_COUNT(replacements); i++)
        replace(text, replacements[i][0], replacements[i][1]);

    TN_SCOPED(tn_ids) other = {0};
    TN_TRY(split_symbols(text, &other));
    TN_TRY(split_punctuation((punctuation_rule){".,", .looks_back = true}, &other, text));
    TN_TRY(split_punctuation((punctuation_rule){".,", .looks_back = false}, text, &other));
    return split_punctuation((punctuation_rule){"-", .looks_back = true, .wants_digit = true},
                             &other, text);
}
