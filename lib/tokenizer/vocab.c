/* Checking a tokenizer's binary form, and indexing it for the encoder. */
#include "tokenizer/lookup.h"

#include "base/memory.h"
#include "base/utf8.h"
#include "tokenizer/pattern.h"

#include <inttypes.h>

const char *const tn_token_keys[TN_TOKEN_NAMES] = {"bos_token", "eos_token", "pad_token",
                                                   "unk_token"};

static size_t names_size(const blob_header *header)
{
    return header->version > 1 ? sizeof(blob_names) : 0;
}

static tn_status check_header(tn_span blob)
{
    blob_header header;
    if (blob.size < sizeof header || !tn_span_starts_with(blob, tn_span_of(BLOB_MAGIC)))
        return damaged("it has no header");
    memcpy(&header, blob.data, sizeof header);
    if (header.version < 1 || header.version > BLOB_VERSION)
        return tn_fail(TN_ERROR_UNSUPPORTED,
                       "the tokenizer has format version %" PRIu32 "; this lmpipe reads 1 to %d",
                       header.version, BLOB_VERSION);
    if (header.token_count == 0 || header.token_count > TN_VOCAB_LIMIT)
        return tn_fail(TN_ERROR_DATA, "the tokenizer has %" PRIu64 " tokens; it may have 1 to %d",
                       header.token_count, TN_VOCAB_LIMIT);
    if (blob.size > TN_VOCAB_BLOB_LIMIT)
        return tn_fail(TN_ERROR_DATA, "the tokenizer is larger than the limit of %d MiB",
                       TN_VOCAB_BLOB_LIMIT >> 20);
    size_t size =
        sizeof header + names_size(&header) + 4 * (header.token_count + 1) + header.token_count;
    size = tn_size_sum(size, tn_size_product(header.merge_count, sizeof(tn_merge)));
    size = tn_size_sum(tn_size_sum(size, header.piece_bytes), header.step_bytes);
    if (tn_size_sum(size, header.template_bytes) != blob.size)
        return damaged("its size is not what its header says");
    if (header.crc != blob_crc(blob))
        return damaged("its checksum is wrong");
    return TN_OK;
}

static tn_status find_sections(tn_vocab *vocab)
{
    const blob_header *header = vocab->header = (const blob_header *)vocab->blob.data;
    tn_rules *rules = &vocab->rules;
    vocab->names = blob_no_names();
    memcpy(&vocab->names, header + 1, names_size(header));
    vocab->starts = (const uint32_t *)((const char *)(header + 1) + names_size(header));
    rules->flags = header->flags;
    rules->merges = (const tn_merge *)(vocab->starts + header->token_count + 1);
    rules->merge_count = header->merge_count;
    vocab->flags = (const uint8_t *)(rules->merges + header->merge_count);
    vocab->pieces = (const char *)(vocab->flags + header->token_count);
    tn_span steps = {vocab->pieces + header->piece_bytes, header->step_bytes};
    vocab->chat_template = (tn_span){steps.data + steps.size, header->template_bytes};
    TN_TRY(read_steps(steps, rules));
    unsigned allowed = rules->flags & TN_VOCAB_CHARACTERS
                           ? TN_VOCAB_CHARACTERS | TN_VOCAB_BYTE_FALLBACK | TN_VOCAB_FUSE_UNKNOWN
                           : TN_VOCAB_WHOLE_WORDS;
    if (rules->flags & ~allowed)
        return damaged("its flags do not fit it");
    return TN_OK;
}

static tn_status check_ids(const tn_vocab *vocab, const uint32_t *ids, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (ids[i] != TN_NO_TOKEN && ids[i] >= tn_vocab_size(vocab))
            return damaged("it has no token %" PRIu32, ids[i]);
    return TN_OK;
}

static tn_status check_tokens(const tn_vocab *vocab)
{
    size_t count = tn_vocab_size(vocab);
    if (vocab->starts[0] != 0 || vocab->starts[count] != vocab->header->piece_bytes)
        return damaged("its pieces do not fill their space");
    for (size_t id = 0; id < count; id++) {
        unsigned flags = vocab->flags[id];
        if (vocab->starts[id + 1] <= vocab->starts[id])
            return damaged("token %zu is empty", id);
        if ((flags & ~TN_TOKEN_UNKNOWN) && !(flags & TN_TOKEN_ADDED))
            return damaged("token %zu has unknown flags", id);
    }
    const blob_names *names = &vocab->names;
    TN_TRY(check_ids(vocab, vocab->header->specials, TN_SPECIAL_KINDS));
    TN_TRY(check_ids(vocab, (uint32_t[]){names->bos, names->pad, names->unk}, 3));
    return check_ids(vocab, names->stops, BLOB_STOP_LIMIT);
}

