/* Binning and smoothing. */
#include "train-plot/series.h"

#include "base/memory.h"
#include "base/size.h"

#include <math.h>

static tally merged(tally a, tally b)
{
    if (a.count == 0 || b.count == 0)
        return a.count == 0 ? b : a;
    return (tally){a.count + b.count, a.sum + b.sum, fmin(a.least, b.least), fmax(a.most, b.most)};
}

void tally_add(tally *to, double value)
{
    if (!isnan(value))
        *to = merged(*to, (tally){1, value, value, value});
}

double tally_mean(tally values)
{
    return values.count > 0 ? values.sum / values.count : NAN;
}

static void merge_bin_pairs(series *full)
{
    for (size_t which = 0; which < full->width; which++) {
        bin *bins = full->of[which];
        for (size_t i = 0; i < BIN_LIMIT / 2; i++)
            bins[i] = (bin){merged(bins[2 * i].values, bins[2 * i + 1].values), bins[2 * i].first};
    }
    full->bin_count = BIN_LIMIT / 2;
    full->halvings++;
}

tn_status series_add(series *to, const log_row *row, size_t width)
{
    if (!to->of)
        TN_TRY(TN_ALLOC(to->of, width));
    to->width = width;
    if (to->row_count >> to->halvings == BIN_LIMIT)
        merge_bin_pairs(to);
    size_t index = to->row_count++ >> to->halvings;
    for (size_t which = 0; which < width; which++) {
        if (index == to->bin_count)
            to->of[which][index] = (bin){.first = row->of[which]};
        tally_add(&to->of[which][index].values, row->of[which]);
    }
    to->bin_count = index + 1;
    return TN_OK;
}

void series_release(series *rows)
{
    free(rows->of);
}

/* The window is a triangle centred on the bin, so the curve does not lag. It narrows towards the
 * start, where the loss falls too steeply for a wide one. */
double smoothed(const series *from, quantity which, size_t index, double share)
{
    size_t radius = tn_min((size_t)(share * (double)from->bin_count / 2), index / 3);
    tally window = {0};
    for (size_t i = index - radius; i <= index + radius && i < from->bin_count; i++) {
        double weight = (double)(radius + 1 - (i > index ? i - index : index - i));
        window.count += weight * from->of[which][i].values.count;
        window.sum += weight * from->of[which][i].values.sum;
    }
    return tally_mean(window);
}
