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
 * Tekken's words may go on with marks, so there only white space after a letter is relied on.
 *
 * A later step works within the segments of an earlier one. A digit step looks at one character at
 * a time, so before a pattern it only adds boundaries. Of other patterns nothing is assumed.
 *
 * Where text is rewritten, those tests are put to what the two characters become, and only if the
 * normalizers join neither of them, nor the next, to a neighbour. With characters and no pattern,
 * a split is safe wherever no merge could cross it. */
#include "tokenizer/split_points.h"

#include "base/size.h"
#include "tokenizer/lookup.h"

#include <utf8proc.h>

typedef enum pattern_family {
    FAMILY_NONE,
    FAMILY_UNKNOWN,
    FAMILY_GPT2,
    FAMILY_LLAMA,
    FAMILY_TEKKEN,
} pattern_family;

/* The family of the first step that has a pattern. */
static pattern_family family_of(const tn_rules *rules)
{
    for (size_t i = 0; i < rules->step_count; i++) {
        if (rules->steps[i].kind != TN_STEP_GPT2 && rules->steps[i].kind != TN_STEP_PATTERN)
            continue;
        const char *pattern = tn_step_pattern(rules->steps[i]);
        if (!strcmp(pattern, PATTERN_GPT2))
            return FAMILY_GPT2;
        if (!strcmp(pattern, PATTERN_LLAMA("{1,3}")) || !strcmp(pattern, PATTERN_LLAMA("")))
            return FAMILY_LLAMA;
        return strcmp(pattern, PATTERN_TEKKEN) ? FAMILY_UNKNOWN : FAMILY_TEKKEN;
    }
    return FAMILY_NONE;
}

/* Where the character, or the stray byte, that includes text[at] begins. */
static size_t start_of_character(tn_span text, size_t at)
{
    uint32_t code;
    size_t start = at;
    while (start > 0 && at - start < 3 && utf8_is_continuation(text.data[start]))
        start--;
    return start + utf8_decode(text, start, &code) > at ? start : at;
}

static bool is_line_break(char byte)
{
    return byte == '\r' || byte == '\n';
}

/* An unknown character may be fused with the next, or be left out so that its neighbours meet. */
static bool no_merge_crosses(const tn_vocab *vocab, tn_span text, size_t at)
{
    if (vocab->rules.merge_count == 0 && !(vocab->rules.flags & TN_VOCAB_FUSE_UNKNOWN))
        return true;
    uint32_t before = 0, after;
    size_t left = utf8_decode_before(text, at, &before), right = utf8_decode(text, at, &after);
    if (left == 0 || right == 0)
        return vocab->has_every_fallback;
    return !may_join(vocab, before, after) &&
           (vocab->has_every_fallback ||
            (character_id(vocab, (tn_span){text.data + at - left, left}) != TN_NO_TOKEN &&
             character_id(vocab, (tn_span){text.data + at, right}) != TN_NO_TOKEN));
}

static bool is_word_boundary(pretokenizer *splitter, pattern_family family, tn_span text, size_t at)
{
    const tn_rules *rules = splitter->rules;
    if (start_of_character(text, at) != at)
        return false;
    if ((rules->flags & TN_VOCAB_CHARACTERS) && family == FAMILY_NONE)
        return no_merge_crosses(splitter->vocab, text, at);
    if (rules->step_count == 0)
        return rules->merge_count == 0 && !(rules->flags & TN_VOCAB_WHOLE_WORDS);
    size_t previous = start_of_character(text, at - 1);
    character before = classify(&splitter->classes, text, previous);
    character after = classify(&splitter->classes, text, at);
    if (before.class == CLASS_INVALID || after.class == CLASS_INVALID)
        return true;
    if (classify_is_numeral(before, text, previous) && classify_is_numeral(after, text, at))
        return rules->steps[0].kind == TN_STEP_EACH_DIGIT;
    if (family == FAMILY_TEKKEN)
        return before.class == CLASS_LETTER && after.class == CLASS_SPACE;
    if (family <= FAMILY_UNKNOWN || before.class == after.class)
        return false;
    if (before.class == CLASS_SPACE)
        return family == FAMILY_LLAMA && is_line_break(text.data[previous]);
    if (before.class == CLASS_OTHER)
        return after.class != CLASS_LETTER &&
               !(family == FAMILY_LLAMA && is_line_break(text.data[at]));
    return true;
}

