/* Counts of 64-bit values in buckets that are exact below 128 and at most 1/64 wide above. */
#pragma once

#include "analyzer/stats/running.h"

#define HISTOGRAM_STEP_BITS 6U
#define HISTOGRAM_BUCKETS ((65U - HISTOGRAM_STEP_BITS) << HISTOGRAM_STEP_BITS)

/* All zero is empty. */
struct histogram {
    uint64_t count;
    uint64_t buckets[HISTOGRAM_BUCKETS];
};

static inline void histogram_add(struct histogram *histogram, uint64_t value)
{
    unsigned top = 63U - (unsigned)__builtin_clzll(value | 1U << HISTOGRAM_STEP_BITS);
    unsigned shift = top - HISTOGRAM_STEP_BITS;

    histogram->buckets[(shift << HISTOGRAM_STEP_BITS) + (value >> shift)]++;
    histogram->count++;
}

/* The least value of a bucket; `bucket` may be HISTOGRAM_BUCKETS. */
double histogram_edge(size_t bucket);

/* The value below which `share` of all lie, with an interval from the ranks. Not when empty. */
struct estimate histogram_percentile(const struct histogram *histogram, double share);
