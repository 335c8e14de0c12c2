/* Relates a host's clock to ours from the round trips of requests that it answers with its time. */
#pragma once

#include "common/util/base.h"

/* All zero before the first sample. */
struct host_clock {
    uint64_t offset_ns; /* its time less ours, modulo 2^64 */
    uint64_t best_trip_ns, worst_trip_ns;
    unsigned samples;
};

/* It read `host_ns` at some time between our `asked_ns` and `answered_ns`. */
static inline void host_clock_sample(struct host_clock *clock, uint64_t asked_ns,
                                     uint64_t answered_ns, uint64_t host_ns)
{
    uint64_t trip_ns = answered_ns - asked_ns;

    if (!clock->samples++ || trip_ns < clock->best_trip_ns) {
        clock->best_trip_ns = trip_ns;
        clock->offset_ns = host_ns - (asked_ns + trip_ns / 2);
    }
    clock->worst_trip_ns = max_u64(clock->worst_trip_ns, trip_ns);
}

/* How far one instant on clocks[index] may lie from the same instant on any of the others. */
static inline uint64_t host_clock_error_ns(const struct host_clock *clocks, size_t count,
                                           size_t index)
{
    uint64_t error_ns = 0;

    for (size_t i = 0; i < count; i++) {
        if (i != index)
            error_ns =
                max_u64(error_ns, (clocks[index].best_trip_ns + clocks[i].best_trip_ns + 1) / 2);
    }
    return error_ns;
}
