/* Encoding chunks in parallel: each thread has an encoder and holds the ids of its latest job. */
#include "tokenizer/bulk.h"

#include "base/memory.h"
#include "tokenizer/lookup.h"

#include <inttypes.h>

enum {
    KEPT_IDS = 1 << 20 /* a larger list served one huge word, and is given back */
};

typedef struct bulk_thread {
    tn_encoder *encoder;
    tn_ids ids;
    tn_ids counts;     /* for each chunk, how many of them it gave, and how many are given */
    char padding[128]; /* keeps the threads' counts on different cache lines */
} bulk_thread;

struct tn_bulk {
    const tn_vocab *vocab;
    tn_bulk_options options;
    text_batcher *batcher;
    bulk_thread threads[TN_TEXT_THREAD_LIMIT];
};

static tn_status encode_chunk(bulk_thread *thread, const tn_text_chunk *chunk)
{
    if (chunk->is_token)
        return tn_ids_append(&thread->ids, &chunk->token, 1);
    tn_status status = tn_encode_part(thread->encoder, chunk->text, chunk->start, &thread->ids);
    if (status != TN_OK && chunk->line > 0)
        tn_prefix_error("%s:%" PRIu64, chunk->file, chunk->line);
    else if (status != TN_OK && chunk->file)
        tn_prefix_error("%s", chunk->file);
    return status;
}

/* Counts the tokens from `first` on that end within the chunk's given bytes. Where pieces are not
 * the text's own bytes, the given text is measured by the pieces that it has alone. */
static tn_status count_given(const tn_vocab *vocab, bulk_thread *thread, const tn_text_chunk *chunk,
                             size_t first, uint32_t *given)
{
    tn_ids *ids = &thread->ids;
    size_t end = ids->count, room = chunk->given;
    *given = (uint32_t)(end - first);
    if (room > 0 && room >= chunk->text.size)
        return TN_OK;
    if (room > 0 && (rewrites_text(vocab) || vocab->unknown_id != TN_NO_TOKEN)) {
        TN_TRY(
            tn_encode_part(thread->encoder, (tn_span){chunk->text.data, room}, chunk->start, ids));
        for (room = 0; ids->count > end;)
            room += tn_vocab_piece(vocab, ids->data[--ids->count]).size;
    }
    *given = 0;
    for (size_t bytes = 0; first + *given < end; ++*given)
        if ((bytes += tn_vocab_piece(vocab, ids->data[first + *given]).size) > room)
            break;
    return TN_OK;
}

static tn_status encode_job(void *context, text_job job)
{
    tn_bulk *bulk = context;
    bulk_thread *thread = &bulk->threads[job.thread];
    if (!thread->encoder)
        TN_TRY(tn_encoder_create(bulk->vocab, bulk->options.specials, &thread->encoder));
    if (bulk->options.skip_unknown)
        tn_encoder_skip_unknown(thread->encoder);
    thread->ids.count = thread->counts.count = 0;
    TN_TRY(TN_RESERVE(thread->ids.data, thread->ids.capacity, 1));
    for (size_t i = 0; i < job.count; i++) {
        size_t before = thread->ids.count;
        TN_TRY(encode_chunk(thread, &job.chunks[i]));
        uint32_t counts[2] = {(uint32_t)(thread->ids.count - before)};
        TN_TRY(count_given(bulk->vocab, thread, &job.chunks[i], before, &counts[1]));
        TN_TRY(tn_ids_append(&thread->counts, counts, 2));
    }
    return TN_OK;
}

static tn_status deliver_chunk(const tn_bulk *bulk, const tn_text_chunk *chunk, const uint32_t *ids,
                               size_t count, size_t given)
{
    const tn_bulk_options *options = &bulk->options;
    unsigned ends = chunk->end == TN_DOCUMENT_ENDS ? TN_RUN_ENDS_DOCUMENT : 0;
    if (chunk->given == TN_ALL_GIVEN)
        return options->writer(options->state, ids, count, TN_RUN_GIVEN | ends);
    if (given > 0)
        TN_TRY(options->writer(options->state, ids, given, TN_RUN_GIVEN));
    return options->writer(options->state, ids + given, count - given, ends);
}

static tn_status deliver_job(void *context, text_job job)
{
    tn_bulk *bulk = context;
    bulk_thread *thread = &bulk->threads[job.thread];
    const uint32_t *ids = thread->ids.data;
    const uint32_t *counts = thread->counts.data;
    for (size_t i = 0; i < job.count; ids += counts[2 * i++])
        TN_TRY(deliver_chunk(bulk, &job.chunks[i], ids, counts[2 * i], counts[2 * i + 1]));
    if (thread->ids.capacity > KEPT_IDS)
        tn_ids_release(&thread->ids);
    return TN_OK;
}

tn_status tn_bulk_create(const tn_vocab *vocab, const tn_bulk_options *options, tn_bulk **result)
{
    TN_OWNED(tn_bulk) *bulk = NULL;
    TN_TRY(TN_ALLOC(bulk, 1));
    bulk->vocab = vocab;
    bulk->options = *options;
    TN_TRY(text_batcher_create(vocab, options->specials, options->threads,
                               (job_handler){encode_job, deliver_job, bulk}, &bulk->batcher));
    *result = TN_TAKE(bulk);
    return TN_OK;
}

void tn_bulk_free(tn_bulk *bulk)
{
    if (!bulk)
        return;
    for (size_t i = 0; i < TN_TEXT_THREAD_LIMIT; i++) {
        tn_encoder_free(bulk->threads[i].encoder);
        tn_ids_release(&bulk->threads[i].ids);
        tn_ids_release(&bulk->threads[i].counts);
    }
    text_batcher_free(bulk->batcher);
    free(bulk);
}

tn_chunk_sink tn_bulk_sink(tn_bulk *bulk)
{
    return text_batcher_sink(bulk->batcher);
}

tn_status tn_bulk_finish(tn_bulk *bulk, tn_bulk_totals *totals)
{
    TN_TRY(text_batcher_flush(bulk->batcher));
    *totals = (tn_bulk_totals){.forced_splits = text_batcher_forced_splits(bulk->batcher)};
    for (size_t i = 0; i < TN_TEXT_THREAD_LIMIT; i++)
        if (bulk->threads[i].encoder)
            totals->skipped_bytes += tn_encoder_skipped(bulk->threads[i].encoder);
    return TN_OK;
}
