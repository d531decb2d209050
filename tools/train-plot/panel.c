/* One chart in gnuplot's language: its axes, and the look of its curves. */
#include "train-plot/figure.h"

#include "base/size.h"
#include "train-plot/zoom.h"

#include <math.h>

enum {
    MIN_MAX_RUN_LIMIT = 4, /* more would hide each other */
    TEXT_MARGINS = 14,     /* columns beside a terminal's chart, at most */
    TURN_LIMIT = 4,        /* runs that take turns at a terminal's columns */
    FEW_VALIDATIONS = 4,   /* fewer make no curve */
    WIDE_RATIO = 12        /* of the largest value to the least, for a logarithmic axis */
};

/* The first are Okabe and Ito's, which stay apart for colour-blind readers. */
unsigned run_colour(size_t index)
{
    static const unsigned colours[] = {0x0072b2, 0xd55e00, 0x009e73, 0xcc79a7, 0xe69f00, 0x56b4e9,
                                       0x333333, 0x7b3fb5, 0x8c6d31, 0x99a800, 0x999999};
    return colours[index % TN_COUNT(colours)];
}

/* Filled, then open. With the colours, these repeat only after 110 runs. */
int run_point_type(size_t index)
{
    static const int types[] = {7, 5, 9, 13, 11, 6, 4, 8, 12, 10};
    return types[index % TN_COUNT(types)];
}

static unit unit_for(const figure *page, quantity which, double most)
{
    if (which == SECONDS)
        return page->numbers.time_unit;
    if ((which != STEP && which != THROUGHPUT) || most < 1e4)
        return (unit){1, ""};
    return most < 2e6 ? (unit){1e3, "k"} : (unit){1e6, "M"};
}

typedef struct panel {
    const figure *page;
    const chart *shown;
    curve curves[CURVE_LIMIT]; /* those of the chart that can be read together */
    size_t curve_count;
    double top;       /* of a zoomed axis; otherwise infinite */
    tally x, y, step; /* over its points up to that */
    unit x_unit, y_unit, step_unit;
    bool has[BEST + 1]; /* by kind of curve */
} panel;

static bool is_loss_chart(const chart *shown)
{
    return shown->curves[0].y == LOSS;
}

static bool is_shared_terminal(const figure *page)
{
    return page->medium == TERMINAL && page->run_count > 1;
}

/* A terminal has room for only one curve of each of several runs. */
static curve_kind loss_to_compare(const figure *page)
{
    for (size_t run = 0; run < page->run_count; run++)
        if (page->runs[run].validations.row_count < FEW_VALIDATIONS ||
            isnan(page->runs[run].latest.of[VAL_LOSS]))
            return SMOOTH;
    return VALIDATIONS;
}

static void choose_curves(panel *p)
{
    const figure *page = p->page;
    bool is_loss = is_loss_chart(p->shown);
    bool zooms = page->zooms && (is_loss || is_source_chart(p->shown));
    bool is_crowded = zooms || page->medium == TERMINAL || page->run_count > MIN_MAX_RUN_LIMIT;
    for (const curve *line = p->shown->curves; line < p->shown->curves + CURVE_LIMIT; line++) {
        if (is_loss && is_shared_terminal(page) ? line->kind == loss_to_compare(page)
                                                : line->kind != MIN_MAX || !is_crowded)
            p->curves[p->curve_count++] = *line;
    }
    p->top = zooms ? zoomed_top(page, p->curves, p->curve_count) : INFINITY;
}

static size_t points_of(const panel *p, size_t run, curve line, point points[POINT_LIMIT])
{
    return curve_points(&p->page->runs[run], p->shown->x, line, p->page->smoothing, points);
}

static void find_ranges(panel *p)
{
    point points[POINT_LIMIT];
    for (const curve *line = p->curves; line < p->curves + p->curve_count; line++) {
        for (size_t run = 0; run < p->page->run_count; run++) {
            size_t count = points_of(p, run, *line, points);
            p->has[line->kind] |= count > 0;
            for (size_t i = 0; i < count; i++) {
                if (points[i].y > p->top)
                    continue;
                tally_add(&p->x, points[i].x);
                tally_add(&p->y, points[i].y);
                tally_add(&p->step, points[i].step);
            }
        }
    }
    p->x_unit = unit_for(p->page, p->shown->x, p->x.most);
    p->y_unit = unit_for(p->page, p->shown->curves[0].y, p->y.most);
    p->step_unit = unit_for(p->page, STEP, p->step.most);
}

/* Where curves meet in a terminal, the last would hide the others. So the runs take turns at the
 * columns, and each curve is interpolated at its own. One that is too short keeps a point. */
