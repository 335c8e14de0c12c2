/* Counts a capture's times from its first frame, and finds how fine they are. */
#pragma once

#include "common/util/base.h"

/* Starts zeroed. */
struct timestamps {
    uint64_t origin_ns; /* since the epoch; it moves when the capture's clock is set back */
    uint64_t latest_ns; /* from the origin */
    uint64_t previous_ns, unit_ns, least_step_ns;
    uint64_t usual_below_ns; /* steps from the previous frame; 0 if that one was not the latest */
    uint64_t count, repeats, clock_steps;
};

uint64_t timestamps_add_any(struct timestamps *stamps, uint64_t epoch_ns);

/* Takes each frame's time since the epoch, and returns it counted from the first. */
static inline uint64_t timestamps_add(struct timestamps *stamps, uint64_t epoch_ns)
{
    uint64_t step_ns = epoch_ns - stamps->previous_ns;

    /* As a rule the frame is the latest, and says nothing new about the clock. */
    if (step_ns >= stamps->usual_below_ns || (step_ns < stamps->least_step_ns && step_ns) ||
        (stamps->unit_ns > 1 && (uint32_t)step_ns % (uint32_t)stamps->unit_ns))
        return timestamps_add_any(stamps, epoch_ns);
    stamps->count++;
    stamps->repeats += !step_ns;
    stamps->previous_ns = epoch_ns;
    return stamps->latest_ns += step_ns;
}

uint64_t timestamps_resolution_ns(const struct timestamps *stamps);
