#include "common/util/two_way.h"

#include <math.h>

#define NARROWINGS 64 /* each leaves at most two thirds: 1e-14 of drift in the end */

/*
 * What the search over drifts maximises, at `time_ns`: the highest offset that the probes allow
 * (`ceiling`), the negative of the lowest (`floor`), or with both the gap between the two.
 */
struct drift_objective {
    const struct two_way *probes;
    double time_ns;
    bool ceiling, floor;
};

static void add(struct two_way_limit *limits, double span_ns, double near_ns, double far_ns,
                double sign)
{
    double inner = near_ns / fmax(span_ns, 1) * (TWO_WAY_STRETCHES - 2);
    struct two_way_limit *limit = &limits[(size_t)fmin(fmax(inner + 1, 0), TWO_WAY_STRETCHES - 1)];

    if (!limit->set || sign * (far_ns - near_ns) < sign * limit->offset_ns)
        *limit = (struct two_way_limit){ near_ns, far_ns - near_ns, true };
}

void two_way_add_out(struct two_way *probes, double near_ns, double far_ns)
{
    add(probes->ceilings, probes->span_ns, near_ns, far_ns, 1);
}

void two_way_add_back(struct two_way *probes, double far_ns, double near_ns)
{
    add(probes->floors, probes->span_ns, near_ns, far_ns, -1);
}

/* The least of sign * offset that the limits allow at that time, on a line of that drift. */
static double tightest(const struct two_way_limit *limits, double sign, double drift,
                       double time_ns)
{
    double least_ns = INFINITY;

    for (const struct two_way_limit *limit = limits; limit < limits + TWO_WAY_STRETCHES; limit++)
        if (limit->set)
            least_ns =
                fmin(least_ns, sign * (limit->offset_ns + drift * (time_ns - limit->time_ns)));
    return least_ns;
}

/* A sum of minima of lines, and so concave in the drift. */
static double evaluate(struct drift_objective objective, double drift)
{
    const struct two_way *probes = objective.probes;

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
static double slack_ns(const struct two_way_fit *fit)
{
    return fmax(-fit->round_trip_ns, 0);
}

bool two_way_fit(const struct two_way *probes, struct two_way_fit *fit)
{
    struct drift_objective room = { probes, 0, true, true };
    double drift = best_drift(room, -TWO_WAY_DRIFT_MAX, TWO_WAY_DRIFT_MAX);

    fit->round_trip_ns = evaluate(room, drift);
    fit->drift = (struct two_way_range){
        drift,
        last_drift(room, -2 * slack_ns(fit), drift, -TWO_WAY_DRIFT_MAX),
        last_drift(room, -2 * slack_ns(fit), drift, TWO_WAY_DRIFT_MAX),
    };
    return isfinite(fit->round_trip_ns);
}

struct two_way_range two_way_offset(const struct two_way *probes, const struct two_way_fit *fit,
                                    double time_ns)
{
    struct drift_objective ceiling = { probes, time_ns, .ceiling = true };
    struct drift_objective floor = { probes, time_ns, .floor = true };
    struct two_way_range drift = fit->drift;

    return (struct two_way_range){
        (evaluate(ceiling, drift.value) - evaluate(floor, drift.value)) / 2,
        -evaluate(floor, best_drift(floor, drift.low, drift.high)) - slack_ns(fit),
        evaluate(ceiling, best_drift(ceiling, drift.low, drift.high)) + slack_ns(fit),
    };
}
