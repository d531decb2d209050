/* The decode loop, with continuous batching: a request holds slots of the KV cache until it
 * finishes, when the oldest one that waits takes them over. A step runs the model once, on the
 * prefill of new requests and the latest token of the others together. */
#include "base/host.h"
#include "base/pool.h"
#include "base/random.h"
#include "generate/budget.h"

#include <stdio.h>

static void mark_slots(const tn_request *request, bool is_taken)
{
    tn_engine *engine = request->engine;
    size_t first = (size_t)(request->slot - engine->generator->slots);
    for (size_t i = 0; i < tn_slots_needed(&request->options); i++)
        engine->is_slot_taken[first + i] = is_taken;
}

/* The first slot stays as it is for prefix caching, less whichever hypothesis a search left. */
void tn_engine_remove(tn_request *request)
{
    if (request->slot) {
        size_t kept = request->options.beam ? request->prompt.count : SIZE_MAX;
        for (size_t i = 0; i < tn_slots_needed(&request->options); i++)
            tn_slot_truncate(&request->slot[i], i == 0 && request->options.prefix_cache ? kept : 0);
        request->slot->is_preempted = false;
        request->slot->draw = (tn_draw){0};
        mark_slots(request, false);
    }
    tn_beam_free(TN_TAKE(request->beam));
    TAILQ_REMOVE(&request->engine->queue, request, link);
    request->engine->unfinished--;
    request->engine = NULL;
}

/* Of the runs of free slots that are long enough, the one whose cached tokens are most reused and
 * least overwritten. NULL if there is none. */
static tn_slot *find_slots(const tn_engine *engine, const tn_request *request)
{
    size_t width = tn_slots_needed(&request->options), run = 0;
    tn_slot *best = NULL;
    double best_gain = 0;
    for (size_t i = 0; i < engine->generator->slot_count; i++) {
        run = engine->is_slot_taken[i] ? 0 : run + 1;
        if (run < width)
            continue;
        tn_slot *slot = &engine->generator->slots[i + 1 - width];
        size_t reused = tn_slot_shared_prefix(slot, request->prompt.data, request->prompt.count);
        double gain = (double)reused - (double)(slot->cached - reused);
        if (!best || gain > best_gain) {
            best = slot;
            best_gain = gain;
        }
    }
    return best;
}

static tn_status start(tn_request *request, tn_slot *slot)
{
    const tn_request_options *options = &request->options;
    const tn_lm *lm = request->engine->lm;
    tn_generator *generator = request->engine->generator;
    request->slot = slot;
    mark_slots(request, true);
    for (size_t i = options->prefix_cache; i < tn_slots_needed(options); i++)
        tn_slot_truncate(&slot[i], 0);
    slot->pinned = request->pinned;
    slot->shares = options->prefix_cache;
    if (lm->config.has_encoder)
        tn_generator_set_source(generator, slot, request->prompt.data, request->prompt.count);
    else
        tn_generator_set_prompt(generator, slot, request->prompt.data, request->prompt.count);
    if (request->choices)
        return tn_choice_search_create(generator, slot, request->choices, request->guide,
                                       &request->search);
    if (!options->beam)
        return TN_OK;
    tn_beam_options search = {options->beam,       options->length_penalty, options->tokens,
                              options->ignore_eot, request->stops,          options->stop_count};
    return tn_beam_create(generator, slot, lm->vocab, &search, &request->beam);
}

/* Gives the slot the latest token. In a full context a conversation first drops its oldest
 * exchanges; with none left to drop, the context slides as it does for any text. */
static tn_status feed(tn_request *request)
{
    if (!request->has_pending || request->is_paused)
        return TN_OK;
    request->has_pending = false;
    tn_generator *generator = request->engine->generator;
    bool can_drop = tn_dialogue_can_drop(&request->dialogue);
    if (can_drop)
        TN_TRY(tn_ids_append(&request->dialogue.reply, &request->pending, 1));
    if (can_drop && request->slot->count == generator->context) {
        TN_TRY(tn_dialogue_encode(&request->dialogue, &request->prompt));
        tn_generator_set_prompt(generator, request->slot, request->prompt.data,
                                request->prompt.count);
    } else {
        tn_generator_append(generator, request->slot, &request->pending, 1);
    }
    return TN_OK;
}

/* A failure here or in choosing a token is the request's own, and the others go on. */
static void check(tn_request *request, tn_status status)
{
    if (status != TN_OK)
        tn_request_fail(request, status);
}

/* Puts the work for the next run in the slots. */
static void schedule(tn_engine *engine)
{
    tn_cache_budget budget = tn_budget_plan(engine);
    for (tn_request *request = TAILQ_FIRST(&engine->queue), *next; request; request = next) {
        next = TAILQ_NEXT(request, link);
        if (request->slot) {
            if (request->slot->is_preempted)
                request->slot->is_preempted = !tn_budget_admit(&budget, request);
            if (!request->slot->is_preempted)
                check(request, feed(request));
            continue;
        }
        tn_slot *slot = find_slots(engine, request);
        if (!slot || !tn_budget_admit(&budget, request))
            break;
        check(request, start(request, slot));
    }
}

