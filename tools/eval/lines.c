/* --lines: a filter that gives a row for each line. */
#include "common/lines.h"
#include "base/size.h"
#include "common/progress.h"
#include "common/tool.h"
#include "eval/eval.h"
#include "eval/report.h"
#include "score/continuations.h"
#include "tokenizer/prompt.h"

#include <inttypes.h>

typedef struct line_filter {
    const eval_settings *settings;
    const tn_vocab *vocab;
    length_check lengths;
    tn_input *input;
    tn_encoder *encoder;
    tn_continuations *waiting;
    tn_buffer skipped; /* a bool for each line that is waiting */
    tn_ids ids;
    bool has_diverged;
} line_filter;

static void line_filter_release(line_filter *filter)
{
    tn_input_free(filter->input);
    tn_encoder_free(filter->encoder);
    tn_continuations_free(filter->waiting);
    tn_buffer_release(&filter->skipped);
    tn_ids_release(&filter->ids);
}

/* The start token goes first, so that every token of the line is predicted. */
static tn_status add_line(line_filter *filter, tn_span line)
{
    uint32_t start = tn_start_token(filter->vocab);
    tn_ids *ids = &filter->ids;
    bool skip;
    ids->count = 0;
    TN_TRY(tn_ids_append(ids, &start, 1));
    TN_TRY(tn_encode(filter->encoder, line, ids));
    TN_TRY(check_length(&filter->lengths, ids->count - 1, &skip));
    TN_TRY(tn_buffer_append(&filter->skipped, &skip, sizeof skip));
    size_t targets = skip ? 0 : tn_min(ids->count - 1, filter->settings->context);
    return tn_continuations_add(filter->waiting, ids->data, 1 + targets, 1);
}

static tn_status answer_lines(line_filter *filter)
{
    const tn_likelihood *results;
    size_t count;
    TN_TRY(tn_continuations_run(filter->waiting, &results, &count));
    for (size_t i = 0; i < count; i++) {
        double tokens = (double)results[i].tokens;
        filter->has_diverged |= !isfinite(results[i].logprob);
        figure row[] = {
            {"logprob", filter->skipped.data[i] ? NAN : results[i].logprob},
            {"tokens", tokens, FIGURE_COUNT},
            {"loss", -results[i].logprob / tokens},
        };
        TN_TRY(print_row(row, TN_COUNT(row), filter->settings->json));
    }
    filter->skipped.size = 0;
    TN_TRY(flush_output());
    double lines = (double)tn_input_line_number(filter->input);
    progress_set_total(expected_in_all(filter->input, lines));
    if (!tn_input_would_wait(filter->input))
        progress_update(lines, "%s lines", abbreviated(lines).text);
    return TN_OK;
}

static tn_status read_lines(line_filter *filter)
{
    tn_input *input = filter->input;
    TN_TRY(refuse_token_stream(input, "a token stream, and --lines reads text"));
    for (;;) {
        tn_span line;
        TN_TRY(read_record_line(input, &line));
        if (!line.data)
            return TN_OK;
        TN_TRY_AT(add_line(filter, line), "%s:%" PRIu64, tn_input_name(input),
                  tn_input_line_number(input));
        if (tn_continuations_are_enough(filter->waiting) || tn_input_would_wait(input))
            TN_TRY(answer_lines(filter));
    }
}

tn_status measure_lines(const eval_settings *settings, const loaded_model *loaded)
{
    TN_SCOPED(line_filter) filter = {settings, loaded->vocab};
    filter.lengths = (length_check){settings->too_long, settings->context};
    TN_TRY(tn_input_open(settings->data, TN_INPUT_TEXT, &filter.input));
    TN_TRY(tn_encoder_create(loaded->vocab, TN_SPECIALS_ARE_TEXT, &filter.encoder));
    TN_TRY(tn_continuations_create(loaded->model, settings->context, false, &filter.waiting));
    progress_start("lines", 0, 0);

    /* A bad line ends the input, but those before it still get their rows. */
    tn_status reading = read_lines(&filter);
    if (reading == TN_OK || reading == TN_ERROR_DATA)
        TN_TRY(answer_lines(&filter));
    warn_of_lengths(&filter.lengths, "line");
    if (filter.has_diverged)
        warn_of_divergence(settings->checkpoint);
    return reading;
}
