/* eval, also named ckpt-eval: measure how well a model predicts or translates. */
#include "common/tool.h"
#include "eval/eval.h"

static tn_status run(int argc, char **argv)
{
    eval_settings settings;
    TN_TRY(read_settings(argc, argv, &settings));
    if (settings.task == TASK_BLEU)
        return measure_bleu(&settings);

    TN_SCOPED(loaded_model) loaded = {0};
    TN_TRY(load_model(settings.checkpoint, &settings.device, VERIFY_ALWAYS, &loaded));
    TN_TRY(settle_context(&loaded, &settings.context));

    if (loaded.model->config.has_encoder && (settings.lines || settings.task != TASK_LOSS))
        return tn_fail(TN_ERROR_DATA,
                       "%s: is an encoder-decoder, which scores only pairs; use tok --pairs, and "
                       "no --lines or --task",
                       settings.checkpoint);
    if (settings.lines)
        return measure_lines(&settings, &loaded);
    if (settings.task == TASK_LOSS)
        return measure_loss(&settings, &loaded);
    return measure_task(&settings, &loaded);
}

int main(int argc, char **argv)
{
    return tool_main(argc, argv, run);
}
