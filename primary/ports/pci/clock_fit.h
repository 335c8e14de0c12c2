/* Lines from a NIC's clock to the host's, with their error. Pure: every time is an argument. */
#pragma once

#include "common/shm/port_clock.h"

#define CLOCK_POINTS_MAX 1024U

/* The NIC's clock showed `ticks` at some instant between the host's two times. */
struct clock_reading {
    uint64_t ticks, before_ns, after_ns;
};

struct clock_fit {
    uint64_t base_ticks, base_ns;
    double ns_per_tick;
    uint64_t from_ns, until_ns; /* the stretch on which it rests */
    double error_ns;            /* within that stretch */
};

/*
 * Least squares through readings in order of time. The error is a bound for as long as both clocks
 * run evenly. False with fewer than two, or if the NIC's clock stands still or falls.
 */
bool clock_fit_readings(const struct clock_reading *readings, size_t count, struct clock_fit *fit);

/*
 * The line under samples in order of time that is nearest to them: no frame is seen before it
 * comes, and some are seen promptly. The delay of the promptest cannot be known, so the error is an
 * estimate: `least_delay_ns` and the median's lag. False if they are too few or too close together.
 */
bool clock_fit_envelope(const struct clock_sample *samples, size_t count, uint64_t least_delay_ns,
                        struct clock_fit *fit);

/* The host's time at those ticks, less `origin_ns`. */
static inline double clock_fit_since_ns(const struct clock_fit *fit, uint64_t ticks,
                                        uint64_t origin_ns)
{
    return (double)(int64_t)(fit->base_ns - origin_ns) +
           (double)(int64_t)(ticks - fit->base_ticks) * fit->ns_per_tick;
}

/* Grows outside the fit's stretch, by what that leaves open of the slope. */
double clock_fit_error_ns(const struct clock_fit *fit, uint64_t time_ns);
