/* Mean, spread and a 95% interval of values that are seen once. */
#pragma once

#include <math.h>
#include <stddef.h>
#include <stdint.h>

/* A value and its 95% interval. */
struct estimate {
    double value, low, high;
};

/* All zero is empty. */
struct running {
    uint64_t count;
    double mean;
    double squares; /* of the distances from the mean */
};

static inline void running_add(struct running *running, double value)
{
    double step = value - running->mean;

    running->count++;
    running->mean += step / (double)running->count;
    running->squares += step * (value - running->mean);
}

static inline struct estimate estimate_around(double value, double margin)
{
    return (struct estimate){ value, value - margin, value + margin };
}

/* Likewise, for a value that lies between 0 and 1. */
static inline struct estimate estimate_fraction(double value, double margin)
{
    return (struct estimate){ value, fmax(value - margin, 0), fmin(value + margin, 1) };
}

/* Widens its interval to hold the other's. */
static inline void estimate_cover(struct estimate *estimate, struct estimate other)
{
    estimate->low = fmin(estimate->low, other.low);
    estimate->high = fmax(estimate->high, other.high);
}

/* The sample standard deviation; 0 with fewer than two values. */
double running_deviation(const struct running *running);

/* Half the width of the mean's 95% interval; infinite with fewer than two values. */
double running_margin(const struct running *running);

/* The two-sided 95% point of Student's t. */
double student_t95(uint64_t degrees);

/* The share of `total` that `count` is, with Wilson's interval. */
struct estimate estimate_share(double count, double total);
