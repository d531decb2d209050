/* Gathering chunks into a batch, splitting long ones, and running the batch as parallel jobs. */
#include "tokenizer/batcher.h"

#include "base/memory.h"
#include "base/pool.h"
#include "base/waiting.h"
#include "tokenizer/split_points.h"

#include <stdio.h>

enum {
    JOB_WEIGHT = 64 << 10, /* a chunk weighs its bytes, and CHUNK_WEIGHT more */
    CHUNK_WEIGHT = 32,
    JOBS_PER_THREAD = 8,
    JOB_LIMIT = JOBS_PER_THREAD * TN_TEXT_THREAD_LIMIT + 2,
};

struct text_batcher {
    pretokenizer splitter;
    job_handler handler;
    int threads;
    tn_pool *pool; /* NULL until a batch has more than one job */
    uint64_t forced_splits;

    /* The text of each closed chunk, end to end, and then that of the open chunk. The chunks' own
     * pointers are set only when the batch is run, since the buffer moves as it grows. */
    tn_buffer text;
    tn_text_chunk *chunks;
    size_t chunk_count, chunk_capacity, closed_bytes;

    bool is_open;
    tn_text_chunk open;
    size_t searched; /* the open chunk has no split point before this */
};

tn_status text_batcher_create(const tn_vocab *vocab, tn_spelled_specials specials, int threads,
                              job_handler handler, text_batcher **result)
{
    TN_OWNED(text_batcher) *batcher = NULL;
    TN_TRY(TN_ALLOC(batcher, 1));
    batcher->handler = handler;
    batcher->threads = (int)tn_min(tn_max((size_t)threads, 1), TN_TEXT_THREAD_LIMIT);
    TN_TRY(pretokenizer_init(&batcher->splitter, vocab, specials));
    TN_TRY(tn_buffer_reserve(&batcher->text, JOB_WEIGHT));
    *result = TN_TAKE(batcher);
    return TN_OK;
}

void text_batcher_free(text_batcher *batcher)
{
    if (!batcher)
        return;
    tn_pool_free(batcher->pool);
    pretokenizer_release(&batcher->splitter);
    tn_buffer_release(&batcher->text);
    free(batcher->chunks);
    free(batcher);
}

uint64_t text_batcher_forced_splits(const text_batcher *batcher)
{
    return batcher->forced_splits;
}

static size_t plan_jobs(text_batcher *batcher, text_job jobs[JOB_LIMIT])
{
    size_t count = 0, weight = JOB_WEIGHT;
    const char *text = batcher->text.data;
    for (size_t i = 0; i < batcher->chunk_count; i++) {
        tn_text_chunk *chunk = &batcher->chunks[i];
        chunk->text.data = text;
        text += chunk->text.size;
        if (weight >= JOB_WEIGHT) {
            jobs[count++] = (text_job){chunk};
            weight = 0;
        }
        jobs[count - 1].count++;
        weight += chunk->text.size + CHUNK_WEIGHT;
    }
    return count;
}

typedef struct job_queue {
    job_handler handler;
    text_job *jobs;
    size_t count;
    atomic_size_t next;
    tn_counter delivered;

    /* Messages belong to threads, so that of the first failure in order is kept for the caller. */
    tn_status status;
    char message[2048];
} job_queue;

/* Jobs are taken in order, so the one whose turn it is to be delivered always has a thread. */
static void take_jobs(void *context, size_t task, int thread)
{
    (void)task;
    job_queue *queue = context;
    job_handler handler = queue->handler;
    for (size_t i; (i = atomic_fetch_add(&queue->next, 1)) < queue->count;) {
        queue->jobs[i].thread = thread;
        tn_status status = handler.work(handler.context, queue->jobs[i]);
        tn_counter_await(&queue->delivered, (unsigned)i);
        if (queue->status == TN_OK) {
            if (status == TN_OK && handler.deliver)
                status = handler.deliver(handler.context, queue->jobs[i]);
            if (status != TN_OK)
                snprintf(queue->message, sizeof queue->message, "%s", tn_error_message());
            queue->status = status;
        }
        tn_counter_add(&queue->delivered, 1);
    }
}

