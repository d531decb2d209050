/* The pre-tokenizer splits text into words: first at added tokens, then around bytes that are not
 * UTF-8, then by each of the vocabulary's steps in turn. */
#include "tokenizer/pretokenizer.h"

#include "base/utf8.h"
#include "tokenizer/lookup.h"

static bool is_sought(const pretokenizer *splitter, uint32_t id)
{
    return splitter->specials == TN_SPECIALS_ARE_TOKENS ||
           !tn_vocab_is_special(splitter->vocab, id);
}

tn_status pretokenizer_init(pretokenizer *splitter, const tn_vocab *vocab,
                            tn_spelled_specials specials)
{
    const tn_rules *rules = splitter->rules = &vocab->rules;
    splitter->vocab = vocab;
    splitter->specials = specials;
    for (size_t i = 0; i < vocab->added_count; i++) {
        if (is_sought(splitter, vocab->added[i])) {
            splitter->starts_added[(uint8_t)tn_vocab_piece(vocab, vocab->added[i]).data[0]] = true;
            splitter->has_added = true;
        }
    }
    for (size_t i = 0; i < rules->step_count; i++)
        if (rules->steps[i].kind == TN_STEP_PATTERN)
            TN_TRY(text_pattern_compile(rules->steps[i].pattern, &splitter->patterns[i]));
    return rules->step_count > 0 ? classifier_init(&splitter->classes) : TN_OK;
}

void pretokenizer_release(pretokenizer *splitter)
{
    classifier_release(&splitter->classes);
    for (size_t i = 0; i < TN_STEP_LIMIT; i++)
        text_pattern_free(splitter->patterns[i]);
}

/* The size of the 's, 't, 'm, 'd, 're, 've or 'll that begins at text[at], or 0. */
static size_t contraction_size(tn_span text, size_t at)
{
    int first = at + 1 < text.size ? text.data[at + 1] : 0;
    int second = at + 2 < text.size ? text.data[at + 2] : 0;
    if (first == 's' || first == 't' || first == 'm' || first == 'd')
        return 2;
    if (((first == 'r' || first == 'v') && second == 'e') || (first == 'l' && second == 'l'))
        return 3;
    return 0;
}

static inline size_t end_of_run(classifier *classes, tn_span text, size_t at, character_class class)
{
    for (;;) {
        while (at < text.size && classes->of_byte[(uint8_t)text.data[at]] == class)
            at++;
        if (at == text.size)
            return at;
        character next = classify(classes, text, at);
        if (next.class != class)
            return at;
        at += next.size;
    }
}

/* Where PATTERN_GPT2's match at text[at] ends, several times faster than PCRE2 finds it. A word is
 * a contraction, or a run of one class with the space before it. A run of white space leaves its
 * last character to the word that follows. */
static inline size_t end_of_gpt2_word(classifier *classes, tn_span text, size_t at)
{
    size_t size = text.data[at] == '\'' ? contraction_size(text, at) : 0;
    if (size > 0)
        return at + size;
    size_t body = at + (text.data[at] == ' ' && at + 1 < text.size);
    character first = classify(classes, text, body);
    size_t end = end_of_run(classes, text, body + first.size, first.class);
    if (first.class != CLASS_SPACE || end == text.size)
        return end;
    size_t last = end - 1;
    while (utf8_is_continuation(text.data[last]))
        last--;
    return last > at ? last : end;
}

static size_t end_of_digit_segment(classifier *classes, tn_span text, size_t at, tn_step_kind kind)
{
    character next = classify(classes, text, at);
    bool is_numeral = classify_is_numeral(next, text, at);
    if (is_numeral && kind == TN_STEP_EACH_DIGIT)
        return at + next.size;
    while ((at += next.size) < text.size) {
        next = classify(classes, text, at);
        if (classify_is_numeral(next, text, at) != is_numeral)
            break;
    }
    return at;
}

static tn_status run_steps(pretokenizer *splitter, size_t step, tn_span text,
                           const word_sink *sink);

/* Passes text[start..end), a segment found by step number `step`, to the next step or the sink. */
static inline tn_status pass_on(pretokenizer *splitter, size_t step, tn_span text, size_t start,
                                size_t end, const word_sink *sink)
{
    tn_span segment = {text.data + start, end - start};
    if (segment.size == 0)
        return TN_OK;
    return step + 1 == splitter->rules->step_count ? sink->take_word(sink->context, segment)
                                                   : run_steps(splitter, step + 1, segment, sink);
}

