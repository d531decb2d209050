/* Scoring a file of records, and giving each record back with its results added.
 *
 * Examples wait for a full batch, so their records wait in a queue of the same order. The batch is
 * run early when the input has nothing more for now, which lets a co-process have its answer. */
#include "score/scorer.h"

#include "base/memory.h"
#include "data/filter.h"
#include "data/records.h"
#include "score/exact.h"
#include "score/layouts.h"

#include <math.h>

enum {
    WAITING_BYTES = 4 << 20 /* of records in the queue, past which the batch is run */
};

typedef enum result_kind {
    RESULT_LOGPROB,
    RESULT_TOKENS,
    RESULT_LOSS,
    RESULT_PREDICTION,
    RESULT_CORRECT,
    RESULT_CORRECT_NORM,
    RESULT_COUNT,
} result_kind;

static const char *const result_keys[] = {"logprob",    "tokens",  "loss",
                                          "prediction", "correct", "correct_norm"};

static bool is_added(const tn_scorer *scorer, result_kind kind)
{
    static const unsigned by_task[] = {
        [TN_TASK_LIKELIHOOD] = 1 << RESULT_LOGPROB | 1 << RESULT_TOKENS | 1 << RESULT_LOSS,
        [TN_TASK_LAMBADA] = 1 << RESULT_LOGPROB | 1 << RESULT_CORRECT,
        [TN_TASK_CHOICE] = 1 << RESULT_LOGPROB | 1 << RESULT_PREDICTION | 1 << RESULT_CORRECT |
                           1 << RESULT_CORRECT_NORM,
        [TN_TASK_EXACT] = 1 << RESULT_CORRECT,
    };
    return scorer->file.per_example && by_task[scorer->task] >> kind & 1;
}

static tn_status print_real(tn_buffer *json, double value)
{
    /* Adding 0 turns -0 into 0. */
    return isfinite(value) ? tn_buffer_print(json, "%.6f", value + 0.0)
                           : tn_buffer_print(json, "null");
}

static tn_status print_result(const tn_example_result *example, result_kind kind, tn_buffer *json)
{
    switch (kind) {
    case RESULT_LOGPROB:
        return print_real(json, example->logprob);
    case RESULT_TOKENS:
        return tn_buffer_print(json, "%zu", (size_t)example->tokens);
    case RESULT_LOSS:
        return print_real(json, -example->logprob / (double)example->tokens);
    case RESULT_PREDICTION:
        return tn_buffer_print(json, "%zu", (size_t)example->choice);
    case RESULT_CORRECT:
        return tn_buffer_print(json, example->is_correct ? "true" : "false");
    default:
        return tn_buffer_print(json, example->is_correct_norm ? "true" : "false");
    }
}

static tn_status add_results(const tn_scorer *scorer, tn_record *record)
{
    for (result_kind kind = 0; kind < RESULT_COUNT; kind++) {
        if (!is_added(scorer, kind))
            continue;
        TN_SCOPED(tn_buffer) json = {0};
        TN_TRY(print_result(&scorer->example, kind, &json));
        TN_TRY(tn_record_add_json(record, result_keys[kind], json.data, json.size));
    }
    return TN_OK;
}

tn_status tn_scorer_report_example(tn_scorer *scorer)
{
    tn_record_file *file = &scorer->file;
    if (file->reported == file->queued)
        return tn_scorer_notify(scorer, TN_SCORED_EXAMPLE);
    TN_OWNED(tn_record) *record = file->queue[file->reported++];
    if (file->reported == file->queued)
        file->reported = file->queued = file->queued_bytes = 0;
    TN_TRY(add_results(scorer, record));
    file->example_record = tn_record_json(record, NULL);
    tn_status status = tn_scorer_notify(scorer, TN_SCORED_EXAMPLE);
    file->example_record = NULL;
    return status;
}

static tn_status enqueue(tn_record_file *file, tn_record **record)
{
    TN_TRY(TN_RESERVE(file->queue, file->queue_capacity, file->queued + 1));
    file->queued_bytes += (*record)->json.size;
    file->queue[file->queued++] = TN_TAKE(*record);
    return TN_OK;
}

/* Leaves the batch and the queue in step, or else marks them as unfit to go on with. */
static tn_status run_batch(void *state)
{
    tn_scorer *scorer = state;
    return scorer->batch_status = tn_benchmark_flush(scorer);
}

static tn_status read_text(tn_scorer *scorer, tn_record *record)
{
    tn_question *question = &scorer->question;
    tn_span text;
    if (record->messages)
        return tn_fail(TN_ERROR_DATA,
                       "\"%s\" is a conversation, not a text; to score conversations, pipe them "
                       "through tok -v MODEL --chat",
                       chosen_field(record->source));
    TN_TRY(tn_record_text(record, NULL, &text.data, &text.size));
    question->context.size = question->choices[0].size = question->label = 0;
    question->choice_count = 1;
    return tn_buffer_append(&question->choices[0], text.data, text.size);
}

