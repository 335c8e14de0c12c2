/* Counts a capture's times from its first frame, and finds how fine they are. */
#pragma once

#include "common/util/base.h"

/* Starts zeroed. */
struct timestamps {
    uint64_t first_ns;  /* since the epoch */
    uint64_t origin_ns; /* moves when the capture's clock is set back */
    uint64_t latest_ns; /* from the origin */
    uint64_t previous_ns, unit_ns, least_step_ns;
    uint64_t count, repeats, clock_steps;
};

/* Takes each frame's time since the epoch, and returns it counted from the first. */
uint64_t timestamps_add(struct timestamps *stamps, uint64_t epoch_ns);

uint64_t timestamps_resolution_ns(const struct timestamps *stamps);
