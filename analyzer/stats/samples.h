/* The exact median of the first values of a series. */
#pragma once

#include "analyzer/stats/running.h"
#include "common/util/sort.h"

#define SAMPLES_MAX 4096U
#define SAMPLES_MIN 6U /* with fewer, no two of them hold the median 95 times in 100 */

/* All zero is empty. */
struct samples {
    size_t count;
    double values[SAMPLES_MAX];
};

static inline void samples_add(struct samples *samples, double value)
{
    if (samples->count < SAMPLES_MAX)
        samples->values[samples->count++] = value;
}

/* The median, with an interval from the ranks. Sorts the samples. Not when empty. */
struct estimate samples_median(struct samples *samples);
