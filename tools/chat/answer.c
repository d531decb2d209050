/* Making and writing a reply. */
#include "chat/answer.h"

#include "base/file.h"
#include "base/host.h"
#include "base/random.h"
#include "chat/terminal.h"
#include "common/escape.h"
#include "common/tool.h"
#include "generate/reply.h"
#include "tokenizer/prompt.h"

#include <unistd.h>

/* A reply that is being made. */
typedef struct draft {
    tn_reply filter;
    tn_buffer text; /* what has been written */
    uint64_t key;   /* of its random numbers */
    size_t token_count;
    bool has_ended;
} draft;

static void draft_release(draft *reply)
{
    tn_reply_release(&reply->filter);
    tn_buffer_release(&reply->text);
}

/* Past stdio, whose buffer would cut characters in two. */
static tn_status show(const session *talk, draft *reply, tn_span text)
{
    TN_SCOPED(tn_buffer) shown = {0};
    TN_TRY(tn_buffer_append(&reply->text, text.data, text.size));
    TN_TRY(append_escaped(&shown, text, talk->escapes));
    return tn_write_fully(STDOUT_FILENO, "stdout", shown.data, shown.size);
}

static tn_status take_token(session *talk, draft *reply, uint32_t id)
{
    reply->has_ended = tn_is_end_token(talk->loaded->vocab, id);
    if (reply->has_ended)
        return TN_OK;
    tn_span piece = tn_vocab_piece(talk->loaded->vocab, id), ready;
    if (reply->token_count++ == 0)
        piece = tn_chat_first_piece(&talk->dialogue.style, piece);
    talk->totals.new_tokens++;
    TN_TRY(tn_reply_add(&reply->filter, piece, &ready));
    reply->has_ended = reply->filter.has_stopped;
    return show(talk, reply, ready);
}

/* Adds the tokens that were computed to *total. */
static tn_status catch_up(tn_dialogue *dialogue, uint64_t *total)
{
    for (size_t count; tn_dialogue_is_waiting(dialogue) && !was_interrupted(); *total += count)
        TN_TRY(tn_dialogue_compute(dialogue, &count));
    return TN_OK;
}

static tn_status draw_reply(session *talk, draft *reply)
{
    const tn_slot *slot = talk->dialogue.slot;
    while (!was_interrupted()) {
        uint32_t id;
        tn_draw draw = {slot->logits, slot->tokens, slot->count,
                        tn_random_uniform(reply->key, reply->token_count)};
        TN_TRY_AT(tn_sample(talk->sampler, &draw, &id), "%s", talk->loaded->path);
        TN_TRY(take_token(talk, reply, id));
        if (reply->has_ended || reply->token_count == talk->settings->tokens)
            break;
        TN_TRY(tn_dialogue_add_token(&talk->dialogue, id));
        TN_TRY(catch_up(&talk->dialogue, &(uint64_t){0}));
        talk->totals.stepped_tokens++;
    }
    return TN_OK;
}

/* The search works on a copy of the conversation's slot, which so keeps its cache. */
static tn_status search_reply(session *talk, draft *reply)
{
    tn_generator *generator = talk->dialogue.generator;
    const tn_hypothesis *result = NULL;
    TN_TRY(tn_generator_fork(generator, &generator->slots[1], talk->dialogue.slot));
    tn_beam_begin(talk->beam);
    while (!was_interrupted()) {
        TN_TRY_AT(tn_beam_step(talk->beam, &result), "%s", talk->loaded->path);
        if (result)
            break;
        TN_TRY(tn_generator_run(generator));
        talk->totals.stepped_tokens++;
    }
    tn_beam_abandon(talk->beam);
    for (size_t i = 0; result && i < result->count; i++)
        TN_TRY(take_token(talk, reply, result->tokens[i].id));
    return TN_OK;
}

static tn_status make_reply(session *talk, draft *reply)
{
    double started = tn_seconds();
    TN_TRY(catch_up(&talk->dialogue, &talk->totals.prompt_tokens));
    double prompted = tn_seconds();
    TN_TRY(talk->beam ? search_reply(talk, reply) : draw_reply(talk, reply));
    talk->totals.prompt_seconds += prompted - started;
    talk->totals.step_seconds += tn_seconds() - prompted;
    return TN_OK;
}

tn_status answer(session *talk, tn_span message)
{
    const chat_settings *settings = talk->settings;
    tn_dialogue *dialogue = &talk->dialogue;
    size_t first = dialogue->first;
    TN_TRY(tn_dialogue_ask(dialogue, message));

    uint64_t key = tn_sampling_key(settings->seed, talk->replies++);
    TN_SCOPED(draft) reply = {{settings->stops.texts, settings->stops.count}, .key = key};
    if (settings->tokens > 0)
        TN_TRY(make_reply(talk, &reply));
    TN_TRY(show(talk, &reply, tn_reply_rest(&reply.filter)));
    TN_TRY(tn_write_fully(STDOUT_FILENO, "stdout", "\n", 1));

    if (dialogue->style.format != TN_CHAT_NONE) {
        if (!reply.has_ended && reply.token_count == settings->tokens)
            note("the reply was cut at %zu tokens; -n allows more", settings->tokens);
        if (dialogue->first > first)
            note("the context is full, so the oldest turns were dropped");
    }
    return tn_history_add(&dialogue->history, (tn_turn){TN_ASSISTANT, tn_buffer_span(&reply.text)});
}
