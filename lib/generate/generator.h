/* Sequences that grow one token at a time, each in its own slot of a KV cache.
 *
 * Append to any of the slots, run, and read each one's logits or drawn token. A run computes only
 * the tokens that are not yet cached, prefill and decode alike, for all slots in one ragged batch.
 * A slot first takes the longest prefix of its tokens that any other has, by sharing that one's
 * pages. */
#ifndef GENERATE_GENERATOR_H
#define GENERATE_GENERATOR_H

#include "base/size.h"
#include "generate/sampler.h"

typedef struct tn_slot {
    uint32_t *tokens; /* [count], what the model sees now */
    size_t count;
    size_t cached;     /* how many of them the cache holds */
    size_t pinned;     /* leading tokens kept when the context slides; the caller sets it */
    bool shares;       /* it gives and takes prefixes; the caller sets it */
    bool is_preempted; /* runs pass over it; the caller sets it */

    /* A run that reaches the last token draws the next, if the caller has set a draw that is
     * wanted, and otherwise gives the logits. */
    tn_draw draw;
    tn_prediction next;

    size_t computed;   /* how many tokens the latest run computed for it */
    uint64_t last_run; /* the number of the latest run that computed any */
    size_t queued;     /* tokens after the cached ones that are in the batch being put together */
    size_t mapped;     /* rows that may have pages: `cached`, until that is lowered */
    size_t branch;     /* where others are likely to part from it: a window keeps rows for that */

    /* An encoder-decoder's source, which lies after the slot's own rows and tokens. */
    size_t source_count;
    bool has_new_source; /* which the next run encodes */
} tn_slot;

typedef struct tn_generator {
    tn_slot *slots;
    size_t slot_count;
    size_t context; /* the most tokens that a slot holds */
    size_t stride;  /* from one slot's rows of the cache, or tokens, to the next one's */
    uint64_t runs;
    tn_kv_cache *cache;
    size_t cache_limit; /* the bytes that the device can spare for it; see budget.h */
    tn_runner *runner;
    uint32_t *tokens; /* [slot_count, stride] */
    tn_sampler *sampler;
} tn_generator;

/* How many slots the device's free memory holds, at a typical length. It is a power of two, so that
 * small changes in that memory seldom change the batches, and with them the rounding. */
tn_status tn_generator_fitting_slots(const tn_model *model, size_t context,
                                     size_t *slots) TN_CHECKED;

/* The context is no more than the model's. The model must outlive the generator. */
tn_status tn_generator_create(tn_model *model, size_t slot_count, size_t context,
                              tn_generator **generator) TN_CHECKED;
void tn_generator_free(tn_generator *generator);
TN_OWNABLE(tn_generator);

/* If the slot would overflow, its context slides: the oldest tokens are dropped until it is half
 * full, or holds only the new ones, and the rest is prefilled again at its new positions. So an
 * endless sequence costs one decode step and one row of prefill per token. */
void tn_generator_append(const tn_generator *generator, tn_slot *slot, const uint32_t *ids,
                         size_t count);

/* Keeps at most the first `count` tokens, and only those that the cache holds. */
void tn_slot_truncate(tn_slot *slot, size_t count);

/* Gives back the pages that a slot no longer needs. A run does so too. */
void tn_generator_trim(const tn_generator *generator, tn_slot *slot);

/* The most of the first ids that a slot which shares has, or is about to compute. If `except` is a
 * slot, it is left out. */
size_t tn_generator_longest_match(const tn_generator *generator, const uint32_t *ids, size_t count,
                                  const tn_slot *except);

/* How many of the first ids the slot has in the cache. */
size_t tn_slot_shared_prefix(const tn_slot *slot, const uint32_t *ids, size_t count);

/* Replaces a slot's tokens by at least one, and keeps the cache as far as they are the same. If
 * they are more than the context, the oldest after the pinned ones are left out. */
void tn_generator_set_prompt(const tn_generator *generator, tn_slot *slot, const uint32_t *ids,
                             size_t count);

/* Starts a slot of an encoder-decoder on a source, which fits the context and ends with the mark
 * that pair.h describes. */
void tn_generator_set_source(const tn_generator *generator, tn_slot *slot, const uint32_t *ids,
                             size_t count);

/* Makes a slot the same as another, source and all. They share pages, so it costs little. */
tn_status tn_generator_fork(const tn_generator *generator, tn_slot *to,
                            const tn_slot *from) TN_CHECKED;

/* Chunked prefill: each slot gets at most `chunk` tokens further, unless that is 0. */
tn_status tn_generator_run(tn_generator *generator, size_t chunk) TN_CHECKED;

#endif
