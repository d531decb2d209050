/* Tests of whole models' scores and logits. */
#include "model/fixture.h"

#include <math.h>

/* [count, vocabulary], to be freed. */
static double *oracle_logits(const fixture *f, const text *t, double *losses)
{
    double *logits = tap_allocate(t->count * f->oracle.shape.vocabulary, sizeof *logits);
    tn_example example = example_of(t);
    oracle_run(&f->oracle, &example, losses, logits);
    return logits;
}

static void expect_best(const fixture *f, int32_t best, const double *logits)
{
    size_t vocabulary = f->oracle.shape.vocabulary;
    double largest = -INFINITY;
    for (size_t i = 0; i < vocabulary; i++)
        largest = fmax(largest, logits[i]);
    if ((size_t)best >= vocabulary || logits[best] < largest - 2 * f->tolerance * fabs(largest))
        tap_fail("token %d is not the likeliest", best);
}

/* The runner is given dropout and smoothing, which scoring must ignore. */
void scores_match_the_oracle(fixture *f)
{
    f->oracle.dropout = f->oracle.smoothing = 0.5f;
    TN_OWNED(tn_runner) *runner = make_runner(f, NULL);
    f->oracle.dropout = f->oracle.smoothing = 0;
    text texts[] = {make_text(f, 0, 7, 3), make_text(f, 1, 3, 0), make_text(f, 2, CONTEXT, CONTEXT),
                    make_text(f, 3, 1, 1)};
    float losses[ROW_LIMIT];
    int32_t best[ROW_LIMIT];
    fill_batch(runner, texts, TN_COUNT(texts));
    tap_require(tn_run_scores(runner, losses, best));

    size_t picked = 0;
    double expected[ROW_LIMIT];
    for (const text *t = texts; t < texts + TN_COUNT(texts); t++) {
        double all_losses[CONTEXT];
        TN_FREED double *logits = oracle_logits(f, t, all_losses);
        for (size_t r = t->count - t->target_count; r < t->count; r++, picked++) {
            expected[picked] = all_losses[r];
            expect_best(f, best[picked], logits + r * f->oracle.shape.vocabulary);
        }
    }
    expect_close("losses", losses, expected, picked, f->tolerance);
}

/* A text on its way through the cache. */
typedef struct reader {
    text text;
    size_t cache_start, source_start, position;
} reader;

static void encode(tn_runner *runner, const reader *readers, size_t count)
{
    if (!runner->model->config.has_encoder)
        return;
    tn_batch_clear(runner->batch);
    for (const reader *r = readers; r < readers + count; r++) {
        tn_example source = {r->text.source, .count = r->text.source_count,
                             .cache_start = r->source_start};
        tap_require(tn_batch_add(runner->batch->sources, &source));
    }
    tap_require(tn_run_encoder(runner));
}

/* Gives each reader that many more tokens, in one batch, and checks the logits after the last. */
static void advance(const fixture *f, tn_runner *runner, reader *readers, const size_t *counts,
                    size_t reader_count)
{
    size_t vocabulary = f->oracle.shape.vocabulary;
    tn_batch_clear(runner->batch);
    for (size_t i = 0; i < reader_count; i++) {
        reader *r = &readers[i];
        tn_example example = {.tokens = r->text.tokens + r->position,
                              .count = counts[i],
                              .wants_logits = true,
                              .first_position = r->position,
                              .cache_start = r->cache_start,
                              .source_start = r->source_start,
                              .source_count = r->text.source_count};
        tap_require(tn_batch_add(runner->batch, &example));
        r->position += counts[i];
    }
    TN_FREED float *logits = tap_allocate(reader_count * vocabulary, sizeof *logits);
    tap_require(tn_run_logits(runner, logits));
    for (size_t i = 0; i < reader_count; i++) {
        TN_FREED double *expected = oracle_logits(f, &readers[i].text, NULL);
        expect_close("logits", logits + i * vocabulary,
                     expected + (readers[i].position - 1) * vocabulary, vocabulary, f->tolerance);
    }
}

/* One text goes token by token from its start. Beside it another is prefilled in chunks, and then
 * shared, to be continued in two ways up to the end of the context. Those two share a source,
 * which is encoded after the first text has begun. */
void cached_logits_match_one_pass(fixture *f)
{
    TN_OWNED(tn_kv_cache) *cache = NULL;
    tap_require(
        tn_kv_cache_create(f->model, 5 * CONTEXT + 1, f->model->device->cache_type, &cache));
    TN_OWNED(tn_runner) *runner = make_runner(f, cache);
    reader readers[] = {{make_text(f, 0, 7, 0), 2 * CONTEXT + 1, 4 * CONTEXT + 1},
                        {make_text(f, 1, CONTEXT, 0), 0, 3 * CONTEXT + 1},
                        {make_text(f, 2, CONTEXT, 0), CONTEXT, 3 * CONTEXT + 1}};
    encode(runner, readers, 1);
    advance(f, runner, readers, (size_t[]){1}, 1);
    encode(runner, readers + 1, 1);
    advance(f, runner, readers, (size_t[]){1, 19}, 2);
    advance(f, runner, readers, (size_t[]){1, CONTEXT - 19 - 4}, 2);

    size_t shared = readers[2].position = readers[1].position;
    memcpy(readers[2].text.tokens, readers[1].text.tokens, shared * sizeof(uint32_t));
    memcpy(readers[2].text.source, readers[1].text.source, sizeof readers[1].text.source);
    tn_kv_cache_share(cache, readers[2].cache_start, readers[1].cache_start, shared);
    tn_kv_cache_slide(cache, readers[1].cache_start, shared, 0);
    while (readers[1].position < CONTEXT)
        advance(f, runner, readers, (size_t[]){1, 1, 1}, 3);
}

/* The shapes stay the same, so the losses that must not change must keep their very bits. */
void rows_see_only_their_own_past(fixture *f)
{
    enum {
        LENGTH = 12,
        CHANGED = 7
    };
    TN_OWNED(tn_runner) *runner = make_runner(f, NULL);
    text texts[] = {make_text(f, 0, 5, 0), make_text(f, 1, LENGTH, LENGTH), make_text(f, 2, 9, 0)};
    float before[LENGTH], after[LENGTH];
    fill_batch(runner, texts, TN_COUNT(texts));
    tap_require(tn_run_scores(runner, before, NULL));

    texts[0] = make_text(f, 3, 5, 0);
    texts[1].tokens[CHANGED] = (texts[1].tokens[CHANGED] + 1) % f->oracle.shape.vocabulary;
    texts[2] = make_text(f, 4, 9, 0);
    fill_batch(runner, texts, TN_COUNT(texts));
    tap_require(tn_run_scores(runner, after, NULL));
    for (size_t r = 0; r < LENGTH; r++)
        if ((before[r] == after[r]) != (r < CHANGED))
            tap_fail("after a change at %d, the loss at %zu went from %.9g to %.9g", CHANGED, r,
                     before[r], after[r]);

    /* All of its own source, though, is in every row's past. */
    texts[1].source[texts[1].source_count - 1] = texts[1].source[texts[1].source_count - 1] ? 0 : 1;
    fill_batch(runner, texts, TN_COUNT(texts));
    tap_require(tn_run_scores(runner, before, NULL));
    if ((before[0] != after[0]) != f->model->config.has_encoder)
        tap_fail("the source's last token took the first loss from %.9g to %.9g", after[0],
                 before[0]);
}
