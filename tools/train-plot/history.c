/* From a log's rows to curves and key numbers, in one pass. */
#include "train-plot/history.h"

#include "base/memory.h"
#include "common/progress.h"
#include "common/tool.h"

#include <math.h>
#include <sys/stat.h>

static void derive(history *run, log_row *row)
{
    const double *before = run->latest.of;
    double *now = row->of;
    now[GAP] = now[VAL_LOSS] - now[TRAIN_EVAL_LOSS];
    now[CHANGE] = now[VAL_LOSS] - before[VAL_LOSS];

    /* Tokens are a total so far, and rows may have been left out. */
    double tokens = isnan(before[STEP])
                        ? now[TOKENS] / now[STEP]
                        : (now[TOKENS] - before[TOKENS]) / (now[STEP] - before[STEP]);
    double throughput = 1000 * tokens / now[STEP_MS];
    if (isfinite(throughput)) {
        now[STEP_TOKENS] = tokens;
        now[THROUGHPUT] = throughput;
        tally_add(&run->step_tokens, tokens);
    }
}

static void add_to_key_numbers(history *run, const log_row *row)
{
    if (row->had_non_finite && run->non_finite_count++ == 0)
        warn("%s: values that are not finite are left out, first at step %.0f", run->name,
             row->of[STEP]);
    if (!isnan(row->of[VAL_LOSS]) && !(row->of[VAL_LOSS] >= run->best.of[VAL_LOSS]))
        run->best = *row;
    if (!isnan(row->of[LOSS]))
        recent_loss_add(&run->recent, row->of[LOSS]);
    tally_add(&run->step_ms, row->of[STEP_MS]);
    for (size_t i = 0; i < QUANTITY_COUNT; i++)
        if (!isnan(row->of[i]))
            run->latest.of[i] = row->of[i];
}

static tn_status open_run(history *run, tn_input **input)
{
    const char *name = run->name;
    struct stat about;
    bool is_folder = strcmp(name, "-") != 0 && stat(name, &about) == 0 && S_ISDIR(about.st_mode);
    TN_FREED char *path = NULL;
    TN_TRY(tn_format(&path, "%s%s", name, is_folder ? "/log.tsv" : ""));
    TN_TRY(tn_input_open(path, TN_INPUT_TEXT, input));
    TN_TRY(tn_input_expect_text(*input));
    return is_folder ? read_run_settings(name, &run->settings) : TN_OK;
}

static bool has_validation(const log_row *row, const source_list *sources)
{
    for (size_t i = 0; i < sources->count; i++)
        if (!isnan(row->of[FIRST_SOURCE + i]))
            return true;
    return !isnan(row->of[VAL_LOSS]);
}

void history_release(history *run)
{
    run_settings_release(&run->settings);
    series_release(&run->steps);
    series_release(&run->validations);
}

tn_status read_history(const char *name, size_t first_drawn, source_list *sources, history *run)
{
    run->name = name;
    for (size_t i = 0; i < QUANTITY_COUNT; i++)
        run->latest.of[i] = run->best.of[i] = NAN;
    TN_OWNED(tn_input) *input = NULL;
    TN_TRY(open_run(run, &input));
    row_reader reader = {input, sources};
    progress_start("bytes", 0, 0);
    for (size_t count = 1;; count++) {
        log_row row;
        TN_TRY(read_row(&reader, &row));
        if (isnan(row.of[STEP]))
            return TN_OK;
        derive(run, &row);
        add_to_key_numbers(run, &row);
        if (row.of[STEP] >= (double)first_drawn) {
            TN_TRY(series_add(&run->steps, &row, FIRST_SOURCE));
            if (has_validation(&row, sources))
                TN_TRY(series_add(&run->validations, &row, FIRST_SOURCE + sources->count));
        }
        if (count % 4096 == 0) {
            progress_set_total(tn_input_expected_size(input));
            progress_update((double)tn_input_offset(input), "step %.0f", row.of[STEP]);
        }
    }
}
