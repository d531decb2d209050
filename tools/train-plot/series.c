/* Binning and smoothing. */
#include "train-plot/series.h"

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
    for (size_t i = 0; i < BIN_LIMIT / 2; i++) {
        bin pair = full->bins[2 * i];
        for (size_t which = 0; which < QUANTITY_COUNT; which++)
            pair.of[which] = merged(pair.of[which], full->bins[2 * i + 1].of[which]);
        full->bins[i] = pair;
    }
    full->bin_count = BIN_LIMIT / 2;
    full->halvings++;
}

void series_add(series *to, const log_row *row)
{
    if (to->row_count >> to->halvings == BIN_LIMIT)
        merge_bin_pairs(to);
    size_t index = to->row_count++ >> to->halvings;
    if (index == to->bin_count)
        to->bins[to->bin_count++] = (bin){.first = *row};
    for (size_t which = 0; which < QUANTITY_COUNT; which++)
        tally_add(&to->bins[index].of[which], row->of[which]);
}

/* The window is a triangle centred on the bin, so the curve does not lag. It narrows towards the
 * start, where the loss falls too steeply for a wide one. */
double smoothed(const series *from, quantity which, size_t index, double share)
{
    size_t radius = tn_min((size_t)(share * (double)from->bin_count / 2), index / 3);
    tally window = {0};
    for (size_t i = index - radius; i <= index + radius && i < from->bin_count; i++) {
        double weight = (double)(radius + 1 - (i > index ? i - index : index - i));
        window.count += weight * from->bins[i].of[which].count;
        window.sum += weight * from->bins[i].of[which].sum;
    }
    return tally_mean(window);
}
