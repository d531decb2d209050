/* The pre-tokenizer splits text into words: first at added tokens, with the normalizers between the
 * early and the late ones; then around bytes that are not UTF-8; then by each step in turn. */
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
        if (is_sought(splitter, vocab->added[i].id)) {
            splitter->starts_added[(uint8_t)vocab->added[i].spelling.data[0]] = true;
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
    normalizer_release(&splitter->normalized);
    tn_buffer_release(&splitter->spaced);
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

/* Metaspace's character begins a segment, and that of TN_STEP_SPLIT_AFTER ends one. */
static size_t end_of_marked_segment(tn_step step, tn_span text, size_t at)
{
    bool begins = step.kind == TN_STEP_METASPACE;
    if (begins && !tn_metaspace_of(step).splits)
        return text.size;
    tn_span mark = begins ? tn_metaspace_of(step).replacement : tn_span_of(step.pattern);
    at += begins;
    const char *found = memmem(text.data + at, text.size - at, mark.data, mark.size);
    return found ? (size_t)(found - text.data) + (begins ? 0 : mark.size) : text.size;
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
        } else if (kind == TN_STEP_METASPACE || kind == TN_STEP_SPLIT_AFTER) {
            end = end_of_marked_segment(splitter->rules->steps[step], text, at);
        } else {
            end = end_of_digit_segment(&splitter->classes, text, at, kind);
        }
        TN_TRY(pass_on(splitter, step, text, at, end, sink));
    }
    return TN_OK;
}

static tn_status mark_spaces(pretokenizer *splitter, tn_text_start start, tn_span *text)
{
    tn_metaspace metaspace = tn_metaspace_of(splitter->rules->steps[0]);
    tn_span mark = metaspace.replacement;
    bool prepends = metaspace.scheme == TN_PREPEND_FIRST
                        ? start == TN_AT_START
                        : metaspace.scheme == TN_PREPEND_ALWAYS && start != TN_AFTER_TEXT;
    splitter->spaced.size = 0;
    if (prepends && text->data[0] != ' ' && !tn_span_starts_with(*text, mark))
        TN_TRY(tn_buffer_append(&splitter->spaced, mark.data, mark.size));
    TN_TRY(append_replaced(&splitter->spaced, *text, tn_span_of(" "), mark));
    *text = tn_buffer_span(&splitter->spaced);
    return TN_OK;
}

/* The steps see only well-formed text. Each other byte is a word of its own. */
static tn_status split_ordinary(pretokenizer *splitter, tn_span text, tn_text_start start,
                                const word_sink *sink)
{
    if (splitter->rules->step_count == 0)
        return sink->take_word(sink->context, text);
    if (has_metaspace(splitter->rules))
        TN_TRY(mark_spaces(splitter, start, &text));
    while (text.size > 0) {
        size_t valid = utf8_valid_size(text), size = valid > 0 ? valid : 1;
        tn_span segment = {text.data, size};
        TN_TRY(valid > 0 ? run_steps(splitter, 0, segment, sink)
                         : sink->take_word(sink->context, segment));
        text = (tn_span){text.data + size, text.size - size};
    }
    return TN_OK;
}

static tn_status split_at_added(pretokenizer *splitter, tn_span text, unsigned late,
                                tn_text_start start, const word_sink *sink);

/* Passes on a stretch of text that has no early added token, or no late one either. */
static tn_status split_stretch(pretokenizer *splitter, tn_span text, unsigned late,
                               tn_text_start start, const word_sink *sink)
{
    if (text.size == 0)
        return TN_OK;
    if (late)
        return split_ordinary(splitter, text, start, sink);
    TN_TRY(normalize(&splitter->normalized, splitter->rules, start != TN_AFTER_TEXT, &text));
    return split_at_added(splitter, text, TN_TOKEN_LATE, start, sink);
}

/* The next added token that is found at or after *at, which is moved to it; or NULL. */
static const added_token *next_added(const pretokenizer *splitter, tn_span text, unsigned late,
                                     size_t *at)
{
    for (size_t i = *at; splitter->has_added && i < text.size; i++) {
        if (!splitter->starts_added[(uint8_t)text.data[i]])
            continue;
        const added_token *token =
            added_token_at(splitter->vocab, splitter->specials, text, i, late);
        if (!token)
            continue;
        *at = i;
        if (!(splitter->vocab->flags[token->id] & TN_TOKEN_SINGLE_WORD) ||
            stands_alone(text, i, i + token->spelling.size))
            return token;
        i += token->spelling.size - 1;
    }
    return NULL;
}

/* Takes out the early added tokens, and then the late ones from what is left between them. */
static tn_status split_at_added(pretokenizer *splitter, tn_span text, unsigned late,
                                tn_text_start start, const word_sink *sink)
{
    size_t at = 0, done = 0; /* a token's rstrip takes `done` past `at` */
    for (const added_token *token; (token = next_added(splitter, text, late, &at));) {
        unsigned flags = splitter->vocab->flags[token->id];
        tn_span before = {text.data + done, tn_max(at, done) - done};
        before = tn_text_between(splitter->vocab, TN_NO_TOKEN, before, token->id);
        TN_TRY(split_stretch(splitter, before, late, start, sink));
        TN_TRY(sink->take_token(sink->context, token->id));
        at += token->spelling.size;
        done = flags & TN_TOKEN_RSTRIP ? end_of_spaces(text, tn_max(at, done)) : at;
        start = TN_AFTER_TOKEN;
    }
    return split_stretch(splitter, (tn_span){text.data + done, text.size - done}, late, start,
                         sink);
}

tn_status pretokenize(pretokenizer *splitter, tn_span text, const word_sink *sink)
{
    return split_at_added(splitter, text, 0, splitter->start, sink);
}
