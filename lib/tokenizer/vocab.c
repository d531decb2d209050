/* Checking a tokenizer's binary form, and indexing it for the encoder. */
#include "tokenizer/lookup.h"

#include "base/memory.h"
#include "tokenizer/pattern.h"

#include <inttypes.h>

#define damaged(...) tn_fail(TN_ERROR_DATA, "the tokenizer is damaged: " __VA_ARGS__)

static tn_status check_header(tn_span blob)
{
    blob_header header;
    if (blob.size < sizeof header || !tn_span_starts_with(blob, tn_span_of(BLOB_MAGIC)))
        return damaged("it has no header");
    memcpy(&header, blob.data, sizeof header);
    if (header.version != BLOB_VERSION)
        return tn_fail(TN_ERROR_UNSUPPORTED,
                       "the tokenizer has format version %" PRIu32 "; this lmpipe reads version %d",
                       header.version, BLOB_VERSION);
    if (header.token_count == 0 || header.token_count > TN_VOCAB_LIMIT)
        return tn_fail(TN_ERROR_DATA, "the tokenizer has %" PRIu64 " tokens; it may have 1 to %d",
                       header.token_count, TN_VOCAB_LIMIT);
    if (blob.size > TN_VOCAB_BLOB_LIMIT)
        return tn_fail(TN_ERROR_DATA, "the tokenizer is larger than the limit of %d MiB",
                       TN_VOCAB_BLOB_LIMIT >> 20);
    size_t size = sizeof header + 4 * (header.token_count + 1) + header.token_count;
    size = tn_size_sum(size, tn_size_product(header.merge_count, sizeof(tn_merge)));
    size = tn_size_sum(tn_size_sum(size, header.piece_bytes), header.step_bytes);
    if (tn_size_sum(size, header.template_bytes) != blob.size)
        return damaged("its size is not what its header says");
    if (header.crc != blob_crc(blob))
        return damaged("its checksum is wrong");
    return TN_OK;
}

static tn_status read_steps(tn_span text, tn_rules *rules)
{
    if (text.size > 0 && text.data[text.size - 1] != '\0')
        return damaged("its last step has no end");
    for (size_t at = 0; at < text.size; at += strlen(text.data + at) + 1) {
        const char *step = text.data + at;
        bool is_plain =
            *step == TN_STEP_GPT2 || *step == TN_STEP_EACH_DIGIT || *step == TN_STEP_DIGIT_RUNS;
        if (is_plain ? step[1] != '\0' : *step != TN_STEP_PATTERN)
            return damaged("it has an unknown step");
        if (rules->step_count == TN_STEP_LIMIT)
            return damaged("it has more than %d steps", TN_STEP_LIMIT);
        rules->steps[rules->step_count++] = (tn_step){(tn_step_kind)*step, step + 1};
    }
    return TN_OK;
}

static tn_status find_sections(tn_vocab *vocab)
{
    const blob_header *header = vocab->header = (const blob_header *)vocab->blob.data;
    tn_rules *rules = &vocab->rules;
    vocab->starts = (const uint32_t *)(header + 1);
    rules->flags = header->flags;
    rules->merges = (const tn_merge *)(vocab->starts + header->token_count + 1);
    rules->merge_count = header->merge_count;
    vocab->flags = (const uint8_t *)(rules->merges + header->merge_count);
    vocab->pieces = (const char *)(vocab->flags + header->token_count);
    tn_span steps = {vocab->pieces + header->piece_bytes, header->step_bytes};
    vocab->chat_template = (tn_span){steps.data + steps.size, header->template_bytes};
    TN_TRY(read_steps(steps, rules));
    if (rules->flags > TN_VOCAB_CHARACTERS ||
        (rules->flags == TN_VOCAB_CHARACTERS && rules->step_count + rules->merge_count > 0))
        return damaged("its flags do not fit it");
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
        if (flags >= 2 * TN_TOKEN_LATE || (flags && !(flags & TN_TOKEN_ADDED)))
            return damaged("token %zu has unknown flags", id);
    }
    for (size_t kind = 0; kind < TN_SPECIAL_KINDS; kind++) {
        uint32_t id = vocab->header->specials[kind];
        if (id != TN_NO_TOKEN && (id >= count || !tn_vocab_is_special(vocab, id)))
            return damaged("token %" PRIu32 " is not special", id);
    }
    return TN_OK;
}

