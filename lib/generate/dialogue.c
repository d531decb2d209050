/* Choosing the turns that a model sees, and bringing its slot up to them. */
#include "generate/dialogue.h"

#include "base/size.h"
#include "tokenizer/prompt.h"

enum {
    PART_TOKENS = 256
};

tn_status tn_dialogue_open(tn_dialogue *dialogue, tn_model *model, const tn_vocab *vocab,
                           const tn_chat_style *style, size_t context, size_t spare_slots)
{
    *dialogue = (tn_dialogue){vocab, *style};
    TN_TRY(tn_encoder_create(vocab, TN_SPECIALS_ARE_TEXT, &dialogue->encoder));
    tn_encoder_skip_unknown(dialogue->encoder);
    TN_TRY(tn_generator_create(model, 1 + spare_slots, context, &dialogue->generator));
    dialogue->slot = dialogue->generator->slots;
    return TN_OK;
}

void tn_dialogue_release(tn_dialogue *dialogue)
{
    tn_history_release(&dialogue->history);
    tn_encoder_free(dialogue->encoder);
    tn_generator_free(dialogue->generator);
    tn_ids_release(&dialogue->wanted);
    tn_ids_release(&dialogue->reply);
}

tn_status tn_check_system_prompt(size_t tokens, size_t context)
{
    if (tokens <= 1 || 4 * tokens <= 3 * context)
        return TN_OK;
    return tn_fail(TN_ERROR_DATA,
                   "the system prompt takes %zu tokens, which is over three quarters of the "
                   "context of %zu",
                   tokens, context);
}

static tn_status encode_head(const tn_dialogue *dialogue, const tn_history *history, tn_ids *ids)
{
    tn_span system = {history->system.data, history->system.size};
    return tn_chat_encode_head(&dialogue->style, dialogue->encoder, system, ids);
}

static tn_status encode_message(const tn_dialogue *dialogue, size_t index, tn_ids *ids)
{
    return tn_chat_encode_turn(&dialogue->style, dialogue->encoder,
                               tn_history_turn(&dialogue->history, index), ids);
}

tn_status tn_dialogue_swap_history(tn_dialogue *dialogue, tn_history *history)
{
    TN_SCOPED(tn_ids) head = {0};
    TN_TRY(encode_head(dialogue, history, &head));
    TN_TRY(tn_check_system_prompt(head.count, dialogue->generator->context));
    tn_history old = dialogue->history;
    dialogue->history = *history;
    dialogue->first = 0;
    *history = old;
    return TN_OK;
}

void tn_dialogue_forget_dropped(tn_dialogue *dialogue)
{
    tn_history_forget(&dialogue->history, dialogue->first);
    dialogue->first = 0;
}

/* `used` tokens of the room follow the messages. The last message always stays. */
static tn_status drop_exchanges(tn_dialogue *dialogue, size_t room, size_t used)
{
    TN_SCOPED(tn_ids) ids = {0};
    size_t kept = dialogue->history.count - 1;
    for (size_t i = dialogue->history.count; i-- > dialogue->first && used + ids.count <= room;) {
        TN_TRY(encode_message(dialogue, i, &ids));
        if (dialogue->history.messages[i].speaker == TN_USER && used + ids.count <= room / 2)
            kept = i;
    }
    if (used + ids.count > room)
        dialogue->first = kept;
    return TN_OK;
}

/* The last token is always computed again, for its logits. */
static void keep_what_is_cached(tn_dialogue *dialogue)
{
    const tn_ids *wanted = &dialogue->wanted;
    tn_slot *slot = dialogue->slot;
    size_t same = 0;
    while (same < slot->cached && same + 1 < wanted->count &&
           slot->tokens[same] == wanted->data[same])
        same++;
    tn_slot_truncate(slot, same);
    dialogue->placed = same;
}

/* Decides what the slot is to hold: the system prompt, the messages that fit, and the reply. */
static tn_status compose(tn_dialogue *dialogue)
{
    size_t context = dialogue->generator->context;
    tn_ids *wanted = &dialogue->wanted;
    TN_SCOPED(tn_ids) tail = {0};
    TN_TRY(tn_chat_open_reply(&dialogue->style, dialogue->encoder, &tail));
    TN_TRY(tn_ids_append(&tail, dialogue->reply.data, dialogue->reply.count));

    wanted->count = 0;
    TN_TRY(encode_head(dialogue, &dialogue->history, wanted));
    size_t head = dialogue->slot->pinned = tn_min(wanted->count, context - 1);
    TN_TRY(drop_exchanges(dialogue, context - head, tail.count));
    for (size_t i = dialogue->first; i < dialogue->history.count; i++)
        TN_TRY(encode_message(dialogue, i, wanted));
    TN_TRY(tn_ids_append(wanted, tail.data, tail.count));

    uint32_t start = tn_start_token(dialogue->vocab);
    TN_TRY(tn_ids_append(wanted, &start, wanted->count == 0));
    if (wanted->count > context) {
        memmove(wanted->data + head, wanted->data + wanted->count - (context - head),
                (context - head) * sizeof *wanted->data);
        wanted->count = context;
    }
    keep_what_is_cached(dialogue);
    return TN_OK;
}

tn_status tn_dialogue_measure(const tn_dialogue *dialogue, tn_span message, size_t *tokens)
{
    TN_SCOPED(tn_ids) ids = {0};
    TN_TRY(encode_head(dialogue, &dialogue->history, &ids));
    TN_TRY(tn_chat_encode_turn(&dialogue->style, dialogue->encoder, (tn_turn){TN_USER, message},
                               &ids));
    TN_TRY(tn_chat_open_reply(&dialogue->style, dialogue->encoder, &ids));
    *tokens = ids.count;
    return TN_OK;
}

tn_status tn_dialogue_ask(tn_dialogue *dialogue, tn_span message)
{
    dialogue->reply.count = 0;
    TN_TRY(tn_history_add(&dialogue->history, (tn_turn){TN_USER, message}));
    return compose(dialogue);
}

bool tn_dialogue_is_waiting(const tn_dialogue *dialogue)
{
    return dialogue->placed < dialogue->wanted.count;
}

tn_status tn_dialogue_compute(tn_dialogue *dialogue, size_t *count)
{
    *count = tn_min(dialogue->wanted.count - dialogue->placed, PART_TOKENS);
    tn_generator_append(dialogue->generator, dialogue->slot,
                        dialogue->wanted.data + dialogue->placed, *count);
    dialogue->placed += *count;
    return tn_generator_run(dialogue->generator);
}

/* With no exchange left to drop, the context slides as it does for any text. */
tn_status tn_dialogue_add_token(tn_dialogue *dialogue, uint32_t id)
{
    tn_slot *slot = dialogue->slot;
    bool can_drop = dialogue->first + 1 < dialogue->history.count;
    TN_TRY(tn_ids_append(&dialogue->reply, &id, can_drop));
    if (can_drop && slot->count == dialogue->generator->context)
        return compose(dialogue);

    tn_generator_append(dialogue->generator, slot, &id, 1);
    dialogue->wanted.count = dialogue->placed = 0;
    TN_TRY(
        tn_ids_append(&dialogue->wanted, slot->tokens + slot->cached, slot->count - slot->cached));
    tn_slot_truncate(slot, slot->cached);
    return TN_OK;
}
