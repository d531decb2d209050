/* sample: continue prompts with a trained model, answer records, or translate. */
#include "common/signals.h"
#include "common/tool.h"
#include "sample/queue.h"

static tn_status write_all(prompt_source *prompts, tally *finishes)
{
    TN_SCOPED(printer) out = {0};
    TN_TRY(open_printer(&out, prompts->settings));
    TN_TRY(answer_prompts(prompts, &out, finishes));
    /* A stream that was interrupted has no end marker, so that its reader knows. */
    return caught_signal() ? TN_OK : finish_output(&out);
}

static tn_status run(int argc, char **argv)
{
    TN_SCOPED(sample_settings) settings = {0};
    TN_TRY(read_settings(argc, argv, &settings));
    TN_SCOPED(prompt_source) prompts = {0};
    TN_TRY(open_prompts(&prompts, &settings));
    tally finishes = {0};
    TN_TRY(write_all(&prompts, &finishes));
    return report(&prompts, &finishes);
}

int main(int argc, char **argv)
{
    return tool_main(argc, argv, run);
}
