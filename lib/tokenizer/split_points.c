/* Split points: positions at which a text can be split into chunks without changing its ids.
 *
 * GPT-2's and Llama's patterns match every character and never look behind. So a split changes
 * nothing if (1) a match must end there, and (2) no match before it would differ were the text to
 * end there. Only \s+(?!\S) looks ahead, so (2) can fail only after white space. For (1):
 *
 *   - A match that takes a letter takes nothing but letters after it. Likewise numbers.
 *   - After any other visible character a match may take more of those; letters, as in 's; or in
 *     Llama's pattern line breaks. It takes no number and no other white space.
 *   - In Llama's pattern \s*[\r\n]+ is tried before \s+(?!\S), so a line break before a visible
 *     character ends its match, whether or not that character is there.
 *
 * A later step works within the segments of an earlier one. A digit step looks at one character at
 * a time, so before a pattern it only adds boundaries. Of other patterns nothing is assumed. */
#include "tokenizer/split_points.h"

#include "base/size.h"
#include "tokenizer/lookup.h"

typedef enum pattern_family {
    FAMILY_UNKNOWN,
    FAMILY_GPT2,
    FAMILY_LLAMA,
} pattern_family;

/* The family of the first step that has a pattern. */
static pattern_family family_of(const tn_rules *rules)
{
    for (size_t i = 0; i < rules->step_count; i++) {
        const char *pattern = tn_step_pattern(rules->steps[i]);
        if (!strcmp(pattern, PATTERN_GPT2))
            return FAMILY_GPT2;
        if (!strcmp(pattern, PATTERN_LLAMA("{1,3}")) || !strcmp(pattern, PATTERN_LLAMA("")))
            return FAMILY_LLAMA;
        if (*pattern)
            break;
    }
    return FAMILY_UNKNOWN;
}

/* Where the character, or the stray byte, that includes text[at] begins. */
static size_t start_of_character(tn_span text, size_t at)
{
    uint32_t code;
    size_t start = at;
    while (at - start < 3 && utf8_is_continuation(text.data[start]))
        start--;
    return start + utf8_decode(text, start, &code) > at ? start : at;
}

static bool is_line_break(char byte)
{
    return byte == '\r' || byte == '\n';
}

static bool is_word_boundary(pretokenizer *splitter, pattern_family family, tn_span text, size_t at)
{
    const tn_rules *rules = splitter->rules;
    if (start_of_character(text, at) != at)
        return false;
    if (rules->step_count == 0)
        return rules->merge_count == 0 && !(rules->flags & TN_VOCAB_WHOLE_WORDS);
    size_t previous = start_of_character(text, at - 1);
    character before = classify(&splitter->classes, text, previous);
    character after = classify(&splitter->classes, text, at);
    if (before.class == CLASS_INVALID || after.class == CLASS_INVALID)
        return true;
    if (classify_is_numeral(before, text, previous) && classify_is_numeral(after, text, at))
        return rules->steps[0].kind == TN_STEP_EACH_DIGIT;
    if (family == FAMILY_UNKNOWN || before.class == after.class)
        return false;
    if (before.class == CLASS_SPACE)
        return family == FAMILY_LLAMA && is_line_break(text.data[previous]);
    if (before.class == CLASS_OTHER)
        return after.class != CLASS_LETTER &&
               !(family == FAMILY_LLAMA && is_line_break(text.data[at]));
    return true;
}

static size_t added_size_at(const pretokenizer *splitter, tn_span text, size_t at, unsigned late)
{
    if (!splitter->starts_added[(uint8_t)text.data[at]])
        return 0;
    uint32_t id = added_token_at(splitter, text, at, late);
    return id == TN_NO_TOKEN ? 0 : piece_size(splitter->vocab, id);
}

size_t find_split_point(pretokenizer *splitter, tn_span text, size_t from, size_t to)
{
    pattern_family family = family_of(splitter->rules);
    size_t spelled_until = 0; /* the furthest end of an added token that begins before `at` */
    for (size_t at = from - TN_SPELLING_LIMIT; at < to; at++) {
        size_t early = added_size_at(splitter, text, at, 0);
        size_t late = added_size_at(splitter, text, at, TN_TOKEN_LATE);
        if (at >= from && spelled_until <= at &&
            (early > 0 || is_word_boundary(splitter, family, text, at)))
            return at;
        spelled_until = tn_max(spelled_until, at + tn_max(early, late));
    }
    return to;
}
