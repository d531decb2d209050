/* The subset construction, done lazily, over stacks in place of an NFA's states.
 *
 * A stack is a linked list of what remains to be matched. Its top is {rule, repetitions so far, the
 * stack below}, and is interned, so equal stacks have one number. A repetition counts in its stack
 * and is never unrolled. */
#include "generate/constraint/matcher.h"

#include "base/hash.h"
#include "base/memory.h"

enum {
    EMPTY_STACK = 0,
    CLOSURE_LIMIT = TN_GRAMMAR_LIMIT, /* stacks visited for one state, */
    WORK_LIMIT = 1 << 25,             /* and for one token mask */
    MEMORY_LIMIT = 256 << 20,
};

static tn_span list_at(const tn_interner *set, size_t number)
{
    uint32_t start = number > 0 ? set->ends.data[number - 1] : 0;
    return (tn_span){(const char *)(set->words.data + start),
                     (set->ends.data[number] - start) * sizeof(uint32_t)};
}

static const uint32_t *words_at(const tn_interner *set, size_t number, size_t *count)
{
    tn_span list = list_at(set, number);
    *count = list.size / sizeof(uint32_t);
    return (const uint32_t *)(const void *)list.data;
}

/* The list's place in the table, or the free one where it would go. */
static uint32_t *find_place(const tn_interner *set, tn_span list)
{
    for (size_t at = hash_span(list);; at++) {
        uint32_t *place = &set->table[at & (set->table_size - 1)];
        if (*place == 0 || tn_span_equal(list_at(set, *place - 1), list))
            return place;
    }
}

static tn_status intern(tn_interner *set, const uint32_t *words, size_t count, uint32_t *number)
{
    TN_TRY(TN_RESERVE(set->ends.data, set->ends.capacity, set->ends.count + 1));
    if (2 * set->ends.count >= set->table_size) {
        uint32_t *table;
        size_t size = tn_max(2 * set->table_size, 64);
        TN_TRY(TN_ALLOC(table, size));
        free(set->table);
        set->table = table;
        set->table_size = size;
        for (uint32_t i = 0; i < set->ends.count; i++)
            *find_place(set, list_at(set, i)) = i + 1;
    }
    uint32_t *place = find_place(set, (tn_span){(const char *)words, count * sizeof *words});
    if (*place == 0) {
        TN_TRY(tn_ids_append(&set->words, words, count));
        set->ends.data[set->ends.count++] = (uint32_t)set->words.count;
        *place = (uint32_t)set->ends.count;
    }
    *number = *place - 1;
    return TN_OK;
}

static void tn_interner_release(tn_interner *set)
{
    tn_ids_release(&set->words);
    tn_ids_release(&set->ends);
    free(set->table);
    *set = (tn_interner){0};
}

static tn_status push(tn_matcher *m, tn_rule rule, uint32_t repetitions, uint32_t *stack)
{
    return intern(&m->stacks, (uint32_t[]){rule, repetitions, *stack}, 3, stack);
}

/* Queues the stack with the rule on top, unless that is a dead end. */
static tn_status enter(tn_matcher *m, tn_rule rule, uint32_t stack)
{
    if (!m->is_productive[rule])
        return TN_OK;
    TN_TRY(push(m, rule, 0, &stack));
    return tn_ids_append(&m->pending, &stack, 1);
}

/* Replaces the rule on top by its parts, or keeps the stack if it waits for a byte or is empty. */
static tn_status expand(tn_matcher *m, uint32_t stack)
{
    size_t count;
    const uint32_t *top = words_at(&m->stacks, stack, &count);
    if (stack == EMPTY_STACK || m->grammar->nodes[top[0]].kind == TN_NODE_BYTE)
        return tn_ids_append(&m->reached, &stack, 1);
    uint32_t rule = top[0], done = top[1], below = top[2];
    const tn_grammar_node *node = &m->grammar->nodes[rule];
    if (node->kind == TN_NODE_SEQUENCE) {
        TN_TRY(push(m, node->right, 0, &below));
    } else if (node->kind == TN_NODE_EITHER) {
        TN_TRY(enter(m, node->right, below));
    } else {
        if (done >= node->least)
            TN_TRY(tn_ids_append(&m->pending, &below, 1));
        if (done == node->most)
            return TN_OK;
        bool counts = done < node->least || node->most != TN_UNBOUNDED;
        TN_TRY(push(m, rule, done + counts, &below));
    }
    return enter(m, node->left, below);
}

static int compare_words(const void *a, const void *b)
{
    uint32_t left = *(const uint32_t *)a, right = *(const uint32_t *)b;
    return (left > right) - (left < right);
}

size_t tn_matcher_bytes(const tn_matcher *m)
{
    return sizeof(uint32_t) * (m->stacks.words.count + m->stacks.table_size +
                               m->states.words.count + m->transitions.count);
}

