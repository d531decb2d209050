/* Each prompt is a job in a queue, where it stays until all before it are written. A prompt is read
 * only when the engine can start on it. While too much output waits, only the first job goes on,
 * since that one may never end. */
#include "sample/queue.h"

#include "common/progress.h"
#include "common/signals.h"

#include <inttypes.h>

enum {
    QUEUE_SIZE = 1024,
    WAITING_BUDGET = 8 << 20, /* bytes of output */
};

typedef struct job {
    tn_request *request; /* NULL once its record has ended */
    output_record record;
} job;

typedef struct job_queue {
    const sample_settings *settings;
    prompt_source *prompts;
    printer *out;
    uint64_t *cut_off;
    size_t parallel, running;
    bool is_paused;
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
        record_release(&job_at(queue, n)->record);
    }
}

/* Moves what is new from a job's request to its record. */
static tn_status collect(job_queue *queue, job *item)
{
    new_output news;
    TN_TRY_AT(tn_request_read(item->request, &news.text.data, &news.text.size, &news.ids,
                              &news.logprobs, &news.count),
              "%s", queue->settings->model.checkpoint);
    TN_TRY(add_to_record(queue->out, &item->record, &news));
    if (tn_get_number(item->request, "finished") == 0)
        return TN_OK;
    *queue->cut_off += strcmp(tn_get(item->request, "finish-reason"), "length") == 0;
    tn_request_free(TN_TAKE(item->request));
    queue->running--;
    return end_record(queue->out, &item->record);
}

static tn_status begin_job(job_queue *queue)
{
    tn_request *request;
    bool has_prompt;
    TN_TRY(submit_prompt(queue->prompts, &request, &has_prompt));
    if (!has_prompt)
        return TN_OK;
    job *item = job_at(queue, queue->begun++);
    *item = (job){request};
    queue->running += request != NULL;
    return request ? collect(queue, item) : end_record(queue->out, &item->record);
}

static bool has_room_for_output(job_queue *queue)
{
    size_t waiting = 0;
    for (uint64_t n = queue->written; n < queue->begun; n++)
        waiting += record_bytes(&job_at(queue, n)->record);
    return waiting < WAITING_BUDGET;
}

/* Waits for input only when there is nothing else to do. */
static tn_status begin_jobs(job_queue *queue)
{
    for (size_t vacant = queue->parallel - queue->running; vacant > 0; vacant--) {
        uint64_t queued = queue->begun - queue->written;
        if (queue->prompts->has_ended || queued == QUEUE_SIZE || !has_room_for_output(queue) ||
            (queued > 0 && tn_input_would_wait(queue->prompts->input)))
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
        output_record *first = &job_at(queue, queue->written)->record;
        TN_TRY(write_record(queue->out, first));
        if (!first->has_ended)
            break;
        record_release(first);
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
    double prompts = tn_input_extrapolate(queue->prompts->input, (double)queue->begun);
    if (settings->lines && queue->written > 0)
        progress_set_total(tokens * prompts / (double)queue->written);
    progress_update(tokens, "%" PRIu64 " done", queue->written);
}

tn_status answer_prompts(prompt_source *prompts, printer *out, uint64_t *cut_off)
{
    const sample_settings *settings = prompts->settings;
    TN_SCOPED(job_queue) queue = {settings, prompts, out, cut_off};
    queue.parallel = (size_t)tn_get_number(settings->model.engine, "parallel");
    /* Ctrl-C must end a wait for input, for a long prefill or for a full pipe. So it is caught only
     * after the first step, and only if there is something left to say: a newline, or --stats. */
    bool catches_signals = !has_many_prompts(settings) && (out->on_terminal || settings->stats);
    /* One text in a pipe is likely on its way to the screen, where progress would break into it. */
    bool shows_progress = has_many_prompts(settings) ? !out->on_terminal : out->to_file;
    progress_start("tokens", 0, 0);

    /* A bad prompt ends the input, but those before it still get their answers. */
    tn_status reading = TN_OK;
    while (queue.written < queue.begun || (reading == TN_OK && !prompts->has_ended)) {
        if (reading == TN_OK)
            reading = begin_jobs(&queue);
        TN_TRY(step(&queue));
        if (catches_signals && queue.running > 0) {
            catch_stop_signals();
            catches_signals = false;
        }
        if (shows_progress)
            show_progress(&queue);
        TN_TRY(write_jobs(&queue));
    }
    return reading;
}
