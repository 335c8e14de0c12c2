#include "primary/orchestrator/counters/count_limits.h"

#include <math.h>

#define GROSS_FACTOR 300
/* A rule accuses one in 25 N healthy fleets of N NICs. A small fleet cannot afford more proof. */
#define FALSE_ALARMS 0.04

/* Student's t exceeds this less often than `chance`: its tail is under (1 + t^2/f)^(-f/2) / 4. */
static double rare_deviations(double freedom, double chance)
{
    return sqrt(freedom * (pow(4 * chance, -2 / freedom) - 1));
}

/*
 * Goes up the sorted logarithms from the middle, and stops at the first that is too far above all
 * lower ones to be one of them. If there is none, nothing is an outlier.
 */
static struct peers find_gap(struct count_scale scale, const double *logs, size_t count)
{
    struct peers peers = { 0 };
    double mean = 0, squares = 0;

    for (size_t below = 1; below < count && !peers.count; below++) {
        double step = logs[below - 1] - mean, freedom = (double)below - 1;

        mean += step / (double)below;
        squares += step * (logs[below - 1] - mean);
        if (below < PEERS_MIN || 2 * below < count)
            continue;
        double deviation = sqrt(squares / freedom * (1 + 1 / (double)below));
        double rare = rare_deviations(freedom, FALSE_ALARMS / pow((double)scale.nics, 2));

        peers.typical = mean;
        peers.limit = mean + fmax(log(scale.factor), rare * deviation);
        peers.count = logs[below] > peers.limit ? count : 0;
    }
    return peers;
}

struct count_limits count_limits_of(struct count_scale scale, double *values, size_t count)
{
    double squared = scale.factor * scale.factor;
    double factor = count < PEERS_MIN ? squared : scale.factor;
    struct peer_rule gross = { false, scale.of_pauses ? 0.5 : 0.75, GROSS_FACTOR,
                               100 * scale.floor };
    struct peer_rule nearly_all = { false, 0.02, scale.of_pauses ? 2 * factor : factor, 0 };
    struct peer_rule ratios = { false, 0.5, 1, log(scale.of_pauses ? squared : factor) };
    struct count_limits limits = {
        .gross = peers_of(values, count, gross),
        .nearly_all = peers_of(values, count, nearly_all),
        .offset = scale.floor / scale.factor,
    };

    limits.median = count ? values[(count - 1) / 2] : 0;
    /* The offset keeps stray errors from passing for scatter. It must not hide real scatter. */
    if (scale.of_pauses && limits.median > 0)
        limits.offset = fmin(limits.offset, limits.median / scale.factor);
    for (size_t i = 0; i < count; i++)
        values[i] = log(values[i] + limits.offset);
    if (scale.of_pauses)
        limits.gap = find_gap(scale, values, count);
    limits.ratios = peers_of(values, count, ratios);
    return limits;
}

bool count_is_beyond_gap(const struct count_limits *limits, double value)
{
    return peers_is_outlier(&limits->gap, log(value + limits->offset));
}

bool count_stands_out(const struct count_limits *limits, double value)
{
    return peers_is_outlier(&limits->gross, value) ||
           peers_is_outlier(&limits->nearly_all, value) ||
           peers_is_outlier(&limits->ratios, log(value + limits->offset)) ||
           count_is_beyond_gap(limits, value);
}
