/* Each prompt is a job in a queue, where it stays until all before it are written. A prompt is read
 * only when the engine can start on it. While too much output waits, only the first job goes on,
 * since that one may never end. */
#include "sample/queue.h"

#include "common/progress.h"
#include "common/signals.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    QUEUE_SIZE = 1024,
    WAITING_BUDGET = 8 << 20, /* bytes of output */
};

typedef struct job {
    uint64_t number;     /* from 1 */
    tn_request *request; /* NULL once its answer has ended */
    answer reply;
} job;

typedef struct job_queue {
    const sample_settings *settings;
    prompt_source *prompts;
    printer *out;
    tally *finishes;
    size_t parallel, running;
    bool is_paused, catches_signals, shows_progress;
    bool has_failed; /* while a read was waiting */
    uint64_t begun, written;
    job jobs[QUEUE_SIZE]; /* job n is at n % QUEUE_SIZE */
} job_queue;

static job *job_at(job_queue *queue, uint64_t number)
{
    return &queue->jobs[number % QUEUE_SIZE];
}

static void job_queue_release(job_queue *queue)
{
    for (uint64_t n = queue->written; n < queue->begun; n++) {
        tn_request_free(job_at(queue, n)->request);
        answer_release(&job_at(queue, n)->reply);
    }
}

static void count_finish(job_queue *queue, job *item)
{
    tally *finishes = queue->finishes;
    const char *reason = tn_get(item->request, "finish-reason");
    finishes->ended += strcmp(reason, "end") == 0;
    finishes->cut_off += strcmp(reason, "length") == 0;
    if (strcmp(reason, "error") == 0 && finishes->failed++ == 0)
        snprintf(finishes->first_failure, sizeof finishes->first_failure, "record %" PRIu64 ": %s",
                 item->number, tn_error_message());
}

/* Moves what is new from a job's request to its answer. A record can say that it failed, so the
 * others then go on. */
static tn_status collect(job_queue *queue, job *item)
{
    new_output news;
    tn_status status = tn_request_read(item->request, &news.text.data, &news.text.size, &news.ids,
                                       &news.logprobs, &news.count);
    if (status == TN_OK)
        TN_TRY(add_to_answer(queue->out, &item->reply, &news));
    else if (!item->reply.record)
        TN_TRY_AT(status, "%s", queue->settings->model.checkpoint);
    if (tn_get_number(item->request, "finished") == 0)
        return TN_OK;
    count_finish(queue, item);
    TN_OWNED(tn_request) *request = TN_TAKE(item->request);
    queue->running--;
    return end_answer(queue->out, &item->reply, request);
}

static tn_status begin_job(job_queue *queue)
{
    submission next;
    TN_TRY(submit_prompt(queue->prompts, &next));
    if (!next.has_prompt)
        return TN_OK;
    job *item = job_at(queue, queue->begun++);
    *item = (job){queue->prompts->count, next.request, {.record = next.record}};
    queue->running += next.request != NULL;
    return next.request ? collect(queue, item) : end_answer(queue->out, &item->reply, NULL);
}

static bool has_room_for_output(job_queue *queue)
{
    size_t waiting = 0;
    for (uint64_t n = queue->written; n < queue->begun; n++)
        waiting += answer_bytes(&job_at(queue, n)->reply);
    return waiting < WAITING_BUDGET;
}

/* Waits for input only when there is nothing else to do. */
static tn_status begin_jobs(job_queue *queue)
{
    for (size_t vacant = queue->parallel - queue->running; vacant > 0; vacant--) {
        uint64_t queued = queue->begun - queue->written;
        if (queue->prompts->has_ended || queued == QUEUE_SIZE || !has_room_for_output(queue) ||
            (queued > 0 && next_prompt_would_wait(queue->prompts)))
            break;
        TN_TRY(begin_job(queue));
    }
    return TN_OK;
}

