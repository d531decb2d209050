/* Fitting a conversation into the context. */
#include "generate/dialogue.h"

#include "base/size.h"

void tn_dialogue_release(tn_dialogue *dialogue)
{
    tn_history_release(&dialogue->history);
    tn_ids_release(&dialogue->reply);
}

static tn_status encode_head(tn_dialogue *dialogue, tn_ids *ids)
{
    tn_span system = {dialogue->history.system.data, dialogue->history.system.size};
    TN_TRY(tn_chat_encode_head(&dialogue->style, dialogue->encoder, system, ids));
    dialogue->head_length = dialogue->least_length = ids->count;
    if (ids->count <= 1 || 4 * ids->count <= 3 * dialogue->context)
        return TN_OK;
    return tn_fail(TN_ERROR_DATA,
                   "the system prompt takes %zu tokens, which is over three quarters of the "
                   "context of %zu",
                   ids->count, dialogue->context);
}

static tn_status encode_message(const tn_dialogue *dialogue, size_t index, tn_ids *ids)
{
    return tn_chat_encode_turn(&dialogue->style, dialogue->encoder,
                               tn_history_turn(&dialogue->history, index), ids);
}

/* `used` tokens of the room are taken by the last message and what follows it. */
static tn_status drop_exchanges(tn_dialogue *dialogue, size_t room, size_t used)
{
    TN_SCOPED(tn_ids) ids = {0};
    size_t kept = dialogue->history.count - 1;
    for (size_t i = kept; i-- > dialogue->dropped && used + ids.count <= room;) {
        TN_TRY(encode_message(dialogue, i, &ids));
        if (dialogue->history.messages[i].speaker == TN_USER && used + ids.count <= room / 2)
            kept = i;
    }
    if (used + ids.count > room)
        dialogue->dropped = kept;
    return TN_OK;
}

tn_status tn_dialogue_encode(tn_dialogue *dialogue, tn_ids *ids)
{
    ids->count = 0;
    TN_TRY(encode_head(dialogue, ids));
    if (dialogue->history.count == 0) {
        ids->count = 0;
        return TN_OK;
    }
    TN_SCOPED(tn_ids) tail = {0};
    size_t last = dialogue->history.count - 1;
    TN_TRY(encode_message(dialogue, last, &tail));
    TN_TRY(tn_chat_open_reply(&dialogue->style, dialogue->encoder, &tail));
    TN_TRY(tn_ids_append(&tail, dialogue->reply.data, dialogue->reply.count));
    dialogue->least_length += tail.count;

    size_t room = dialogue->context - tn_min(ids->count, dialogue->context - 1);
    TN_TRY(drop_exchanges(dialogue, room, tail.count));
    for (size_t i = dialogue->dropped; i < last; i++)
        TN_TRY(encode_message(dialogue, i, ids));
    TN_TRY(tn_ids_append(ids, tail.data, tail.count));
    return tn_ids_append(ids, &dialogue->start_token, ids->count == 0);
}
