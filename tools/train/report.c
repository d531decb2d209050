/* What train tells the user. */
#include "report.h"

#include "base/size.h"
#include "common/progress.h"
#include "common/tool.h"
#include "config_file.h"

#include <inttypes.h>
#include <stdio.h>

static size_t megabytes(const tn_footprint *footprint)
{
    return tn_divide_up(tn_size_sum(footprint->model_bytes, footprint->batch_bytes), 1000000);
}

tn_status print_config(const train_settings *settings, const tn_plan *plan, const tn_data *data,
                       tn_device *device, tn_ranks *ranks)
{
    TN_SCOPED(tn_buffer) text = {0};
    tn_footprint footprint;
    TN_TRY(write_config(settings, &text));
    TN_TRY(tn_learner_footprint(plan, device, ranks, &footprint));
    TN_TRY(print_bytes(tn_buffer_span(&text)));
    TN_TRY(print("# vocabulary: %zu\n# training tokens: %" PRIu64 "\n", plan->config.vocabulary,
                 data->tokens));
    return print("# parameters: %zu\n# memory: %zu MB on %s, %s\n", footprint.parameters,
                 megabytes(&footprint), device->description, tn_precision_names[device->precision]);
}

static void state_plan(const tn_learner *learner, const tn_footprint *footprint)
{
    const tn_plan *plan = learner->plan;
    const tn_recipe *recipe = &plan->recipe;
    const tn_device *device = learner->model->device;
    note("model: %s, %s parameters (layers %zu, width %zu, heads %zu, context %zu, vocabulary %zu)",
         tn_architecture_names[recipe->architecture],
         abbreviated((double)footprint->parameters).text, recipe->layers, recipe->width,
         recipe->heads, recipe->context, plan->config.vocabulary);

    char length[64];
    double epochs = (double)plan->steps / plan->epoch_steps;
    if (plan->steps)
        snprintf(length, sizeof length, "%" PRIu64 " steps (%.3g epochs)", plan->steps, epochs);
    else
        snprintf(length, sizeof length, "%g seconds", recipe->time);
    note("recipe: %s, batch %zu%s, %s at %g, %s, dropout %g", length,
         plan->is_bucketed ? recipe->batch_tokens : plan->batch, plan->is_bucketed ? " tokens" : "",
         tn_optimizer_names[recipe->optimizer], recipe->lr, tn_schedule_names[recipe->schedule],
         recipe->dropout);
    note("device: %s, %s, %zu MB", device->description, tn_precision_names[device->precision],
         megabytes(footprint));
    int processes = learner->ranks->place.count;
    if (processes > 1)
        note("processes: %d, at ZeRO stage %zu, with %sB of optimizer state in process 0",
             processes, recipe->zero, abbreviated((double)footprint->optimizer_bytes).text);
    if (plan->batch < (size_t)processes)
        warn("a batch of %zu leaves some of the %d processes idle", plan->batch, processes);
}

/* `which` says what the count was taken among. */
static void warn_of_cuts(const tn_learner *learner, tn_cut_count count, const char *which)
{
    if (count.cut > 0)
        warn("%" PRIu64 " of %s%" PRIu64 " conversations are longer than the context of %zu, and "
             "are truncated",
             count.cut, which, count.conversations, learner->loader.context);
    if (count.without_targets > 0)
        warn("%" PRIu64 " of %s%" PRIu64 " conversations have no reply within the context, and "
             "teach nothing",
             count.without_targets, which, count.conversations);
}

tn_status report_start(run_report *report, tn_learner *learner)
{
    const tn_plan *plan = learner->plan;
    const tn_data *data = learner->data;
    tn_footprint footprint;
    tn_cut_count cuts;
    TN_TRY(tn_learner_footprint(plan, learner->model->device, learner->ranks, &footprint));
    TN_TRY(tn_loader_survey(&learner->loader, &cuts));
    state_plan(learner, &footprint);
    warn_of_cuts(learner, cuts, cuts.conversations < data->conversations ? "the first " : "");
    uint64_t cut_pairs = tn_buckets_longer_than(&data->pairs, plan->recipe.context);
    if (cut_pairs > 0)
        warn("%" PRIu64 " of %" PRIu64
             " pairs are longer than the context of %zu, and are truncated",
             cut_pairs, data->pairs.count, plan->recipe.context);
    if (data->val_tokens == 0 && plan->recipe.eval_every > 0)
        note("%s has no validation part, so the best weights will be the last", data->name);
    if (learner->step > 0)
        note("resuming after step %" PRIu64, learner->step);

    *report = (run_report){learner, NAN};
    progress_start("tokens", (double)learner->tokens, 0);
    return TN_OK;
}

/* The tokens that the whole run will have read, judging by those so far. */
static double expected_tokens(const tn_plan *plan, const tn_log_row *row)
{
    double done =
        plan->steps ? (double)row->step / (double)plan->steps : row->seconds / plan->recipe.time;
    return done > 0 ? (double)row->tokens / done : 0;
}

void report_row(void *state, const tn_log_row *row)
{
    run_report *report = state;
    const tn_plan *plan = report->learner->plan;
    if (!isnan(row->val_loss))
        note("step %" PRIu64 ": validation loss %.4f, training loss %.4f", row->step, row->val_loss,
             row->train_eval_loss);
    if (isnan(row->loss))
        return;
    report->loss = isnan(report->loss) ? row->loss : 0.9 * report->loss + 0.1 * row->loss;
    progress_set_total(expected_tokens(plan, row));
    if (plan->steps > 0)
        progress_update((double)row->tokens, "step %" PRIu64 "/%" PRIu64 ", loss %.3f", row->step,
                        plan->steps, report->loss);
    else
        progress_update((double)row->tokens, "step %" PRIu64 ", loss %.3f", row->step,
                        report->loss);
}

void report_end(const run_report *report, const tn_outcome *outcome)
{
    const tn_learner *learner = report->learner;
    if (learner->data->conversations > TN_SURVEY_LIMIT)
        warn_of_cuts(learner, learner->cuts, "the shuffled ");
    if (learner->step == 0)
        note("stopped before the first step");
    else if (!outcome->is_finished)
        note("stopped and saved at step %" PRIu64 "; --resume goes on", learner->step);
    else if (isfinite(outcome->best.val_loss))
        note("best validation loss %.4f, at step %" PRIu64 " of %" PRIu64, outcome->best.val_loss,
             outcome->best.step, learner->step);
}
