/* The charts that there are, and the points of their curves. */
#ifndef TRAIN_PLOT_CHARTS_H
#define TRAIN_PLOT_CHARTS_H

#include "train-plot/history.h"

typedef enum curve_kind {
    NO_CURVE,
    MIN_MAX,     /* every step, faintly: each bin's minimum and maximum */
    SMOOTH,      /* the steps, smoothed */
    PLAIN,       /* the steps, as they are */
    SCATTER,     /* one step of each bin, coloured by its number */
    VALIDATIONS, /* a point for each */
    BEST         /* the lowest validation loss */
} curve_kind;

typedef struct curve {
    curve_kind kind;
    quantity y;
} curve;

typedef enum chart_scale {
    LOG_IF_WIDE,
    WITH_ZERO
} chart_scale;

enum {
    CHART_COUNT = 10,
    CURVE_LIMIT = 4,
    POINT_LIMIT = 2 * BIN_LIMIT
};

typedef struct chart {
    const char *name, *title;
    quantity x;
    chart_scale scale;
    curve curves[CURVE_LIMIT]; /* of each run, from back to front */
} chart;

extern const chart all_charts[CHART_COUNT];

/* In all_charts, one such stands for a chart of each source. */
static inline bool is_source_chart(const chart *shown)
{
    return shown->curves[0].y >= FIRST_SOURCE;
}

typedef struct point {
    double x, y, step;
} point;

/* Returns the number of points, all finite. */
size_t curve_points(const history *run, quantity x, curve line, double smoothing,
                    point points[POINT_LIMIT]);

#endif