static bool merge_is_sound(const tn_vocab *vocab, tn_merge merge)
{
    size_t count = tn_vocab_size(vocab);
    if (merge.left >= count || merge.right >= count || merge.result >= count)
        return false;
    tn_span left = tn_vocab_piece(vocab, merge.left), right = tn_vocab_piece(vocab, merge.right);
    tn_span result = tn_vocab_piece(vocab, merge.result);
    return tn_span_starts_with(result, left) &&
           tn_span_equal((tn_span){result.data + left.size, result.size - left.size}, right);
}

/* Plain text must never give a special id, and would have no other for this token's bytes. */
static tn_status refuse_special(const tn_vocab *vocab, uint32_t id)
{
    if (!tn_vocab_is_special(vocab, id))
        return TN_OK;
    tn_span piece = tn_vocab_piece(vocab, id);
    return tn_fail(TN_ERROR_UNSUPPORTED,
                   "a special token that is also in a merge, as '%.*s' is, is not implemented",
                   (int)tn_min(piece.size, 60), piece.data);
}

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
        TN_TRY(refuse_special(vocab, merge.left));
        TN_TRY(refuse_special(vocab, merge.right));
        TN_TRY(refuse_special(vocab, merge.result));
        *lookup_pair(vocab, merge.left, merge.right) = (rank_slot){merge.left, merge.right, rank};
    }
    return TN_OK;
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
        tn_span piece = tn_vocab_piece(vocab, id);
        if (vocab->flags[id])
            continue;
        if (piece.size == 1)
            vocab->byte_ids[(uint8_t)piece.data[0]] = id;
        if (vocab->piece_ids)
            *lookup_piece(vocab, piece) = id;
    }
    return TN_OK;
}

static int compare_spellings(const void *a, const void *b, void *vocab)
{
    tn_span first = tn_vocab_piece(vocab, *(const uint32_t *)a);
    tn_span second = tn_vocab_piece(vocab, *(const uint32_t *)b);
    int order = memcmp(first.data, second.data, tn_min(first.size, second.size));
    return order ? order : (first.size > second.size) - (first.size < second.size);
}

static tn_status index_added(tn_vocab *vocab)
{
    size_t capacity = 0;
    for (uint32_t id = 0; id < tn_vocab_size(vocab); id++) {
        if (!vocab->flags[id])
            continue;
        if (piece_size(vocab, id) > TN_SPELLING_LIMIT)
            return tn_fail(TN_ERROR_DATA,
                           "added token %" PRIu32 " is longer than the limit of %d bytes", id,
                           TN_SPELLING_LIMIT);
        TN_TRY(TN_RESERVE(vocab->added, capacity, vocab->added_count + 1));
        vocab->added[vocab->added_count++] = id;
    }
    if (vocab->added)
        qsort_r(vocab->added, vocab->added_count, sizeof *vocab->added, compare_spellings, vocab);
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
    TN_TRY(index_added(vocab));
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

static tn_span deciding_sections(const tn_vocab *vocab)
{
    const char *start = (const char *)vocab->starts;
    return (tn_span){start, (size_t)(vocab->chat_template.data - start)};
}

bool tn_vocab_equal(const tn_vocab *a, const tn_vocab *b)
{
    return a->rules.flags == b->rules.flags && tn_vocab_size(a) == tn_vocab_size(b) &&
           a->rules.merge_count == b->rules.merge_count &&
           tn_span_equal(deciding_sections(a), deciding_sections(b));
}

tn_span tn_vocab_piece(const tn_vocab *vocab, uint32_t id)
{
    return (tn_span){vocab->pieces + vocab->starts[id], piece_size(vocab, id)};
}

bool tn_vocab_is_special(const tn_vocab *vocab, uint32_t id)
{
    return vocab->flags[id] & TN_TOKEN_SPECIAL;
}

uint32_t tn_vocab_special(const tn_vocab *vocab, tn_special kind)
{
    return vocab->header->specials[kind];
}

size_t tn_vocab_stop_tokens(const tn_vocab *vocab, uint32_t ids[TN_STOP_TOKEN_LIMIT])
{
    static const tn_special kinds[TN_STOP_TOKEN_LIMIT] = {TN_STOP, TN_END_OF_TEXT, TN_TURN_END};
    size_t count = 0;
    for (size_t i = 0; i < TN_STOP_TOKEN_LIMIT; i++) {
        uint32_t id = tn_vocab_special(vocab, kinds[i]);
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
