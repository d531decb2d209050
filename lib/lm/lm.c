/* The public model handle: its settings, and loading a checkpoint to be run. */
#include "lm/lm.h"

#include "base/host.h"
#include "base/memory.h"
#include "lm/streams.h"
#include "lm/tokenizer.h"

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
    {TN_TEXT_FIELD("path", tn_lm, path), TN_READ_ONLY},
    {TN_COUNT_FIELD("vocabulary", tn_lm, config.vocabulary, 0, 0), TN_READ_ONLY},
    {TN_FLAG_FIELD("has-encoder", tn_lm, config.has_encoder), TN_READ_ONLY},
};
static const tn_class lm_class = {"model", settings, TN_COUNT(settings)};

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
    tn_checkpoint_free(TN_TAKE(lm->checkpoint));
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
    TN_TRY(tn_checkpoint_open(path, &lm->checkpoint));
    if (lm->verify == TN_VERIFY_ALWAYS || tn_checkpoint_bytes(lm->checkpoint) <= QUICK_BYTES)
        TN_TRY(tn_checkpoint_verify(lm->checkpoint));
    lm->config = *tn_checkpoint_config(lm->checkpoint);
    if (lm->context > lm->config.context)
        return tn_fail(TN_ERROR_ARGUMENT, "`context`: %zu is longer than the model's %zu",
                       lm->context, lm->config.context);
    lm->vocab = tn_checkpoint_vocab(lm->checkpoint);
    TN_TRY(tn_checkpoint_load_model(lm->checkpoint, lm->device, &lm->model));
    lm->context = lm->context ? lm->context : lm->config.context;
    tn_tokenizer_attach(lm->tokenizer, lm->vocab);
    lm->handle.is_open = true;
    return TN_OK;
}

tn_tokenizer *tn_lm_tokenizer(tn_lm *lm)
{
    return lm ? lm->tokenizer : NULL;
}

tn_status tn_lm_check_vocab(const tn_lm *lm, const tn_vocab *vocab, const char *name)
{
    if (tn_vocab_equal(vocab, lm->vocab))
        return TN_OK;
    return tn_fail(TN_ERROR_DATA,
                   "%s: made with another tokenizer than the model's; use 'tok -v %s'", name,
                   lm->path);
}

tn_status tn_stream_check_model(const tn_stream_reader *reader, const tn_lm *lm)
{
    return tn_lm_check_vocab(lm, tn_stream_vocab(reader), tn_stream_name(reader));
}

tn_status tn_stream_writer_for_model(int fd, const char *name, const tn_lm *lm,
                                     tn_stream_writer **writer)
{
    return tn_stream_writer_create(fd, name, lm->vocab, TN_CONTENT_TEXT, writer);
}