static tn_status pause_or_resume(job_queue *queue)
{
    bool was_paused = queue->is_paused;
    queue->is_paused = !has_room_for_output(queue);
    for (uint64_t n = queue->written; n < queue->begun && (was_paused || queue->is_paused); n++)
        if (job_at(queue, n)->request)
            TN_TRY(tn_set(job_at(queue, n)->request, "paused",
                          queue->is_paused && n > queue->written ? "true" : "false"));
    return TN_OK;
}

static tn_status step(job_queue *queue)
{
    TN_TRY(pause_or_resume(queue));
    TN_TRY(tn_engine_step(queue->settings->model.engine));
    for (uint64_t n = queue->written; n < queue->begun; n++) {
        job *item = job_at(queue, n);
        if (!item->request)
            continue;
        if (caught_signal())
            tn_request_cancel(item->request);
        TN_TRY(collect(queue, item));
    }
    return TN_OK;
}

/* The first job in the queue is written as it goes, and the others when they get there. */
static tn_status write_jobs(job_queue *queue)
{
    for (; queue->written < queue->begun; queue->written++) {
        answer *first = &job_at(queue, queue->written)->reply;
        TN_TRY(write_answer(queue->out, first));
        if (!first->has_ended)
            break;
        answer_release(first);
    }
    return TN_OK;
}

static void show_progress(const job_queue *queue)
{
    const sample_settings *settings = queue->settings;
    double tokens = tn_get_number(settings->model.engine, "generated-tokens");
    if (!has_many_prompts(settings)) {
        progress_set_total(settings->token_limit);
        progress_update(tokens, "%.0f tokens", tokens);
        return;
    }
    /* The tokens are also those of jobs that wait to be written, and of running ones, which are
     * taken to be half done. */
    double ended = (double)(queue->begun - queue->running);
    if (!settings->stream && ended > 0)
        progress_set_total(tokens * expected_prompts(queue->prompts) /
                           (ended + (double)queue->running / 2));
    progress_update(tokens, "%" PRIu64 " done", queue->written);
}

static tn_status advance(job_queue *queue)
{
    TN_TRY(step(queue));
    if (queue->catches_signals && queue->running > 0) {
        catch_stop_signals();
        queue->catches_signals = false;
    }
    if (queue->shows_progress)
        show_progress(queue);
    return write_jobs(queue);
}

/* For a read that blocks although a line was at hand: a blank one, or the start of a record. */
static tn_status finish_jobs(void *state)
{
    job_queue *queue = state;
    tn_status status = TN_OK;
    while (status == TN_OK && queue->written < queue->begun)
        status = advance(queue);
    queue->has_failed = status != TN_OK;
    return status;
}

tn_status answer_prompts(prompt_source *prompts, printer *out, tally *finishes)
{
    const sample_settings *settings = prompts->settings;
    TN_SCOPED(job_queue) queue = {settings, prompts, out, finishes};
    queue.parallel = (size_t)tn_get_number(settings->model.engine, "parallel");
    /* Ctrl-C must end a wait for input, for a long prefill or for a full pipe. So it is caught only
     * after the first step, and only if there is something left to say: a newline, or --stats. */
    queue.catches_signals = !has_many_prompts(settings) && (out->on_terminal || settings->stats);
    /* One text in a pipe is likely on its way to the screen, where progress would break into it. */
    queue.shows_progress = has_many_prompts(settings) ? !out->on_terminal : out->to_file;
    progress_start("tokens", 0, 0);
    if (settings->has_records)
        TN_TRY(tn_records_before_waiting(settings->records, finish_jobs, &queue));

    /* A bad prompt ends the input, but those before it still get their answers. */
    tn_status reading = TN_OK;
    while (reading == TN_OK && !prompts->has_ended) {
        reading = begin_jobs(&queue);
        if (reading == TN_OK)
            TN_TRY(advance(&queue));
    }
    if (queue.has_failed)
        return reading;
    char cause[2048];
    snprintf(cause, sizeof cause, "%s", tn_error_message());
    TN_TRY(finish_jobs(&queue));
    return reading == TN_OK ? TN_OK : tn_fail(reading, "%s", cause);
}
