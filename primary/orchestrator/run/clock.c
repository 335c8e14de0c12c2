#include "primary/orchestrator/run/clock.h"

#include <math.h>

#include "common/config/testbed.h"

static void add_probes(struct host_clock *clock, uint64_t asked_ns, uint64_t answered_ns,
                       uint64_t host_ns)
{
    double far_ns = (double)(int64_t)(host_ns - clock->offset_ns - clock->start_ns);

    clock_offset_add_out(&clock->probes, (double)(int64_t)(asked_ns - clock->start_ns), far_ns);
    clock_offset_add_back(&clock->probes, far_ns, (double)(int64_t)(answered_ns - clock->start_ns));
}

void host_clock_sample(struct host_clock *clock, uint64_t asked_ns, uint64_t answered_ns,
                       uint64_t host_ns)
{
    uint64_t trip_ns = answered_ns - asked_ns;

    if (clock->started) {
        add_probes(clock, asked_ns, answered_ns, host_ns);
        return;
    }
    if (!clock->samples++ || trip_ns < clock->best_trip_ns) {
        clock->best_trip_ns = trip_ns;
        clock->best_asked_ns = asked_ns;
        clock->best_host_ns = host_ns;
        clock->offset_ns = host_ns - (asked_ns + trip_ns / 2);
    }
    clock->worst_trip_ns = max_u64(clock->worst_trip_ns, trip_ns);
}

void host_clock_start(struct host_clock *clock, uint64_t start_ns, uint64_t span_ns)
{
    clock->started = true;
    clock->start_ns = start_ns;
    clock->probes = (struct clock_offset){ .span_ns = (double)span_ns };
    add_probes(clock, clock->best_asked_ns, clock->best_asked_ns + clock->best_trip_ns,
               clock->best_host_ns);
}

struct clock_offset_range host_clock_drift(const struct host_clock *clock)
{
    struct clock_offset_fit fit;

    clock_offset_fit(&clock->probes, &fit);
    return fit.drift;
}

/* Two straight lines are furthest apart at one end or the other. */
void host_clock_errors(const struct host_clock *clocks, size_t count, uint64_t span_ns,
                       uint64_t *errors_ns)
{
    struct clock_offset_range ends[TESTBED_HOSTS_MAX][2];

    for (size_t i = 0; i < count; i++) {
        struct clock_offset_fit fit;

        clock_offset_fit(&clocks[i].probes, &fit);
        ends[i][0] = clock_offset_offset(&clocks[i].probes, &fit, 0);
        ends[i][1] = clock_offset_offset(&clocks[i].probes, &fit, (double)span_ns);
    }
    for (size_t i = 0; i < count; i++) {
        double worst_ns = 0;

        for (size_t other = 0; other < count; other++)
            for (size_t end = 0; other != i && end < 2; end++)
                worst_ns = fmax(worst_ns, fmax(ends[i][end].high - ends[other][end].low,
                                               ends[other][end].high - ends[i][end].low));
        errors_ns[i] = (uint64_t)ceil(worst_ns);
    }
}
