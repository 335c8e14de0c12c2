/* Cuts a QP's packets into stretches of one rate, assuming nothing about why the rate changes. */
#pragma once

#include "analyzer/measures/rp/timeline.h"

/* Among more departures, the rounding of sums over all of them would pass for changes of rate. */
#define PLATEAUS_PACKETS_MAX (1U << 22)

struct plateau {
    size_t first, end; /* its departures */
    double from_ns, until_ns;
    double rate_bps, error_bps; /* the standard error */
};

/* Only those that are long enough to have a rate: between two there may be stray packets. */
struct plateaus {
    struct plateau *items;
    size_t count;
    double jitter_ns; /* the standard deviation of one timestamp */
};

/* Of the departures before `end`. Returns 0 or -ENOMEM; the caller frees `items`. */
int plateaus_find(const struct timeline *timeline, size_t end, const struct source_trial *trial,
                  struct plateaus *plateaus);

/* Some departures, at least three, taken as one plateau; its error is from their scatter. */
struct plateau plateau_over(const struct timeline *timeline, size_t first, size_t end);

/* Whether `lower` is below `higher` by more than jitter explains. */
bool plateau_is_below(const struct plateau *lower, const struct plateau *higher);

/* The plateau that was under way at a time, or NULL. */
const struct plateau *plateau_at(const struct plateaus *plateaus, double time_ns);

void plateaus_draw(const struct plateaus *plateaus, json_t *chart, double zero_ns);
