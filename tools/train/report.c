/* What train tells the user, all of it from the trainer's settings and properties. */
#include "report.h"

#include "common/escape.h"
#include "common/progress.h"
#include "common/tool.h"
#include "model/config_table.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* A copy, because each tn_get replaces the last one's text. */
typedef struct copied_text {
    char text[128];
} copied_text;

static copied_text copy_of(tn_trainer *trainer, const char *name)
{
    copied_text copy;
    const char *text = tn_get(trainer, name);
    snprintf(copy.text, sizeof copy.text, "%s", text ? text : "");
    return copy;
}

#define TEXT(name) copy_of(trainer, name).text
#define NUMBER(name) tn_get_number(trainer, name)

static double megabytes(const tn_trainer *trainer)
{
    return ceil(NUMBER("memory-bytes") / 1e6);
}

#define BLOCK_NAME(type, name, ...) name,
static const char *const block_names[] = {TN_CONFIG_TABLE(TN_SKIP_ROW, BLOCK_NAME)};

/* The config has only the block settings that were given. These are all that are in use. */
static tn_status print_block(tn_trainer *trainer)
{
    TN_TRY(print("# block:"));
    const char *separator = "";
    for (size_t i = 0; i < TN_COUNT(block_names); i++) {
        if (NUMBER(block_names[i]) == 0)
            continue;
        bool is_switch = strcmp(TEXT(block_names[i]), "true") == 0;
        TN_TRY(print("%s %s%s%s", separator, block_names[i], is_switch ? "" : " ",
                     is_switch ? "" : TEXT(block_names[i])));
        separator = ",";
    }
    return print("\n");
}

tn_status print_config(tn_trainer *trainer)
{
    const char *config = tn_get(trainer, "config-text");
    if (!config)
        return tn_fail_memory();
    TN_TRY(print("%s# vocabulary: %.0f\n# training tokens: %.0f\n", config, NUMBER("vocabulary"),
                 NUMBER("train-tokens")));
    TN_TRY(print_block(trainer));
    return print("# parameters: %s\n# memory: %.0f MB on %s, %s\n", TEXT("parameters"),
                 megabytes(trainer), TEXT("device-description"), TEXT("device-precision"));
}

/* A line of the property `datasets`. */
typedef struct dataset_line {
    double share, epochs, val_loss;
    const char *name;
    int name_size;
} dataset_line;

/* Returns the next line, or NULL if there was none to read. */
static const char *read_dataset(const char *line, dataset_line *dataset)
{
    if (!line || !*line)
        return NULL;
    char *rest;
    dataset->share = strtod(line, &rest);
    dataset->epochs = strtod(rest, &rest);
    dataset->val_loss = strtod(rest, &rest);
    dataset->name = rest + 1;
    dataset->name_size = (int)strcspn(dataset->name, "\n");
    return dataset->name + dataset->name_size + 1;
}

static void state_mixture(tn_trainer *trainer)
{
    dataset_line set;
    for (const char *line = tn_get(trainer, "datasets"); (line = read_dataset(line, &set));) {
        char epochs[32] = "";
        if (!isnan(set.epochs))
            snprintf(epochs, sizeof epochs, " (%.3g epochs)", set.epochs);
        if (set.share > 0 && set.share < 1)
            note("mixture: %.3g%% from %.*s%s", 100 * set.share, set.name_size, set.name, epochs);
    }
}

static void report_dataset_losses(tn_trainer *trainer)
{
    dataset_line set;
    for (const char *line = tn_get(trainer, "datasets"); (line = read_dataset(line, &set));)
        if (!isnan(set.val_loss))
            note("step %.0f: validation loss %.4f on %.*s", NUMBER("step"), set.val_loss,
                 set.name_size, set.name);
}

