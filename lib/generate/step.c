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

/* Runs on any thread, beside other requests' draws, so it changes nothing but its own request. */
static tn_status draw_token(tn_request *request, tn_sampler **sampler)
{
    const tn_request_options *options = &request->options;
    const tn_lm *lm = request->engine->lm;
    const tn_slot *slot = request->slot;
    if (!*sampler)
        TN_TRY(tn_sampler_create(tn_vocab_size(lm->vocab), sampler));
    uint64_t key = tn_sampling_key(options->seed, options->index);
    tn_draw draw = {&options->sampling,
                    slot->logits,
                    slot->tokens,
                    slot->count,
                    tn_random_uniform(key, request->generated),
                    request->guide ? request->guide->allowed : NULL};
    TN_TRY(tn_sample(*sampler, &draw, &request->pending));
    request->pending_logprob = slot->logits[request->pending];
    if (options->logprobs)
        request->pending_logprob -= tn_log_sum_exp(slot->logits, lm->config.vocabulary);
    return TN_OK;
}

static void draw_task(void *requests, size_t index, int thread)
{
    tn_request *request = ((tn_request **)requests)[index];
    if (request->beam)
        return;
    request->status = request->search ? tn_choice_search_expand(request->search)
                                      : draw_token(request, &request->engine->samplers[thread]);
    if (request->status != TN_OK)
        snprintf(request->error, sizeof request->error, "%s", tn_error_message());
}

static tn_status add_drawn_token(tn_request *request)
{
    if (request->status != TN_OK)
        return tn_fail(request->status, "%s", request->error);
    if (request->search)
        return tn_advance_choice_search(request);
    request->has_pending = true;
    return tn_request_add(request, request->pending, request->pending_logprob);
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

static bool has_logits(const tn_request *request)
{
    for (size_t i = 0; i < tn_slots_needed(&request->options); i++)
        if (request->slot[i].logits)
            return true;
    return false;
}

/* Gives a token to each request that has logits, and returns their number. The draws are parallel;
 * whatever changes the engine comes after them, in the queue's order. */
static size_t choose_tokens(tn_engine *engine)
{
    tn_request *ready[TN_BEAM_LIMIT], *request = TAILQ_FIRST(&engine->queue);
    size_t count = 0;
    for (; request && request->slot; request = TAILQ_NEXT(request, link))
        if (has_logits(request))
            ready[count++] = request;
    count = tn_find_allowed_tokens(ready, count);
    tn_pool_run(engine->lm->model->device->pool, draw_task, ready, count);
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