/* A null stands for an answer that is missing, as sample writes it for a record that failed. */
static tn_status compare_fields(tn_scorer *scorer, const tn_json *fields, bool *match)
{
    const tn_json *values[2];
    for (size_t i = 0; i < TN_COUNT(values); i++) {
        const char *name = scorer->file.compared[i];
        TN_TRY(tn_record_expect(fields, name));
        values[i] = json_at(fields, name);
    }
    if (values[0] && values[1])
        return tn_values_match(scorer->lowercaser, values[0], values[1], match);
    scorer->totals.nulls++;
    *match = false;
    return TN_OK;
}

static tn_status read_question(tn_scorer *scorer, tn_record *record, bool *skip)
{
    if (scorer->task == TN_TASK_LIKELIHOOD)
        TN_TRY(read_text(scorer, record));
    else if (scorer->task == TN_TASK_LAMBADA)
        TN_TRY(tn_question_of_lambada(record->fields, &scorer->question));
    else
        TN_TRY(tn_question_of_choices(record->fields, &scorer->question));
    return tn_benchmark_check(scorer, skip);
}

/* May take the record over. */
static tn_status add_record(tn_scorer *scorer, tn_record **record)
{
    bool is_exact = scorer->task == TN_TASK_EXACT, match = false, skip = false;
    tn_status status = is_exact ? compare_fields(scorer, (*record)->fields, &match)
                                : read_question(scorer, *record, &skip);
    if (status != TN_OK)
        return tn_record_reject(*record, status);
    if (scorer->file.per_example && tn_benchmark_reports(scorer, skip))
        TN_TRY(enqueue(&scorer->file, record));
    scorer->batch_status =
        is_exact ? tn_benchmark_add_match(scorer, match) : tn_benchmark_queue(scorer, skip);
    TN_TRY(scorer->batch_status);
    return scorer->file.queued_bytes > WAITING_BYTES ? run_batch(scorer) : TN_OK;
}

static tn_status add_records(tn_scorer *scorer, tn_records *records)
{
    while (scorer->room > 0) {
        TN_OWNED(tn_record) *record = NULL;
        TN_TRY(tn_records_read(records, &record));
        if (!record)
            break;
        TN_TRY(add_record(scorer, &record));
    }
    return TN_OK;
}

static tn_status configure(const tn_scorer *scorer, tn_records *records)
{
    const tn_record_file *file = &scorer->file;
    if (scorer->task == TN_TASK_LIKELIHOOD) {
        records->jsonl = file->jsonl;
        records->csv = file->csv;
    }
    records->into = file->into;
    records->reading.syntax = file->syntax;
    records->reading.bad_records = file->bad_records;
    for (result_kind kind = 0; kind < RESULT_COUNT; kind++)
        if (is_added(scorer, kind))
            TN_TRY(tn_set(records, "adds", result_keys[kind]));
    return TN_OK;
}

static void count_skipped(tn_record_file *file, const tn_record_reading *reading)
{
    if (file->skipped == 0)
        memcpy(file->first_skipped_text, reading->first_skipped, sizeof file->first_skipped_text);
    file->skipped += reading->skipped;
}

tn_status tn_record_file_add(tn_scorer *scorer, const char *path)
{
    TN_TRY(run_batch(scorer)); /* what is waiting has no records */
    TN_OWNED(tn_records) *records = NULL;
    TN_TRY(tn_records_create(&records));
    TN_TRY(configure(scorer, records));
    TN_TRY(tn_records_open(records, path));
    for (size_t i = 0; scorer->task == TN_TASK_EXACT && i < TN_COUNT(scorer->file.compared); i++)
        TN_TRY(tn_record_reader_require(records->reader, scorer->file.compared[i]));
    if (scorer->file.per_example)
        TN_TRY(tn_records_before_waiting(records, run_batch, scorer));
    scorer->input = records->input;

    /* A bad record ends the input, but those before it still get their results. */
    tn_status status = add_records(scorer, records);
    count_skipped(&scorer->file, &records->reading);
    if (scorer->batch_status == TN_OK && (status == TN_OK || scorer->file.queued > 0))
        TN_TRY(run_batch(scorer));
    return status;
}

tn_status tn_record_file_open(tn_record_file *file)
{
    file->first_skipped = file->first_skipped_text;
    if (!file->fields)
        return TN_OK;
    const char *comma = strchr(file->fields, ',');
    if (!comma || comma == file->fields || !comma[1] || strchr(comma + 1, ','))
        return tn_fail_usage("`fields` takes two names with a comma between, as in output,label");
    TN_TRY(tn_format(&file->compared[0], "%.*s", (int)(comma - file->fields), file->fields));
    return tn_format(&file->compared[1], "%s", comma + 1);
}

void tn_record_file_release(tn_record_file *file)
{
    while (file->reported < file->queued)
        tn_record_free(file->queue[file->reported++]);
    free(TN_TAKE(file->queue));
    free(TN_TAKE(file->compared[0]));
    free(TN_TAKE(file->compared[1]));
}
