/* Loads that take a switch's queue to chosen depths, as the phases of a trial. */
#pragma once

#include "primary/orchestrator/search/search.h"

#define CP_CYCLES_MAX 120U /* each takes eight phases */

/* The egress, as far as it is known, and what may be offered to it. */
struct cp_egress {
    double drain_bps;
    double frame_bytes;
    double port_bps; /* the most that one sender may offer */
    unsigned senders;
};

/*
 * Cycles of a light load, which shows the unloaded delay; a quick fill to `from_bytes`; an even
 * rise to `to_bytes`; and silence. Each starts from an empty queue, so errors do not add up.
 */
struct cp_sweep {
    double from_bytes, to_bytes;
    double packets; /* in all rises together; too few for the depth mean as quick as may be */
    unsigned cycles;
    double anchor_bytes, anchor_packets; /* one more cycle, from 0 to there, if not 0 */
    double side_share; /* of the egress, that the second group offers at the least */
};

/* Opens a scenario whose two groups are called "main" and "side", and gives it that load. */
struct scenario *cp_open_sweep(struct search *search, const char *name,
                               const struct cp_egress *egress, struct cp_sweep sweep);

/* The same for one burst at an egress whose rate is not known. */
struct scenario *cp_open_burst(struct search *search, const char *name,
                               const struct cp_egress *egress, double packets, bool with_side);

/* The time that the egress takes for so many packets. */
double cp_load_ns(const struct cp_egress *egress, double packets);
