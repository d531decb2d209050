/* The loop. Each prompt is a job in a queue. It holds a slot of the generator until it ends, when
 * the next prompt takes the slot over, and it stays in the queue until all before it are written.
 * While too much output waits so, only the first job goes on, since that one may never end.
 * With --beam each of these slots is the first of `width` in the generator. */
#include "sample/generate.h"

#include "base/host.h"
#include "base/memory.h"
#include "base/random.h"
#include "common/lines.h"
#include "common/progress.h"
#include "common/signals.h"
#include "common/tool.h"
#include "generate/generator.h"
#include "sample/search.h"
#include "tokenizer/prompt.h"

#include <inttypes.h>

enum {
    SLOT_LIMIT = 32,
    QUEUE_SIZE = 1024,
    CACHE_BUDGET = 1 << 30,   /* bytes; fewer slots are used where a model's would take more */
    WAITING_BUDGET = 8 << 20, /* bytes of output */
};

typedef struct job {
    output_record record;
    uint64_t key; /* of its random numbers, which depend on the seed and its place alone */
    size_t token_count;
    uint32_t chosen; /* its latest token, */
    bool is_paused;  /* which its slot has yet to be given */
} job;

typedef struct session {
    const sample_settings *settings;
    const loaded_model *loaded;
    prompt_source *prompts;
    printer *out;
    statistics *totals;

    tn_generator *generator;
    size_t slot_count, width;
    tn_beam *beams[SLOT_LIMIT];
    tn_sampler *sampler;
    job *queue;              /* [QUEUE_SIZE]: job n is at n % QUEUE_SIZE */
    uint64_t begun, written; /* jobs */
    job *owners[SLOT_LIMIT]; /* by slot */
    bool has_new_prompt;
} session;

static tn_status prepare(session *work)
{
    const sample_settings *settings = work->settings;
    tn_model *model = work->loaded->model;
    size_t budget = tn_min(CACHE_BUDGET, tn_host_memory() / 4);
    size_t rows = settings->translates ? 2 * settings->context : settings->context;
    size_t width = work->width = tn_max(1, settings->beam);
    size_t affordable =
        tn_min(budget / tn_size_product(rows, tn_kv_cache_row_bytes(model)), TN_BEAM_LIMIT) / width;
    work->slot_count = has_many_prompts(settings) ? tn_max(1, tn_min(affordable, SLOT_LIMIT)) : 1;
    TN_TRY_AT(
        tn_generator_create(model, work->slot_count * width, settings->context, &work->generator),
        "a --context of %zu", settings->context);
    for (size_t i = 0; settings->beam && i < work->slot_count; i++)
        TN_TRY(create_search(work->out, work->generator, i * width, &work->beams[i]));
    TN_TRY(
        tn_sampler_create(&settings->sampling, tn_vocab_size(work->loaded->vocab), &work->sampler));
    return TN_ALLOC(work->queue, QUEUE_SIZE);
}

static void session_release(session *work)
{
    for (uint64_t n = work->written; n < work->begun; n++)
        record_release(&work->queue[n % QUEUE_SIZE].record);
    free(work->queue);
    for (size_t i = 0; i < work->slot_count; i++)
        tn_beam_free(work->beams[i]);
    tn_sampler_free(work->sampler);
    tn_generator_free(work->generator);
}

static tn_slot *slot_at(const session *work, size_t index)
{
    return &work->generator->slots[index * work->width];
}

/* A system prompt is pinned. So is a beginning-of-text token: models that expect one go astray
 * without it. */
static void fill_slot(const session *work, tn_slot *slot, const tn_ids *prompt)
{
    const tn_vocab *vocab = work->loaded->vocab;
    uint32_t start = tn_start_token(vocab);
    slot->pinned = work->settings->chat ? work->prompts->head.count
                                        : tn_vocab_special(vocab, TN_BEGIN_TEXT) != TN_NO_TOKEN;
    tn_generator_append(work->generator, slot, &start, lacks_start(work->prompts, prompt));
    if (prompt->count == 0)
        return;
    size_t head = slot->count > 0 ? 0 : slot->pinned;
    tn_generator_append(work->generator, slot, prompt->data, head);
    tn_generator_append(work->generator, slot, prompt->data + head, prompt->count - head);
}

static tn_status begin_job(session *work, size_t slot)
{
    TN_SCOPED(tn_ids) prompt = {0};
    prompt_kind kind;
    TN_TRY(read_prompt(work->prompts, &prompt, &kind));
    if (kind == PROMPT_NONE)
        return TN_OK;

    job *next = &work->queue[work->begun % QUEUE_SIZE];
    *next = (job){.key = tn_sampling_key(work->settings->seed, work->begun++)};
    TN_TRY(begin_record(work->out, &next->record, &prompt));
    if (kind == PROMPT_SKIPPED || work->settings->tokens == 0)
        return end_record(work->out, &next->record);

    work->owners[slot] = next;
    work->has_new_prompt = true;
    tn_slot *first = slot_at(work, slot);
    if (work->settings->translates)
        tn_generator_set_source(work->generator, first, prompt.data, prompt.count,
                                work->settings->mark);
    else
        fill_slot(work, first, &prompt);
    if (work->beams[slot])
        tn_beam_begin(work->beams[slot]);
    work->totals->prompt_tokens += work->settings->translates ? first->source_count : first->count;
    return TN_OK;
}

static bool has_room_for_output(const session *work)
{
    size_t waiting = 0;
    for (uint64_t n = work->written; n < work->begun; n++)
        waiting += record_bytes(&work->queue[n % QUEUE_SIZE].record);
    return waiting < WAITING_BUDGET;
}

