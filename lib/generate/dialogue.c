/* Fitting a conversation into the context. */
#include "generate/dialogue.h"

#include "base/memory.h"

void tn_dialogue_release(tn_dialogue *dialogue)
{
    tn_history_release(&dialogue->history);
    tn_ids_release(&dialogue->reply);
    tn_chat_template_free(dialogue->template);
}

static tn_status encode_head(tn_dialogue *dialogue, tn_ids *ids)
{
    tn_span system = {dialogue->history.system.data, dialogue->history.system.size};
    TN_TRY(tn_chat_encode_head(dialogue->template, dialogue->encoder, system, ids));
    dialogue->head_length = dialogue->least_length = ids->count;
    if (ids->count <= 1 || 4 * ids->count <= 3 * dialogue->context)
        return TN_OK;
    return tn_fail(TN_ERROR_DATA,
                   "the system prompt takes %zu tokens, which is over three quarters of the "
                   "context of %zu",
                   ids->count, dialogue->context);
}

/* Replaces the ids by the system prompt, the messages from `first` on, and the reply. */
static tn_status encode_from(const tn_dialogue *dialogue, size_t first, tn_ids *ids)
{
    const tn_history *history = &dialogue->history;
    TN_FREED tn_turn *turns = NULL;
    size_t count = 0;
    TN_TRY(TN_ALLOC(turns, history->count - first + 1));
    if (history->system.data)
        turns[count++] = (tn_turn){TN_SYSTEM, tn_buffer_span(&history->system)};
    for (size_t i = first; i < history->count; i++)
        turns[count++] = tn_history_turn(history, i);
    ids->count = 0;
    TN_TRY(
        tn_chat_encode_prompt(dialogue->template, dialogue->encoder, (tn_chat){turns, count}, ids));
    return tn_ids_append(ids, dialogue->reply.data, dialogue->reply.count);
}

/* The user's first message from `index` on, or else the last message. */
static size_t next_exchange(const tn_history *history, size_t index)
{
    while (index + 1 < history->count && history->messages[index].speaker != TN_USER)
        index++;
    return index;
}

/* Keeps as many exchanges as fit in `length` tokens. A template may write a turn differently
 * depending on the others, so each candidate of a binary search is rendered whole. */
static tn_status drop_exchanges(tn_dialogue *dialogue, size_t length, tn_ids *ids)
{
    size_t low = dialogue->dropped, high = dialogue->history.count - 1;
    while (low < high) {
        size_t middle = (low + high) / 2;
        TN_TRY(encode_from(dialogue, next_exchange(&dialogue->history, middle), ids));
        if (ids->count <= length)
            high = middle;
        else
            low = middle + 1;
    }
    dialogue->dropped = next_exchange(&dialogue->history, low);
    return encode_from(dialogue, dialogue->dropped, ids);
}

tn_status tn_dialogue_encode(tn_dialogue *dialogue, tn_ids *ids)
{
    ids->count = 0;
    TN_TRY(encode_head(dialogue, ids));
    size_t head = ids->count, room = dialogue->context - tn_min(head, dialogue->context - 1);
    ids->count = 0;
    if (dialogue->history.count == 0)
        return TN_OK;
    /* A template may refuse a conversation that is only a tool's result. */
    tn_status status = encode_from(dialogue, dialogue->history.count - 1, ids);
    if (status == TN_OK)
        dialogue->least_length = ids->count;
    if (tn_dialogue_can_drop(dialogue) && status != TN_ERROR_MEMORY)
        status = encode_from(dialogue, dialogue->dropped, ids);
    TN_TRY(status);
    if (tn_dialogue_can_drop(dialogue) && ids->count > head + room)
        TN_TRY(drop_exchanges(dialogue, head + room / 2, ids));
    dialogue->head_length = tn_min(head, ids->count);
    return tn_ids_append(ids, &dialogue->start_token, ids->count == 0);
}