static tn_status run_steps(pretokenizer *splitter, size_t step, tn_span text, const word_sink *sink)
{
    tn_step_kind kind = splitter->rules->steps[step].kind;
    for (size_t at = 0, end; at < text.size; at = end) {
        if (kind == TN_STEP_GPT2) {
            end = end_of_gpt2_word(&splitter->classes, text, at);
        } else if (kind == TN_STEP_PATTERN) {
            tn_span match;
            TN_TRY(text_pattern_find(splitter->patterns[step], text, at, &match));
            TN_TRY(pass_on(splitter, step, text, at, (size_t)(match.data - text.data), sink));
            at = (size_t)(match.data - text.data);
            end = at + match.size;
        } else {
            end = end_of_digit_segment(&splitter->classes, text, at, kind);
        }
        TN_TRY(pass_on(splitter, step, text, at, end, sink));
    }
    return TN_OK;
}

/* The steps see only well-formed text. Each other byte is a word of its own. */
static tn_status split_ordinary(pretokenizer *splitter, tn_span text, const word_sink *sink)
{
    if (splitter->rules->step_count == 0)
        return text.size > 0 ? sink->take_word(sink->context, text) : TN_OK;
    while (text.size > 0) {
        size_t valid = utf8_valid_size(text), size = valid > 0 ? valid : 1;
        tn_span segment = {text.data, size};
        TN_TRY(valid > 0 ? run_steps(splitter, 0, segment, sink)
                         : sink->take_word(sink->context, segment));
        text = (tn_span){text.data + size, text.size - size};
    }
    return TN_OK;
}

/* Among added[low..high), which agree on `depth` bytes, the first whose next byte is >= `byte`. */
static size_t first_reaching(const tn_vocab *vocab, size_t low, size_t high, size_t depth, int byte)
{
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        tn_span spelling = tn_vocab_piece(vocab, vocab->added[middle]);
        if (spelling.size > depth && (uint8_t)spelling.data[depth] >= byte)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* The sorted spellings serve as a trie: each byte of the text narrows the range that can match. */
uint32_t added_token_at(const pretokenizer *splitter, tn_span text, size_t at, unsigned late)
{
    const tn_vocab *vocab = splitter->vocab;
    uint32_t longest = TN_NO_TOKEN;
    size_t low = 0, high = vocab->added_count;
    for (size_t depth = 0; at + depth < text.size; depth++) {
        uint8_t byte = (uint8_t)text.data[at + depth];
        low = first_reaching(vocab, low, high, depth, byte);
        high = first_reaching(vocab, low, high, depth, byte + 1);
        if (low == high)
            break;
        uint32_t id = vocab->added[low];
        if (piece_size(vocab, id) == depth + 1 && is_sought(splitter, id) &&
            (vocab->flags[id] & TN_TOKEN_LATE) == late)
            longest = id;
    }
    return longest;
}

/* Takes out the early added tokens, and then the late ones from what is left between them. */
static tn_status split_at_added(pretokenizer *splitter, tn_span text, unsigned late,
                                const word_sink *sink)
{
    for (;;) {
        uint32_t id = TN_NO_TOKEN;
        size_t at = 0;
        for (; at < text.size; at++)
            if (splitter->starts_added[(uint8_t)text.data[at]] &&
                (id = added_token_at(splitter, text, at, late)) != TN_NO_TOKEN)
                break;
        tn_span before = {text.data, at};
        TN_TRY(late ? split_ordinary(splitter, before, sink)
                    : split_at_added(splitter, before, TN_TOKEN_LATE, sink));
        if (id == TN_NO_TOKEN)
            return TN_OK;
        TN_TRY(sink->take_token(sink->context, id));
        at += piece_size(splitter->vocab, id);
        text = (tn_span){text.data + at, text.size - at};
    }
}

tn_status pretokenize(pretokenizer *splitter, tn_span text, const word_sink *sink)
{
    return splitter->has_added ? split_at_added(splitter, text, 0, sink)
                               : split_ordinary(splitter, text, sink);
}
