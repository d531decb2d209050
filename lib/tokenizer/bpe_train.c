/* BPE training, in which a merge takes time only for its pair's occurrences.
 *
 * The distinct words lie end to end, one slot per byte, with a GAP around each. A token's id is in
 * its first slot, and with TAIL set in its last. Each pair of tokens has its count, and a list of
 * the slots where it has begun, in ascending order; a slot is checked again before it is merged.
 * A pair's count only falls after the merge that created it, so the heap holds upper bounds, and
 * one that is out of date is corrected when it reaches the top. */
#include "tokenizer/bpe_train.h"

#include "base/hash.h"
#include "base/memory.h"

static const uint32_t TAIL = 1U << 31, GAP = UINT32_MAX, NONE = UINT32_MAX;

_Static_assert(WORDS_LIMIT <= UINT32_MAX / 3,
               "a slot begins up to three pairs, indexed in 32 bits");

typedef struct word_slot {
    uint32_t id, word;
} word_slot;

typedef struct occurrence {
    uint32_t slot, next;
} occurrence;

typedef struct token_pair {
    uint32_t left, right;
    uint64_t count;
    uint32_t first_occurrence, last_occurrence;
} token_pair;

typedef struct candidate {
    uint64_t count;
    uint32_t left, right;
} candidate;

typedef struct bpe_trainer {
    tn_vocab_builder *builder;
    word_slot *slots;
    uint64_t *weights; /* each word's count */
    occurrence *occurrences;
    size_t occurrence_count, occurrence_capacity;
    token_pair *pairs;
    size_t pair_count, pair_capacity;
    uint32_t *table; /* indexes of pairs, by hash */
    size_t table_size;
    candidate *heap;
    size_t heap_count, heap_capacity;
    size_t pushed; /* the pairs before this have been pushed on the heap */
} bpe_trainer;

static void bpe_trainer_release(bpe_trainer *state)
{
    free(state->slots);
    free(state->weights);
    free(state->occurrences);
    free(state->pairs);
    free(state->table);
    free(state->heap);
}

static bool outranks(candidate a, candidate b)
{
    if (a.count != b.count)
        return a.count > b.count;
    return a.left != b.left ? a.left < b.left : a.right < b.right;
}

static tn_status push(bpe_trainer *state, const token_pair *pair)
{
    if (pair->count == 0)
        return TN_OK;
    TN_TRY(TN_RESERVE(state->heap, state->heap_capacity, state->heap_count + 1));
    candidate entry = {pair->count, pair->left, pair->right};
    size_t at = state->heap_count++;
    for (; at > 0 && outranks(entry, state->heap[(at - 1) / 2]); at = (at - 1) / 2)
        state->heap[at] = state->heap[(at - 1) / 2];
    state->heap[at] = entry;
    return TN_OK;
}

static candidate pop(bpe_trainer *state)
{
    candidate *heap = state->heap, top = heap[0], last = heap[--state->heap_count];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < state->heap_count; at = child) {
        child += child + 1 < state->heap_count && outranks(heap[child + 1], heap[child]);
        if (!outranks(heap[child], last))
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return top;
}

/* The table's entry for a pair, or the free one where it would go. */
static uint32_t *entry_of(const bpe_trainer *state, uint32_t left, uint32_t right)
{
    for (size_t i = hash_pair(left, right);; i++) {
        uint32_t *entry = &state->table[i & (state->table_size - 1)];
        if (*entry == NONE ||
            (state->pairs[*entry].left == left && state->pairs[*entry].right == right))
            return entry;
    }
}

static token_pair *known_pair(const bpe_trainer *state, uint32_t left, uint32_t right)
{
    return &state->pairs[*entry_of(state, left, right)];
}

static tn_status grow_table(bpe_trainer *state)
{
    free(state->table);
    state->table_size = tn_max(2 * state->table_size, 1024);
    TN_TRY(TN_ALLOC(state->table, state->table_size));
    memset(state->table, 0xff, state->table_size * sizeof *state->table);
    for (uint32_t i = 0; i < state->pair_count; i++)
        *entry_of(state, state->pairs[i].left, state->pairs[i].right) = i;
    return TN_OK;
}