/* Appends what the character at text[*at] becomes, and moves past it; or returns false. */
static bool rewrite_character(const tn_rules *rules, tn_span text, size_t *at, char *rewritten,
                              size_t *size)
{
    uint32_t code;
    size_t found = utf8_decode(text, *at, &code);
    if (found == 0 || !normalize_alone(rules, &code))
        return false;
    *at += found;
    *size += (size_t)utf8proc_encode_char((int32_t)code, (uint8_t *)rewritten + *size);
    return true;
}

/* Whether an added token could reach across `seam` in normalized text, or look across it. */
static bool concerns_added_token(const pretokenizer *splitter, tn_span text, size_t seam)
{
    const tn_vocab *vocab = splitter->vocab;
    if ((vocab->added_options & (TN_TOKEN_LSTRIP | TN_TOKEN_RSTRIP)) &&
        start_of_spaces(text, seam) < seam)
        return true;
    if ((vocab->added_options & TN_TOKEN_SINGLE_WORD) &&
        splitter->starts_added[(uint8_t)text.data[seam]])
        return true;
    return vocab->rules.normalizer_count > 0 &&
           vocab->is_in_late_token[(uint8_t)text.data[seam - 1]];
}

static bool is_rewritten_boundary(pretokenizer *splitter, pattern_family family, tn_span text,
                                  size_t at)
{
    const tn_rules *rules = splitter->rules;
    char normal[12], spaced[12] = {0};
    size_t next = start_of_character(text, at - 1), ends[3], size = 0;
    if (start_of_character(text, at) != at ||
        (splitter->vocab->added_options && concerns_added_token(splitter, text, at)))
        return false;
    for (size_t i = 0; i < TN_COUNT(ends); ends[i++] = size)
        if (!rewrite_character(rules, text, &next, normal, &size))
            return false;
    if (concerns_added_token(splitter, (tn_span){normal, size}, ends[0]))
        return false;
    size_t seam = 0;
    size = 0;
    for (size_t i = 0, start = 0; i < 2; start = ends[i++]) {
        tn_span symbol = {normal + start, ends[i] - start};
        if (has_metaspace(rules) && *symbol.data == ' ')
            symbol = tn_metaspace_of(rules->steps[0]).replacement;
        memcpy(spaced + size, symbol.data, symbol.size);
        seam = size;
        size += symbol.size;
    }
    return is_word_boundary(splitter, family, (tn_span){spaced, size}, seam);
}

static size_t added_size_at(const pretokenizer *splitter, tn_span text, size_t at, unsigned late)
{
    if (!splitter->starts_added[(uint8_t)text.data[at]])
        return 0;
    const added_token *token = added_token_at(splitter->vocab, splitter->specials, text, at, late);
    return token ? token->spelling.size : 0;
}

size_t find_split_point(pretokenizer *splitter, tn_span text, size_t from, size_t to)
{
    pattern_family family = family_of(splitter->rules);
    bool rewrites = rewrites_text(splitter->vocab);
    size_t spelled_until = 0; /* the furthest end of an added token that begins before `at` */
    for (size_t at = from - TN_SPELLING_LIMIT; at < to; at++) {
        size_t early = added_size_at(splitter, text, at, 0);
        size_t late = added_size_at(splitter, text, at, TN_TOKEN_LATE);
        if (at >= from && spelled_until <= at && early > 0 && !splitter->vocab->added_options)
            return at;
        /* Text that follows an added token may get a space, and so must stay with it. */
        if (at >= from && spelled_until + rewrites <= at &&
            (rewrites ? is_rewritten_boundary(splitter, family, text, at)
                      : is_word_boundary(splitter, family, text, at)))
            return at;
        spelled_until = tn_max(spelled_until, at + tn_max(early, late));
    }
    return to;
}
