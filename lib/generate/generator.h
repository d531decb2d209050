/* Sequences that grow one token at a time, each in its own slot of a KV cache.
 *
 * Append to any of the slots, run, and read each one's logits. A run computes only the tokens that
 * are not yet cached, prefill and decode alike, for all slots in one ragged batch. */
#ifndef GENERATE_GENERATOR_H
#define GENERATE_GENERATOR_H

#include "base/size.h"
#include "model/runner.h"

typedef struct tn_slot {
    uint32_t *tokens; /* [count], what the model sees now */
    size_t count;
    size_t cached;       /* how many of them the cache holds */
    size_t pinned;       /* leading tokens kept when the context slides; the caller sets it */
    const float *logits; /* [config.vocabulary], if the latest run reached its last token */

    /* An encoder-decoder's source: its rows of the cache and of the generator's tokens. */
    size_t source_start, source_count;
    bool has_new_source; /* which the next run encodes */
} tn_slot;

typedef struct tn_generator {
    tn_slot *slots;
    size_t slot_count;
    size_t context; /* the most tokens that a slot holds */
    tn_kv_cache *cache;
    tn_runner *runner;
    uint32_t *tokens; /* [slot_count, context], and as many again for sources */
    float *logits;    /* [slot_count, config.vocabulary] */
} tn_generator;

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

/* Makes a slot the same as another, whose source it then shares. Unless it is empty it must have
 * that source already. The cache is copied only from where their tokens differ. */
tn_status tn_generator_fork(const tn_generator *generator, tn_slot *to,
                            const tn_slot *from) TN_CHECKED;

/* Chunked prefill: each slot gets at most `chunk` tokens further, unless that is 0. */
tn_status tn_generator_run(tn_generator *generator, size_t chunk) TN_CHECKED;

static inline size_t tn_slot_next_chunk(const tn_slot *slot, size_t chunk)
{
    return tn_min(slot->count - slot->cached, chunk ? chunk : SIZE_MAX);
}

#endif
