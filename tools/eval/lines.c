/* --lines: a filter that gives a row for each line. */
#include "common/lines.h"
#include "common/progress.h"
#include "common/tool.h"
#include "data/stream.h"
#include "eval/eval.h"
#include "eval/report.h"

#include <inttypes.h>
#include <math.h>

typedef struct line_filter {
    const eval_settings *settings;
    tn_input *input;
    bool has_diverged;
} line_filter;

static tn_status print_line(line_filter *filter, tn_scorer *scorer)
{
    double logprob = tn_get_number(scorer, "example-logprob");
    double tokens = tn_get_number(scorer, "example-tokens");
    filter->has_diverged |= tokens > 0 && !isfinite(logprob);
    figure row[] = {
        {"logprob", logprob}, {"tokens", tokens, FIGURE_COUNT}, {"loss", -logprob / tokens}};
    return print_row(row, TN_COUNT(row), filter->settings->json);
}

static tn_status observe(void *state, tn_scorer *scorer, tn_scorer_event event)
{
    line_filter *filter = state;
    if (event != TN_SCORED_BATCH)
        return event == TN_SCORED_EXAMPLE ? print_line(filter, scorer) : TN_OK;
    TN_TRY(flush_output());
    double lines = (double)tn_input_line_number(filter->input);
    progress_set_total(tn_input_extrapolate(filter->input, lines));
    if (!tn_input_would_wait(filter->input))
        progress_update(lines, "%s lines", abbreviated(lines).text);
    return TN_OK;
}

static tn_status read_lines(tn_input *input, tn_scorer *scorer)
{
    TN_TRY(tn_refuse_stream(input, "a token stream, and --lines reads text"));
    if (tn_input_syntax(input) != TN_SYNTAX_PLAIN)
        warn("%s: looks like JSON or a table, and --lines scores each whole line as text; name a "
             "field with --jsonl or --csv",
             tn_input_name(input));
    for (;;) {
        tn_span line;
        TN_TRY(read_record_line(input, &line));
        if (!line.data)
            return TN_OK;
        TN_TRY(tn_scorer_add_text(scorer, TN_SCORER_TARGET, line.data, line.size));
        tn_status status = tn_scorer_end_example(scorer);
        if (status == TN_ERROR_DATA)
            tn_prefix_error("%s:%" PRIu64, tn_input_name(input), tn_input_line_number(input));
        TN_TRY(status);
        if (tn_input_would_wait(input))
            TN_TRY(tn_scorer_flush(scorer));
    }
}

tn_status measure_lines(const eval_settings *settings)
{
    TN_OWNED(tn_input) *input = NULL;
    TN_TRY(tn_input_open(settings->data, TN_INPUT_TEXT, &input));
    line_filter filter = {settings, input};
    TN_TRY(tn_scorer_observe(settings->scorer, observe, &filter));
    progress_start("lines", 0, 0);

    /* A bad line ends the input, but those before it still get their rows. */
    tn_status reading = read_lines(input, settings->scorer);
    if (reading == TN_OK || reading == TN_ERROR_DATA)
        TN_TRY(tn_scorer_flush(settings->scorer));
    warn_of_too_long(settings, "line");
    if (filter.has_diverged)
        warn_of_divergence(settings->checkpoint);
    return reading;
}
