/* Loading a checkpoint to be run. */
#include "common/model.h"

enum {
    QUICK_BYTES = 64 << 20
};

tn_status load_model(const char *path, const tn_device_request *request, verification verify,
                     loaded_model *loaded)
{
    loaded->path = path;
    TN_TRY(tn_device_open(request, &loaded->device));
    TN_TRY(tn_checkpoint_open(path, &loaded->checkpoint));
    if (verify == VERIFY_ALWAYS || tn_checkpoint_bytes(loaded->checkpoint) <= QUICK_BYTES)
        TN_TRY(tn_checkpoint_verify(loaded->checkpoint));
    loaded->vocab = tn_checkpoint_vocab(loaded->checkpoint);
    return tn_checkpoint_load_model(loaded->checkpoint, loaded->device, &loaded->model);
}

void loaded_model_release(loaded_model *loaded)
{
    tn_model_free(loaded->model);
    tn_device_free(loaded->device);
    tn_checkpoint_free(loaded->checkpoint);
}

tn_status settle_context(const loaded_model *loaded, size_t *context)
{
    size_t longest = loaded->model->config.context;
    if (*context > longest)
        return tn_fail(TN_ERROR_ARGUMENT, "--context: %zu is longer than the model's %zu", *context,
                       longest);
    if (*context == 0)
        *context = longest;
    return TN_OK;
}

tn_status check_tokenizer(const loaded_model *loaded, const tn_vocab *vocab, const char *name)
{
    if (tn_vocab_equal(vocab, loaded->vocab))
        return TN_OK;
    return tn_fail(TN_ERROR_DATA,
                   "%s: made with another tokenizer than the model's; use 'tok -v %s'", name,
                   loaded->path);
}
