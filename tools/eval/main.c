/* eval, also named ckpt-eval: measure how well a model predicts or translates. */
#include "base/file.h"
#include "common/options.h"
#include "common/tool.h"
#include "eval/eval.h"

/* The scorer ignores a setting that does not apply, but a flag that would do nothing is refused. */
static tn_status open_model(const eval_settings *settings)
{
    TN_TRY(tn_lm_open(settings->lm, settings->checkpoint));
    bool has_encoder = tn_get_number(settings->lm, "encoder") == 1;
    if (has_encoder && (settings->lines || settings->scores_field || settings->task != TASK_LOSS))
        return tn_fail(TN_ERROR_DATA,
                       "%s: is an encoder-decoder, which scores only pairs; use tok --pairs, and "
                       "no --lines, --jsonl, --csv or --task",
                       settings->checkpoint);
    if (has_encoder && tn_get_number(settings->scorer, "stride") > 0)
        return usage_error("--stride does not apply to an encoder-decoder");
    if (settings->has_split && (strcmp(settings->data, "-") == 0 || !tn_is_folder(settings->data)))
        return usage_error("--part applies only to a shard directory");
    return TN_OK;
}

static tn_status run(int argc, char **argv)
{
    TN_SCOPED(eval_settings) settings = {0};
    TN_TRY(read_settings(argc, argv, &settings));
    if (!settings.checkpoint) {
        TN_TRY(tn_scorer_open(settings.scorer, NULL));
        return settings.task == TASK_BLEU ? measure_bleu(&settings) : measure_file(&settings);
    }
    TN_TRY(open_model(&settings));
    TN_TRY(tn_scorer_open(settings.scorer, settings.lm));
    return settings.lines ? measure_lines(&settings) : measure_file(&settings);
}

int main(int argc, char **argv)
{
    return tool_main(argc, argv, run);
}
