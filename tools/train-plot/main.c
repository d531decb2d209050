/* train-plot: charts and key numbers of training runs. */
#include "base/file.h"
#include "base/memory.h"
#include "base/size.h"
#include "common/options.h"
#include "common/progress.h"
#include "common/signals.h"
#include "common/tool.h"
#include "train-plot/figure.h"
#include "train-plot/gnuplot.h"

#include <fnmatch.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    DRAWN_RUN_LIMIT = 100
};

typedef struct settings {
    figure page;
    const char *output, *charts;
    const chart *named[CHART_COUNT];
    size_t named_count, from;
    bool table;
} settings;

static const option_spec options[] = {
    {TN_TEXT_FIELD("output", settings, output), 'o', "FILE",
     "a .png or .svg to write (default: draw in the terminal)", .heading = "Output"},
    {TN_FLAG_FIELD("table", settings, table), 0, NULL, "print only the table, as TSV"},
    {TN_TEXT_FIELD("charts", settings, charts), 0, "NAME,...",
     "all, loss, time, gap, change, grad-norm, grad-loss, lr, throughput, step-time, sources",
     .heading = "Charts (default: all in a file, loss in the terminal)"},
    {TN_COUNT_FIELD("from", settings, from, 0, INFINITY), 0, "STEP",
     "start at this step, and do not zoom the loss axis"},
    {TN_REAL_FIELD("smooth", settings, page.smoothing, 0, 1), 0, "X",
     "smoothing window, as a fraction of the run (default: 0.05)"},
};

static const command_spec command = {
    .summary = "Chart training runs, finished or not. A RUN is train's folder, or its log.tsv.",
    .usages = (const char *const[]){"[-o FILE] [options] RUN...", "--table RUN...", NULL},
    .example = "train-plot sweep/lr-* -o sweep.png",
    .options = options,
    .option_count = TN_COUNT(options),
};

static tn_status add_charts(settings *chosen, tn_span name)
{
    bool is_all = tn_span_equal(name, tn_span_of("all")), is_known = false;
    for (const chart *next = all_charts; next < all_charts + CHART_COUNT; next++) {
        if (!is_all && !tn_span_equal(name, tn_span_of(next->name)))
            continue;
        is_known = true;
        size_t place = 0;
        while (place < chosen->named_count && chosen->named[place] != next)
            place++;
        if (place == chosen->named_count)
            chosen->named[chosen->named_count++] = next;
    }
    return is_known ? TN_OK : usage_error("no chart is named '%.*s'", (int)name.size, name.data);
}

static tn_status plan_page(settings *chosen)
{
    figure *page = &chosen->page;
    if (page->run_count > DRAWN_RUN_LIMIT)
        return usage_error(
            "%zu runs are more than the %d that can be drawn; --table takes any number",
            page->run_count, DRAWN_RUN_LIMIT);
    if (!chosen->output)
        page->medium = TERMINAL;
    else if (fnmatch("*.png", chosen->output, FNM_CASEFOLD) == 0)
        page->medium = PNG;
    else if (fnmatch("*.svg", chosen->output, FNM_CASEFOLD) == 0)
        page->medium = SVG;
    else
        return usage_error("-o needs a name that ends in .png or .svg, not '%s'", chosen->output);

    const char *name = chosen->charts ? chosen->charts : chosen->output ? "all" : "loss";
    for (const char *end;; name = end + 1) {
        end = strchrnul(name, ',');
        TN_TRY(add_charts(chosen, (tn_span){name, (size_t)(end - name)}));
        if (!*end)
            return TN_OK;
    }
}

/* With no source, `sources` is left out, unless that would leave no chart. */
static void place_charts(settings *chosen, size_t source_count)
{
    figure *page = &chosen->page;
    for (size_t i = 0; i < chosen->named_count; i++) {
        chart next = *chosen->named[i];
        size_t copies = is_source_chart(&next) ? tn_max(source_count, chosen->named_count == 1) : 1;
        for (; copies > 0; copies--, next.curves[0].y++)
            page->charts[page->chart_count++] = next;
    }
}

