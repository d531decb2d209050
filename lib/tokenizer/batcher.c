/* Gathering parts into a batch, cutting the long ones, and running the batch as parallel jobs. */
#include "tokenizer/batcher.h"

#include "base/memory.h"
#include "tokenizer/split_points.h"

#include <omp.h>
#include <stdio.h>

enum {
    JOB_WEIGHT = 64 << 10, /* a part weighs its bytes, and PART_WEIGHT more */
    PART_WEIGHT = 32,
    JOBS_A_THREAD = 8,
    JOB_LIMIT = JOBS_A_THREAD * TN_TEXT_THREAD_LIMIT + 2,
};

struct text_batcher {
    pretokenizer splitter;
    job_handler handler;
    int threads;
    uint64_t forced_cuts;

    /* The text of each closed part, end to end, and then that of the open part. The parts' own
     * pointers are set only when the batch is run, since the buffer moves as it grows. */
    tn_buffer text;
    tn_text_chunk *parts;
    size_t part_count, part_capacity, closed_bytes;

    bool is_open;
    tn_text_chunk open;
    size_t searched; /* the open part has no cut before this */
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
    pretokenizer_release(&batcher->splitter);
    tn_buffer_release(&batcher->text);
    free(batcher->parts);
    free(batcher);
}

uint64_t text_batcher_forced_cuts(const text_batcher *batcher)
{
    return batcher->forced_cuts;
}

static size_t plan_jobs(text_batcher *batcher, text_job jobs[JOB_LIMIT])
{
    size_t count = 0, weight = JOB_WEIGHT;
    const char *text = batcher->text.data;
    for (size_t i = 0; i < batcher->part_count; i++) {
        tn_text_chunk *part = &batcher->parts[i];
        part->text.data = text;
        text += part->text.size;
        if (weight >= JOB_WEIGHT) {
            jobs[count++] = (text_job){part};
            weight = 0;
        }
        jobs[count - 1].count++;
        weight += part->text.size + PART_WEIGHT;
    }
    return count;
}

/* Messages belong to threads, so that of the first failure in order is copied to the caller's. */
static tn_status run_jobs(job_handler handler, text_job *jobs, size_t count, int threads)
{
    tn_status first_failure = TN_OK;
    char message[2048];
#pragma omp parallel for ordered schedule(dynamic) num_threads(threads) if (count > 1)
    for (size_t i = 0; i < count; i++) {
        jobs[i].thread = omp_get_thread_num();
        tn_status status = handler.work(handler.context, jobs[i]);
#pragma omp ordered
        if (first_failure == TN_OK) {
            if (status == TN_OK && handler.deliver)
                status = handler.deliver(handler.context, jobs[i]);
            if (status != TN_OK)
                snprintf(message, sizeof message, "%s", tn_error_message());
            first_failure = status;
        }
    }
    return first_failure == TN_OK ? TN_OK : tn_fail(first_failure, "%s", message);
}

tn_status text_batcher_flush(text_batcher *batcher)
{
    text_job jobs[JOB_LIMIT];
    TN_TRY(run_jobs(batcher->handler, jobs, plan_jobs(batcher, jobs), batcher->threads));
    tn_buffer *text = &batcher->text;
    text->size -= batcher->closed_bytes;
    memmove(text->data, text->data + batcher->closed_bytes, text->size);
    batcher->part_count = batcher->closed_bytes = 0;
    return TN_OK;
}

static tn_span open_text(const text_batcher *batcher)
{
    return (tn_span){batcher->text.data + batcher->closed_bytes,
                     batcher->text.size - batcher->closed_bytes};
}

/* Closes the first `size` bytes of the open part, and runs the batch if that fills it. */
static tn_status close_part(text_batcher *batcher, size_t size, tn_chunk_end end)
{
    TN_TRY(TN_RESERVE(batcher->parts, batcher->part_capacity, batcher->part_count + 1));
    tn_text_chunk *part = &batcher->parts[batcher->part_count++];
    *part = batcher->open;
    part->text.size = size;
    part->end = end;
    batcher->closed_bytes += size;
    batcher->searched = JOB_WEIGHT;
    if (part->given != TN_ALL_GIVEN)
        batcher->open.given -= tn_min(part->given, size);
    size_t weight = batcher->closed_bytes + batcher->part_count * PART_WEIGHT;
    if (weight < (size_t)batcher->threads * JOBS_A_THREAD * JOB_WEIGHT)
        return TN_OK;
    return text_batcher_flush(batcher);
}

/* Closes the open part at the first safe place after a job's worth, as often as it can. */
static tn_status cut_open_part(text_batcher *batcher)
{
    const size_t last_resort = JOB_WEIGHT + TN_STRETCH_LIMIT + 1;
    for (;;) {
        tn_span text = open_text(batcher);
        if (text.size <= batcher->searched + CUT_CONTEXT)
            return TN_OK;
        size_t bound = tn_min(text.size - CUT_CONTEXT, last_resort);
        size_t cut = find_split_point(&batcher->splitter, text, batcher->searched, bound);
        batcher->searched = cut;
        if (cut == bound && cut != last_resort)
            return TN_OK;
        if (cut == last_resort) {
            batcher->forced_cuts++;
            while (last_resort - cut < 3 && utf8_is_continuation(text.data[cut]))
                cut--;
        }
        TN_TRY(close_part(batcher, cut, TN_TEXT_ENDS));
    }
}

static tn_status take_part(void *context, const tn_text_chunk *part)
{
    text_batcher *batcher = context;
    if (!batcher->is_open) {
        batcher->open = *part;
        batcher->searched = JOB_WEIGHT;
    }
    for (size_t at = 0; at < part->text.size; at += JOB_WEIGHT) {
        size_t size = tn_min(part->text.size - at, JOB_WEIGHT);
        TN_TRY(tn_buffer_append(&batcher->text, part->text.data + at, size));
        TN_TRY(cut_open_part(batcher));
    }
    batcher->is_open = part->end == TN_TEXT_GOES_ON;
    return batcher->is_open ? TN_OK : close_part(batcher, open_text(batcher).size, part->end);
}

tn_chunk_sink text_batcher_sink(text_batcher *batcher)
{
    return (tn_chunk_sink){take_part, batcher};
}
