/* What the scorer reads itself: a text, a token stream, a shard directory, or records. */
#include "base/input.h"
#include "common/escape.h"
#include "common/progress.h"
#include "common/tool.h"
#include "eval/eval.h"
#include "eval/report.h"

#include <math.h>
#include <unistd.h>

static tn_status print_token(const eval_settings *settings)
{
    figure row[] = {
        {"position", tn_get_number(settings->scorer, "token-position"), FIGURE_COUNT},
        {"id", tn_get_number(settings->scorer, "token-id"), FIGURE_COUNT},
        {"logprob", tn_get_number(settings->scorer, "token-logprob")},
        {"text", .kind = FIGURE_TEXT},
    };
    tn_span *text = &row[3].text;
    text->data =
        tn_tokenizer_piece(tn_lm_tokenizer(settings->lm), (uint32_t)row[1].value, &text->size);
    return print_row(row, TN_COUNT(row), settings->json);
}

static tn_status print_record(eval_settings *settings)
{
    tn_scorer *scorer = settings->scorer;
    settings->has_diverged |= tn_get_number(scorer, "example-tokens") > 0 &&
                              !isfinite(tn_get_number(scorer, "example-logprob"));
    const char *record = tn_get(scorer, "example-record");
    if (!settings->on_terminal)
        return print("%s\n", record);
    TN_SCOPED(tn_buffer) shown = {0};
    TN_TRY(append_escaped(&shown, tn_span_of(record), ESCAPE_UNPRINTABLE));
    progress_erase();
    return print("%s\n", shown.data);
}

/* Whether the measure is one loss over all the data, which is counted in tokens. */
static bool is_loss(const eval_settings *settings)
{
    return settings->task == TASK_LOSS && !settings->scores_field;
}

static void show_progress(const eval_settings *settings)
{
    tn_scorer *scorer = settings->scorer;
    double done = tn_get_number(scorer, is_loss(settings) ? "tokens" : "examples");
    double expected = tn_get_number(scorer, "expected");
    progress_set_total(expected);
    /* In a pipeline of filters, what writes to the pipe shows its own progress. */
    if (expected == 0 && (settings->per_example || settings->task == TASK_EXACT))
        return;
    if (is_loss(settings))
        progress_update(done, "%s tokens, loss %.4f", abbreviated(done).text,
                        tn_get_number(scorer, "loss"));
    else if (settings->scores_field)
        progress_update(done, "%s records", abbreviated(done).text);
    else
        progress_update(done, "%.0f examples, accuracy %.4f", done,
                        tn_get_number(scorer, "accuracy"));
}

static tn_status observe(void *state, tn_scorer *scorer, tn_scorer_event event)
{
    (void)scorer;
    eval_settings *settings = state;
    if (event == TN_SCORED_TOKEN && settings->per_token)
        return print_token(settings);
    if (event == TN_SCORED_EXAMPLE && settings->per_example)
        return print_record(settings);
    if (event != TN_SCORED_BATCH)
        return TN_OK;
    TN_TRY(flush_output());
    show_progress(settings);
    return TN_OK;
}

static void warn_of_data(const eval_settings *settings)
{
    tn_scorer *scorer = settings->scorer;
    if (settings->checkpoint)
        warn_of_too_long(settings, is_loss(settings)        ? "pair"
                                   : settings->scores_field ? "record"
                                                            : "example");
    if (tn_get_number(scorer, "skipped-records") > 0)
        warn("bad records skipped: %s; the first was %s", tn_get(scorer, "skipped-records"),
             tn_get(scorer, "first-skipped"));
    if (tn_get_number(scorer, "null-count") > 0)
        warn("records counted as wrong because a field is null: %s", tn_get(scorer, "null-count"));
}

tn_status measure_file(eval_settings *settings)
{
    tn_scorer *scorer = settings->scorer;
    const char *unit = is_loss(settings) ? "tokens" : "examples";
    settings->on_terminal = isatty(STDOUT_FILENO);
    progress_start(settings->scores_field ? "records" : unit, 0, 0);
    TN_TRY(tn_scorer_observe(scorer, observe, settings));
    TN_TRY(tn_scorer_add_file(scorer, settings->data));

    warn_of_data(settings);
    if (tn_get_number(scorer, unit) == 0 && !settings->scores_field)
        return tn_fail(TN_ERROR_DATA, "%s: has no %s", tn_name_of_path(settings->data),
                       is_loss(settings) ? "token to predict" : "example to score");
    if (settings->has_diverged || (is_loss(settings) && !isfinite(tn_get_number(scorer, "loss"))))
        warn_of_divergence(settings->checkpoint);
    if (settings->per_token || settings->scores_field)
        return TN_OK;
    return settings->per_example ? note_totals(settings) : print_totals(settings);
}
