/* Relates a host's clock to ours from the round trips of requests that it answers with its time. */
#pragma once

#include "common/util/clock_offset.h"

/* All zero before the first sample. */
struct host_clock {
    uint64_t offset_ns; /* its time less ours, modulo 2^64; fixed by host_clock_start() */
    uint64_t best_trip_ns, worst_trip_ns;
    uint64_t best_asked_ns, best_host_ns;
    unsigned samples;
    bool started;
    uint64_t start_ns;          /* ours */
    struct clock_offset probes; /* on both clocks as counted from the start */
};

/* It read `host_ns` at some time between our `asked_ns` and `answered_ns`. */
void host_clock_sample(struct host_clock *clock, uint64_t asked_ns, uint64_t answered_ns,
                       uint64_t host_ns);

/* The trial is to start then, and to last `span_ns`. */
void host_clock_start(struct host_clock *clock, uint64_t start_ns, uint64_t span_ns);

/* That instant on the host's clock. */
static inline uint64_t host_clock_start_ns(const struct host_clock *clock)
{
    return clock->start_ns + clock->offset_ns;
}

/* Of its clock against ours, as a ratio. */
struct clock_offset_range host_clock_drift(const struct host_clock *clock);

/*
 * For each clock, how far a time that is counted from its start may lie from the same time on any
 * other, anywhere in the first `span_ns`. All must have been started.
 */
void host_clock_errors(const struct host_clock *clocks, size_t count, uint64_t span_ns,
                       uint64_t *errors_ns);
