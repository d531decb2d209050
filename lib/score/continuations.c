/* Log-likelihoods of continuations, in batches, with prefix sharing through the KV cache.
 *
 * Consecutive items with one context make a group, which has one range of KV cache rows. Round 0
 * runs the first of every group whole. Round r runs the r-th of every group from its context's last
 * token on, writing over what the round before left in the cache after the context. */
#include "score/continuations.h"

#include "base/memory.h"
#include "tokenizer/encoder.h"

enum {
    BATCH_ROWS = 2048 /* rows in the first round, or continuations */
};

typedef struct item {
    size_t first_id, count, given;
} item;

typedef struct group {
    size_t first_item, item_count;
    size_t cache_start;
} group;

struct tn_continuations {
    tn_kv_cache *cache;
    tn_runner *runner;
    int32_t *targets; /* [context] */
    float *losses;    /* [the runner's rows] */
    int32_t *best;    /* [the runner's rows] the argmax tokens */

    tn_ids ids;
    item *items;
    tn_likelihood *results;
    size_t count, item_capacity, result_capacity;

    /* What is yet to be computed. */
    group groups[BATCH_ROWS];
    size_t group_count, rows;
    bool has_overflowed; /* some were computed already, to make room */
};

tn_status tn_continuations_create(tn_model *model, size_t context, bool shares_contexts,
                                  tn_continuations **result)
{
    size_t rows = BATCH_ROWS + context;
    TN_OWNED(tn_continuations) *list = NULL;
    TN_TRY(TN_ALLOC(list, 1));
    if (shares_contexts) /* unrounded, so that sharing changes no score */
        TN_TRY(tn_kv_cache_create(model, rows, model->device->activation_type, &list->cache));
    TN_TRY(tn_runner_create(model, &(tn_runner_options){rows, BATCH_ROWS, list->cache},
                            &list->runner));
    TN_TRY(TN_ALLOC(list->targets, context));
    TN_TRY(TN_ALLOC(list->losses, rows));
    TN_TRY(TN_ALLOC(list->best, rows));
    *result = TN_TAKE(list);
    return TN_OK;
}

void tn_continuations_free(tn_continuations *list)
{
    if (!list)
        return;
    tn_runner_free(list->runner);
    tn_kv_cache_free(list->cache);
    free(list->targets);
    free(list->losses);
    free(list->best);
    tn_ids_release(&list->ids);
    free(list->items);
    free(list->results);
    free(list);
}

static tn_status submit(tn_continuations *list, const group *members, size_t round)
{
    const item *next = &list->items[members->first_item + round];
    const uint32_t *ids = list->ids.data + next->first_id;
    size_t cached = round == 0 ? 0 : next->given - 1;
    for (size_t i = cached + 1; i < next->count; i++)
        list->targets[i - 1] = i < next->given ? TN_NO_TARGET : (int32_t)ids[i];
    tn_example example = {ids + cached, list->targets + cached, next->count - 1 - cached,
                          .first_position = cached, .cache_start = members->cache_start};
    return tn_batch_add(list->runner->batch, &example);
}

/* Takes one item's scores from row *picked on. */
static void collect(tn_continuations *list, size_t index, size_t *picked)
{
    const int32_t *targets = list->runner->batch->host.picked_targets;
    tn_likelihood *result = &list->results[index];
    for (size_t i = 0; i < result->tokens; i++, ++*picked) {
        result->logprob -= list->losses[*picked];
        result->is_greedy &= list->best[*picked] == targets[*picked];
    }
}

static tn_status compute(tn_continuations *list)
{
    for (size_t round = 0; list->group_count > 0; round++) {
        tn_batch_clear(list->runner->batch);
        for (size_t i = 0; i < list->group_count; i++)
            TN_TRY(submit(list, &list->groups[i], round));
        TN_TRY(tn_run_scores(list->runner, list->losses, list->best));

        size_t picked = 0, unfinished = 0;
        for (size_t i = 0; i < list->group_count; i++) {
            collect(list, list->groups[i].first_item + round, &picked);
            if (round + 1 < list->groups[i].item_count)
                list->groups[unfinished++] = list->groups[i];
        }
        list->group_count = unfinished;
    }
    list->rows = 0;
    return TN_OK;
}

/* Whether the next item can join the latest group. A context of one token leaves none to share. */
static bool can_join(const tn_continuations *list, const uint32_t *ids, size_t given)
{
    if (!list->cache || list->group_count == 0 || given == 1)
        return false;
    const group *latest = &list->groups[list->group_count - 1];
    const item *first = &list->items[latest->first_item];
    return latest->first_item + latest->item_count == list->count && first->given == given &&
           memcmp(list->ids.data + first->first_id, ids, given * sizeof *ids) == 0;
}

static tn_status place_in_group(tn_continuations *list, const uint32_t *ids, size_t count,
                                size_t given)
{
    if (!can_join(list, ids, given)) {
        if (list->rows >= BATCH_ROWS) {
            list->has_overflowed = true;
            TN_TRY(compute(list));
        }
        list->groups[list->group_count++] = (group){list->count, .cache_start = list->rows};
    }
    group *latest = &list->groups[list->group_count - 1];
    latest->item_count++;
    list->rows = tn_max(list->rows, latest->cache_start + count - 1);
    return TN_OK;
}

tn_status tn_continuations_add(tn_continuations *list, const uint32_t *ids, size_t count,
                               size_t given)
{
    item added = {list->ids.count, count, given};
    TN_TRY(TN_RESERVE(list->items, list->item_capacity, list->count + 1));
    TN_TRY(TN_RESERVE(list->results, list->result_capacity, list->count + 1));
    if (count > given) {
        TN_TRY(tn_ids_append(&list->ids, ids, count));
        TN_TRY(place_in_group(list, ids, count, given));
    }
    list->items[list->count] = added;
    list->results[list->count++] = (tn_likelihood){.tokens = count - given, .is_greedy = true};
    return TN_OK;
}

bool tn_continuations_fill_a_batch(const tn_continuations *list)
{
    return list->rows >= BATCH_ROWS || list->count >= BATCH_ROWS || list->has_overflowed;
}

tn_status tn_continuations_run(tn_continuations *list, const tn_likelihood **results, size_t *count)
{
    TN_TRY(compute(list));
    *results = list->results;
    *count = list->count;
    list->count = 0;
    list->ids.count = 0;
    list->has_overflowed = false;
    return TN_OK;
}
