/* Interning n-grams and words in a hash table. The key is the number of the prefix that is one
 * symbol shorter, and the last symbol; the slot of that key gives the n-gram its own number. */
#include "score/ngrams.h"

#include "base/hash.h"
#include "base/memory.h"
#include "score/spaces.h"

enum {
    EMPTY_PREFIX = 0
};

typedef struct ngram {
    uint64_t key;  /* 0 in a free slot */
    uint32_t most; /* its count in the reference that has it most often */
    uint32_t seen; /* and in the reference at hand */
} ngram;

typedef struct ngram_table {
    ngram *slots;
    size_t size;
} ngram_table;

static void ngram_table_release(ngram_table *table)
{
    free(table->slots);
}

/* With room for an n-gram at each symbol of the texts, and `more`. */
static tn_status make_table(ngram_table *table, const tn_ids *texts, size_t count, size_t more)
{
    for (size_t i = 0; i < count; i++)
        more += texts[i].count;
    table->size = hash_table_size(more);
    return TN_ALLOC(table->slots, table->size);
}

/* The number of a prefix with one more symbol: its index in the table, plus one. */
static uint32_t extend(const ngram_table *table, uint32_t start, uint32_t symbol)
{
    uint64_t key = ((uint64_t)start << 32 | symbol) + 1;
    for (size_t i = hash_mix(hash_mix(key));; i++) {
        ngram *slot = &table->slots[i & (table->size - 1)];
        if (slot->key == 0 || slot->key == key) {
            slot->key = key;
            return (uint32_t)(slot - table->slots) + 1;
        }
    }
}

tn_status tn_intern_words(tn_ids *texts, size_t count)
{
    TN_SCOPED(ngram_table) table = {0};
    TN_TRY(make_table(&table, texts, count, 0));
    for (tn_ids *text = texts; text < texts + count; text++) {
        size_t words = 0;
        for (size_t at = 0; at < text->count; at++) {
            uint32_t word = EMPTY_PREFIX;
            for (; at < text->count && !is_space(text->data[at]); at++)
                word = extend(&table, word, text->data[at]);
            if (word != EMPTY_PREFIX)
                text->data[words++] = word;
        }
        text->count = words;
    }
    return TN_OK;
}

/* numbers[i] goes from the (order - 1)-gram at text[i] to the n-gram of this order. */
static size_t extend_all(const ngram_table *table, const tn_ids *text, size_t order,
                         uint32_t *numbers)
{
    size_t count = tn_ngram_count(text, order);
    for (size_t i = 0; i < count; i++)
        numbers[i] = extend(table, numbers[i], text->data[i + order - 1]);
    return count;
}

static void count_reference(const ngram_table *table, const uint32_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        ngram *gram = &table->slots[numbers[i] - 1];
        gram->most += ++gram->seen > gram->most;
    }
    for (size_t i = 0; i < count; i++)
        table->slots[numbers[i] - 1].seen = 0;
}

static size_t count_matches(const ngram_table *table, const uint32_t *numbers, size_t count)
{
    size_t matches = 0;
    for (size_t i = 0; i < count; i++) {
        ngram *gram = &table->slots[numbers[i] - 1];
        matches += ++gram->seen <= gram->most;
    }
    return matches;
}

tn_status tn_match_ngrams(const tn_ids *text, const tn_ids *references, size_t reference_count,
                          size_t orders, uint64_t *matches)
{
    TN_SCOPED(ngram_table) table = {0};
    TN_FREED uint32_t *numbers = NULL; /* of all the texts, end to end */
    TN_TRY(make_table(&table, references, reference_count, text->count));
    TN_TRY(TN_ALLOC(numbers, table.size / 2));
    for (size_t order = 1; order <= orders; order++) {
        memset(table.slots, 0, table.size * sizeof *table.slots);
        uint32_t *next = numbers;
        for (size_t i = 0; i < reference_count; i++) {
            count_reference(&table, next, extend_all(&table, &references[i], order, next));
            next += references[i].count;
        }
        matches[order - 1] += count_matches(&table, next, extend_all(&table, text, order, next));
    }
    return TN_OK;
}
