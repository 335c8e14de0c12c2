#include "primary/ports/pci/clock_fit.h"

#include <math.h>
#include <stdlib.h>

#include "common/util/hull.h"
#include "common/util/sort.h"

#define CLOCK_SAMPLES_MIN 16U
#define SLOPE_ERROR_MAX 1e-3

/* Ticks and time since the first reading: a double cannot hold the nanoseconds of a calendar. */
static struct hull_point midpoint(const struct clock_reading *reading,
                                  const struct clock_reading *first)
{
    return (struct hull_point){ (double)(reading->ticks - first->ticks),
                                (double)(reading->before_ns - first->before_ns) +
                                    (double)(reading->after_ns - reading->before_ns) / 2 };
}

static void regress(const struct clock_reading *readings, size_t count, struct clock_fit *fit)
{
    struct hull_point mean = { 0 }, last = midpoint(&readings[count - 1], readings);
    double products = 0, squares = 0;

    for (size_t i = 0; i < count; i++) {
        struct hull_point point = midpoint(&readings[i], readings);

        mean.x += point.x / (double)count;
        mean.y += point.y / (double)count;
    }
    for (size_t i = 0; i < count; i++) {
        struct hull_point point = midpoint(&readings[i], readings);

        products += (point.x - mean.x) * (point.y - mean.y);
        squares += (point.x - mean.x) * (point.x - mean.x);
    }
    fit->ns_per_tick = products / squares;
    fit->base_ticks = readings[count - 1].ticks;
    fit->base_ns =
        readings->before_ns + (uint64_t)llround(mean.y + (last.x - mean.x) * fit->ns_per_tick);
}

bool clock_fit_readings(const struct clock_reading *readings, size_t count, struct clock_fit *fit)
{
    if (count < 2)
        return false;
    for (size_t i = 1; i < count; i++)
        if (readings[i].ticks <= readings[i - 1].ticks ||
            readings[i].before_ns <= readings[i - 1].after_ns)
            return false;
    *fit = (struct clock_fit){ .from_ns = readings->after_ns,
                               .until_ns = readings[count - 1].before_ns };
    regress(readings, count, fit);
    /* The truth lies somewhere in each bracket, so at worst at its farther end. */
    for (const struct clock_reading *at = readings; at < readings + count; at++)
        fit->error_ns =
            fmax(fit->error_ns, fmax(fabs(clock_fit_since_ns(fit, at->ticks, at->before_ns)),
                                     fabs(clock_fit_since_ns(fit, at->ticks, at->after_ns))));
    fit->error_ns += fit->ns_per_tick;
    return true;
}

/* Of the lines under all points, the nearest in sum is the lower hull's edge across their mean. */
static void find_edge(const struct clock_sample *samples, size_t count, struct clock_fit *fit)
{
    struct hull_point points[CLOCK_POINTS_MAX] = { { 0 } };
    double mean_ticks = 0;

    for (size_t i = 0; i < count; i++) {
        points[i] = (struct hull_point){ (double)(samples[i].ticks - samples->ticks),
                                         (double)(samples[i].seen_ns - samples->seen_ns) };
        mean_ticks += points[i].x / (double)count;
    }
    const struct hull_point *end = &points[hull_edge_across(points, count, mean_ticks)];

    *fit = (struct clock_fit){ .base_ticks = samples->ticks + (uint64_t)end->x,
                               .base_ns = samples->seen_ns + (uint64_t)end->y,
                               .ns_per_tick = hull_slope(end[-1], *end) };
}

static double lag_ns(const struct clock_fit *fit, const struct clock_sample *sample)
{
    return -clock_fit_since_ns(fit, sample->ticks, sample->seen_ns);
}

bool clock_fit_envelope(const struct clock_sample *samples, size_t count, uint64_t least_delay_ns,
                        struct clock_fit *fit)
{
    double lags_ns[CLOCK_POINTS_MAX];

    if (count < CLOCK_SAMPLES_MIN || count > CLOCK_POINTS_MAX)
        return false;
    for (size_t i = 1; i < count; i++)
        if (samples[i].ticks <= samples[i - 1].ticks ||
            samples[i].seen_ns <= samples[i - 1].seen_ns)
            return false;
    find_edge(samples, count, fit);
    for (size_t i = 0; i < count; i++)
        lags_ns[i] = lag_ns(fit, &samples[i]);
    sort_doubles(lags_ns, count);
    fit->error_ns = (double)least_delay_ns + lags_ns[count / 2] + fit->ns_per_tick;
    /* It rests on the prompter half. */
    fit->from_ns = TIME_NEVER;
    for (const struct clock_sample *at = samples; at < samples + count; at++) {
        if (lag_ns(fit, at) > lags_ns[count / 2])
            continue;
        fit->from_ns = min_u64(fit->from_ns, at->seen_ns);
        fit->until_ns = at->seen_ns;
    }
    return fit->error_ns < SLOPE_ERROR_MAX * (double)(fit->until_ns - fit->from_ns);
}

double clock_fit_error_ns(const struct clock_fit *fit, uint64_t time_ns)
{
    uint64_t outside_ns =
        time_ns < fit->from_ns ? fit->from_ns - time_ns : excess_u64(time_ns, fit->until_ns);

    return fit->error_ns * (1 + 2 * (double)outside_ns / (double)(fit->until_ns - fit->from_ns));
}
