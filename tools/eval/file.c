/* The loss, or a benchmark, over a file or a shard directory that the scorer reads itself. */
#include "base/input.h"
#include "common/progress.h"
#include "common/tool.h"
#include "eval/eval.h"
#include "eval/report.h"

#include <math.h>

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

static tn_status observe(void *state, tn_scorer *scorer, tn_scorer_event event)
{
    const eval_settings *settings = state;
    if (event == TN_SCORED_TOKEN && settings->per_token)
        return print_token(settings);
    if (event != TN_SCORED_BATCH)
        return TN_OK;
    double done = tn_get_number(scorer, settings->task == TASK_LOSS ? "tokens" : "examples");
    progress_set_total(tn_get_number(scorer, "expected"));
    if (settings->task == TASK_LOSS)
        progress_update(done, "%s tokens, loss %.4f", abbreviated(done).text,
                        tn_get_number(scorer, "loss"));
    else
        progress_update(done, "%.0f examples, accuracy %.4f", done,
                        tn_get_number(scorer, "accuracy"));
    return TN_OK;
}

tn_status measure_file(eval_settings *settings)
{
    tn_scorer *scorer = settings->scorer;
    bool is_loss = settings->task == TASK_LOSS;
    const char *unit = is_loss ? "tokens" : "examples";
    progress_start(unit, 0, 0);
    TN_TRY(tn_scorer_observe(scorer, observe, settings));
    TN_TRY(tn_scorer_add_file(scorer, settings->data));

    warn_of_too_long(settings, is_loss ? "pair" : "example");
    if (tn_get_number(scorer, unit) == 0)
        return tn_fail(TN_ERROR_DATA, "%s: has no %s", tn_name_of_path(settings->data),
                       is_loss ? "token to predict" : "example to score");
    if (is_loss && !isfinite(tn_get_number(scorer, "loss")))
        warn_of_divergence(settings->checkpoint);
    return settings->per_token ? TN_OK : print_totals(settings);
}
