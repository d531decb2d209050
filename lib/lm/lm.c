/* The public model handle: its settings, loading and saving, and logits. */
#include "lm/lm.h"

#include "base/host.h"
#include "base/memory.h"
#include "lm/streams.h"
#include "lm/tokenizer.h"
#include "model/runner.h"

#include <math.h>

enum {
    QUICK_BYTES = 64 << 20
};

static const char *const verification_names[] = {"always", "if-quick", NULL};

static const tn_setting settings[] = {
    {TN_TEXT_FIELD("device", tn_lm, request.name)},
    {TN_CHOICE_FIELD("precision", tn_lm, request.precision, tn_precision_names)},
    {TN_COUNT_FIELD("threads", tn_lm, request.threads, 1, TN_THREAD_LIMIT)},
    {TN_COUNT_FIELD("context", tn_lm, context, 1, INFINITY)},
    {TN_CHOICE_FIELD("verify", tn_lm, verify, verification_names)},
    {TN_TEXT_FIELD("base", tn_lm, base)},
    {TN_CHOICE_FIELD("to", tn_lm, to, tn_model_format_names), TN_ANY_TIME},
    {TN_TEXT_FIELD("path", tn_lm, path), TN_READ_ONLY},
};
static const tn_class lm_class = {"model", settings, TN_COUNT(settings),
                                  .nested_fields = tn_config_fields,
                                  .nested_offset = offsetof(tn_lm, config)};

tn_status tn_lm_create(tn_lm **lm)
{
    if (!lm)
        return tn_fail(TN_ERROR_ARGUMENT, "the place for the model is NULL");
    TN_OWNED(tn_tokenizer) *tokenizer = NULL;
    TN_TRY(tn_tokenizer_create(&tokenizer));
    TN_TRY(TN_ALLOC(*lm, 1));
    (*lm)->handle.class = &lm_class;
    tokenizer->unknown = TN_UNKNOWN_ERROR;
    tokenizer->belongs_to_model = true;
    (*lm)->tokenizer = TN_TAKE(tokenizer);
    return TN_OK;
}

/* Leaves only the settings. */
static void unload(tn_lm *lm)
{
    tn_model_free(TN_TAKE(lm->model));
    tn_device_free(TN_TAKE(lm->device));
    tn_source_free(TN_TAKE(lm->source));
    free(TN_TAKE(lm->path));
}

void tn_lm_free(tn_lm *lm)
{
    if (!lm)
        return;
    if (lm->generation)
        lm->free_generation(lm->generation);
    lm->tokenizer->belongs_to_model = false;
    tn_tokenizer_free(lm->tokenizer);
    unload(lm);
    tn_handle_release(&lm->handle);
    free(lm);
}

tn_status tn_lm_open(tn_lm *lm, const char *path)
{
    TN_TRY(tn_expect_unopened(lm));
    if (!path)
        return tn_fail(TN_ERROR_ARGUMENT, "the model's path is NULL");
    unload(lm); /* whatever a failed attempt left */
    TN_TRY(tn_format(&lm->path, "%s", path));
    TN_TRY(tn_device_open(&lm->request, &lm->device));
    TN_TRY(tn_source_open_to_run(path, lm->base, &lm->source));
    TN_TRY(tn_source_expect_base(lm->source, lm->base));
    if (lm->verify == TN_VERIFY_ALWAYS || tn_source_bytes(lm->source) <= QUICK_BYTES)
        TN_TRY(tn_source_verify(lm->source));
    lm->config = tn_source_model(lm->source)->config;
    if (lm->context > lm->config.context)
        return tn_fail(TN_ERROR_ARGUMENT, "`context`: %zu is longer than the model's %zu",
                       lm->context, lm->config.context);
    lm->vocab = tn_source_vocab(lm->source);
    TN_TRY(tn_source_load_model(lm->source, lm->device, &lm->model));
    lm->context = lm->context ? lm->context : lm->config.context;
    tn_tokenizer_attach(lm->tokenizer, lm->vocab);
    lm->handle.is_open = true;
    return TN_OK;
}

