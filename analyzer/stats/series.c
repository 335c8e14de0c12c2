#include "analyzer/stats/series.h"

#include <string.h>

void series_coarsen(struct series *series)
{
    series->shift++;
    if (!series->total)
        return;
    for (size_t i = 0; i < SERIES_BINS / 2; i++)
        series->bins[i] = series->bins[2 * i] + series->bins[2 * i + 1];
    memset(&series->bins[SERIES_BINS / 2], 0, sizeof(series->bins) / 2);
}

void series_spread(struct series *series, uint64_t from_ns, uint64_t last_ns, uint64_t amount)
{
    series_add(series, last_ns, 0);
    while (from_ns >> series->shift < last_ns >> series->shift) {
        uint64_t edge_ns = ((from_ns >> series->shift) + 1) << series->shift;
        double share = (double)(edge_ns - from_ns) / ((double)(last_ns - from_ns) + 1);
        uint64_t part = (uint64_t)((double)amount * share);

        series_add(series, from_ns, part);
        amount -= part;
        from_ns = edge_ns;
    }
    series_add(series, last_ns, amount);
}

void series_fit(struct series *series, uint64_t end_ns, uint64_t width_ns)
{
    while (end_ns >> series->shift >= SERIES_BINS || width_ns >> series->shift > 1)
        series_coarsen(series);
}