static size_t take_turns(const panel *p, size_t run, point points[POINT_LIMIT], size_t count)
{
    point given[POINT_LIMIT];
    memcpy(given, points, count * sizeof *points);
    size_t columns = p->page->text_width - TEXT_MARGINS;
    size_t turns = tn_min(p->page->run_count, TURN_LIMIT), kept = 0, next = 1;
    for (size_t column = run % turns; column <= columns; column += turns) {
        double x = p->x.least + (p->x.most - p->x.least) * (double)column / (double)columns;
        while (next < count && given[next].x < x)
            next++;
        if (next >= count || x < given[next - 1].x || given[next].x <= given[next - 1].x)
            continue;
        point before = given[next - 1], after = given[next];
        double share = (x - before.x) / (after.x - before.x);
        points[kept++] = (point){x, before.y + share * (after.y - before.y), before.step};
    }
    if (kept == 0)
        points[kept++] = given[count - 1];
    return kept;
}

/* gnuplot puts ticks only at powers of ten, which are too few for a range of a few decades. */
static tn_status write_log_axis(char axis, tally values, tn_buffer *to)
{
    if (values.least <= 0 || values.most < WIDE_RATIO * values.least)
        return TN_OK;
    TN_TRY(tn_buffer_print(to, "set logscale %c\nset autoscale %cfix\n", axis, axis));
    if (values.most > 1000 * values.least)
        return TN_OK;
    double decade = pow(10, floor(log10(values.least)));
    TN_TRY(tn_buffer_print(to, "set %ctics (%g", axis, decade));
    for (int i = 0; i < 4; i++) {
        TN_TRY(tn_buffer_print(to, ", %g, %g, %g", 2 * decade, 5 * decade, 10 * decade));
        decade *= 10;
    }
    return tn_buffer_print(to, ")\n");
}

/* A round distance between ticks, which leaves room for their labels. */
static double tick_spacing(tally values, unit counted_in, int most_ticks)
{
    double least = fmax(values.most - values.least, 1) / most_ticks / counted_in.size;
    double decade = pow(10, floor(log10(least)));
    return decade * (least <= decade ? 1 : least <= 2 * decade ? 2 : least <= 5 * decade ? 5 : 10);
}

static tn_status write_axes(const panel *p, tn_buffer *to)
{
    const chart *shown = p->shown;
    TN_TRY(tn_buffer_print(to, "set xlabel '%s'\nset format x '%%.7g%s'\nset format y '%%.7g%s'\n",
                           shown->x == STEP      ? "step"
                           : shown->x == SECONDS ? "time"
                                                 : "loss",
                           p->x_unit.suffix, p->y_unit.suffix));
    if (shown->x == LOSS) {
        TN_TRY(write_log_axis('x', p->x, to));
        TN_TRY(tn_buffer_print(to, "set format cb '%%.7g%s'\nset cbtics %g\n", p->step_unit.suffix,
                               tick_spacing(p->step, p->step_unit, 6)));
    } else {
        /* From a little before the first point to a little after the last. */
        double margin = fmax(p->x.most - p->x.least, 1) / 40;
        TN_TRY(tn_buffer_print(
            to, "set xrange [%.15g:%.15g]\nset xtics %g\n", (p->x.least - margin) / p->x_unit.size,
            (p->x.most + margin) / p->x_unit.size, tick_spacing(p->x, p->x_unit, 8)));
    }
    if (isfinite(p->top) && p->y.most < WIDE_RATIO * p->y.least && p->y.least < p->top) {
        double margin = (p->top - p->y.least) / (p->page->medium == TERMINAL ? 14 : 30);
        return tn_buffer_print(to, "set yrange [%.9g:%.9g]\n", p->y.least - margin,
                               p->top + margin);
    }
    if (shown->scale == LOG_IF_WIDE)
        return write_log_axis('y', p->y, to);
    return tn_buffer_print(to, "set yrange [*<0:0<*]\nset xzeroaxis linetype %s\n",
                           p->page->medium == TERMINAL ? "0" : "1 linecolor '#808080'");
}

static tn_status write_terminal_style(const panel *p, curve_kind kind, size_t run, tn_buffer *to)
{
    int mark = p->page->run_count > 1 ? run_letter(run) : kind == VALIDATIONS ? 'o' : '.';
    if (kind == SCATTER && p->page->run_count == 1) /* for a colour, the tenth of the run */
        return tn_buffer_print(to, "using 1:2:(sprintf('%%d', 9.999 * $3 / %.15g)) with labels",
                               fmax(p->step.most, 1) / p->step_unit.size);
    return tn_buffer_print(to, "using 1:2:('%c') with labels", kind == BEST ? '*' : mark);
}

