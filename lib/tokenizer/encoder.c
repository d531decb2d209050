/* Text to ids: pre-tokenize it into words, and apply BPE to each word that is not in a cache. */
#include "tokenizer/encoder.h"

#include "base/memory.h"
#include "tokenizer/bpe.h"
#include "tokenizer/lookup.h"
#include "tokenizer/pretokenizer.h"

enum {
    CACHED_BYTES = 15,
    CACHED_IDS = 4,
    CACHE_SETS = 1 << 15,
    COUNT_SHIFT = 24, /* ids are below TN_VOCAB_LIMIT */
};

typedef struct word_key {
    uint64_t low, high; /* the bytes, then zeros, then the size in the last byte */
} word_key;

typedef struct cached_word {
    word_key key;
    uint32_t ids[CACHED_IDS]; /* their count is in the top byte of the first */
} cached_word;

/* One cache line. Two-way set-associative: a hit in `second` swaps it with `first`. */
typedef struct cache_set {
    cached_word first, second;
} cache_set;

struct tn_encoder {
    const tn_vocab *vocab;
    pretokenizer splitter;
    cache_set *cache_memory, *cache;
    bool skips_unknown;
    uint64_t skipped;

    /* Of the call in progress. */
    const char *text_end;
    tn_ids *ids;
    tn_buffer run; /* of characters that may merge */
};

tn_status tn_encoder_create(const tn_vocab *vocab, tn_spelled_specials specials,
                            tn_encoder **result)
{
    TN_OWNED(tn_encoder) *encoder = NULL;
    TN_TRY(TN_ALLOC(encoder, 1));
    encoder->vocab = vocab;
    TN_TRY(pretokenizer_init(&encoder->splitter, vocab, specials));
    if (vocab->rules.merge_count > 0) {
        TN_TRY(TN_ALLOC(encoder->cache_memory, CACHE_SETS + 1));
        char *memory = (char *)encoder->cache_memory;
        encoder->cache = (cache_set *)(memory + -(uintptr_t)memory % sizeof(cache_set));
    }
    *result = TN_TAKE(encoder);
    return TN_OK;
}

void tn_encoder_free(tn_encoder *encoder)
{
    if (!encoder)
        return;
    pretokenizer_release(&encoder->splitter);
    free(encoder->cache_memory);
    tn_buffer_release(&encoder->run);
    free(encoder);
}

void tn_encoder_skip_unknown(tn_encoder *encoder)
{
    encoder->skips_unknown = true;
}

uint64_t tn_encoder_skipped(const tn_encoder *encoder)
{
    return encoder->skipped;
}

static tn_status handle_unknown(tn_encoder *encoder, tn_span symbol)
{
    uint32_t code;
    if (encoder->skips_unknown) {
        encoder->skipped += symbol.size;
        return TN_OK;
    }
    if (utf8_decode(symbol, 0, &code) && code >= ' ')
        return tn_fail(TN_ERROR_DATA, "the vocabulary has no token for '%.*s' (U+%04X)",
                       (int)symbol.size, symbol.data, code);
    return tn_fail(TN_ERROR_DATA, "the vocabulary has no token for the byte 0x%02X",
                   (uint8_t)symbol.data[0]);
}

/* The functions that encode a word need room for one id per byte. */

/* Each of them has a token. */
static tn_status merge_characters(const tn_vocab *vocab, tn_span word, tn_ids *ids)
{
    uint32_t *next = ids->data + ids->count, code;
    for (size_t at = 0; at < word.size;) {
        size_t size = utf8_decode(word, at, &code);
        uint32_t id = character_id(vocab, (tn_span){word.data + at, size});
        while (size-- > 0)
            next[at++] = id;
    }
    TN_TRY(bpe_encode(vocab, next, &word.size));
    ids->count += word.size;
    return TN_OK;
}

static tn_status encode_uncached(tn_encoder *encoder, tn_span word, tn_ids *ids)
{
    const tn_vocab *vocab = encoder->vocab;
    uint32_t *next = ids->data + ids->count;
    if (vocab->rules.flags & TN_VOCAB_CHARACTERS)
        return merge_characters(vocab, word, ids);
    if ((vocab->rules.flags & TN_VOCAB_WHOLE_WORDS) &&
        (*next = *lookup_piece(vocab, word)) != TN_NO_TOKEN) {
        ids->count++;
        return TN_OK;
    }
    size_t count = 0;
    for (size_t at = 0; at < word.size; at++) {
        next[count] = vocab->byte_ids[(uint8_t)word.data[at]];
        if (next[count] == TN_NO_TOKEN)
            TN_TRY(handle_unknown(encoder, (tn_span){word.data + at, 1}));
        else
            count++;
    }
    TN_TRY(bpe_encode(vocab, next, &count));
    ids->count += count;
    return TN_OK;
}

/* Reads 16 bytes and masks them, where the text allows, since a loop over the size mispredicts. */
static inline word_key key_of(tn_span word, const char *text_end)
{
    static const uint64_t ones_then_zeros[4] = {UINT64_MAX, UINT64_MAX};
    const char *mask = (const char *)ones_then_zeros + sizeof(word_key) - word.size;
    word_key key = {0};
    if ((size_t)(text_end - word.data) >= sizeof key)
        key = (word_key){tn_load_u64(word.data) & tn_load_u64(mask),
                         tn_load_u64(word.data + 8) & tn_load_u64(mask + 8)};
    else
        for (size_t at = 0; at < word.size; at++)
            *(at < 8 ? &key.low : &key.high) |= (uint64_t)(uint8_t)word.data[at] << 8 * (at % 8);
    key.high |= (uint64_t)word.size << 56;
    return key;
}

