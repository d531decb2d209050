/* The scorer's tasks that stand on log-likelihoods of continuations: those themselves, LAMBADA, and
 * multiple choice; and the accuracy that they share with exact match. */
#include "score/scorer.h"

#include "base/memory.h"

#include <math.h>

enum {
    MATCH_BATCH = 4096 /* exact matches between updates of the totals */
};

/* What is kept of a choice until its likelihood is known. */
typedef struct tn_candidate {
    uint64_t example;
    size_t length; /* in characters */
    bool is_right, is_last, is_skipped;
} tn_candidate;

static void add_to(tn_tally *values, double value)
{
    values->count++;
    values->sum += value;
    values->sum_of_squares += value * value;
}

static double mean(tn_tally values)
{
    return values.sum / values.count;
}

/* Of the mean: sqrt(s^2 / n), where s^2 is the sample variance. NaN for one value. */
static double standard_error(tn_tally values)
{
    double squares = values.sum_of_squares - values.sum * mean(values);
    return sqrt((squares < 0 ? 0 : squares) / (values.count - 1) / values.count);
}

/* Grades the example whose choices start here, and returns their number. A tie goes to the first.
 */
static size_t grade(tn_scorer *scorer, const tn_candidate *choices, const tn_likelihood *results)
{
    size_t best = 0, best_norm = 0, count = 1;
    for (; !choices[count - 1].is_last; count++) {
        if (results[count].logprob > results[best].logprob)
            best = count;
        if (results[count].logprob / (double)choices[count].length >
            results[best_norm].logprob / (double)choices[best_norm].length)
            best_norm = count;
    }
    if (choices->is_skipped) {
        scorer->example = (tn_example_result){choices->example, .logprob = NAN};
        return count;
    }
    bool is_correct = scorer->task == TN_TASK_CHOICE ? choices[best].is_right : results->is_greedy;
    scorer->example = (tn_example_result){
        choices->example,      results[best].tokens, best,
        results[best].logprob, is_correct,           choices[best_norm].is_right};
    add_to(&scorer->correct, is_correct);
    if (scorer->task == TN_TASK_CHOICE)
        add_to(&scorer->correct_norm, choices[best_norm].is_right);
    if (scorer->task == TN_TASK_LAMBADA)
        add_to(&scorer->word_loss, -results->logprob);
    return count;
}

static void update_totals(tn_scorer *scorer)
{
    scorer->totals.examples = (uint64_t)scorer->correct.count;
    scorer->totals.accuracy = mean(scorer->correct);
    scorer->totals.accuracy_stderr = standard_error(scorer->correct);
    scorer->totals.accuracy_norm = mean(scorer->correct_norm);
    scorer->totals.accuracy_norm_stderr = standard_error(scorer->correct_norm);
    scorer->totals.perplexity = exp(mean(scorer->word_loss));
    /* To first order, exp(x) is uncertain by exp(x) times as much as x. */
    scorer->totals.perplexity_stderr =
        scorer->totals.perplexity * standard_error(scorer->word_loss);
    if (scorer->input)
        tn_scorer_expect(scorer, tn_input_extrapolate(scorer->input, scorer->correct.count));
}

tn_status tn_benchmark_flush(tn_scorer *scorer)
{
    if (scorer->task == TN_TASK_EXACT) {
        update_totals(scorer);
        return tn_scorer_notify(scorer, TN_SCORED_BATCH);
    }
    const tn_likelihood *results;
    size_t count;
    TN_TRY(tn_continuations_run(scorer->waiting, &results, &count));
    scorer->candidate_count = 0;
    for (size_t i = 0; i < count && scorer->task != TN_TASK_LIKELIHOOD; i++)
        if (!isfinite(results[i].logprob))
            return tn_fail(TN_ERROR_DATA, "%s: its output is not finite; its weights have diverged",
                           scorer->lm->path);
    for (size_t i = 0; i < count;) {
        i += grade(scorer, scorer->candidates + i, results + i);
        TN_TRY(tn_scorer_report_example(scorer));
    }
    update_totals(scorer);
    return count > 0 ? tn_scorer_notify(scorer, TN_SCORED_BATCH) : TN_OK;
}

/* Sets scorer->ids, of which the first scorer->given are the context. */
static tn_status encode_choice(tn_scorer *scorer, size_t index)
{
    bool is_plain = scorer->task == TN_TASK_LIKELIHOOD;
    TN_TRY(tn_encode_choice(scorer->encoder, scorer->lm->vocab, &scorer->question, index,
                            tn_span_of(is_plain ? "" : scorer->delimiter), &scorer->ids,
                            &scorer->given));
    if (scorer->ids.count == scorer->given && !is_plain)
        return tn_fail(TN_ERROR_DATA, "choice %zu is empty", index);
    return TN_OK;
}

/* A text's last token is only predicted, so it takes no place in the context. */
tn_status tn_benchmark_check(tn_scorer *scorer, bool *skip)
{
    size_t longest = 0;
    for (size_t i = 0; i < scorer->question.choice_count; i++) {
        TN_TRY(encode_choice(scorer, i));
        longest = tn_max(longest, scorer->ids.count - 1);
    }
    return tn_check_length(&scorer->lengths, longest, skip);
}

/* What does not fit is cut from the left. But the task likelihood cuts only the context there, and
 * then the end of the continuation. */
static tn_status queue_choice(tn_scorer *scorer, size_t index, bool skip)
{
    const tn_question *question = &scorer->question;
    TN_TRY(TN_RESERVE(scorer->candidates, scorer->candidate_capacity, scorer->candidate_count + 1));
    scorer->candidates[scorer->candidate_count++] = (tn_candidate){
        .example = scorer->examples_ended,
        .length = tn_choice_length(question, index),
        .is_right = index == question->label,
        .is_last = index + 1 == question->choice_count,
        .is_skipped = skip,
    };
    if (question->choice_count > 1) /* a single one is still encoded from the check */
        TN_TRY(encode_choice(scorer, index));
    size_t given = scorer->given, count = tn_min(scorer->ids.count, scorer->lm->context + 1);
    size_t cut = scorer->ids.count - count;
    if (scorer->task == TN_TASK_LIKELIHOOD)
        cut = tn_min(cut, given - 1);
    given = given > cut ? given - cut : 1;
    return tn_continuations_add(scorer->waiting, scorer->ids.data + cut, skip ? given : count,
                                given);
}

tn_status tn_benchmark_queue(tn_scorer *scorer, bool skip)
{
    if (tn_benchmark_reports(scorer, skip))
        for (size_t i = 0; i < scorer->question.choice_count; i++)
            TN_TRY(queue_choice(scorer, i, skip));
    scorer->examples_ended++;
    TN_TRY(tn_continuations_fill_a_batch(scorer->waiting) ? tn_benchmark_flush(scorer) : TN_OK);
    scorer->room--;
    return TN_OK;
}

tn_status tn_benchmark_add_match(tn_scorer *scorer, bool match)
{
    scorer->example = (tn_example_result){scorer->examples_ended++, .is_correct = match};
    add_to(&scorer->correct, match);
    scorer->room--;
    TN_TRY(tn_scorer_report_example(scorer));
    return scorer->examples_ended % MATCH_BATCH == 0 ? tn_benchmark_flush(scorer) : TN_OK;
}