static tn_status count_pair(bpe_trainer *state, uint32_t left, uint32_t right, uint32_t slot)
{
    if (2 * state->pair_count >= state->table_size)
        TN_TRY(grow_table(state));
    TN_TRY(TN_RESERVE(state->occurrences, state->occurrence_capacity, state->occurrence_count + 1));
    uint32_t index = (uint32_t)state->occurrence_count++, *entry = entry_of(state, left, right);
    state->occurrences[index] = (occurrence){slot, NONE};
    if (*entry == NONE) {
        TN_TRY(TN_RESERVE(state->pairs, state->pair_capacity, state->pair_count + 1));
        *entry = (uint32_t)state->pair_count++;
        state->pairs[*entry] = (token_pair){left, right, .first_occurrence = index};
    } else {
        state->occurrences[state->pairs[*entry].last_occurrence].next = index;
    }
    state->pairs[*entry].last_occurrence = index;
    state->pairs[*entry].count += state->weights[state->slots[slot].word];
    return TN_OK;
}

static tn_status lay_out(bpe_trainer *state, const word_counts *words)
{
    size_t slot_count = 1 + words->text.size + words->word_count;
    TN_TRY(TN_ALLOC(state->slots, slot_count));
    TN_TRY(TN_ALLOC(state->weights, words->word_count));
    uint32_t slot = 0, word = 0;
    state->slots[slot++].id = GAP;
    for (size_t i = 0; i < words->slot_count; i++) {
        if (words->slots[i].count == 0)
            continue;
        tn_span text = word_counts_text(words, &words->slots[i]);
        const uint8_t *bytes = (const uint8_t *)text.data;
        state->weights[word] = words->slots[i].count;
        for (size_t at = 0; at < text.size; at++, slot++) {
            state->slots[slot] = (word_slot){bytes[at], word};
            if (at + 1 < text.size)
                TN_TRY(count_pair(state, bytes[at], bytes[at + 1], slot));
        }
        state->slots[slot++].id = GAP;
        word++;
    }
    return TN_OK;
}

static uint32_t size_of(const bpe_trainer *state, uint32_t id)
{
    return (uint32_t)tn_vocab_builder_piece(state->builder, id).size;
}

/* Merges at one slot, if the pair is still there, and moves the neighbours' counts. */
static tn_status merge_at(bpe_trainer *state, tn_merge merge, uint32_t start)
{
    word_slot *slots = state->slots;
    uint32_t middle = start + size_of(state, merge.left),
             end = start + size_of(state, merge.result);
    if (slots[start].id != merge.left || slots[middle].id != merge.right)
        return TN_OK;
    uint64_t weight = state->weights[slots[start].word];
    slots[start].id = merge.result;
    slots[middle].id = slots[end - 1].id = merge.result | TAIL;
    if (slots[start - 1].id != GAP) {
        uint32_t before = slots[start - 1].id & ~TAIL;
        known_pair(state, before, merge.left)->count -= weight;
        TN_TRY(count_pair(state, before, merge.result, start - size_of(state, before)));
    }
    if (slots[end].id != GAP) {
        known_pair(state, merge.right, slots[end].id)->count -= weight;
        TN_TRY(count_pair(state, merge.result, slots[end].id, start));
    }
    return TN_OK;
}

static tn_status merge_pair(bpe_trainer *state, token_pair pair)
{
    tn_vocab_builder *builder = state->builder;
    tn_merge merge = {pair.left, pair.right, (uint32_t)builder->token_count};
    tn_span left = tn_vocab_builder_piece(builder, pair.left),
            right = tn_vocab_builder_piece(builder, pair.right);
    TN_SCOPED(tn_buffer) piece = {0};
    TN_TRY(tn_buffer_append(&piece, left.data, left.size));
    TN_TRY(tn_buffer_append(&piece, right.data, right.size));
    TN_TRY(tn_vocab_builder_add_token(builder, tn_buffer_span(&piece), 0));
    TN_TRY(tn_vocab_builder_add_merge(builder, merge));
    for (uint32_t index = pair.first_occurrence; index != NONE;
         index = state->occurrences[index].next)
        TN_TRY(merge_at(state, merge, state->occurrences[index].slot));
    return TN_OK;
}

tn_status bpe_train(const word_counts *words, size_t size, tn_vocab_builder *builder)
{
    TN_SCOPED(bpe_trainer) state = {builder};
    TN_TRY(lay_out(&state, words));
    while (builder->token_count < size) {
        while (state.pushed < state.pair_count)
            TN_TRY(push(&state, &state.pairs[state.pushed++]));
        if (state.heap_count == 0)
            break;
        candidate best = pop(&state);
        const token_pair *pair = known_pair(&state, best.left, best.right);
        TN_TRY(pair->count == best.count ? merge_pair(&state, *pair) : push(&state, pair));
    }
    return TN_OK;
}
