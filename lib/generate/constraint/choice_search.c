/* Best-first search of a prefix tree, with plunging as in branch and bound. A log-probability is
 * never positive, so a prefix's total bounds that of every choice below it: the search ends when no
 * open node can beat the best finished choice. A confident model thus scores little more than the
 * winner's tokens.
 *
 * A jump to another branch computes that branch's tokens again. So the search plunges to a node's
 * likeliest child for as long as that could win, and only then jumps to the likeliest open node.
 * For an untuned SmolLM2-135M on BANKING77's labels that expands a ninth more nodes, and computes
 * half as many tokens. A plunge stops a little past twice the depth at which it began, so that long
 * choices are not followed to their ends while a short one waits. */
#include "generate/constraint/choice_search.h"

#include "base/memory.h"
#include "generate/top_k.h"

#include <math.h>

enum {
    SHORTEST_PLUNGE = 8 /* tokens */
};

/* A node that has been reached. Only these take memory, however large the tree. */
typedef struct visit {
    uint32_t node, parent; /* the second is a visit */
    double logprob, total; /* of its token, and of all those that lead to it */
} visit;

struct tn_choice_search {
    tn_generator *generator;
    tn_slot *slot;
    const tn_choice_tree *tree;
    const tn_guide *guide;
    tn_top_k softmax;

    tn_ids tokens; /* the prompt, and then the path to the current visit */
    size_t prompt_count;
    visit *visits;
    size_t visit_count, visit_capacity;
    tn_ids open;            /* a binary heap of the visits to expand, the likeliest on top */
    uint32_t current, best; /* `best` is 0 until a choice has been scored to its end */
    uint32_t plunge;     /* the current visit's likeliest child, which is not in the heap; or 0 */
    size_t plunge_limit; /* the depth at which this plunge stops */
    tn_hypothesis result;
};

static bool is_likelier(const tn_choice_search *search, uint32_t a, uint32_t b)
{
    return search->visits[a].total > search->visits[b].total;
}

