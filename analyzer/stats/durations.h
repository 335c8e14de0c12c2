/* Times of which both the mean and the percentiles are wanted. */
#pragma once

#include "analyzer/stats/histogram.h"
#include "analyzer/stats/running.h"

struct durations {
    struct running running;
    struct histogram histogram;
};

static inline void durations_add(struct durations *durations, uint64_t time_ns)
{
    running_add(&durations->running, (double)time_ns);
    histogram_add(&durations->histogram, time_ns);
}
