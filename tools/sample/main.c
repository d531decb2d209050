/* sample: continue prompts with a trained model, or translate. */
#include "common/progress.h"
#include "common/signals.h"
#include "common/tool.h"
#include "sample/queue.h"

#include <inttypes.h>

static tn_status write_all(prompt_source *prompts, uint64_t *cut_off)
{
    TN_SCOPED(printer) out = {0};
    TN_TRY(open_printer(&out, prompts->settings));
    TN_TRY(answer_prompts(prompts, &out, cut_off));
    /* A stream that was interrupted has no end marker, so that its reader knows. */
    return caught_signal() ? TN_OK : finish_output(&out);
}

static void warn_of_cut_translations(const sample_settings *settings, uint64_t count)
{
    double limit = settings->token_limit;
    if (settings->translates && count > 0 && limit > 0 &&
        tn_get_number(settings->model.engine, "ignore-eot") == 0)
        warn("cut off %" PRIu64 " translation%s that had not ended after %.0f token%s", count,
             count == 1 ? "" : "s", limit, limit == 1 ? "" : "s");
}

static void sample_settings_release(sample_settings *settings)
{
    generation_release(&settings->model);
}

static tn_status run(int argc, char **argv)
{
    TN_SCOPED(sample_settings) settings = {0};
    TN_TRY(read_settings(argc, argv, &settings));
    TN_SCOPED(prompt_source) prompts = {0};
    TN_TRY(open_prompts(&prompts, &settings));

    uint64_t cut_off = 0;
    TN_TRY(write_all(&prompts, &cut_off));
    warn_of_lengths(&prompts.lengths, settings.translates ? "source" : "prompt");
    warn_of_cut_translations(&settings, cut_off);
    progress_erase();
    return settings.stats ? report_statistics(&settings.model) : TN_OK;
}

int main(int argc, char **argv)
{
    return tool_main(argc, argv, run);
}
