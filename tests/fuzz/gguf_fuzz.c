/* GGUF files. One that opens is run on two tokens, which reads every weight where it lies. */
#include "fuzz/fuzz.h"

#include "base/memory.h"
#include "lm/lm.h"

tn_status fuzz(tn_span input)
{
    put_file("model.gguf", input);
    TN_OWNED(tn_lm) *lm = NULL;
    TN_TRY(tn_lm_create(&lm));
    lm->request = (tn_device_request){"cpu", .threads = 1};
    TN_TRY(tn_lm_open(lm, "model.gguf"));
    PROMISE(lm->model->weight_count <= 2 * input.size); /* no type has under four bits */
    size_t vocabulary = lm->config.vocabulary;
    TN_FREED float *logits = NULL;
    TN_TRY(TN_ALLOC(logits, vocabulary));
    TN_TRY(tn_lm_logits(lm, (uint32_t[]){0, (uint32_t)vocabulary - 1}, 2, logits, vocabulary));
    return try_vocab(lm->vocab);
}
