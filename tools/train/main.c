/* train: shard directories in, a run folder out. The library's trainer does the work, and this
 * adds the command line, signals and messages.
 *
 * Under a launcher every process runs all of this, but only the leader prints. */
#include "common/progress.h"
#include "common/signals.h"
#include "common/tool.h"
#include "report.h"
#include "settings.h"

#include <signal.h>

typedef struct run_state {
    bool is_spooling;
    recent_loss recent;
} run_state;

static bool leads(const tn_trainer *trainer)
{
    return tn_get_number(trainer, "rank") == 0;
}

static void show_spooling(run_state *run, double tokens)
{
    if (!run->is_spooling) {
        run->is_spooling = true;
        defer_stop_signals();
        progress_start("tokens", 0, 0);
    }
    progress_update(tokens, "spooled %s tokens", abbreviated(tokens).text);
}

static void show_reference(const tn_trainer *trainer)
{
    double done = tn_get_number(trainer, "scored-pairs");
    double total = tn_get_number(trainer, "reference-pairs");
    if (done == 0) {
        note("DPO: scoring %.0f pairs with the reference model", total);
        progress_start("pairs", 0, total);
    }
    progress_update(done, "scored %.0f pairs", done);
}

static int observe(void *state, tn_trainer *trainer, tn_trainer_event event)
{
    run_state *run = state;
    if (event == TN_TRAINER_SPOOL)
        show_spooling(run, tn_get_number(trainer, "spooled-tokens"));
    else if (event == TN_TRAINER_REFERENCE && leads(trainer))
        show_reference(trainer);
    else if (event == TN_TRAINER_LOG_ROW && leads(trainer))
        report_row(trainer, &run->recent);
    else if (event == TN_TRAINER_SAMPLE)
        report_sample(trainer);
    return caught_signal();
}

static tn_status train(tn_trainer *trainer)
{
    if (leads(trainer))
        report_start(trainer);
    TN_TRY(check_stop_signals());
    bool speaks = leads(trainer) && !is_quiet();
    catch_ending_signals(speaks ? "saving and stopping; Ctrl-C again exits without saving" : NULL);
    TN_TRY(tn_trainer_run(trainer));
    if (leads(trainer))
        report_end(trainer);
    /* A signal that stopped one process is the way that all of them end. */
    int number = (int)tn_get_number(trainer, "stop-code");
    if (number > 0 && !caught_signal())
        raise(number);
    if (!caught_signal())
        signal(SIGPIPE, SIG_DFL); /* all is saved, so a closed stdout may end us as usual */
    return TN_OK;
}

static tn_status name_data(tn_trainer *trainer, const command_line *line)
{
    if (line->operand_count > 0)
        TN_TRY(tn_set(trainer, "data", line->operands[0]));
    if (line->operand_count > 1 && tn_get(trainer, "also-data"))
        return usage_error(
            "name a mixture's directories as operands or with --also-data, not both");
    for (size_t i = 1; i < line->operand_count; i++)
        TN_TRY(tn_set(trainer, "also-data", line->operands[i]));
    return TN_OK;
}

static tn_status parse_and_train(tn_trainer *trainer, int argc, char **argv)
{
    command_line line = {&train_command, &(train_settings){trainer}};
    TN_TRY(parse_command_line(&line, argc, argv));
    TN_TRY(name_data(trainer, &line));
    run_state run = {0};
    TN_TRY(tn_trainer_observe(trainer, observe, &run));
    TN_TRY(tn_trainer_open(trainer, NULL));
    if (is_true(trainer, "print-config"))
        return leads(trainer) ? print_config(trainer) : TN_OK;
    if (!is_true(trainer, "finished"))
        TN_TRY(train(trainer));
    return leads(trainer) && !caught_signal() ? print("%s\n", tn_get(trainer, "best-path")) : TN_OK;
}

/* A launcher kills the rest when one exits with a status other than 0, and reports that status. So
 * they leave it to the leader, even after a signal: it may have yet to say that the save failed. */
static bool leaves_status_to_leader;

static tn_status run(int argc, char **argv)
{
    tn_trainer *trainer;
    TN_TRY(tn_trainer_create(&trainer));
    tn_status status = parse_and_train(trainer, argc, argv);
    status = tn_trainer_finish(trainer, status == TN_OK ? flush_output() : status);
    if (is_true(trainer, "must-report"))
        report_failure(status);
    leaves_status_to_leader = !leads(trainer);
    tn_trainer_free(trainer);
    return leaves_status_to_leader ? TN_OK : status;
}

int main(int argc, char **argv)
{
    int exit_status = tool_main(argc, argv, run);
    return leaves_status_to_leader ? 0 : exit_status;
}