/* Waits for input only when there is nothing else to do. */
static tn_status begin_jobs(session *work)
{
    for (size_t slot = 0; slot < work->slot_count; slot++) {
        if (work->owners[slot])
            continue;
        uint64_t queued = work->begun - work->written;
        if (work->prompts->has_ended || queued == QUEUE_SIZE || !has_room_for_output(work) ||
            (queued > 0 && tn_input_would_wait(work->prompts->input)))
            break;
        TN_TRY(begin_job(work, slot));
    }
    return TN_OK;
}

static tn_status end_job(session *work, size_t slot)
{
    tn_slot_truncate(slot_at(work, slot), 0);
    return end_record(work->out, &TN_TAKE(work->owners[slot])->record);
}

static tn_status choose_token(session *work, size_t index)
{
    const sample_settings *settings = work->settings;
    tn_slot *slot = slot_at(work, index);
    job *owner = work->owners[index];

    uint32_t id;
    tn_draw draw = {slot->logits, slot->tokens, slot->count,
                    tn_random_uniform(owner->key, owner->token_count++)};
    TN_TRY_AT(tn_sample(work->sampler, &draw, &id), "%s", work->loaded->path);
    work->totals->stepped_tokens += !work->has_new_prompt;
    if (!settings->ignore_eot && tn_is_end_token(work->loaded->vocab, id))
        return end_job(work, index);

    double logprob = 0;
    if (settings->logprobs)
        logprob =
            slot->logits[id] - tn_log_sum_exp(slot->logits, work->loaded->model->config.vocabulary);
    TN_TRY(add_token(work->out, &owner->record, id, logprob));
    work->totals->new_tokens++;
    work->totals->unfinished +=
        owner->token_count == settings->tokens && !owner->record.reply.has_stopped;
    if (owner->record.reply.has_stopped || owner->token_count == settings->tokens ||
        caught_signal())
        return end_job(work, index);
    owner->chosen = id;
    owner->is_paused = true;
    return TN_OK;
}

static void resume_jobs(session *work)
{
    bool has_room = has_room_for_output(work);
    for (size_t slot = 0; slot < work->slot_count; slot++) {
        job *owner = work->owners[slot];
        bool is_first = owner == &work->queue[work->written % QUEUE_SIZE];
        if (!owner || !owner->is_paused || !(has_room || is_first))
            continue;
        tn_generator_append(work->generator, slot_at(work, slot), &owner->chosen, 1);
        owner->is_paused = false;
    }
}

static tn_status search(session *work, size_t slot)
{
    const tn_hypothesis *result;
    TN_TRY_AT(tn_beam_step(work->beams[slot], &result), "%s", work->loaded->path);
    work->totals->stepped_tokens += !work->has_new_prompt;
    if (result)
        TN_TRY(add_hypothesis(work->out, &work->owners[slot]->record, result, work->totals));
    return result || caught_signal() ? end_job(work, slot) : TN_OK;
}

static tn_status step(session *work)
{
    double started = tn_seconds();
    resume_jobs(work);
    TN_TRY(tn_generator_run(work->generator));
    for (size_t slot = 0; slot < work->slot_count; slot++)
        if (work->owners[slot] && !work->owners[slot]->is_paused)
            TN_TRY(work->beams[slot] ? search(work, slot) : choose_token(work, slot));
    double *seconds =
        work->has_new_prompt ? &work->totals->prompt_seconds : &work->totals->step_seconds;
    *seconds += tn_seconds() - started;
    work->has_new_prompt = false;
    return TN_OK;
}

/* The first job in the queue is written as it goes, and the others when they get there. */
static tn_status write_jobs(session *work)
{
    for (; work->written < work->begun; work->written++) {
        output_record *first = &work->queue[work->written % QUEUE_SIZE].record;
        TN_TRY(write_record(work->out, first));
        if (!first->has_ended)
            break;
        record_release(first);
    }
    return TN_OK;
}

static void show_progress(const session *work)
{
    double tokens = (double)work->totals->new_tokens;
    if (!has_many_prompts(work->settings)) {
        progress_set_total((double)work->settings->tokens);
        progress_update(tokens, "%" PRIu64 " tokens", work->totals->new_tokens);
        return;
    }
    double prompts = expected_in_all(work->prompts->input, (double)work->begun);
    if (work->settings->lines && work->written > 0)
        progress_set_total(tokens * prompts / (double)work->written);
    progress_update(tokens, "%" PRIu64 " done", work->written);
}

static tn_status advance(session *work)
{
    bool takes_prompt = work->has_new_prompt;
    TN_TRY(step(work));
    /* Ctrl-C must end a wait for input, for a long prompt's pass or for a full pipe. So it is
     * caught only from here on, and only if there is something left to say: a newline, or the
     * statistics. */
    bool has_last_words = work->out->on_terminal || work->settings->stats;
    if (takes_prompt && has_last_words && !has_many_prompts(work->settings))
        catch_stop_signals();
    /* One text in a pipe is likely on its way to the screen, where progress would break into it. */
    if (has_many_prompts(work->settings) ? !work->out->on_terminal : work->out->to_file)
        show_progress(work);
    return write_jobs(work);
}

tn_status generate(const loaded_model *loaded, prompt_source *prompts, printer *out,
                   statistics *totals)
{
    TN_SCOPED(session) work = {prompts->settings, loaded, prompts, out, totals};
    TN_TRY(prepare(&work));
    progress_start("tokens", 0, 0);

    /* A bad prompt ends the input, but those before it still get their answers. */
    tn_status reading = TN_OK;
    while (work.written < work.begun || (reading == TN_OK && !prompts->has_ended)) {
        if (reading == TN_OK)
            reading = begin_jobs(&work);
        TN_TRY(advance(&work));
    }
    return reading;
}
