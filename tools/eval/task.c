/* --task lambada and --task choice: benchmarks of one JSON record an example. */
#include "base/json_records.h"
#include "base/memory.h"
#include "common/lines.h"
#include "common/progress.h"
#include "common/tool.h"
#include "eval/eval.h"
#include "eval/report.h"
#include "score/continuations.h"
#include "score/question.h"

#include <inttypes.h>

/* What is kept of a choice until its likelihood is known. */
typedef struct candidate {
    size_t length; /* in characters */
    bool is_right, is_last;
} candidate;

typedef struct tally {
    double count, sum, sum_of_squares;
} tally;

typedef struct benchmark {
    const eval_settings *settings;
    const tn_vocab *vocab;
    length_check lengths;
    tn_input *input;
    tn_encoder *encoder;
    tn_question question;
    tn_ids ids;
    uint64_t records;
    bool is_at_limit;

    tn_continuations *waiting;
    candidate *choices; /* for each that is waiting */
    size_t choice_count, choice_capacity;

    tally right, right_normalised, loss;
} benchmark;

static void benchmark_release(benchmark *work)
{
    tn_input_free(work->input);
    tn_encoder_free(work->encoder);
    tn_question_release(&work->question);
    tn_ids_release(&work->ids);
    tn_continuations_free(work->waiting);
    free(work->choices);
}

static void add_to(tally *values, double value)
{
    values->count++;
    values->sum += value;
    values->sum_of_squares += value * value;
}

static double mean(tally values)
{
    return values.sum / values.count;
}

/* Of the mean: sqrt(s^2 / n), where s^2 is the sample's variance. NaN for one value. */
static double standard_error(tally values)
{
    double squares = values.sum_of_squares - values.sum * mean(values);
    return sqrt((squares < 0 ? 0 : squares) / (values.count - 1) / values.count);
}

/* Marks the question whose choices start here, and returns their number. Of equals, the first is
 * chosen. */
static size_t mark_choices(benchmark *work, const candidate *choices, const tn_likelihood *results)
{
    size_t best = 0, best_normalised = 0, count = 1;
    for (; !choices[count - 1].is_last; count++) {
        if (results[count].logprob > results[best].logprob)
            best = count;
        if (results[count].logprob / (double)choices[count].length >
            results[best_normalised].logprob / (double)choices[best_normalised].length)
            best_normalised = count;
    }
    add_to(&work->right, choices[best].is_right);
    add_to(&work->right_normalised, choices[best_normalised].is_right);
    return count;
}

static tn_status mark_waiting(benchmark *work)
{
    const tn_likelihood *results;
    size_t count;
    TN_TRY(tn_continuations_run(work->waiting, &results, &count));
    work->choice_count = 0;
    for (size_t i = 0; i < count; i++)
        if (!isfinite(results[i].logprob))
            return tn_fail(TN_ERROR_DATA, "%s: its output is not finite; its weights have diverged",
                           work->settings->checkpoint);

    if (work->settings->task == TASK_CHOICE) {
        for (size_t i = 0; i < count;)
            i += mark_choices(work, work->choices + i, results + i);
    } else {
        for (size_t i = 0; i < count; i++) {
            add_to(&work->right, results[i].is_greedy);
            add_to(&work->loss, -results[i].logprob);
        }
    }
    expect_total(work->settings->limit, expected_in_all(work->input, work->right.count));
    progress_update(work->right.count, "%.0f examples, accuracy %.4f", work->right.count,
                    mean(work->right));
    return TN_OK;
}

static tn_status encode_choice(benchmark *work, size_t index, size_t *given)
{
    return tn_encode_choice(work->encoder, work->vocab, &work->question, index,
                            tn_span_of(work->settings->delimiter), &work->ids, given);
}

