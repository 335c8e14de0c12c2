/* Cuts a QP's packets into stretches of one rate, assuming nothing about why the rate changes. */
#pragma once

#include "analyzer/measures/rp/timeline.h"

/* Among more departures, the rounding of sums over all of them would pass for changes of rate. */
#define PLATEAUS_PACKETS_MAX (1U << 22)

#define PLATEAUS_MAX 512U

struct plateau {
    size_t first, end; /* its departures */
    double from_ns, until_ns;
    struct sent_packet centre;  /* their mean, which lies on its line */
    double rate_bps, error_bps; /* the standard error */
};

/* Only those that are long enough to have a rate: between two there may be stray packets. */
struct plateaus {
    struct plateau items[PLATEAUS_MAX];
    size_t count;
    double jitter_ns; /* of one timestamp, as a deviation; more if neighbours share their errors */
};

/* Of the departures before `end`. */
void plateaus_find(const struct timeline *timeline, size_t end, const struct source_trial *trial,
                   struct plateaus *plateaus);

/* Three or more departures as one plateau. Its error is from their scatter, or from that jitter. */
struct plateau plateau_over(const struct timeline *timeline, size_t first, size_t end,
                            double least_jitter_ns);

/* Whether `lower` is below `higher` by more than jitter explains. */
bool plateau_is_below(const struct plateau *lower, const struct plateau *higher);

/* Whether a step of that size within it would have shown. */
static inline bool plateau_hides_no_step(const struct plateau *plateau, double step_bps)
{
    return 40 * plateau->error_bps < step_bps;
}

/* The plateau that was under way at a time, or NULL. */
const struct plateau *plateau_at(const struct plateaus *plateaus, double time_ns);

/* The plateau that the QP's first CNP cut its rate to from the plateau before it, or NULL. */
const struct plateau *plateau_after_first_cut(const struct timeline *timeline,
                                              const struct plateaus *plateaus);

/* The share of its rate that a QP kept in the cut that led to this plateau. */
static inline double cut_kept(const struct plateau *after)
{
    return after->rate_bps / after[-1].rate_bps;
}

/* When its line meets that of the plateau before it, which must have another rate. */
static inline double cut_time_ns(const struct plateau *after)
{
    struct sent_packet from = after[-1].centre, to = after->centre;

    return from.time_ns +
           ((to.bits - from.bits) * 1e9 - after->rate_bps * (to.time_ns - from.time_ns)) /
               (after[-1].rate_bps - after->rate_bps);
}

/* The standard error of cut_kept(). */
static inline double cut_error(const struct plateau *after)
{
    return hypot(after->error_bps, after[-1].error_bps) / after[-1].rate_bps;
}

void plateaus_draw(const struct plateaus *plateaus, json_t *chart, double zero_ns);
