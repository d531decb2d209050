/* sample: continue prompts with a trained model, or translate. */
#include "common/progress.h"
#include "common/signals.h"
#include "common/tool.h"
#include "sample/generate.h"
#include "sample/translate.h"

static tn_status write_all(const loaded_model *loaded, prompt_source *prompts, statistics *totals)
{
    TN_SCOPED(printer) out = {0};
    TN_TRY(open_printer(&out, prompts->settings, loaded->vocab));
    out.style = &prompts->style;
    TN_TRY(generate(loaded, prompts, &out, totals));
    /* A stream that was interrupted has no end marker, so that its reader knows. */
    return caught_signal() ? TN_OK : finish_output(&out);
}

static tn_status run(int argc, char **argv)
{
    sample_settings settings;
    TN_TRY(read_settings(argc, argv, &settings));
    TN_SCOPED(loaded_model) loaded = {0};
    TN_TRY(load_model(settings.checkpoint, &settings.device, VERIFY_IF_QUICK, &loaded));
    TN_TRY(settle_context(&loaded, &settings.context));
    TN_TRY(settle_translation(&loaded, &settings));
    TN_SCOPED(prompt_source) prompts = {0};
    TN_TRY(open_prompts(&prompts, &settings, &loaded));

    statistics totals = {0};
    TN_TRY(write_all(&loaded, &prompts, &totals));
    warn_of_lengths(&prompts.lengths, settings.translates ? "source" : "prompt");
    warn_of_unfinished(&settings, &totals);
    progress_erase();
    if (settings.stats)
        report_statistics(&totals, settings.seed);
    return TN_OK;
}

int main(int argc, char **argv)
{
    return tool_main(argc, argv, run);
}