tn_tokenizer *tn_lm_tokenizer(tn_lm *lm)
{
    return lm ? lm->tokenizer : NULL;
}

tn_status tn_lm_logits(tn_lm *lm, const uint32_t *ids, size_t count, float *logits,
                       size_t logit_count)
{
    TN_TRY(tn_expect_open(lm));
    size_t vocabulary = lm->config.vocabulary, positions = logit_count / vocabulary;
    if (!ids || !logits)
        return tn_fail(TN_ERROR_ARGUMENT, "the ids, or the place for their logits, is NULL");
    if (lm->config.has_encoder)
        return tn_fail(TN_ERROR_UNSUPPORTED, "an encoder-decoder has no logits without a source");
    if (count == 0 || count > lm->context)
        return tn_fail(TN_ERROR_ARGUMENT, "there must be from 1 to %zu ids, not %zu", lm->context,
                       count);
    if (positions == 0 || positions > count || logit_count % vocabulary != 0)
        return tn_fail(TN_ERROR_ARGUMENT, "%zu logits are not from 1 to %zu rows of %zu",
                       logit_count, count, vocabulary);

    /* The head runs on the rows that have a target, whichever it is. */
    TN_FREED int32_t *targets = NULL;
    TN_TRY(TN_ALLOC(targets, count));
    for (size_t i = 0; i < count - positions; i++)
        targets[i] = TN_NO_TARGET;
    TN_OWNED(tn_runner) *runner = NULL;
    TN_TRY(tn_runner_create(lm->model, &(tn_runner_options){count, 1}, &runner));
    tn_batch_clear(runner->batch);
    TN_TRY(tn_batch_add(runner->batch, &(tn_example){ids, targets, count}));
    return tn_run_logits(runner, logits);
}

tn_status tn_lm_save(const tn_lm *lm, const char *path, const char *dtype)
{
    TN_TRY(tn_expect_open(lm));
    if (!path)
        return tn_fail(TN_ERROR_ARGUMENT, "the path to save to is NULL");
    TN_TRY(tn_source_verify(lm->source));
    tn_model_format format = tn_was_set(&lm->handle, "to") ? lm->to : tn_model_format_of_name(path);
    tn_target target = {path, format, tn_source_usual_type(lm->source, format)};
    tn_field field = TN_CHOICE_FIELD("dtype", tn_target, dtype, tn_dtype_names);
    if (dtype)
        TN_TRY_AT(tn_field_parse(&field, dtype, &target), "dtype");
    return tn_source_write(lm->source, &target);
}

tn_status tn_lm_check_vocab(const tn_lm *lm, const tn_vocab *vocab, const char *name)
{
    if (tn_vocab_covers(lm->vocab, vocab))
        return TN_OK;
    return tn_fail(TN_ERROR_DATA,
                   "%s: made with another tokenizer than the model's; use 'tok -v %s'", name,
                   lm->path);
}

tn_status tn_stream_reader_for_model(tn_input *input, const tn_lm *lm, tn_stream_reader **result)
{
    TN_OWNED(tn_stream_reader) *reader = NULL;
    TN_TRY(tn_stream_reader_create(input, &reader));
    if (tn_stream_content(reader) >= TN_CONTENT_PAIRS)
        return tn_fail(TN_ERROR_DATA, "%s: holds %s, which are not prompts", tn_stream_name(reader),
                       tn_content_name(tn_stream_content(reader)));
    TN_TRY(tn_lm_check_vocab(lm, tn_stream_vocab(reader), tn_stream_name(reader)));
    *result = TN_TAKE(reader);
    return TN_OK;
}

tn_status tn_stream_writer_for_model(int fd, const char *name, const tn_lm *lm,
                                     tn_stream_writer **writer)
{
    return tn_stream_writer_create(fd, name, lm->vocab, TN_CONTENT_TEXT, writer);
}
