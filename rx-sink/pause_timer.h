/* For how long the pause frames that rx saw held any priority of any port. Pure. */
#pragma once

#include "common/config/testbed.h"
#include "common/roce/pause.h"
#include "common/util/base.h"

/* All zero is idle. */
struct pause_timer {
    uint64_t until_ns[HOST_PORTS_MAX][PAUSE_PRIORITIES];
    uint64_t latest_ns; /* of those */
    uint64_t timed_ns;  /* what came before has been reported */
};

/* The paused time that has passed since the last call. */
static inline uint64_t pause_timer_advance(struct pause_timer *timer, uint64_t time_ns)
{
    uint64_t from_ns = timer->timed_ns, to_ns = min_u64(time_ns, timer->latest_ns);

    if (to_ns <= from_ns)
        return 0;
    timer->timed_ns = to_ns;
    return to_ns - from_ns;
}

/* Each frame replaces what was left of the one before. Returns as pause_timer_advance(). */
static inline uint64_t pause_timer_take(struct pause_timer *timer, uint8_t port,
                                        const struct pause_frame *pause, uint64_t link_bps,
                                        uint64_t time_ns)
{
    uint64_t passed_ns = pause_timer_advance(timer, time_ns);

    timer->timed_ns = max_u64(timer->timed_ns, time_ns);
    for (unsigned priority = 0; priority < PAUSE_PRIORITIES; priority++)
        if (pause->enabled >> priority & 1)
            timer->until_ns[port][priority] =
                time_ns + NS_PER_S * PAUSE_QUANTUM_BITS * pause->quanta[priority] / link_bps;
    timer->latest_ns = 0;
    for (unsigned i = 0; i < HOST_PORTS_MAX; i++)
        for (unsigned priority = 0; priority < PAUSE_PRIORITIES; priority++)
            timer->latest_ns = max_u64(timer->latest_ns, timer->until_ns[i][priority]);
    return passed_ns;
}