static inline bool holds(const cached_word *entry, word_key key)
{
    return ((entry->key.low ^ key.low) | (entry->key.high ^ key.high)) == 0;
}

static tn_status encode_and_cache(tn_encoder *encoder, tn_span word, word_key key,
                                  cached_word *entry)
{
    tn_ids *ids = encoder->ids;
    size_t start = ids->count;
    uint64_t skipped = encoder->skipped;
    TN_TRY(encode_uncached(encoder, word, ids));
    size_t count = ids->count - start;
    if (count <= CACHED_IDS && skipped == encoder->skipped) {
        entry->key = key;
        memcpy(entry->ids, ids->data + start, count * sizeof *ids->data);
        entry->ids[0] |= (uint32_t)count << COUNT_SHIFT;
    }
    return TN_OK;
}

static tn_status take_word(void *context, tn_span word)
{
    tn_encoder *encoder = context;
    tn_ids *ids = encoder->ids;
    if (word.size > CACHED_BYTES || !encoder->cache)
        return encode_uncached(encoder, word, ids);

    word_key key = key_of(word, encoder->text_end);
    cache_set *set = &encoder->cache[(hash_mix(key.low ^ hash_mix(key.high)) >> 48) % CACHE_SETS];
    if (!holds(&set->first, key)) {
        if (!holds(&set->second, key))
            return encode_and_cache(encoder, word, key, &set->second);
        *set = (cache_set){set->second, set->first};
    }
    uint32_t *next = ids->data + ids->count, head = set->first.ids[0];
    memcpy(next, set->first.ids, sizeof set->first.ids);
    next[0] = head & ((1 << COUNT_SHIFT) - 1);
    ids->count += head >> COUNT_SHIFT;
    return TN_OK;
}

static tn_status take_token(void *context, uint32_t id)
{
    return tn_ids_append(((tn_encoder *)context)->ids, &id, 1);
}

/* For a word that is not within the text given, and may be longer than it was there. */
static tn_status take_rewritten_word(void *context, tn_span word)
{
    tn_encoder *encoder = context;
    tn_ids *ids = encoder->ids;
    TN_TRY(TN_RESERVE(ids->data, ids->capacity, ids->count + word.size + CACHED_IDS));
    encoder->text_end = word.data + word.size;
    return take_word(encoder, word);
}

static tn_status end_run(tn_encoder *encoder)
{
    tn_span run = tn_buffer_span(&encoder->run);
    encoder->run.size = 0;
    return run.size > 0 ? take_rewritten_word(encoder, run) : TN_OK;
}

/* A character with no token becomes its bytes' tokens, or the unknown token, or nothing. */
static tn_status take_unknown(tn_encoder *encoder, tn_span symbol, bool *follows_unknown)
{
    const tn_vocab *vocab = encoder->vocab;
    uint32_t bytes[4];
    size_t count = 0;
    while (count < symbol.size &&
           (bytes[count] = vocab->fallback_ids[(uint8_t)symbol.data[count]]) != TN_NO_TOKEN)
        count++;
    if (count < symbol.size && vocab->unknown_id == TN_NO_TOKEN)
        return handle_unknown(encoder, symbol);
    TN_TRY(end_run(encoder));
    bool is_fused = *follows_unknown && (vocab->rules.flags & TN_VOCAB_FUSE_UNKNOWN);
    *follows_unknown = count < symbol.size;
    return count == symbol.size ? tn_ids_append(encoder->ids, bytes, count)
                                : tn_ids_append(encoder->ids, &vocab->unknown_id, !is_fused);
}

/* SentencePiece's word is a whole text. It is merged in runs, split wherever no merge could cross,
 * which are short enough for the cache. */
static tn_status take_characters(void *context, tn_span word)
{
    tn_encoder *encoder = context;
    const tn_vocab *vocab = encoder->vocab;
    uint32_t code, previous = 0;
    bool follows_unknown = false;
    encoder->run.size = 0;
    for (size_t at = 0, size; at < word.size; at += tn_max(size, 1)) {
        size = utf8_decode(word, at, &code);
        tn_span symbol = {word.data + at, tn_max(size, 1)};
        if (size == 0 || character_id(vocab, symbol) == TN_NO_TOKEN) {
            TN_TRY(take_unknown(encoder, symbol, &follows_unknown));
            continue;
        }
        if (!may_join(vocab, previous, code))
            TN_TRY(end_run(encoder));
        TN_TRY(tn_buffer_append(&encoder->run, symbol.data, size));
        previous = code;
        follows_unknown = false;
    }
    return end_run(encoder);
}

tn_status tn_encode_part(tn_encoder *encoder, tn_span text, tn_text_start start, tn_ids *ids)
{
    if (text.size == 0)
        return TN_OK;
    /* No token is shorter than a byte, and a cached word is copied whole. */
    TN_TRY(TN_RESERVE(ids->data, ids->capacity, ids->count + text.size + CACHED_IDS));
    encoder->text_end = text.data + text.size;
    encoder->ids = ids;
    word_sink sink = {take_word, take_token, encoder};
    if (encoder->vocab->rules.flags & TN_VOCAB_CHARACTERS)
        sink.take_word = take_characters;
    else if (rewrites_text(encoder->vocab))
        sink.take_word = take_rewritten_word;
    encoder->splitter.start = start;
    return pretokenize(&encoder->splitter, text, &sink);
}

tn_status tn_encode(tn_encoder *encoder, tn_span text, tn_ids *ids)
{
    return tn_encode_part(encoder, text, TN_AT_START, ids);
}