/* A chart is as wide as the window, and leaves room for the table. */
static tn_status fit_to_terminal(figure *page, tn_buffer *table_text)
{
    struct winsize window;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) != 0 || window.ws_col == 0)
        window = (struct winsize){.ws_row = 24, .ws_col = 80};
    page->text_width = tn_min(tn_max(window.ws_col, 60), 200) - 1;
    TN_TRY(write_aligned_table(&page->numbers, page->text_width + 1, isatty(STDOUT_FILENO),
                               table_text));
    size_t lines = 1;
    for (size_t i = 0; i < table_text->size; i++)
        lines += table_text->data[i] == '\n';
    size_t spare = window.ws_row - tn_min(window.ws_row, lines);
    page->text_height = tn_min(tn_max(spare, page->run_count > 1 ? 22 : 18), 32);
    return TN_OK;
}

static tn_status draw(figure *page, const char *output)
{
    TN_SCOPED(tn_buffer) table_text = {0};
    TN_SCOPED(tn_buffer) script = {0};
    TN_SCOPED(tn_buffer) picture = {0};
    if (!output)
        TN_TRY(fit_to_terminal(page, &table_text));
    TN_TRY(write_page(page, &script));
    TN_TRY(run_gnuplot(tn_buffer_span(&script), &picture));
    progress_erase();
    if (!output) {
        /* gnuplot leaves its last line unended. */
        TN_TRY(print_bytes(tn_buffer_span(&picture)));
        TN_TRY(print("\n"));
        return print_bytes(tn_buffer_span(&table_text));
    }
    defer_stop_signals();
    TN_TRY(tn_write_file(output, picture.data, picture.size));
    return print("%s\n", output);
}

/* A run with no checkpoint has no say. */
static void warn_of_vocabularies(const history *runs, size_t count)
{
    const history *first = NULL;
    for (const history *run = runs; run < runs + count; run++) {
        if (run->settings.vocab_size == 0)
            continue;
        if (!first)
            first = run;
        if (run->settings.vocab_hash != first->settings.vocab_hash) {
            warn("%s and %s have different vocabularies (%zu and %zu tokens), so their losses per "
                 "token are not comparable; compare ckpt-eval's bits per byte",
                 first->name, run->name, first->settings.vocab_size, run->settings.vocab_size);
            return;
        }
    }
}

static tn_status read_and_show(settings *chosen, char **names, source_list *sources, history *runs)
{
    figure *page = &chosen->page;
    for (size_t i = 0; i < page->run_count; i++) {
        /* A table needs no curves. */
        TN_TRY(read_history(names[i], chosen->table ? SIZE_MAX : chosen->from, sources, &runs[i]));
        if (!chosen->table && runs[i].steps.row_count == 0)
            warn("%s: no steps to draw yet", runs[i].name);
    }
    progress_erase();
    if (sources->overflowed)
        warn("only the first %d sources' validation losses are shown", SOURCE_LIMIT);
    warn_of_vocabularies(runs, page->run_count);
    page->runs = runs;
    make_table(runs, page->run_count, sources, &page->numbers);
    place_charts(chosen, sources->count);
    return chosen->table ? print_tabbed_table(&page->numbers) : draw(page, chosen->output);
}

static tn_status run(int argc, char **argv)
{
    settings chosen = {.page.smoothing = 0.05};
    command_line line = {&command, &chosen};
    TN_TRY(parse_command_line(&line, argc, argv));
    for (size_t i = 0; i < TN_COUNT(options) && chosen.table; i++)
        if (line.given[i] && strcmp(options[i].field.name, "table") != 0)
            return usage_error("--%s does not go with --table", options[i].field.name);
    size_t count = chosen.page.run_count = line.operand_count;
    if (count == 0)
        return usage_error("name a run's folder, or several");
    if (!chosen.table)
        TN_TRY(plan_page(&chosen));

    TN_SCOPED(source_list) sources = {0};
    TN_FREED history *runs = NULL;
    TN_TRY(TN_ALLOC(runs, count));
    chosen.page.zooms = count > 1 && !was_given(&line, "from");
    tn_status status = read_and_show(&chosen, line.operands, &sources, runs);
    for (size_t i = 0; i < count; i++)
        history_release(&runs[i]);
    return status;
}

int main(int argc, char **argv)
{
    return tool_main(argc, argv, run);
}
