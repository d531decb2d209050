/* Keeping a model's context, and its cache, in step with a conversation.
 *
 * The conversation is kept as text and encoded anew for each reply, so the model sees just what it
 * would after loading the saved file, or in another program. The cache is kept as far as the tokens
 * are those that it already holds. When the context is full, the oldest exchanges are dropped whole
 * until half of the room is free, so that the rest is seldom computed again. */
#ifndef GENERATE_DIALOGUE_H
#define GENERATE_DIALOGUE_H

#include "chat/history.h"
#include "generate/generator.h"

/* Starts as {0}. */
typedef struct tn_dialogue {
    const tn_vocab *vocab;
    tn_chat_style style;
    tn_history history;
    size_t first; /* the oldest of its messages that the model sees */

    tn_encoder *encoder; /* leaves out what the vocabulary cannot spell */
    tn_generator *generator;
    tn_slot *slot;
    tn_ids wanted; /* what the slot is to hold; it has them up to `placed` */
    size_t placed;
    tn_ids reply; /* its tokens so far, while there are exchanges before it to drop */
} tn_dialogue;

/* The model and the vocabulary must outlive it. The conversation has the first slot of the
 * generator; the spare ones, such as a search needs, are the caller's. */
tn_status tn_dialogue_open(tn_dialogue *dialogue, tn_model *model, const tn_vocab *vocab,
                           const tn_chat_style *style, size_t context,
                           size_t spare_slots) TN_CHECKED;
void tn_dialogue_release(tn_dialogue *dialogue);

/* Fails if a system prompt of so many tokens leaves less than a quarter of the context. */
tn_status tn_check_system_prompt(size_t tokens, size_t context) TN_CHECKED;

/* Exchanges the history for this one, unless its system prompt is too long. */
tn_status tn_dialogue_swap_history(tn_dialogue *dialogue, tn_history *history) TN_CHECKED;

/* Frees the messages that the model no longer sees. */
void tn_dialogue_forget_dropped(tn_dialogue *dialogue);

/* The tokens that a message takes with the system prompt and the opening of its reply. */
tn_status tn_dialogue_measure(const tn_dialogue *dialogue, tn_span message,
                              size_t *tokens) TN_CHECKED;

/* Adds a user's message, and opens the reply; once that is whole, add it to the history. Of a
 * message that measures more than the context, the model sees the end. */
tn_status tn_dialogue_ask(tn_dialogue *dialogue, tn_span message) TN_CHECKED;

/* Computes a bounded part of what is waiting, so that a long wait can be given up. `count` is how
 * many tokens that was. Once nothing waits, slot->logits are those of the reply's next token. */
tn_status tn_dialogue_compute(tn_dialogue *dialogue, size_t *count) TN_CHECKED;
bool tn_dialogue_is_waiting(const tn_dialogue *dialogue);

/* Lengthens the reply. Nothing may be waiting. */
tn_status tn_dialogue_add_token(tn_dialogue *dialogue, uint32_t id) TN_CHECKED;

#endif