/* Alone, a run has one colour for training and another for validation. */
static tn_status write_picture_style(const panel *p, curve_kind kind, size_t run, tn_buffer *to)
{
    bool is_alone = p->page->run_count == 1;
    unsigned colour = run_colour(is_alone && (kind == VALIDATIONS || kind == BEST) ? 1 : run);
    switch (kind) {
    case MIN_MAX:
        return tn_buffer_print(to, "with lines linecolor '#%02x%06x'", is_alone ? 0xc0 : 0xd8,
                               colour);
    case SCATTER:
        return tn_buffer_print(to, "using 1:2:3 with points pointtype %d pointsize 0.55 palette",
                               run_point_type(run));
    case VALIDATIONS:
        return tn_buffer_print(to,
                               "with linespoints pointtype %d pointsize 0.7 pointinterval %zu "
                               "linewidth 1.3 dashtype %s linecolor '#%06x'",
                               run_point_type(run),
                               1 + p->page->runs[run].validations.bin_count / 64,
                               !is_alone && p->has[SMOOTH] ? "(4, 3)" : "solid", colour);
    case BEST:
        return tn_buffer_print(
            to, "with points pointtype 6 pointsize 2.2 linewidth 2 linecolor '#%06x'", colour);
    default:
        if (p->page->runs[run].steps.bin_count == 1) /* too short for a line */
            return tn_buffer_print(to, "with points pointtype 7 linecolor '#%06x'", colour);
        return tn_buffer_print(to, "with lines linewidth 2 linecolor '#%06x'", colour);
    }
}

static tn_status write_curve(const panel *p, curve line, size_t run, tn_buffer *data,
                             tn_buffer *commands)
{
    static const char *const kind_names[] = {
        [MIN_MAX] = "spread", [SMOOTH] = "training",        [PLAIN] = "plain",
        [SCATTER] = "cloud",  [VALIDATIONS] = "validation", [BEST] = "best"};
    point points[POINT_LIMIT];
    size_t count = points_of(p, run, line, points);
    if (count == 0)
        return TN_OK;
    if (is_shared_terminal(p->page) && line.kind != SCATTER)
        count = take_turns(p, run, points, count);
    TN_SCOPED(tn_buffer) block = {0};
    TN_TRY(tn_buffer_print(&block, "$chart%td_%s%zu", p->shown - p->page->charts,
                           kind_names[line.kind], run));
    TN_TRY(tn_buffer_print(data, "%s << END\n", block.data));
    for (const point *at = points; at < points + count; at++)
        TN_TRY(tn_buffer_print(data, "%.9g %.7g %.9g\n", at->x / p->x_unit.size,
                               at->y / p->y_unit.size, at->step / p->step_unit.size));
    TN_TRY(tn_buffer_print(data, "END\n"));

    bool on_terminal = p->page->medium == TERMINAL;
    TN_TRY(tn_buffer_print(commands, "%s ", block.data));
    TN_TRY((on_terminal ? write_terminal_style : write_picture_style)(p, line.kind, run, commands));
    bool in_key = !on_terminal && run == 0 && is_loss_chart(p->shown);
    const char *label = line.kind == SMOOTH ? "batch loss, smoothed" : kind_names[line.kind];
    return tn_buffer_print(commands, " title '%s', ", in_key && line.kind != MIN_MAX ? label : "");
}

/* In a terminal, the title is the legend too. */
static const char *title_suffix(const panel *p)
{
    bool is_alone = p->page->run_count == 1;
    if (p->page->medium != TERMINAL)
        return p->has[SCATTER] ? ", coloured by step" : "";
    if (is_loss_chart(p->shown) && is_alone && p->has[VALIDATIONS])
        return " (. batch loss, smoothed; o validation; * best)";
    if (is_loss_chart(p->shown))
        return p->has[VALIDATIONS] ? " (validation)" : " (batch loss, smoothed)";
    return p->has[SCATTER] && is_alone ? " (0 early, 9 late)" : "";
}

static tn_status write_title(const panel *p, tn_buffer *to)
{
    TN_TRY(tn_buffer_print(to, "set title '%s%s'", p->shown->title, title_suffix(p)));
    if (is_source_chart(p->shown)) {
        const source_list *sources = p->page->numbers.sources;
        size_t index = p->shown->curves[0].y - FIRST_SOURCE;
        const char *name = index < sources->count ? source_name(sources, index) : "each source";
        TN_TRY(tn_buffer_print(to, " . "));
        TN_TRY(write_string(p->page, cell_of(name).text, to));
    }
    return tn_buffer_print(to, "\n");
}

tn_status write_panel(const figure *page, const chart *shown, tn_buffer *data, tn_buffer *commands)
{
    panel p = {page, shown};
    choose_curves(&p);
    find_ranges(&p);
    TN_TRY(write_title(&p, commands));
    if (p.y.count == 0)
        return tn_buffer_print(commands, "unset xtics\nunset ytics\nset label 'not measured' "
                                         "at graph 0.5, graph 0.5 center\n"
                                         "plot [0:1] [0:1] -1 title ''\n");
    TN_TRY(write_axes(&p, commands));
    TN_TRY(tn_buffer_print(commands, "plot "));
    for (size_t i = 0; i < p.curve_count; i++)
        for (size_t run = 0; run < page->run_count; run++)
            TN_TRY(write_curve(&p, p.curves[i], run, data, commands));
    commands->size -= strlen(", ");
    return tn_buffer_print(commands, "\n");
}
