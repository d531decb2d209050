/* The charts that there are, and the points of their curves. */
#include "train-plot/charts.h"

#include <math.h>

/* clang-format off */
const chart all_charts[CHART_COUNT] = {
    {"loss", "Loss by step", STEP, LOG_IF_WIDE,
     {{MIN_MAX, LOSS}, {SMOOTH, LOSS}, {VALIDATIONS, VAL_LOSS}, {BEST, VAL_LOSS}}},
    {"time", "Loss by time", SECONDS, LOG_IF_WIDE,
     {{MIN_MAX, LOSS}, {SMOOTH, LOSS}, {VALIDATIONS, VAL_LOSS}, {BEST, VAL_LOSS}}},
    {"gap", "Generalisation gap", STEP, WITH_ZERO,
     {{VALIDATIONS, GAP}}},
    {"change", "Change in loss at each validation", STEP, WITH_ZERO,
     {{VALIDATIONS, CHANGE}}},
    {"grad-norm", "Gradient norm", STEP, LOG_IF_WIDE,
     {{MIN_MAX, GRAD_NORM}, {SMOOTH, GRAD_NORM}}},
    {"grad-loss", "Gradient norm against loss", LOSS, LOG_IF_WIDE,
     {{SCATTER, GRAD_NORM}}},
    {"lr", "Learning rate", STEP, WITH_ZERO,
     {{PLAIN, LR}}},
    {"throughput", "Tokens per second", STEP, WITH_ZERO,
     {{MIN_MAX, THROUGHPUT}, {SMOOTH, THROUGHPUT}}},
    {"step-time", "Milliseconds per step", STEP, LOG_IF_WIDE,
     {{MIN_MAX, STEP_MS}, {SMOOTH, STEP_MS}}},
    {"sources", "Validation loss on ", STEP, LOG_IF_WIDE,
     {{VALIDATIONS, FIRST_SOURCE}}},
};
/* clang-format on */

static size_t add_point(point *points, size_t count, point next)
{
    points[count] = next;
    return count + (isfinite(next.x) && isfinite(next.y));
}

/* Throughput is tokens over time. A mean of the steps' own rates would all but hide the slow ones.
 */
static double smooth_value(const series *from, quantity which, size_t index, double share)
{
    if (which != THROUGHPUT)
        return smoothed(from, which, index, share);
    return 1000 * smoothed(from, STEP_TOKENS, index, share) / smoothed(from, STEP_MS, index, share);
}

size_t curve_points(const history *run, quantity x, curve line, double smoothing,
                    point points[POINT_LIMIT])
{
    const series *from = line.kind == VALIDATIONS ? &run->validations : &run->steps;
    if (line.kind == NO_CURVE || line.y >= from->width)
        return 0;
    if (line.kind == BEST) {
        const double *best = run->best.of;
        bool is_drawn = best[STEP] >= from->of[STEP][0].first;
        return is_drawn ? add_point(points, 0, (point){best[x], best[line.y], best[STEP]}) : 0;
    }
    size_t count = 0;
    for (size_t i = 0; i < from->bin_count; i++) {
        bin across = from->of[x][i], up = from->of[line.y][i], step = from->of[STEP][i];
        if (up.values.count == 0)
            continue;
        point next = {tally_mean(across.values), tally_mean(up.values), tally_mean(step.values)};
        if (line.kind == MIN_MAX) {
            count = add_point(points, count, (point){next.x, up.values.most, next.step});
            next.y = up.values.least;
        } else if (line.kind == SMOOTH) {
            next.y = smooth_value(from, line.y, i, smoothing);
        } else if (line.kind == SCATTER) {
            next = (point){across.first, up.first, step.first};
        }
        count = add_point(points, count, next);
    }
    return count;
}
