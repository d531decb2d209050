/* sample's last words. */
#include "sample/report.h"

#include "common/progress.h"
#include "common/tool.h"

#include <inttypes.h>
#include <sys/ioctl.h>
#include <unistd.h>

static const char *plural(uint64_t count, const char *one, const char *many)
{
    return count == 1 ? one : many;
}

/* A plain continuation is expected to reach the limit. */
static void warn_of_cuts(const prompt_source *prompts, uint64_t count)
{
    const sample_settings *settings = prompts->settings;
    double limit = settings->token_limit;
    bool are_replies = settings->chat || prompts->conversations > 0;
    const char *noun = settings->has_constraint ? plural(count, "output", "outputs")
                       : are_replies            ? plural(count, "reply", "replies")
                       : settings->translates   ? plural(count, "translation", "translations")
                                                : NULL;
    if (noun && count > 0 && limit > 0 && tn_get_number(settings->model.engine, "ignore-eot") == 0)
        warn("cut off %" PRIu64 " %s that had not ended after %.0f token%s%s", count, noun, limit,
             limit == 1 ? "" : "s", settings->translates ? "" : "; -n allows more");
}

static void warn_of_records(const prompt_source *prompts)
{
    tn_records *records = prompts->settings->records;
    if (tn_get_number(records, "skipped-records") > 0)
        warn("bad records skipped: %.0f; the first was %s",
             tn_get_number(records, "skipped-records"), tn_get(records, "first-skipped"));
    const char *unused = tn_get(records, "unused-keys");
    if (unused && *unused)
        warn("keys of messages that were not used: %s", unused);
    if (prompts->answered_anew > 0)
        warn("%" PRIu64 " %s with a reply, which was left out of the prompt",
             prompts->answered_anew,
             plural(prompts->answered_anew, "conversation ends", "conversations end"));
}

static void give_hints(const prompt_source *prompts, const tally *finishes)
{
    const sample_settings *settings = prompts->settings;
    const tn_engine *engine = settings->model.engine;
    if (finishes->ended > 0 && tn_get_number(engine, "generated-tokens") == 0 && !settings->chat &&
        prompts->conversations == 0 && !settings->translates &&
        tn_get_number(engine, "has-template") == 1)
        note("the model ended the text at once; it has a chat template, so try --chat");
    int waiting;
    if (!settings->input && isatty(STDERR_FILENO) && !isatty(STDIN_FILENO) &&
        ioctl(STDIN_FILENO, FIONREAD, &waiting) == 0 && waiting > 0)
        note("-p alone leaves standard input unread; to put it after the prompt, add -i -");
}

tn_status report(const prompt_source *prompts, const tally *finishes)
{
    const sample_settings *settings = prompts->settings;
    warn_of_lengths(&prompts->lengths, settings->translates ? "source" : "prompt");
    warn_of_cuts(prompts, finishes->cut_off);
    if (settings->has_records)
        warn_of_records(prompts);
    give_hints(prompts, finishes);
    progress_erase();
    if (settings->stats)
        TN_TRY(report_statistics(&settings->model));
    if (finishes->failed > 0)
        return tn_fail(TN_ERROR_DATA, "records that got no answer: %" PRIu64 "; the first was %s",
                       finishes->failed, finishes->first_failure);
    return TN_OK;
}
