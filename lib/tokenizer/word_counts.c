/* Counting words, in an open-addressed table that is at most half full. */
#include "tokenizer/word_counts.h"

#include "base/hash.h"
#include "base/memory.h"

static tn_status grow(word_counts *counts)
{
    size_t size = tn_max(2 * counts->slot_count, 1024);
    counted_word *slots;
    TN_TRY(TN_ALLOC(slots, size));
    for (size_t old = 0; old < counts->slot_count; old++) {
        if (counts->slots[old].count == 0)
            continue;
        size_t i = counts->slots[old].hash & (size - 1);
        while (slots[i].count > 0)
            i = (i + 1) & (size - 1);
        slots[i] = counts->slots[old];
    }
    free(counts->slots);
    counts->slots = slots;
    counts->slot_count = size;
    return TN_OK;
}

tn_status word_counts_add(word_counts *counts, tn_span word, uint64_t count)
{
    if (2 * counts->word_count >= counts->slot_count)
        TN_TRY(grow(counts));
    uint32_t hash = (uint32_t)hash_span(word);
    for (size_t i = hash;; i++) {
        counted_word *slot = &counts->slots[i & (counts->slot_count - 1)];
        if (slot->count == 0) {
            if (counts->text.size + counts->word_count + word.size >= WORDS_LIMIT)
                return tn_fail(TN_ERROR_DATA,
                               "the distinct words pass the limit of %d GiB; train on less",
                               WORDS_LIMIT >> 30);
            TN_TRY(tn_buffer_append(&counts->text, word.data, word.size));
            *slot = (counted_word){count, counts->text.size - word.size, (uint32_t)word.size, hash};
            counts->word_count++;
            return TN_OK;
        }
        if (slot->hash == hash && tn_span_equal(word_counts_text(counts, slot), word)) {
            slot->count += count;
            return TN_OK;
        }
    }
}

tn_status word_counts_absorb(word_counts *counts, word_counts *other)
{
    /* Words arrive in the order of their hashes, and would pile up in a table that is growing. */
    while (counts->slot_count < 2 * (counts->word_count + other->word_count))
        TN_TRY(grow(counts));
    for (size_t i = 0; i < other->slot_count; i++) {
        const counted_word *word = &other->slots[i];
        if (word->count > 0)
            TN_TRY(word_counts_add(counts, word_counts_text(other, word), word->count));
    }
    word_counts_release(other);
    return TN_OK;
}

void word_counts_release(word_counts *counts)
{
    free(counts->slots);
    tn_buffer_release(&counts->text);
    *counts = (word_counts){0};
}