static tn_status run_jobs(text_batcher *batcher, text_job *jobs, size_t count)
{
    if (count > 1 && !batcher->pool)
        TN_TRY(tn_pool_create(batcher->threads, &batcher->pool));
    job_queue queue = {batcher->handler, jobs, count};
    size_t takers = tn_min(count, (size_t)tn_pool_threads(batcher->pool));
    tn_pool_run(batcher->pool, take_jobs, &queue, takers);
    return queue.status == TN_OK ? TN_OK : tn_fail(queue.status, "%s", queue.message);
}

tn_status text_batcher_flush(text_batcher *batcher)
{
    text_job jobs[JOB_LIMIT];
    TN_TRY(run_jobs(batcher, jobs, plan_jobs(batcher, jobs)));
    tn_buffer *text = &batcher->text;
    text->size -= batcher->closed_bytes;
    memmove(text->data, text->data + batcher->closed_bytes, text->size);
    batcher->chunk_count = batcher->closed_bytes = 0;
    return TN_OK;
}

static tn_span open_text(const text_batcher *batcher)
{
    return (tn_span){batcher->text.data + batcher->closed_bytes,
                     batcher->text.size - batcher->closed_bytes};
}

/* Closes the first `size` bytes of the open chunk, and runs the batch if that fills it. */
static tn_status close_chunk(text_batcher *batcher, size_t size, tn_chunk_end end)
{
    TN_TRY(TN_RESERVE(batcher->chunks, batcher->chunk_capacity, batcher->chunk_count + 1));
    tn_text_chunk *chunk = &batcher->chunks[batcher->chunk_count++];
    *chunk = batcher->open;
    chunk->text.size = size;
    chunk->end = end;
    batcher->closed_bytes += size;
    batcher->searched = JOB_WEIGHT;
    batcher->open.start = TN_AFTER_TEXT;
    if (chunk->given != TN_ALL_GIVEN)
        batcher->open.given -= tn_min(chunk->given, size);
    size_t weight = batcher->closed_bytes + batcher->chunk_count * CHUNK_WEIGHT;
    if (weight < (size_t)batcher->threads * JOBS_PER_THREAD * JOB_WEIGHT)
        return TN_OK;
    return text_batcher_flush(batcher);
}

/* Closes the open chunk at the first split point after a job's worth, as often as it can. */
static tn_status split_open_chunk(text_batcher *batcher)
{
    const size_t last_resort = JOB_WEIGHT + TN_UNSPLIT_LIMIT + 1;
    for (;;) {
        tn_span text = open_text(batcher);
        if (text.size <= batcher->searched + SPLIT_CONTEXT)
            return TN_OK;
        size_t bound = tn_min(text.size - SPLIT_CONTEXT, last_resort);
        size_t point = find_split_point(&batcher->splitter, text, batcher->searched, bound);
        batcher->searched = point;
        if (point == bound && point != last_resort)
            return TN_OK;
        if (point == last_resort) {
            batcher->forced_splits++;
            while (last_resort - point < 3 && utf8_is_continuation(text.data[point]))
                point--;
        }
        TN_TRY(close_chunk(batcher, point, TN_TEXT_ENDS));
    }
}

static tn_status take_chunk(void *context, const tn_text_chunk *chunk)
{
    text_batcher *batcher = context;
    if (!batcher->is_open) {
        batcher->open = *chunk;
        batcher->searched = JOB_WEIGHT;
    }
    for (size_t at = 0; at < chunk->text.size; at += JOB_WEIGHT) {
        size_t size = tn_min(chunk->text.size - at, JOB_WEIGHT);
        TN_TRY(tn_buffer_append(&batcher->text, chunk->text.data + at, size));
        TN_TRY(split_open_chunk(batcher));
    }
    batcher->is_open = chunk->end == TN_TEXT_GOES_ON;
    return batcher->is_open ? TN_OK : close_chunk(batcher, open_text(batcher).size, chunk->end);
}

static tn_status flush_chunks(void *context)
{
    text_batcher *batcher = context;
    return batcher->chunk_count > 0 ? text_batcher_flush(batcher) : TN_OK;
}

tn_chunk_sink text_batcher_sink(text_batcher *batcher)
{
    return (tn_chunk_sink){take_chunk, batcher, flush_chunks};
}
