/* Generating from the model in training. An engine borrows its weights for one request. */
#include "train/sample.h"

#include "generate/engine.h"

enum {
    SAMPLE_TOKENS = 64,
    SAMPLE_CONTEXT = 2048, /* at most, which bounds the KV cache */
};

static tn_status submit(const tn_trainer *trainer, tn_engine *engine, tn_request **request)
{
    const char *prompt = trainer->sample_prompt;
    if (trainer->data.is_chat)
        return tn_engine_submit_chat(engine, &(const char *){"user"}, &prompt, NULL, 1, request);
    return tn_engine_submit(engine, prompt, strlen(prompt), request);
}

static tn_status generate(tn_trainer *trainer)
{
    tn_model *model = trainer->learner->model;
    tn_lm lm = {.handle.is_open = true,
                .context = tn_min(model->config.context, SAMPLE_CONTEXT),
                .path = trainer->folder.path,
                .config = model->config,
                .vocab = trainer->data.vocab,
                .model = model};
    TN_OWNED(tn_engine) *engine = NULL;
    TN_OWNED(tn_request) *request = NULL;
    TN_TRY(tn_engine_create(&engine));
    TN_TRY(tn_set(engine, "temperature", "0"));
    TN_TRY(tn_set(engine, "parallel", "1"));
    engine->options.tokens = SAMPLE_TOKENS;
    TN_TRY(tn_engine_open(engine, &lm));
    TN_TRY(submit(trainer, engine, &request));
    while (!request->is_finished) {
        if (tn_trainer_notify(trainer, TN_TRAINER_POLL))
            return TN_OK;
        TN_TRY(tn_engine_step(engine));
    }
    tn_span text;
    TN_TRY(tn_request_read(request, &text.data, &text.size, NULL, NULL, NULL));
    trainer->sample_text.size = 0;
    TN_TRY(tn_buffer_append(&trainer->sample_text, text.data, text.size));
    tn_trainer_notify(trainer, TN_TRAINER_SAMPLE);
    return TN_OK;
}

void tn_show_sample(tn_trainer *trainer)
{
    if (trainer->sample_prompt && tn_trainer_leads(trainer) && generate(trainer) != TN_OK)
        tn_warn("`sample`: %s", tn_error_message());
}