/* A text's last token is only predicted, so it takes no place in the context. */
static tn_status read_question(benchmark *work, const json_t *record, bool *skip)
{
    if (work->settings->task == TASK_CHOICE)
        TN_TRY(tn_question_of_choices(record, &work->question));
    else
        TN_TRY(tn_question_of_lambada(record, &work->question));
    size_t longest = 0, given;
    for (size_t i = 0; i < work->question.choice_count; i++) {
        TN_TRY(encode_choice(work, i, &given));
        longest = tn_max(longest, work->ids.count - 1);
    }
    return check_length(&work->lengths, longest, skip);
}

/* What does not fit is cut from the left. */
static tn_status add_choice(benchmark *work, size_t index)
{
    const tn_question *question = &work->question;
    TN_TRY(TN_RESERVE(work->choices, work->choice_capacity, work->choice_count + 1));
    work->choices[work->choice_count++] = (candidate){
        .length = tn_choice_length(question, index),
        .is_right = index == question->label,
        .is_last = index + 1 == question->choice_count,
    };

    size_t given;
    TN_TRY(encode_choice(work, index, &given));
    size_t count = tn_min(work->ids.count, work->settings->context + 1);
    size_t cut = work->ids.count - count;
    return tn_continuations_add(work->waiting, work->ids.data + cut, count,
                                given > cut ? given - cut : 1);
}

static tn_status take_record(void *context, const json_t *record, uint64_t line)
{
    benchmark *work = context;
    bool skip;
    TN_TRY_AT(read_question(work, record, &skip), "%s:%" PRIu64, tn_input_name(work->input), line);
    for (size_t i = 0; i < work->question.choice_count && !skip; i++)
        TN_TRY(add_choice(work, i));
    if (tn_continuations_are_enough(work->waiting))
        TN_TRY(mark_waiting(work));
    work->is_at_limit = ++work->records == work->settings->limit;
    return work->is_at_limit ? tn_fail(TN_ERROR_DATA, "at the limit") : TN_OK;
}

/* A failure is the only way to end the reading early, and the one at --limit is no error. */
static tn_status take_records(benchmark *work)
{
    TN_TRY(refuse_token_stream(work->input,
                               "a token stream; a benchmark is read as JSON, without tok"));
    tn_status status = tn_read_records(work->input, take_record, work);
    return work->is_at_limit ? TN_OK : status;
}

static tn_status report(const benchmark *work)
{
    figure figures[] = {
        {"accuracy", mean(work->right)},
        {"accuracy_norm", mean(work->right_normalised)},
        {"accuracy_stderr", standard_error(work->right)},
        {"accuracy_norm_stderr", standard_error(work->right_normalised)},
        {"examples", work->right.count, FIGURE_COUNT},
    };
    if (work->settings->task == TASK_LAMBADA) {
        /* To first order, exp(x) is uncertain by exp(x) times as much as x. */
        double perplexity = exp(mean(work->loss));
        figures[1] = (figure){"perplexity", perplexity};
        figures[3] = (figure){"perplexity_stderr", perplexity * standard_error(work->loss)};
    }
    return print_summary(figures, TN_COUNT(figures), work->settings->json);
}

tn_status measure_task(const eval_settings *settings, const loaded_model *loaded)
{
    TN_SCOPED(benchmark) work = {settings, loaded->vocab, {settings->too_long, settings->context}};
    TN_TRY(tn_input_open(settings->data, TN_INPUT_TEXT, &work.input));
    TN_TRY(tn_encoder_create(loaded->vocab, TN_SPECIALS_ARE_TEXT, &work.encoder));
    TN_TRY(tn_continuations_create(loaded->model, settings->context, settings->task == TASK_CHOICE,
                                   &work.waiting));
    progress_start("examples", 0, 0);
    TN_TRY(take_records(&work));
    TN_TRY(mark_waiting(&work));
    warn_of_lengths(&work.lengths, "example");
    if (work.right.count == 0)
        return tn_fail(TN_ERROR_DATA, "%s: has no example to score", tn_input_name(work.input));
    return report(&work);
}
