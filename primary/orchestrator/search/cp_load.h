/* Loads that take a switch's queue to chosen depths, as the phases of a trial. */
#pragma once

#include "primary/orchestrator/search/search.h"

#define CP_SOURCES_MAX 8U
#define CP_FIRST_PORT 49152U
#define CP_SIDE_SHARE 0.3 /* of the egress: enough to be seen, and no VOQ holds it up */

/* One QP of one of the tester's ports. */
struct cp_source {
    uint32_t sender;
    uint32_t src_port; /* 0: any */
};

/* The egress, as far as it is known, and what may be offered to it. */
struct cp_egress {
    double drain_bps; /* of one path */
    uint32_t payload_bytes;
    double frame_bytes;
    double port_bps, total_bps; /* the most that one sender may offer, and all together */
    double noise_ns, skew_ns;   /* of a packet's delay; of the senders' hosts' starts */
    double calm_ns;             /* the least length of the light load at a trial's start */
    double ingress_bytes;       /* one sender is safe up to this depth; or infinite */
    bool sprayed;
    /* The first `sharing` of these wait in one queue. */
    struct cp_source sources[CP_SOURCES_MAX];
    unsigned source_count, sharing;
};

/* Who fills the queue: one source, and so many after it, going round. */
struct cp_team {
    unsigned main, sides;
    bool even;         /* they all offer the same; otherwise the sides add only what is needed */
    double side_share; /* of the egress, that they then offer at the least */
};

struct cp_script {
    const struct cp_egress *egress;
    struct phase_conf phases[SCENARIO_PHASES_MAX];
    size_t count;
    double at_ns, bps[CP_SOURCES_MAX];
};

/* The time that the egress takes for so many packets. */
double cp_load_ns(const struct cp_egress *egress, double packets);

/* What it sends in that time. */
static inline double cp_drained_bytes(const struct cp_egress *egress, double time_ns)
{
    return time_ns * egress->drain_bps / 8e9;
}

/* With a source on each of the first so many ports. */
struct cp_egress cp_with_senders(struct cp_egress egress, unsigned senders);

/* Whether one sender can overload the egress well enough. */
bool cp_needs_no_side(const struct cp_egress *egress);

/* Begins with sparse packets from every source, which show its unloaded delay. */
struct cp_script *cp_script_begin(const struct cp_egress *egress);

/* The team's main source offers one rate, and its sides the other between them. The rest stop. */
void cp_offer(struct cp_script *script, struct cp_team team, double main_bps, double sides_bps,
              double for_ns);

/* Deepens the queue by `bytes`, in `least_ns` or as soon after as the team can. */
void cp_rise(struct cp_script *script, struct cp_team team, double bytes, double least_ns);

/* Silence until so deep a queue has gone, and then a few light packets. */
void cp_drain(struct cp_script *script, double bytes);

/* Opens a scenario with that measure, and makes a group like its first for each source. */
struct scenario *cp_open(struct search *search, const char *name, const char *measures,
                         const struct cp_script *script);

/* Cycles of a fill to `from_bytes`, an even rise to `to_bytes`, and silence. */
struct cp_sweep {
    double from_bytes, to_bytes;
    double packets;  /* in all rises together; too few for the depth mean as quick as may be */
    unsigned cycles; /* each starts from an empty queue, so errors do not add up */
    double anchor_bytes, anchor_packets; /* one more cycle, from 0 to there, if not 0 */
    double side_share;
    double even_packets; /* that the main source and its side then overload it with, half each */
    bool all_sides;      /* every other source is a side, and not only the next */
};

/* Where one sender alone would be paused, all that share its queue fill it evenly. */
struct cp_script *cp_script_sweep(const struct cp_egress *egress, struct cp_sweep sweep);