static bool merge_is_sound(const tn_vocab *vocab, tn_merge merge)
{
    size_t count = tn_vocab_size(vocab);
    if (merge.left >= count || merge.right >= count || merge.result >= count)
        return false;
    tn_span left = stored_piece(vocab, merge.left), right = stored_piece(vocab, merge.right);
    tn_span result = stored_piece(vocab, merge.result);
    return tn_span_starts_with(result, left) &&
           tn_span_equal((tn_span){result.data + left.size, result.size - left.size}, right);
}

static tn_status index_joins(tn_vocab *vocab)
{
    size_t size = hash_table_size(vocab->rules.merge_count);
    TN_TRY(TN_ALLOC(vocab->joins, size));
    vocab->join_mask = 8 * size - 1;
    for (size_t i = 0; i < vocab->rules.merge_count; i++) {
        tn_span left = stored_piece(vocab, vocab->rules.merges[i].left);
        uint32_t before, after;
        if (!utf8_decode_before(left, left.size, &before) ||
            !utf8_decode(stored_piece(vocab, vocab->rules.merges[i].right), 0, &after))
            return damaged("merge %zu is not of whole characters", i + 1);
        size_t bit = hash_pair(before, after) & vocab->join_mask;
        vocab->joins[bit / 8] |= 1 << bit % 8;
    }
    return TN_OK;
}

/* A merge that makes a special token is left out, since plain text must not become one. */
static tn_status index_merges(tn_vocab *vocab)
{
    size_t size = hash_table_size(vocab->rules.merge_count);
    TN_TRY(TN_ALLOC(vocab->ranks, size));
    memset(vocab->ranks, 0xff, size * sizeof *vocab->ranks);
    vocab->rank_mask = size - 1;
    for (uint32_t rank = 0; rank < vocab->rules.merge_count; rank++) {
        tn_merge merge = vocab->rules.merges[rank];
        if (!merge_is_sound(vocab, merge))
            return damaged("merge %" PRIu32 " does not give its two parts joined", rank + 1);
        if (!tn_vocab_is_special(vocab, merge.result))
            *lookup_pair(vocab, merge.left, merge.right) =
                (rank_slot){merge.left, merge.right, rank};
    }
    return vocab->rules.flags & TN_VOCAB_CHARACTERS ? index_joins(vocab) : TN_OK;
}

static void index_unknowns(tn_vocab *vocab)
{
    memset(vocab->fallback_ids, 0xff, sizeof vocab->fallback_ids);
    vocab->unknown_id = TN_NO_TOKEN;
    for (uint32_t id = 0; id < tn_vocab_size(vocab); id++) {
        int byte = tn_fallback_byte(stored_piece(vocab, id));
        if (byte >= 0 && (vocab->rules.flags & TN_VOCAB_BYTE_FALLBACK))
            vocab->fallback_ids[byte] = id;
        if (vocab->flags[id] & TN_TOKEN_UNKNOWN)
            vocab->unknown_id = id;
    }
    vocab->has_every_fallback = true;
    for (size_t byte = 0; byte < 256; byte++)
        vocab->has_every_fallback &= vocab->fallback_ids[byte] != TN_NO_TOKEN;
}

static tn_status index_pieces(tn_vocab *vocab)
{
    memset(vocab->byte_ids, 0xff, sizeof vocab->byte_ids);
    if (vocab->rules.flags) {
        size_t size = hash_table_size(tn_vocab_size(vocab));
        TN_TRY(TN_ALLOC(vocab->piece_ids, size));
        memset(vocab->piece_ids, 0xff, size * sizeof *vocab->piece_ids);
        vocab->piece_mask = size - 1;
    }
    for (uint32_t id = 0; id < tn_vocab_size(vocab); id++) {
        tn_span piece = stored_piece(vocab, id);
        if ((vocab->flags[id] & (TN_TOKEN_ADDED | TN_TOKEN_SHARED)) == TN_TOKEN_ADDED)
            continue;
        if (piece.size == 1)
            vocab->byte_ids[(uint8_t)piece.data[0]] = id;
        bool is_sought = vocab->rules.flags & TN_VOCAB_CHARACTERS ? piece.size <= 4
                                                                  : !tn_vocab_is_special(vocab, id);
        if (vocab->piece_ids && is_sought)
            *lookup_piece(vocab, piece) = id;
    }
    return TN_OK;
}

tn_status tn_vocab_parse(tn_span blob, tn_vocab **result)
{
    TN_TRY(check_header(blob));
    TN_OWNED(tn_vocab) *vocab = NULL;
    TN_TRY(TN_ALLOC(vocab, 1));
    TN_TRY(tn_buffer_append(&vocab->blob, blob.data, blob.size));
    TN_TRY(find_sections(vocab));
    TN_TRY(check_tokens(vocab));
    TN_TRY(index_merges(vocab));
    TN_TRY(index_pieces(vocab));
    index_unknowns(vocab);
    TN_TRY(index_added_tokens(vocab));
    TN_TRY(decode_pieces(vocab));
    *result = TN_TAKE(vocab);
    return TN_OK;
}

