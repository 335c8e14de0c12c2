/* Sums over time in a fixed number of bins, which double in width as time passes. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define SERIES_BINS 1024U

/* All zero is empty, with bins of 1 ns. */
struct series {
    unsigned shift; /* a bin is 1 << shift ns wide */
    uint64_t total;
    uint64_t bins[SERIES_BINS];
};

void series_coarsen(struct series *series);

static inline void series_add(struct series *series, uint64_t time_ns, uint64_t amount)
{
    while (time_ns >> series->shift >= SERIES_BINS)
        series_coarsen(series);
    series->bins[time_ns >> series->shift] += amount;
    series->total += amount;
}

/* Adds `amount` evenly over the time from `from_ns` to `last_ns`, which is included. */
void series_spread(struct series *series, uint64_t from_ns, uint64_t last_ns, uint64_t amount);

/* Coarsens until the bins reach `end_ns` and each is at least `width_ns` wide. */
void series_fit(struct series *series, uint64_t end_ns, uint64_t width_ns);
