/* The public face of a checkpoint: one slot of a generator, from text to text. */
#include "lm/lm.h"
#include "base/arguments.h"
#include "base/host.h"
#include "base/memory.h"
#include "base/random.h"
#include "data/pair.h"
#include "generate/generator.h"
#include "generate/reply.h"
#include "generate/sampler.h"
#include "tokenizer/prompt.h"

struct tn_lm_generation {
    tn_encoder *encoder;
    tn_generator *generator;
    bool reached_end;
};

static void free_generation(struct tn_lm_generation *generation)
{
    tn_generator_free(generation->generator);
    tn_encoder_free(generation->encoder);
    free(generation);
}

static tn_status load(const char *path, const tn_lm_options *given, tn_lm **result)
{
    tn_lm_options options = TN_LM_OPTIONS_INIT;
    if (!path || !result)
        return api_refuse("the path or the place for the model is NULL");
    TN_TRY(API_READ_OPTIONS(options, given, context));
    TN_TRY(api_check_range("threads", (double)options.threads, 0, TN_THREAD_LIMIT));

    TN_OWNED(tn_lm) *lm = NULL;
    TN_TRY(tn_lm_create(&lm));
    TN_TRY(tn_set(lm, "device", options.device ? options.device : "auto"));
    lm->request.threads = options.threads;
    lm->context = options.context;
    TN_TRY(tn_lm_open(lm, path));
    lm->free_generation = free_generation;
    TN_TRY(TN_ALLOC(lm->generation, 1));
    TN_TRY(tn_encoder_create(lm->vocab, TN_SPECIALS_ARE_TEXT, &lm->generation->encoder));
    TN_TRY_AT(tn_generator_create(lm->model, 1, lm->context, &lm->generation->generator),
              "a context of %zu", lm->context);
    *result = TN_TAKE(lm);
    return TN_OK;
}

tn_status tn_lm_load(const char *path, const tn_lm_options *options, tn_lm **lm)
{
    if (lm)
        *lm = NULL;
    TN_TRY_AT(load(path, options, lm), "%s", __func__);
    return TN_OK;
}

static tn_status set_source(const tn_lm *lm, const tn_ids *ids)
{
    uint32_t mark;
    TN_TRY(tn_pair_mark(lm->vocab, &mark));
    if (ids->count >= lm->generation->generator->context)
        return tn_fail(TN_ERROR_DATA, "the source has %zu tokens, and the context holds %zu",
                       ids->count, lm->generation->generator->context - 1);
    tn_generator_set_source(lm->generation->generator, lm->generation->generator->slots, ids->data,
                            ids->count, mark);
    return TN_OK;
}

/* A beginning-of-text token is pinned: models that expect one go astray without it. */
static tn_status set_prompt(const tn_lm *lm, tn_span text)
{
    TN_SCOPED(tn_ids) ids = {0};
    TN_TRY(tn_encode(lm->generation->encoder, text, &ids));
    if (lm->model->config.has_encoder)
        return set_source(lm, &ids);
    tn_slot *slot = lm->generation->generator->slots;
    size_t used = !tn_needs_start_token(lm->vocab, &ids);
    uint32_t first = used ? ids.data[0] : tn_start_token(lm->vocab);
    tn_slot_truncate(slot, 0);
    slot->pinned = tn_vocab_special(lm->vocab, TN_BEGIN_TEXT) != TN_NO_TOKEN;
    tn_generator_append(lm->generation->generator, slot, &first, 1);
    if (ids.count > used)
        tn_generator_append(lm->generation->generator, slot, ids.data + used, ids.count - used);
    return TN_OK;
}

/* As in sample: a translation is greedy, unless an option that narrows a draw asks for one. */
static double default_temperature(const tn_lm *lm, const tn_lm_generate_options *options)
{
    bool asks_to_draw = options->top_k > 0 || options->top_p < 1 || options->min_p > 0;
    return lm->model->config.has_encoder && !asks_to_draw ? 0 : TN_DEFAULT_TEMPERATURE;
}

static tn_status create_sampler(const tn_lm *lm, const tn_lm_generate_options *options,
                                tn_sampler **sampler)
{
    TN_TRY(api_check_range("the temperature", options->temperature, 0, 1000));
    TN_TRY(api_check_range("top_p", options->top_p, 0, 1));
    TN_TRY(api_check_range("min_p", options->min_p, 0, 1));
    TN_TRY(api_check_range("repeat_penalty", options->repeat_penalty, 0.01, 100));
    tn_sampling sampling = {.repeat_penalty = options->repeat_penalty,
                            .temperature = options->temperature,
                            .top_k = options->top_k,
                            .top_p = options->top_p,
                            .min_p = options->min_p};
    return tn_sampler_create(&sampling, tn_vocab_size(lm->vocab), sampler);
}

static tn_status write_tokens(tn_lm *lm, const tn_lm_generate_options *options, tn_sampler *sampler,
                              tn_lm_writer *writer, void *state)
{
    tn_slot *slot = lm->generation->generator->slots;
    size_t limit = lm->model->config.has_encoder ? lm->generation->generator->context : SIZE_MAX;
    uint64_t key = tn_sampling_key(options->seed, 0);
    TN_SCOPED(tn_reply) reply = {0};
    for (size_t count = 0; count < tn_min(options->tokens, limit); count++) {
        uint32_t id;
        tn_span ready;
        TN_TRY(tn_generator_run(lm->generation->generator));
        tn_draw draw = {slot->logits, slot->tokens, slot->count, tn_random_uniform(key, count)};
        TN_TRY(tn_sample(sampler, &draw, &id));
        lm->generation->reached_end = tn_is_end_token(lm->vocab, id);
        if (lm->generation->reached_end)
            break;
        TN_TRY(tn_reply_add(&reply, tn_vocab_piece(lm->vocab, id), &ready));
        if (ready.size > 0 && writer(state, ready.data, ready.size) != 0)
            break;
        tn_generator_append(lm->generation->generator, slot, &id, 1);
    }
    return TN_OK;
}

static tn_status generate(tn_lm *lm, tn_span prompt, const tn_lm_generate_options *given,
                          tn_lm_writer *writer, void *state)
{
    tn_lm_generate_options options = TN_LM_GENERATE_OPTIONS_INIT;
    if (!lm || !prompt.data || !writer)
        return api_refuse("the model, the prompt or the writer is NULL");
    TN_TRY(API_READ_OPTIONS(options, given, seed));
    if (options.temperature == -1)
        options.temperature = default_temperature(lm, &options);
    TN_OWNED(tn_sampler) *sampler = NULL;
    TN_TRY(create_sampler(lm, &options, &sampler));
    lm->generation->reached_end = lm->model->config.has_encoder && prompt.size == 0;
    if (lm->generation
            ->reached_end) /* a model that is asked to translate nothing makes something up */
        return TN_OK;
    TN_TRY(set_prompt(lm, prompt));
    return write_tokens(lm, &options, sampler, writer, state);
}

tn_status tn_lm_generate(tn_lm *lm, const char *prompt, size_t size,
                         const tn_lm_generate_options *options, tn_lm_writer *writer, void *state)
{
    if (lm)
        lm->generation->reached_end = false;
    TN_TRY_AT(generate(lm, (tn_span){prompt, size}, options, writer, state), "%s", __func__);
    return TN_OK;
}

int tn_lm_reached_end(const tn_lm *lm)
{
    return lm && lm->generation->reached_end;
}