/* Asks the run for the request's next token. Searches rank the logits themselves. */
static tn_status ask_for_draw(tn_request *request)
{
    const tn_request_options *options = &request->options;
    if (request->beam || request->search || request->has_pending || request->slot->is_preempted)
        return TN_OK;
    if (request->guide)
        TN_TRY(tn_guide_find_allowed(request->guide));
    uint64_t key = tn_random(tn_random(options->seed, TN_RANDOM_SAMPLING), options->index);
    request->slot->draw = (tn_draw){options->sampling, tn_random_uniform(key, request->generated),
                                    .allowed = request->guide ? request->guide->allowed : NULL,
                                    .is_wanted = true, .wants_logprob = options->logprobs};
    return TN_OK;
}

static void ask_for_draws(tn_engine *engine)
{
    tn_request *request = TAILQ_FIRST(&engine->queue), *next;
    for (; request && request->slot; request = next) {
        next = TAILQ_NEXT(request, link);
        check(request, ask_for_draw(request));
    }
}

/* The tokens of prompts that the latest run computed. For an encoder-decoder, that is sources. */
static size_t count_prefill(const tn_engine *engine)
{
    size_t count = 0;
    const tn_request *request = TAILQ_FIRST(&engine->queue);
    for (; request && request->slot; request = TAILQ_NEXT(request, link))
        if (!request->is_decoding && request->slot->computed > 0)
            count += tn_max(request->slot->computed, request->slot->source_count);
    return count;
}

/* Runs on any thread, beside other requests' searches, so it changes nothing but its own request.
 */
static void expand_choices(void *requests, size_t index, int thread)
{
    (void)thread;
    tn_request *request = ((tn_request **)requests)[index];
    request->status = tn_choice_search_expand(request->search);
    if (request->status != TN_OK)
        snprintf(request->error, sizeof request->error, "%s", tn_error_message());
}

static tn_status add_drawn_token(tn_request *request)
{
    if (request->status != TN_OK)
        return tn_fail(request->status, "%s", request->error);
    if (request->search)
        return tn_advance_choice_search(request);
    const tn_prediction *drawn = &request->slot->next;
    if (drawn->id == TN_NO_DRAW)
        return tn_fail(TN_ERROR_DATA,
                       "the model's output is not finite; its weights are damaged or diverged");
    request->pending = (uint32_t)drawn->id;
    request->has_pending = true;
    return tn_request_add(request, request->pending, drawn->logprob);
}

static tn_status search(tn_request *request)
{
    const tn_hypothesis *result;
    TN_TRY(tn_beam_step(request->beam, &result));
    if (!result)
        return TN_OK;
    TN_OWNED(tn_beam) *beam = TN_TAKE(request->beam);
    (void)beam; /* it holds the result until the end of this scope */
    TN_TRY(tn_request_add_hypothesis(request, result));
    /* If it is unfinished, its stop string began in the space that opens a transcript's reply. */
    tn_request_finish(request, TN_FINISH_STOP);
    return TN_OK;
}

static bool has_prediction(const tn_request *request)
{
    for (size_t i = 0; i < tn_slots_needed(&request->options); i++)
        if (request->slot[i].next.is_made)
            return true;
    return false;
}

/* Advances each request that the run predicted for, and returns their number. Choices are expanded
 * in parallel; whatever changes the engine comes after that, in the queue's order. */
static size_t choose_tokens(tn_engine *engine)
{
    tn_request *ready[TN_BEAM_LIMIT], *choosing[TN_BEAM_LIMIT];
    size_t count = 0, choosing_count = 0;
    tn_request *request = TAILQ_FIRST(&engine->queue);
    for (; request && request->slot; request = TAILQ_NEXT(request, link)) {
        if (!has_prediction(request))
            continue;
        ready[count++] = request;
        if (request->search)
            choosing[choosing_count++] = request;
    }
    tn_pool_run(engine->lm->model->device->pool, expand_choices, choosing, choosing_count);
    for (size_t i = 0; i < count; i++) {
        ready[i]->is_decoding = true;
        check(ready[i], ready[i]->beam ? search(ready[i]) : add_drawn_token(ready[i]));
    }
    return count;
}

/* What a failed run left in the KV cache is unknown. */
static void fail_running(tn_engine *engine, tn_status status)
{
    while (engine->unfinished > 0 && TAILQ_FIRST(&engine->queue)->slot)
        tn_request_fail(TAILQ_FIRST(&engine->queue), status);
    for (size_t i = 0; i < engine->generator->slot_count; i++)
        tn_slot_truncate(&engine->generator->slots[i], 0);
}

tn_status tn_engine_step(tn_engine *engine)
{
    TN_TRY(tn_expect_open(engine));
    double started = tn_seconds();
    schedule(engine);
    ask_for_draws(engine);
    tn_status status = tn_generator_run(engine->generator, engine->prefill_chunk);
    if (status != TN_OK) {
        fail_running(engine, status);
        return status;
    }
    size_t prefilled = count_prefill(engine), chosen = choose_tokens(engine);
    bool prefills = prefilled > 0;
    engine->prefill_tokens += prefilled;
    engine->decode_tokens += prefills ? 0 : chosen;
    *(prefills ? &engine->prefill_seconds : &engine->decode_seconds) += tn_seconds() - started;
    return TN_OK;
}
