/* What the counters of a trial's ports and NICs say of PFC, on the priorities that it used. */
#pragma once

#include "analyzer/source/source.h"
#include "common/plan/plan.h"

/* One direction. Of several priorities, or members of a bond, it is the longest. */
struct pause_total {
    uint64_t frames, ns;
    bool at_most; /* the driver counts only frames, so `ns` is a bound */
    int priority; /* -1: the whole link */
};

/* One port or NIC in one trial. All zero: the trial has no snapshot of it. */
struct flow_control {
    bool counted;                /* it has pause counters; without them, 0 says nothing */
    struct pause_total received; /* its switch paused it */
    struct pause_total sent;     /* it paused its switch */
    bool counts_bytes;           /* it also counts these, other programs' traffic included: */
    uint64_t tx_bytes, rx_bytes; /* on the wire, with the preamble and the gap */
    uint64_t discards;           /* frames that found its receive buffer full */
};

/* The port or NIC at one end of a flow, as in `&trial->plan->flows[0].end[SIDE_REQUESTER]`. */
struct flow_control flow_control_at(const struct source_trial *trial, const struct plan_end *end);

struct flow_control flow_control_of(const struct source_trial *trial,
                                    const struct snapshot *snapshot);

/* A counter of time rounds down, and some drivers have no counter of frames. */
static inline bool pause_seen(struct pause_total total)
{
    return total.frames || total.ns;
}

/* Whether a pause of this priority, or for -1 of the whole link, can hold up the trial's flows. */
bool flow_control_touches(const struct plan *plan, int priority);
