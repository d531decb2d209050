/* Patterns and schemas: an input is compiled as each. A walk through the token masks must never
 * reach a dead end, and what it finishes must be UTF-8, and for a schema JSON. */
#include "fuzz/fuzz.h"

#include "base/json.h"
#include "base/random.h"
#include "base/utf8.h"
#include "generate/constraint/constraint.h"

enum {
    STEPS = 64,
    CACHE_BUDGET = 20000, /* so small that fresh starts are common */
};

static tn_status walk(tn_guide *guide, const tn_vocab *vocab, uint64_t key, bool *has_ended)
{
    for (size_t step = 0; step < STEPS; step++) {
        tn_status status = tn_guide_find_allowed(guide);
        PROMISE(status == TN_OK || !strstr(tn_error_message(), "has no token"));
        TN_TRY(status);
        uint32_t id = (uint32_t)(tn_random(key, step) % tn_vocab_size(vocab));
        while (!tn_has_bit(guide->allowed, id))
            id = (id + 1) % (uint32_t)tn_vocab_size(vocab);
        *has_ended = id > UINT8_MAX;
        if (*has_ended)
            break;
        TN_TRY(tn_guide_add(guide, tn_vocab_piece(vocab, id)));
    }
    return TN_OK;
}

static tn_status try_as(tn_constraint_kind kind, tn_span input)
{
    TN_OWNED(tn_vocab) *vocab = NULL;
    TN_OWNED(tn_token_trie) *trie = NULL;
    TN_OWNED(tn_constraint) *constraint = NULL;
    TN_OWNED(tn_guide) *guide = NULL;
    TN_TRY(tn_constraint_create(kind, input, &constraint));
    constraint->cache_budget = CACHE_BUDGET;
    TN_TRY(tn_vocab_of_bytes(&vocab));
    TN_TRY(tn_token_trie_create(vocab, &trie));
    TN_TRY(tn_guide_create(constraint, trie, vocab, TN_NO_TOKEN, &guide));
    bool has_ended = false;
    TN_TRY(walk(guide, vocab, tn_crc32(0, input.data, input.size), &has_ended));
    tn_span text = tn_buffer_span(&guide->text);
    TN_OWNED(tn_json) *value = NULL;
    PROMISE(!has_ended || utf8_valid_size(text) == text.size);
    PROMISE(!has_ended || kind != TN_CONSTRAINT_SCHEMA ||
            tn_json_parse(text, NULL, &value) == TN_OK);
    return TN_OK;
}

tn_status fuzz(tn_span input)
{
    tn_status as_regex = try_as(TN_CONSTRAINT_REGEX, input);
    return try_as(TN_CONSTRAINT_SCHEMA, input) == TN_OK ? TN_OK : as_regex;
}
