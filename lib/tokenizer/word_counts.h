/* How often each distinct word has been seen. */
#ifndef TOKENIZER_WORD_COUNTS_H
#define TOKENIZER_WORD_COUNTS_H

#include "base/bytes.h"

enum {
    WORDS_LIMIT = 1 << 30 /* on the bytes of the distinct words, with one more for each */
};

typedef struct counted_word {
    uint64_t count; /* 0 in a free slot */
    uint64_t start; /* in the text */
    uint32_t size, hash;
} counted_word;

/* A hash table. Starts as {0}. */
typedef struct word_counts {
    counted_word *slots;
    size_t slot_count, word_count;
    tn_buffer text; /* the words, end to end */
} word_counts;

tn_status word_counts_add(word_counts *counts, tn_span word, uint64_t count) TN_CHECKED;

/* Adds all of `other`, and empties it. */
tn_status word_counts_absorb(word_counts *counts, word_counts *other) TN_CHECKED;
void word_counts_release(word_counts *counts);

static inline tn_span word_counts_text(const word_counts *counts, const counted_word *word)
{
    return (tn_span){counts->text.data + word->start, word->size};
}

#endif