static tn_status push(tn_choice_search *search, uint32_t added)
{
    TN_TRY(tn_ids_append(&search->open, &added, 1));
    uint32_t *heap = search->open.data;
    size_t at = search->open.count - 1;
    for (; at > 0 && is_likelier(search, added, heap[(at - 1) / 2]); at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = added;
    return TN_OK;
}

static uint32_t pop(tn_choice_search *search)
{
    uint32_t *heap = search->open.data, top = heap[0], last = heap[--search->open.count];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < search->open.count; at = child) {
        child +=
            child + 1 < search->open.count && is_likelier(search, heap[child + 1], heap[child]);
        if (!is_likelier(search, heap[child], last))
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return top;
}

/* Gives the slot the prompt and the path. What it has of them stays in the KV cache. */
static void go_to(tn_choice_search *search, uint32_t to)
{
    const tn_choice_node *nodes = search->tree->nodes;
    uint32_t node = search->visits[to].node;
    size_t count = search->prompt_count + nodes[node].depth;
    for (size_t at = count; node != 0; node = nodes[node].parent)
        search->tokens.data[--at] = nodes[node].id;
    search->current = to;
    tn_generator_set_prompt(search->generator, search->slot, search->tokens.data, count);
    search->slot->branch = search->prompt_count;
}

/* The oldest tokens after the pinned ones make room for the longest choice, up to half of the
 * context. If the context slid during the search instead, every node would cost a prefill. */
static tn_status copy_prompt(tn_choice_search *search)
{
    const tn_slot *slot = search->slot;
    size_t context = search->generator->context, depth = search->tree->depth;
    size_t room = tn_min(context - tn_min(depth, context / 2), slot->count);
    size_t pinned = tn_min(slot->pinned, room - 1), recent = room - pinned;
    TN_TRY(tn_ids_append(&search->tokens, slot->tokens, pinned));
    TN_TRY(tn_ids_append(&search->tokens, slot->tokens + slot->count - recent, recent));
    search->prompt_count = room;
    return tn_ids_fill(&search->tokens, room + depth, 0);
}

tn_status tn_choice_search_create(tn_generator *generator, tn_slot *slot,
                                  const tn_choice_tree *tree, const tn_guide *guide,
                                  tn_choice_search **result)
{
    TN_OWNED(tn_choice_search) *search = NULL;
    TN_TRY(TN_ALLOC(search, 1));
    *search = (tn_choice_search){generator, slot, tree, guide, .plunge_limit = SHORTEST_PLUNGE};
    TN_TRY(tn_top_k_init(&search->softmax, 0, 0, generator->runner->model->config.vocabulary));
    TN_TRY(copy_prompt(search));
    TN_TRY(TN_ALLOC(search->visits, 1));
    search->visit_count = search->visit_capacity = 1;
    go_to(search, 0);
    *result = TN_TAKE(search);
    return TN_OK;
}

void tn_choice_search_free(tn_choice_search *search)
{
    if (!search)
        return;
    tn_top_k_release(&search->softmax);
    tn_ids_release(&search->tokens);
    tn_ids_release(&search->open);
    free(search->visits);
    free(search->result.tokens);
    free(search);
}

/* That of the likeliest end token. A vocabulary with none ends for free. */
static double end_logprob(const tn_guide *guide, const float *logits, double log_sum)
{
    double most = guide->end_count > 0 ? -INFINITY : log_sum;
    for (size_t i = 0; i < guide->end_count; i++)
        most = fmax(most, logits[guide->ends[i]]);
    return most - log_sum;
}

static bool could_win(const tn_choice_search *search, uint32_t at)
{
    return search->best == 0 || search->visits[at].total > search->result.total;
}

tn_status tn_choice_search_expand(tn_choice_search *search)
{
    const tn_choice_node *nodes = search->tree->nodes;
    const float *logits = search->slot->next.logits;
    visit here = search->visits[search->current];
    double log_sum;
    TN_TRY(tn_top_k_log_sum_exp(&search->softmax, logits, &log_sum));
    double ended = here.total + end_logprob(search->guide, logits, log_sum);
    if (nodes[here.node].is_choice && (search->best == 0 || ended > search->result.total)) {
        search->best = search->current;
        search->result.total = ended;
    }
    uint32_t first = (uint32_t)search->visit_count;
    search->plunge = 0;
    for (uint32_t child = nodes[here.node].first_child; child; child = nodes[child].sibling) {
        TN_TRY(TN_RESERVE(search->visits, search->visit_capacity, search->visit_count + 1));
        uint32_t added = (uint32_t)search->visit_count++;
        double logprob = logits[nodes[child].id] - log_sum;
        search->visits[added] = (visit){child, search->current, logprob, here.total + logprob};
        if (nodes[child].depth <= search->plunge_limit &&
            (search->plunge == 0 || is_likelier(search, added, search->plunge)))
            search->plunge = added;
    }
    for (uint32_t other = first; other < search->visit_count; other++)
        if (other != search->plunge)
            TN_TRY(push(search, other));
    return TN_OK;
}

tn_status tn_choice_search_advance(tn_choice_search *search, const tn_hypothesis **result)
{
    const tn_choice_node *nodes = search->tree->nodes;
    const visit *visits = search->visits;
    tn_hypothesis *found = &search->result;
    *result = NULL;
    bool plunges = search->plunge && could_win(search, search->plunge);
    if (plunges || (search->open.count > 0 && could_win(search, search->open.data[0]))) {
        go_to(search, plunges ? search->plunge : pop(search));
        if (!plunges)
            search->plunge_limit =
                2 * (size_t)nodes[visits[search->current].node].depth + SHORTEST_PLUNGE;
        return TN_OK;
    }
    found->count = nodes[visits[search->best].node].depth;
    TN_TRY(TN_RESERVE(found->tokens, found->capacity, found->count));
    size_t count = found->count;
    for (const visit *at = &visits[search->best]; count > 0; at = &visits[at->parent])
        found->tokens[--count] = (tn_beam_token){nodes[at->node].id, at->logprob};
    *result = found;
    return TN_OK;
}
