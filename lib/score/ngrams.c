/* N-grams and words by number. A run of symbols is known by the number of the run that is one
 * shorter, and by its last symbol; its own number is the place of that pair in a hash table. */
#include "score/ngrams.h"

#include "base/hash.h"
#include "base/memory.h"
#include "score/spaces.h"

enum {
    EMPTY_RUN = 0
};

typedef struct run {
    uint64_t key;  /* 0 in a free slot */
    uint32_t most; /* its count in the reference that has it most often */
    uint32_t seen; /* and in the reference at hand */
} run;

typedef struct run_table {
    run *runs;
    size_t size;
} run_table;

static void run_table_release(run_table *table)
{
    free(table->runs);
}

/* With room for a run at each symbol of the texts, and `more`. */
static tn_status make_table(run_table *table, const tn_ids *texts, size_t count, size_t more)
{
    for (size_t i = 0; i < count; i++)
        more += texts[i].count;
    table->size = hash_table_size(more);
    return TN_ALLOC(table->runs, table->size);
}

/* The number of a run with one more symbol: its index in the table, plus one. */
static uint32_t lengthen(const run_table *table, uint32_t start, uint32_t symbol)
{
    uint64_t key = ((uint64_t)start << 32 | symbol) + 1;
    for (size_t i = hash_mix(hash_mix(key));; i++) {
        run *slot = &table->runs[i & (table->size - 1)];
        if (slot->key == 0 || slot->key == key) {
            slot->key = key;
            return (uint32_t)(slot - table->runs) + 1;
        }
    }
}

tn_status tn_number_words(tn_ids *texts, size_t count)
{
    TN_SCOPED(run_table) table = {0};
    TN_TRY(make_table(&table, texts, count, 0));
    for (tn_ids *text = texts; text < texts + count; text++) {
        size_t words = 0;
        for (size_t at = 0; at < text->count; at++) {
            uint32_t word = EMPTY_RUN;
            for (; at < text->count && !is_space(text->data[at]); at++)
                word = lengthen(&table, word, text->data[at]);
            if (word != EMPTY_RUN)
                text->data[words++] = word;
        }
        text->count = words;
    }
    return TN_OK;
}

/* numbers[i] goes from the (order - 1)-gram at text[i] to the n-gram of this order. */
static size_t lengthen_all(const run_table *table, const tn_ids *text, size_t order,
                           uint32_t *numbers)
{
    size_t count = tn_ngram_count(text, order);
    for (size_t i = 0; i < count; i++)
        numbers[i] = lengthen(table, numbers[i], text->data[i + order - 1]);
    return count;
}

static void count_reference(const run_table *table, const uint32_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        run *gram = &table->runs[numbers[i] - 1];
        gram->most += ++gram->seen > gram->most;
    }
    for (size_t i = 0; i < count; i++)
        table->runs[numbers[i] - 1].seen = 0;
}

static size_t count_matches(const run_table *table, const uint32_t *numbers, size_t count)
{
    size_t matches = 0;
    for (size_t i = 0; i < count; i++) {
        run *gram = &table->runs[numbers[i] - 1];
        matches += ++gram->seen <= gram->most;
    }
    return matches;
}

tn_status tn_match_ngrams(const tn_ids *text, const tn_ids *references, size_t reference_count,
                          size_t orders, uint64_t *matches)
{
    TN_SCOPED(run_table) table = {0};
    TN_FREED uint32_t *numbers = NULL; /* of all the texts, end to end */
    TN_TRY(make_table(&table, references, reference_count, text->count));
    TN_TRY(TN_ALLOC(numbers, table.size / 2));
    for (size_t order = 1; order <= orders; order++) {
        memset(table.runs, 0, table.size * sizeof *table.runs);
        uint32_t *next = numbers;
        for (size_t i = 0; i < reference_count; i++) {
            count_reference(&table, next, lengthen_all(&table, &references[i], order, next));
            next += references[i].count;
        }
        matches[order - 1] += count_matches(&table, next, lengthen_all(&table, text, order, next));
    }
    return TN_OK;
}