void tn_vocab_free(tn_vocab *vocab)
{
    if (!vocab)
        return;
    tn_buffer_release(&vocab->blob);
    free(vocab->ranks);
    free(vocab->piece_ids);
    free(vocab->added);
    tn_buffer_release(&vocab->added_spellings);
    tn_ids_release(&vocab->late_specials);
    free(vocab->joins);
    tn_buffer_release(&vocab->decoded);
    free(vocab->decoded_starts);
    free(vocab);
}

tn_span tn_vocab_blob(const tn_vocab *vocab)
{
    return tn_buffer_span(&vocab->blob);
}

size_t tn_vocab_size(const tn_vocab *vocab)
{
    return vocab->header->token_count;
}

static tn_span steps_of(const tn_vocab *vocab)
{
    return (tn_span){vocab->pieces + vocab->header->piece_bytes, vocab->header->step_bytes};
}

/* A folder's other files can make a token of its tokenizer.json special, and it is still that
 * token. Being late orders nothing unless tokens overlap or there is a normalizer. */
static bool flags_agree(const tn_vocab *model, const tn_vocab *data, uint32_t id)
{
    unsigned ours = model->flags[id], theirs = data->flags[id];
    if ((ours ^ theirs) & TN_TOKEN_SPECIAL)
        return true;
    return ((ours ^ theirs) & ~(model->rules.normalizer_count > 0 ? 0 : TN_TOKEN_LATE)) == 0;
}

bool tn_vocab_covers(const tn_vocab *model, const tn_vocab *data)
{
    size_t count = tn_vocab_size(data), merges = data->rules.merge_count;
    if (count > tn_vocab_size(model) || model->rules.flags != data->rules.flags ||
        merges != model->rules.merge_count || !tn_span_equal(steps_of(model), steps_of(data)) ||
        memcmp(model->starts, data->starts, (count + 1) * sizeof *data->starts) != 0 ||
        memcmp(model->pieces, data->pieces, data->starts[count]) != 0 ||
        memcmp(model->rules.merges, data->rules.merges, merges * sizeof(tn_merge)) != 0)
        return false;
    for (uint32_t id = 0; id < tn_vocab_size(model); id++)
        if (id < count ? !flags_agree(model, data, id) : !(model->flags[id] & TN_TOKEN_ADDED))
            return false;
    return true;
}

bool tn_vocab_equal(const tn_vocab *a, const tn_vocab *b)
{
    return tn_vocab_size(a) == tn_vocab_size(b) && tn_vocab_covers(a, b);
}

bool tn_vocab_is_special(const tn_vocab *vocab, uint32_t id)
{
    return vocab->flags[id] & TN_TOKEN_SPECIAL;
}

uint32_t tn_vocab_special(const tn_vocab *vocab, tn_special kind)
{
    return vocab->header->specials[kind];
}

uint32_t tn_vocab_named(const tn_vocab *vocab, tn_token_name name)
{
    const uint32_t *specials = vocab->header->specials;
    const uint32_t choices[TN_TOKEN_NAMES][2] = {
        [TN_BOS_TOKEN] = {vocab->names.bos, specials[TN_BEGIN_TEXT]},
        [TN_EOS_TOKEN] = {specials[TN_STOP], specials[TN_END_OF_TEXT]},
        [TN_PAD_TOKEN] = {vocab->names.pad, TN_NO_TOKEN},
        [TN_UNK_TOKEN] = {vocab->names.unk, vocab->unknown_id},
    };
    return choices[name][choices[name][0] == TN_NO_TOKEN];
}

uint64_t tn_vocab_max_length(const tn_vocab *vocab)
{
    return vocab->names.max_length;
}

size_t tn_vocab_stop_tokens(const tn_vocab *vocab, uint32_t ids[TN_STOP_TOKEN_LIMIT])
{
    static const tn_special kinds[] = {TN_STOP, TN_END_OF_TEXT, TN_TURN_END};
    size_t count = 0;
    for (size_t i = 0; i < TN_STOP_TOKEN_LIMIT; i++) {
        uint32_t id = i < TN_COUNT(kinds) ? tn_vocab_special(vocab, kinds[i])
                                          : vocab->names.stops[i - TN_COUNT(kinds)];
        bool is_new = id != TN_NO_TOKEN;
        for (size_t j = 0; j < count; j++)
            is_new = is_new && ids[j] != id;
        if (is_new)
            ids[count++] = id;
    }
    return count;
}

const tn_rules *tn_vocab_rules(const tn_vocab *vocab)
{
    return &vocab->rules;
}

unsigned tn_vocab_token_flags(const tn_vocab *vocab, uint32_t id)
{
    return vocab->flags[id];
}

const char *tn_step_pattern(tn_step step)
{
    return step.kind == TN_STEP_GPT2 ? PATTERN_GPT2 : step.pattern;
}

tn_span tn_vocab_chat_template(const tn_vocab *vocab)
{
    return vocab->chat_template;
}
