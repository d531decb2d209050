/* Indexing added tokens and finding them, by the rules of Hugging Face's AddedToken. */
#include "tokenizer/added_tokens.h"

#include "base/memory.h"
#include "base/utf8.h"
#include "tokenizer/files.h"
#include "tokenizer/lookup.h"
#include "tokenizer/normalizer.h"
#include "tokenizer/pattern.h"

#include <inttypes.h>
#include <utf8proc.h>

static int compare_spellings(const void *a, const void *b)
{
    tn_span first = ((const added_token *)a)->spelling, second = ((const added_token *)b)->spelling;
    int order = memcmp(first.data, second.data, tn_min(first.size, second.size));
    return order ? order : (first.size > second.size) - (first.size < second.size);
}

static tn_status add_spelling(tn_vocab *vocab, uint32_t id, normalizer *state, size_t *size)
{
    TN_SCOPED(tn_buffer) spelled = {0};
    TN_TRY(tn_vocab_spell(vocab, id, &spelled));
    tn_span spelling = tn_buffer_span(&spelled);
    if ((vocab->flags[id] & TN_TOKEN_LATE) && spelling.size <= TN_SPELLING_LIMIT) {
        TN_TRY(normalize(state, &vocab->rules, true, &spelling));
        for (size_t at = 0; at < spelling.size; at++)
            vocab->is_in_late_token[(uint8_t)spelling.data[at]] = true;
    }
    if (spelling.size > TN_SPELLING_LIMIT)
        return tn_fail(TN_ERROR_DATA,
                       "added token %" PRIu32 " is longer than the limit of %d bytes", id,
                       TN_SPELLING_LIMIT);
    *size = spelling.size;
    return tn_buffer_append(&vocab->added_spellings, spelling.data, spelling.size);
}

tn_status index_added_tokens(tn_vocab *vocab)
{
    TN_SCOPED(normalizer) state = {0};
    size_t capacity = 0;
    for (uint32_t id = 0; id < tn_vocab_size(vocab); id++) {
        if (!(vocab->flags[id] & TN_TOKEN_ADDED))
            continue;
        TN_TRY(TN_RESERVE(vocab->added, capacity, vocab->added_count + 1));
        added_token *token = &vocab->added[vocab->added_count++];
        token->id = id;
        TN_TRY(add_spelling(vocab, id, &state, &token->spelling.size));
        if (vocab->rules.normalizer_count > 0 && (vocab->flags[id] & TN_TOKEN_LATE) &&
            tn_vocab_is_special(vocab, id))
            TN_TRY(tn_ids_append(&vocab->late_specials, &id, 1));
        vocab->added_options |= vocab->flags[id] & TN_TOKEN_OPTIONS;
    }
    for (size_t i = 0, at = 0; i < vocab->added_count; at += vocab->added[i++].spelling.size)
        vocab->added[i].spelling.data = vocab->added_spellings.data + at;
    if (vocab->added)
        qsort(vocab->added, vocab->added_count, sizeof *vocab->added, compare_spellings);
    return TN_OK;
}

/* Among added[low..high), which agree on `depth` bytes, the first whose next byte is >= `byte`. */
static size_t first_reaching(const tn_vocab *vocab, size_t low, size_t high, size_t depth, int byte)
{
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        tn_span spelling = vocab->added[middle].spelling;
        if (spelling.size > depth && (uint8_t)spelling.data[depth] >= byte)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* The sorted spellings serve as a trie: each byte of the text narrows the range that can match. */
const added_token *added_token_at(const tn_vocab *vocab, tn_spelled_specials specials, tn_span text,
                                  size_t at, unsigned late)
{
    unsigned minded = TN_TOKEN_LATE | (specials == TN_SPECIALS_ARE_TEXT ? TN_TOKEN_SPECIAL : 0);
    const added_token *longest = NULL;
    size_t low = 0, high = vocab->added_count;
    for (size_t depth = 0; at + depth < text.size; depth++) {
        uint8_t byte = (uint8_t)text.data[at + depth];
        low = first_reaching(vocab, low, high, depth, byte);
        high = first_reaching(vocab, low, high, depth, byte + 1);
        if (low == high)
            break;
        const added_token *token = &vocab->added[low];
        if (token->spelling.size == depth + 1 && (vocab->flags[token->id] & minded) == late)
            longest = token;
    }
    return longest;
}

tn_span tn_added_token_spelling(const tn_vocab *vocab, uint32_t id)
{
    return stored_piece(vocab, id);
}

uint32_t tn_added_token_spelled(const tn_vocab *vocab, tn_span text, size_t *size)
{
    const added_token *token = added_token_at(vocab, TN_SPECIALS_ARE_TOKENS, text, 0, 0);
    if (!token && vocab->rules.normalizer_count == 0)
        token = added_token_at(vocab, TN_SPECIALS_ARE_TOKENS, text, 0, TN_TOKEN_LATE);
    uint32_t found = token ? token->id : TN_NO_TOKEN;
    *size = token ? token->spelling.size : 0;
    /* A normalizer may have changed the late ones' spellings in the index. */
    for (size_t i = 0; !token && i < vocab->late_specials.count; i++) {
        tn_span spelling = stored_piece(vocab, vocab->late_specials.data[i]);
        if (spelling.size > *size && tn_span_starts_with(text, spelling)) {
            found = vocab->late_specials.data[i];
            *size = spelling.size;
        }
    }
    return found;
}

/* \w, as Unicode defines it for regular expressions. */
static bool is_word_character(uint32_t code)
{
    utf8proc_category_t category = utf8proc_category((int32_t)code);
    bool is_enclosed_letter = (code >= 0x24b6 && code <= 0x24e9) ||
                              (code >= 0x1f130 && code <= 0x1f189 && (code - 0x1f130) % 32 < 26);
    return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) ||
           category == UTF8PROC_CATEGORY_PC || code == 0x200c || code == 0x200d ||
           is_enclosed_letter ||
           (category == UTF8PROC_CATEGORY_CN && is_newer_word_character(code));
}

bool stands_alone(tn_span text, size_t start, size_t end)
{
    uint32_t code;
    return !(utf8_decode_before(text, start, &code) && is_word_character(code)) &&
           !(end < text.size && utf8_decode(text, end, &code) && is_word_character(code));
}

static bool is_white_space(uint32_t code)
{
    utf8proc_category_t category = utf8proc_category((int32_t)code);
    return (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP) ||
           (code >= '\t' && code <= '\r') || code == 0x85;
}

size_t start_of_spaces(tn_span text, size_t at)
{
    uint32_t code;
    for (size_t size; (size = utf8_decode_before(text, at, &code)) && is_white_space(code);)
        at -= size;
    return at;
}

size_t end_of_spaces(tn_span text, size_t at)
{
    uint32_t code;
    for (size_t size;
         at < text.size && (size = utf8_decode(text, at, &code)) && is_white_space(code);)
        at += size;
    return at;
}

tn_span tn_text_between(const tn_vocab *vocab, uint32_t before, tn_span text, uint32_t after)
{
    if (after != TN_NO_TOKEN && (vocab->flags[after] & TN_TOKEN_LSTRIP))
        text.size = start_of_spaces(text, text.size);
    bool strips = before != TN_NO_TOKEN && (vocab->flags[before] & TN_TOKEN_RSTRIP);
    size_t start = strips ? end_of_spaces(text, 0) : 0;
    return (tn_span){text.data + start, text.size - start};
}