/* The epsilon closure of the pending stacks. */
static tn_status close_state(tn_matcher *m, uint32_t *state)
{
    m->reached.count = 0;
    m->visit++;
    for (size_t visited = 0; m->pending.count > 0; visited++) {
        if (visited > CLOSURE_LIMIT || ++m->work > WORK_LIMIT || tn_matcher_bytes(m) > MEMORY_LIMIT)
            return tn_fail(TN_ERROR_DATA,
                           "the constraint can match the same text in too many ways");
        uint32_t stack = m->pending.data[--m->pending.count];
        TN_TRY(tn_ids_fill(&m->visits, m->stacks.ends.count, 0));
        if (m->visits.data[stack] != m->visit)
            TN_TRY(expand(m, stack));
        m->visits.data[stack] = m->visit;
    }
    *state = TN_DEAD;
    if (m->reached.count == 0)
        return TN_OK;
    qsort(m->reached.data, m->reached.count, sizeof *m->reached.data, compare_words);
    TN_TRY(intern(&m->states, m->reached.data, m->reached.count, state));
    return tn_ids_fill(&m->transitions, m->states.ends.count * m->class_count, TN_NOT_BUILT);
}

tn_status tn_matcher_build(tn_matcher *m, uint32_t state, uint8_t byte)
{
    size_t count, size;
    const uint32_t *stacks = words_at(&m->states, state, &count);
    m->pending.count = 0;
    m->work += count / 8; /* a test is far cheaper than a visit */
    for (size_t i = 0; i < count; i++) {
        const uint32_t *top = words_at(&m->stacks, stacks[i], &size);
        if (stacks[i] != EMPTY_STACK && tn_has_bit(m->grammar->nodes[top[0]].bytes.bits, byte))
            TN_TRY(tn_ids_append(&m->pending, &top[2], 1));
    }
    uint32_t next;
    TN_TRY(close_state(m, &next));
    m->transitions.data[state * m->class_count + m->classes[byte]] = next;
    return TN_OK;
}

tn_status tn_matcher_feed(tn_matcher *m, uint32_t *state, tn_span text)
{
    for (size_t at = 0; at < text.size; at++) {
        m->work = 0;
        TN_TRY(tn_matcher_step(m, state, text.data[at]));
    }
    return TN_OK;
}

bool tn_matcher_accepts(const tn_matcher *m, uint32_t state)
{
    size_t count;
    return words_at(&m->states, state, &count)[0] == EMPTY_STACK;
}

bool tn_matcher_is_final(const tn_matcher *m, uint32_t state)
{
    return tn_matcher_accepts(m, state) && list_at(&m->states, state).size == sizeof(uint32_t);
}

tn_status tn_matcher_reset(tn_matcher *m)
{
    tn_interner_release(&m->stacks);
    tn_interner_release(&m->states);
    m->transitions.count = m->visits.count = m->pending.count = m->work = m->visit = 0;

    /* Placeholders, which no real list equals, take the numbers EMPTY_STACK and TN_DEAD. */
    uint32_t number;
    TN_TRY(intern(&m->stacks, &(uint32_t){TN_NOT_BUILT}, 1, &number));
    TN_TRY(intern(&m->states, &(uint32_t){TN_NOT_BUILT}, 1, &number));
    TN_TRY(tn_ids_fill(&m->transitions, m->class_count, TN_DEAD));
    TN_TRY(enter(m, m->grammar->root, EMPTY_STACK));
    return close_state(m, &number);
}

static bool is_productive(const tn_grammar_node *node, const bool *known, const tn_byte_set *usable)
{
    switch (node->kind) {
    case TN_NODE_SEQUENCE:
        return known[node->left] && known[node->right];
    case TN_NODE_EITHER:
        return known[node->left] || known[node->right];
    case TN_NODE_REPEAT:
        return known[node->left] || node->least == 0;
    default:
        for (size_t i = 0; i < TN_COUNT(usable->bits); i++)
            if (node->bytes.bits[i] & usable->bits[i])
                return true;
        return false;
    }
}

/* A new class begins wherever some rule's set of bytes begins or ends. */
static void find_classes(tn_matcher *m)
{
    tn_byte_set edges = {0};
    for (size_t rule = 0; rule < m->grammar->count; rule++) {
        const uint64_t *bits = m->grammar->nodes[rule].bytes.bits;
        for (size_t i = 0; i < TN_COUNT(edges.bits); i++)
            edges.bits[i] |= bits[i] ^ (bits[i] << 1 | (i > 0 ? bits[i - 1] >> 63 : 0));
    }
    for (size_t byte = 1; byte < 256; byte++)
        m->classes[byte] = (uint8_t)(m->classes[byte - 1] + tn_has_bit(edges.bits, byte));
    m->class_count = (size_t)m->classes[255] + 1;
}

tn_status tn_matcher_init(tn_matcher *m, const tn_grammar *grammar, const tn_byte_set *usable)
{
    m->grammar = grammar;
    TN_TRY(TN_ALLOC(m->is_productive, grammar->count + 1));
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        for (size_t rule = 0; rule < grammar->count; rule++)
            if (!m->is_productive[rule] &&
                is_productive(&grammar->nodes[rule], m->is_productive, usable))
                has_changed = m->is_productive[rule] = true;
    }
    if (!m->is_productive[grammar->root])
        return tn_fail(TN_ERROR_ARGUMENT, "no output can satisfy it");
    find_classes(m);
    return tn_matcher_reset(m);
}

void tn_matcher_release(tn_matcher *m)
{
    free(m->is_productive);
    tn_interner_release(&m->stacks);
    tn_interner_release(&m->states);
    tn_ids_release(&m->transitions);
    tn_ids_release(&m->pending);
    tn_ids_release(&m->reached);
    tn_ids_release(&m->visits);
    *m = (tn_matcher){0};
}
