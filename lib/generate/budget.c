/* Admission and preemption, as in vLLM. Nothing is reserved for tokens that may never come. If the
 * running requests outgrow the limit, the youngest lose their pages, and are prefilled again when
 * there is room. One request always goes on, whatever it takes. */
#include "generate/budget.h"

enum {
    IDLE_TOKENS =
        4096 /* that finished requests keep for prefix caching, unless the latest has more */
};

static bool is_over(const tn_engine *engine, size_t bytes)
{
    return tn_kv_cache_bytes(engine->generator->cache) > bytes;
}

/* The least recently used go first. */
static void evict_idle_slots(tn_engine *engine)
{
    tn_generator *generator = engine->generator;
    for (;;) {
        tn_slot *oldest = NULL;
        size_t tokens = 0;
        for (size_t i = 0; i < generator->slot_count; i++) {
            tn_slot *slot = &generator->slots[i];
            tn_generator_trim(generator, slot);
            if (engine->is_slot_taken[i])
                continue;
            tn_slot_truncate(slot, slot->cached); /* what a window has lost is not recomputed */
            tokens += slot->cached;
            if (slot->cached > 0 && (!oldest || slot->last_run < oldest->last_run))
                oldest = slot;
        }
        if (!oldest || tokens == oldest->cached ||
            (tokens <= IDLE_TOKENS && !is_over(engine, engine->generator->cache_limit / 2)))
            return;
        tn_slot_truncate(oldest, 0);
    }
}

static bool is_running(const tn_request *request)
{
    return request->slot && !request->slot->is_preempted;
}

static bool is_waiting_for_caller(const tn_request *request)
{
    return request->is_paused && request->has_pending;
}

static bool goes_on(const tn_request *request)
{
    return is_running(request) && !is_waiting_for_caller(request);
}

/* A search needs all its slots' logits in each step, so it is never preempted. */
static bool is_search(const tn_request *request)
{
    return tn_slots_needed(&request->options) > 1;
}

static bool preempt_youngest(tn_engine *engine)
{
    tn_request *request, *youngest = NULL;
    bool has_elder = false;
    TAILQ_FOREACH(request, &engine->queue, link)
    {
        if (!request->slot)
            break;
        if (has_elder && is_running(request) && !is_search(request))
            youngest = request;
        has_elder |= goes_on(request);
    }
    if (!youngest)
        return false;
    youngest->slot->is_preempted = true;
    youngest->slot->cached = 0;
    tn_generator_trim(engine->generator, youngest->slot);
    return true;
}

/* What a request will add to the cache in its prefill, and for a search, by its end. */
static size_t bytes_to_come(const tn_request *request, size_t uncached)
{
    const tn_generator *generator = request->engine->generator;
    size_t bytes = tn_kv_cache_bytes_for(generator->cache, uncached);
    size_t length = tn_min(request->options.tokens, generator->context);
    if (is_search(request))
        bytes +=
            tn_slots_needed(&request->options) * tn_kv_cache_bytes_for(generator->cache, length);
    return bytes;
}

tn_cache_budget tn_budget_plan(tn_engine *engine)
{
    evict_idle_slots(engine);
    while (is_over(engine, engine->generator->cache_limit) && preempt_youngest(engine))
        ;
    tn_cache_budget budget = {tn_kv_cache_bytes(engine->generator->cache)};
    const tn_request *request = TAILQ_FIRST(&engine->queue);
    for (; request && request->slot; request = TAILQ_NEXT(request, link)) {
        budget.is_busy |= goes_on(request);
        if (is_running(request))
            budget.bytes += bytes_to_come(request, request->slot->count - request->slot->cached);
    }
    return budget;
}

/* A quarter is left for the running requests to grow into, so that one is seldom preempted. */
bool tn_budget_admit(tn_cache_budget *budget, const tn_request *request)
{
    const tn_engine *engine = request->engine;
    const tn_slot *slot = request->slot;
    const uint32_t *ids = slot ? slot->tokens : request->prompt.data;
    size_t count = slot ? slot->count : tn_min(request->prompt.count, engine->generator->context);
    if (budget->is_blocked || is_waiting_for_caller(request))
        return false;
    size_t shared = request->options.prefix_cache
                        ? tn_generator_longest_match(engine->generator, ids, count - 1, NULL)
                        : 0;
    size_t bytes = budget->bytes + bytes_to_come(request, count - shared);
    budget->is_blocked = budget->is_busy && bytes > engine->generator->cache_limit / 4 * 3;
    if (budget->is_blocked)
        return false;
    budget->bytes = bytes;
    budget->is_busy = true;
    return true;
}
