/* What is to be drawn, and the gnuplot script that draws it. */
#ifndef TRAIN_PLOT_FIGURE_H
#define TRAIN_PLOT_FIGURE_H

#include "train-plot/charts.h"
#include "train-plot/table.h"

typedef enum figure_medium {
    TERMINAL,
    PNG,
    SVG
} figure_medium;

typedef struct figure {
    figure_medium medium;
    const history *runs;
    size_t run_count;
    chart charts[CHART_COUNT + SOURCE_LIMIT];
    size_t chart_count;
    double smoothing;
    bool zooms; /* the loss axis fits the part where the runs differ */
    table numbers;
    size_t text_width, text_height; /* a chart's, in a terminal */
} figure;

/* The whole script (page.c). A picture has the table in it; for a terminal, that is left out. */
tn_status write_page(const figure *page, tn_buffer *script) TN_CHECKED;

/* Users' text, as a gnuplot string (page.c). */
tn_status write_string(const figure *page, const char *name, tn_buffer *to) TN_CHECKED;

/* One of the page's charts (panel.c): the data of its curves, which gnuplot wants before the page
 * is begun, and the commands that draw it. */
tn_status write_panel(const figure *page, const chart *shown, tn_buffer *data,
                      tn_buffer *commands) TN_CHECKED;

/* How a run is told from the others in a picture: 0xRRGGBB, and one of gnuplot's point types. */
unsigned run_colour(size_t index);
int run_point_type(size_t index);

#endif