static void state_plan(tn_trainer *trainer)
{
    note("model: %s, %s parameters (layers %s, width %s, heads %s, context %s, vocabulary %s)",
         TEXT("arch"), abbreviated(NUMBER("parameters")).text, TEXT("layers"), TEXT("width"),
         TEXT("heads"), TEXT("context"), TEXT("vocabulary"));

    if (NUMBER("lora-parameters") > 0)
        note("LoRA: %s parameters train (rank %s, alpha %s, targets %s)",
             abbreviated(NUMBER("lora-parameters")).text, TEXT("lora"), TEXT("lora-alpha"),
             TEXT("lora-targets"));

    char length[64];
    double steps = NUMBER("total-steps");
    if (steps > 0)
        snprintf(length, sizeof length, "%.0f steps (%.3g epochs)", steps,
                 steps / NUMBER("epoch-steps"));
    else
        snprintf(length, sizeof length, "%g seconds", NUMBER("time"));
    bool is_bucketed = is_true(trainer, "bucketed");
    note("recipe: %s, batch %s%s, %s at %g, %s, dropout %g", length,
         TEXT(is_bucketed ? "batch-tokens" : "batch-examples"), is_bucketed ? " tokens" : "",
         TEXT("optimizer"), NUMBER("lr"), TEXT("schedule"), NUMBER("dropout"));
    state_mixture(trainer);
    note("device: %s, %s, %.0f MB", TEXT("device-description"), TEXT("device-precision"),
         megabytes(trainer));
    if (NUMBER("suggested-flops") > 0)
        note("the defaults are sized for two CPU cores; on a GPU, try --flops %g",
             NUMBER("suggested-flops"));
    if (NUMBER("processes") > 1)
        note("processes: %s, at ZeRO stage %s, with %sB of optimizer state in process 0",
             TEXT("processes"), TEXT("zero"), abbreviated(NUMBER("optimizer-bytes")).text);
}

static void show_warnings(tn_trainer *trainer)
{
    const char *line = tn_get(trainer, "warnings");
    for (const char *end; line && (end = strchr(line, '\n')); line = end + 1)
        warn("%.*s", (int)(end - line), line);
}

void report_start(tn_trainer *trainer)
{
    double step = NUMBER("step");
    state_plan(trainer);
    show_warnings(trainer);
    if (NUMBER("val-tokens") == 0 && NUMBER("eval-every") > 0)
        note("%s has no validation part, so the best weights will be the last",
             tn_get(trainer, "data-name"));
    if (strcmp(TEXT("config-name"), "config") != 0)
        note("the run's config was written by hand, and is kept; --resume reads %s beside it",
             TEXT("config-name"));
    if (step > 0)
        note("resuming after step %.0f", step);
    if (is_true(trainer, "log-has-gap"))
        warn("%s: the rows up to step %.0f are not all there", tn_get(trainer, "log-path"), step);
    progress_start("tokens", NUMBER("tokens"), 0);
}

void report_row(tn_trainer *trainer, recent_loss *recent)
{
    double step = NUMBER("step"), steps = NUMBER("total-steps");
    double tokens = NUMBER("tokens"), loss = NUMBER("loss");
    if (!isnan(NUMBER("val-margin")))
        note("step %.0f: validation loss %.4f, margin %.4f, accuracy %.4f", step,
             NUMBER("val-loss"), NUMBER("val-margin"), NUMBER("val-accuracy"));
    else if (!isnan(NUMBER("val-loss")))
        note("step %.0f: validation loss %.4f, training loss %.4f in eval mode", step,
             NUMBER("val-loss"), NUMBER("train-eval-loss"));
    report_dataset_losses(trainer);
    if (isnan(loss))
        return;
    recent_loss_add(recent, loss);
    double done = steps > 0 ? step / steps : NUMBER("seconds") / NUMBER("time");
    progress_set_total(done > 0 ? tokens / done : 0);
    char of_steps[32] = "";
    if (steps > 0)
        snprintf(of_steps, sizeof of_steps, "/%.0f", steps);
    progress_update(tokens, "step %.0f%s, loss %.3f (mean of %zu)", step, of_steps,
                    recent_loss_mean(recent), recent_loss_count(recent));
}

void report_sample(tn_trainer *trainer)
{
    double step = NUMBER("step");
    const char *text = tn_get(trainer, "sample-text");
    TN_SCOPED(tn_buffer) line = {0};
    if (text &&
        append_escaped(&line, tn_span_of(text), ESCAPE_SEPARATORS | ESCAPE_UNPRINTABLE) == TN_OK)
        note("step %.0f: sample: %.*s", step, (int)line.size, line.size ? line.data : "");
}

void report_end(tn_trainer *trainer)
{
    double step = NUMBER("step");
    show_warnings(trainer);
    if (step == 0)
        note("stopped before the first step");
    else if (!is_true(trainer, "finished"))
        note("stopped and saved at step %.0f; --resume goes on", step);
    else if (isfinite(NUMBER("best-val-loss")))
        note("best validation loss %.4f, at step %.0f of %.0f", NUMBER("best-val-loss"),
             NUMBER("best-step"), step);
    const char *profile = tn_get(trainer, "profile-text");
    if (profile)
        fputs(profile, stderr);
}
