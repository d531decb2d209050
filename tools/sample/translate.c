/* Translating: by lines, greedily, and to the translation's end. */
#include "sample/translate.h"

#include "common/tool.h"
#include "data/pair.h"

#include <inttypes.h>

tn_status settle_translation(const loaded_model *loaded, sample_settings *settings)
{
    settings->translates = loaded->model->config.has_encoder;
    if (!settings->translates)
        return TN_OK;
    if (settings->echo)
        return usage_error("--echo does not apply to an encoder-decoder; use paste");
    if (settings->chat)
        return usage_error("--chat does not apply to an encoder-decoder");
    TN_TRY_AT(tn_pair_mark(loaded->vocab, &settings->mark), "%s", loaded->path);
    settings->lines = !settings->stream;
    if (!settings->given.prompt)
        settings->prompt = NULL;
    if (!settings->given.tokens || settings->tokens > settings->context)
        settings->tokens = settings->context;
    if (!settings->given.randomness)
        settings->sampling.temperature = 0;
    return TN_OK;
}

void warn_of_unfinished(const sample_settings *settings, const statistics *totals)
{
    if (settings->translates && !settings->ignore_eot && totals->unfinished > 0)
        warn("cut off %" PRIu64 " translation%s that had not ended after %zu token%s",
             totals->unfinished, totals->unfinished == 1 ? "" : "s", settings->tokens,
             settings->tokens == 1 ? "" : "s");
}
