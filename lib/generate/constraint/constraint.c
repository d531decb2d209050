/* Compiling a constraint, caching its token masks by state, and guiding an output through it. */
#include "generate/constraint/constraint.h"

#include "base/memory.h"
#include "generate/constraint/compile.h"

enum {
    CACHE_BUDGET = 64 << 20
};

static tn_status compile_choices(tn_grammar *grammar, tn_span choices)
{
    for (size_t at = 0; at < choices.size; at += strlen(choices.data + at) + 1)
        grammar->root =
            tn_rule_either(grammar, grammar->root, tn_rule_text(grammar, choices.data + at));
    return grammar->status;
}

tn_status tn_constraint_create(tn_constraint_kind kind, tn_span source, tn_constraint **result)
{
    static tn_status (*const compilers[])(tn_grammar *, tn_span) = {
        [TN_CONSTRAINT_CHOICE] = compile_choices,
        [TN_CONSTRAINT_REGEX] = tn_compile_regex,
        [TN_CONSTRAINT_SCHEMA] = tn_compile_schema,
    };
    TN_OWNED(tn_constraint) *constraint = NULL;
    TN_TRY(TN_ALLOC(constraint, 1));
    *constraint = (tn_constraint){.owners = 1, kind, .cache_budget = CACHE_BUDGET};
    TN_TRY(compilers[kind](&constraint->grammar, source));
    TN_TRY(tn_buffer_append(&constraint->source, source.data, source.size));
    tn_byte_set every_byte;
    memset(&every_byte, 0xff, sizeof every_byte);
    TN_TRY(tn_matcher_init(&constraint->matcher, &constraint->grammar, &every_byte));
    *result = TN_TAKE(constraint);
    return TN_OK;
}

void tn_constraint_free(tn_constraint *constraint)
{
    if (!constraint || --constraint->owners > 0)
        return;
    tn_buffer_release(&constraint->source);
    tn_matcher_release(&constraint->matcher);
    tn_grammar_release(&constraint->grammar);
    free(constraint->masks);
    tn_ids_release(&constraint->mask_numbers);
    for (size_t i = 0; i < TN_COUNT(constraint->trees); i++)
        tn_choice_tree_free(constraint->trees[i]);
    free(constraint);
}

/* Leaves out whatever needs a byte that no token has, so that no output sets out on it. */
static tn_status bind(tn_constraint *constraint, tn_token_trie *trie)
{
    tn_matcher_release(&constraint->matcher);
    TN_TRY_AT(tn_matcher_init(&constraint->matcher, &constraint->grammar, &trie->bytes),
              "the vocabulary lacks characters that the constraint needs");
    constraint->trie = trie;
    return TN_OK;
}

tn_status tn_guide_create(tn_constraint *constraint, tn_token_trie *trie, const tn_vocab *vocab,
                          uint32_t turn_end, tn_guide **result)
{
    if (!constraint->trie)
        TN_TRY(bind(constraint, trie));
    TN_OWNED(tn_guide) *guide = NULL;
    TN_TRY(TN_ALLOC(guide, 1));
    *guide = (tn_guide){constraint, .state = TN_START, .epoch = constraint->epoch};
    constraint->owners++;
    guide->end_count = tn_vocab_stop_tokens(vocab, guide->ends);
    if (turn_end != TN_NO_TOKEN)
        guide->ends[guide->end_count++] = turn_end;
    *result = TN_TAKE(guide);
    return TN_OK;
}

void tn_guide_free(tn_guide *guide)
{
    if (!guide)
        return;
    tn_constraint_free(guide->constraint);
    tn_buffer_release(&guide->text);
    free(guide->allowed);
    free(guide);
}

static size_t cache_bytes(const tn_constraint *constraint)
{
    return tn_matcher_bytes(&constraint->matcher) +
           constraint->mask_count * constraint->trie->mask_words * sizeof *constraint->masks;
}

/* Begins a use of the DFA. It counts as stale until that use succeeds, since a failure may leave a
 * state half built. After a fresh start, a guide finds its state again from its text. */
static tn_status resume(tn_guide *guide)
{
    tn_constraint *constraint = guide->constraint;
    bool starts_afresh = constraint->is_stale;
    constraint->is_stale = true;
    if (starts_afresh) {
        constraint->epoch++;
        constraint->mask_count = constraint->mask_numbers.count = 0;
        TN_TRY(tn_matcher_reset(&constraint->matcher));
    }
    if (guide->epoch == constraint->epoch)
        return TN_OK;
    guide->epoch = constraint->epoch;
    guide->state = TN_START;
    return tn_matcher_feed(&constraint->matcher, &guide->state, tn_buffer_span(&guide->text));
}

/* No guide is ever in TN_DEAD, so that entry serves for the start with a space dropped. */
static tn_status find_mask(tn_constraint *constraint, const tn_guide *guide, const uint64_t **mask)
{
    size_t words = constraint->trie->mask_words,
           entry = guide->drops_space ? TN_DEAD : guide->state;
    tn_ids *numbers = &constraint->mask_numbers;
    TN_TRY(tn_ids_fill(numbers, entry + 1, 0));
    if (numbers->data[entry] == 0) {
        size_t used = constraint->mask_count * words;
        TN_TRY(TN_RESERVE(constraint->masks, constraint->mask_capacity, used + words));
        memset(constraint->masks + used, 0, words * sizeof *constraint->masks);
        TN_TRY(tn_token_trie_match(constraint->trie, &constraint->matcher, guide->state,
                                   guide->drops_space, constraint->masks + used));
        numbers->data[entry] = (uint32_t)++constraint->mask_count;
    }
    *mask = constraint->masks + (numbers->data[entry] - 1) * words;
    return TN_OK;
}

tn_status tn_guide_find_allowed(tn_guide *guide)
{
    tn_constraint *constraint = guide->constraint;
    size_t words = constraint->trie->mask_words;
    if (!guide->allowed)
        TN_TRY(TN_ALLOC(guide->allowed, words));
    const uint64_t *mask;
    TN_TRY(resume(guide));
    TN_TRY(find_mask(constraint, guide, &mask));
    constraint->is_stale = cache_bytes(constraint) > constraint->cache_budget;
    memcpy(guide->allowed, mask, words * sizeof *mask);
    for (size_t i = 0; i < guide->end_count; i++)
        if (tn_matcher_accepts(&constraint->matcher, guide->state))
            tn_set_bit(guide->allowed, guide->ends[i]);
    for (size_t i = 0; i < words; i++)
        if (guide->allowed[i])
            return TN_OK;
    return tn_fail(TN_ERROR_DATA, "the vocabulary has no token for what the constraint needs next");
}

tn_status tn_guide_add(tn_guide *guide, tn_span piece)
{
    tn_matcher *matcher = &guide->constraint->matcher;
    TN_TRY(resume(guide));
    TN_TRY(tn_matcher_feed(matcher, &guide->state, piece));
    guide->constraint->is_stale = false;
    guide->drops_space = false;
    guide->is_final = tn_matcher_is_final(matcher, guide->state);
    return tn_buffer_append(&guide->text, piece.data, piece.size);
}
