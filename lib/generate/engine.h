/* The inside of the generation engine and its requests.
 *
 * engine.c has the settings, submit.c turns a prompt into a queued request, step.c is the decode
 * loop, request.c gathers a request's output, and constrain.c gives it a constraint. */
#ifndef GENERATE_ENGINE_H
#define GENERATE_ENGINE_H

#include "generate/beam.h"
#include "generate/constrain.h"
#include "generate/dialogue.h"
#include "generate/reply.h"
#include "generate/sampler.h"
#include "lm/lm.h"

#include <sys/queue.h>
#include <tensor/engine.h>

/* The settings that each request has its own copy of. */
typedef struct tn_request_options {
    tn_sampling sampling;
    uint64_t seed, index;
    size_t tokens; /* SIZE_MAX for no limit */
    size_t stop_count;
    size_t beam; /* 0 for no search */
    double length_penalty;
    const char *system; /* or NULL; read only during submission */
    bool ignore_eot, echo, logprobs, prefix_cache;
} tn_request_options;

typedef enum tn_finish_reason {
    TN_NOT_FINISHED,
    TN_FINISH_END,
    TN_FINISH_STOP,
    TN_FINISH_LENGTH,
    TN_FINISH_CANCELLED,
    TN_FINISH_ERROR,
} tn_finish_reason;

struct tn_request {
    tn_handle handle;
    tn_engine *engine; /* NULL unless it is in the queue */
    TAILQ_ENTRY(tn_request) link;
    tn_request_options options;
    tn_buffer stop_texts;
    tn_span *stops;

    tn_ids prompt; /* for an encoder-decoder, the source with its end mark */
    size_t pinned; /* leading tokens that are kept when the context slides */
    size_t prompt_length, unknown_bytes;
    tn_dialogue dialogue; /* empty unless the prompt is a conversation */

    /* NULL without a constraint, and once it has finished. The last two are for a best-first
     * search. */
    tn_guide *guide;
    const tn_choice_tree *choices;
    tn_choice_search *search;

    tn_slot *slot; /* NULL until it starts; a beam search has the next ones too */
    tn_beam *beam;
    bool is_decoding; /* its prefill is done */
    bool is_paused, has_pending;
    uint32_t pending; /* the latest token, until the slot is given it */
    size_t generated;

    /* The output. The last three hold only what has not been read. */
    tn_reply reply;
    tn_buffer text, logprobs;
    tn_ids ids;

    double logprob;   /* of all its tokens, the end token included */
    bool is_complete; /* it has ended with its constraint satisfied */
    bool is_finished;
    tn_finish_reason finish_reason;
    tn_status status;
    char error[256];
};
TN_OWNABLE(tn_request);

struct tn_engine {
    tn_handle handle;
    tn_request_options options;
    tn_buffer stop_texts; /* each with a NUL after it */
    tn_constraint_settings constraint;
    tn_chat_choice choice;
    tn_chat_template *template; /* made from the choice when first needed */
    size_t parallel, prefill_chunk;
    bool skip_unknown, has_template;

    const tn_lm *lm;
    tn_encoder *encoder;
    tn_generator *generator;
    bool is_slot_taken[TN_BEAM_LIMIT];

    /* The unfinished requests, oldest first. Those that are running come before those that wait. */
    TAILQ_HEAD(, tn_request) queue;
    size_t unfinished;

    /* A step that prefills any prompt counts as prefill time; `decode_tokens` are the others'. */
    uint64_t prefill_tokens, decode_tokens, generated_tokens;
    double prefill_seconds, decode_seconds;
};
TN_OWNABLE(tn_engine);

/* tn_engine_submit, with these options in place of the engine's. */
tn_status tn_submit_text(tn_engine *engine, const tn_request_options *options, tn_span text,
                         tn_request **request) TN_CHECKED;

/* Takes a request out of its engine's queue, and gives up its slots. */
void tn_engine_remove(tn_request *request);

/* `stop_texts` is laid out as the engine's. */
tn_status tn_request_create(const tn_request_options *options, tn_span stop_texts,
                            tn_request **request) TN_CHECKED;

/* Adds tokens of the prompt to the output. Stop strings do not apply to them. */
tn_status tn_request_echo(tn_request *request, const tn_vocab *vocab, const tn_ids *ids) TN_CHECKED;

/* Adds a generated token to the output, and finishes the request if that ends it. */
tn_status tn_request_add(tn_request *request, uint32_t id, double logprob) TN_CHECKED;

/* Adds a search's result as if its tokens had been drawn one by one. */
tn_status tn_request_add_hypothesis(tn_request *request, const tn_hypothesis *result) TN_CHECKED;

/* These do nothing to a request that has finished. The second keeps the latest error's message. */
void tn_request_finish(tn_request *request, tn_finish_reason reason);
void tn_request_fail(tn_request *request, tn_status status);

static inline size_t tn_slots_needed(const tn_request_options *options)
{
    return options->beam ? options->beam : 1;
}

#endif
