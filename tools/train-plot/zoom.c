/* The axis reaches a few times the runs' final difference above the worst of them. But it shows at
 * least the last half of every run, and at most its last nine tenths. */
#include "train-plot/zoom.h"

#include <math.h>

static const double DIFFERENCES = 4, LEAST_SHOWN = 0.5, MOST_SHOWN = 0.9;

/* The highest value in that share of a run's steps, at its end. */
static double highest_in_last(double share, const history *run, const point *points, size_t count)
{
    double highest = -INFINITY;
    for (size_t i = 0; i < count; i++)
        if (points[i].step >= (1 - share) * run->latest.of[STEP])
            highest = fmax(highest, points[i].y);
    return highest;
}

double zoomed_top(const figure *page, const curve *curves, size_t count)
{
    double wanted = -INFINITY, least = -INFINITY, most = -INFINITY;
    for (const curve *line = curves; line < curves + count; line++) {
        tally finals = {0};
        for (const history *run = page->runs; run < page->runs + page->run_count; run++) {
            point points[POINT_LIMIT];
            size_t size = curve_points(run, STEP, *line, page->smoothing, points);
            if (size == 0 || (line->kind != SMOOTH && line->kind != VALIDATIONS))
                continue;
            tally_add(&finals, points[size - 1].y);
            least = fmax(least, highest_in_last(LEAST_SHOWN, run, points, size));
            most = fmax(most, highest_in_last(MOST_SHOWN, run, points, size));
        }
        if (finals.count > 0)
            wanted = fmax(wanted, finals.most + DIFFERENCES * (finals.most - finals.least));
    }
    return isfinite(most) ? fmin(fmax(wanted, least), most) : INFINITY;
}
