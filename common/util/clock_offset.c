#include "common/util/clock_offset.h"

#include <math.h>

#define NARROWINGS 64 /* each leaves at most two thirds: 1e-14 of drift in the end */

/*
 * What the search over drifts maximises, at `time_ns`: the highest offset that the probes allow
 * (`ceiling`), the negative of the lowest (`floor`), or with both the gap between the two.
 */
struct drift_objective {
    const struct clock_offset *probes;
    double time_ns;
    bool ceiling, floor;
};

static void add(struct clock_offset_limit *limits, double span_ns, double near_ns, double far_ns,
                double sign)
{
    double inner = near_ns / fmax(span_ns, 1) * (CLOCK_OFFSET_STRETCHES - 2);
    struct clock_offset_limit *limit =
        &limits[(size_t)fmin(fmax(inner + 1, 0), CLOCK_OFFSET_STRETCHES - 1)];

    if (!limit->set || sign * (far_ns - near_ns) < sign * limit->offset_ns)
        *limit = (struct clock_offset_limit){ near_ns, far_ns - near_ns, true };
}

void clock_offset_add_out(struct clock_offset *probes, double near_ns, double far_ns)
{
    add(probes->ceilings, probes->span_ns, near_ns, far_ns, 1);
}

void clock_offset_add_back(struct clock_offset *probes, double far_ns, double near_ns)
{
    add(probes->floors, probes->span_ns, near_ns, far_ns, -1);
}

/* The least of sign * offset that the limits allow at that time, on a line of that drift. */
static double tightest(const struct clock_offset_limit *limits, double sign, double drift,
                       double time_ns)
{
    double least_ns = INFINITY;

    for (const struct clock_offset_limit *limit = limits; limit < limits + CLOCK_OFFSET_STRETCHES;
         limit++)
        if (limit->set)
            least_ns =
                fmin(least_ns, sign * (limit->offset_ns + drift * (time_ns - limit->time_ns)));
    return least_ns;
}

/* A sum of minima of lines, and so concave in the drift. */
static double evaluate(struct drift_objective objective, double drift)
{
    const struct clock_offset *probes = objective.probes;

    return (objective.ceiling ? tightest(probes->ceilings, 1, drift, objective.time_ns) : 0) +
           (objective.floor ? tightest(probes->floors, -1, drift, objective.time_ns) : 0);
}

static double best_drift(struct drift_objective objective, double low, double high)
{
    for (int i = 0; i < NARROWINGS; i++) {
        double third = (high - low) / 3;
        double lower = evaluate(objective, low + third), upper = evaluate(objective, high - third);

        low += lower <= upper ? third : 0;
        high -= lower >= upper ? third : 0;
    }
    return (low + high) / 2;
}

/* From a drift that leaves `least_ns` of room towards one that may not: the last that does. */
static double last_drift(struct drift_objective room, double least_ns, double inside,
                         double outside)
{
    for (int i = 0; i < NARROWINGS; i++) {
        double middle = (inside + outside) / 2;

        *(evaluate(room, middle) >= least_ns ? &inside : &outside) = middle;
    }
    return outside;
}

/* Where no line fits, each probe is taken to be wrong by as much as the best line misses. */
static double slack_ns(const struct clock_offset_fit *fit)
{
    return fmax(-fit->round_trip_ns, 0);
}

bool clock_offset_fit(const struct clock_offset *probes, struct clock_offset_fit *fit)
{
    struct drift_objective room = { probes, 0, true, true };
    double drift = best_drift(room, -CLOCK_OFFSET_DRIFT_MAX, CLOCK_OFFSET_DRIFT_MAX);

    fit->round_trip_ns = evaluate(room, drift);
    fit->drift = (struct clock_offset_range){
        drift,
        last_drift(room, -2 * slack_ns(fit), drift, -CLOCK_OFFSET_DRIFT_MAX),
        last_drift(room, -2 * slack_ns(fit), drift, CLOCK_OFFSET_DRIFT_MAX),
    };
    return isfinite(fit->round_trip_ns);
}

struct clock_offset_range clock_offset_offset(const struct clock_offset *probes,
                                              const struct clock_offset_fit *fit, double time_ns)
{
    struct drift_objective ceiling = { probes, time_ns, .ceiling = true };
    struct drift_objective floor = { probes, time_ns, .floor = true };
    struct clock_offset_range drift = fit->drift;

    return (struct clock_offset_range){
        (evaluate(ceiling, drift.value) - evaluate(floor, drift.value)) / 2,
        -evaluate(floor, best_drift(floor, drift.low, drift.high)) - slack_ns(fit),
        evaluate(ceiling, best_drift(ceiling, drift.low, drift.high)) + slack_ns(fit),
    };
}
