#include "analyzer/stats/series.h"

#include <string.h>

void series_coarsen(struct series *series)
{
    for (size_t i = 0; i < SERIES_BINS / 2; i++)
        series->bins[i] = series->bins[2 * i] + series->bins[2 * i + 1];
    memset(&series->bins[SERIES_BINS / 2], 0, sizeof(series->bins) / 2);
    series->shift++;
}

void series_fit(struct series *series, uint64_t end_ns, uint64_t width_ns)
{
    while (end_ns >> series->shift >= SERIES_BINS || width_ns >> series->shift > 1)
        series_coarsen(series);
}
