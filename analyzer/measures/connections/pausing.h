/* Whose pauses they were, and whom they held. */
#pragma once

#include "analyzer/measures/connections/judge.h"

/* A pause for mere congestion is shorter: it ends as soon as a buffer has drained. */
#define STORM_NS (5 * NS_PER_MS)
#define SUSTAINED_SHARE 0.05
#define SPELLS_MIN 3U

/* What one paused class did. */
struct pausing {
    struct pausing *next;
    const struct paused_class *class;
    const struct roce_mac *mac;
    const struct roce_ip *tap_host; /* by capture_notes.pauser_taps */
    const char *sender, *what;
    const char *host;              /* the receiver whose own address `mac` is, or NULL */
    const struct connection *held; /* the busiest of those that it held */
    size_t held_count;
    bool passed_by;        /* RoCE to `host` went on, in another class */
    bool slowed;           /* marks slow those */
    double held_ns, share; /* of the capture, or of a long spell in it */
    const struct pause_spell *storm;
    double storm_bps;
    bool explained;
};

/* Also writes "pauses", and notes on each connection how long it was held. */
struct pausing *pausings_list(struct judgement *judgement);

const struct hold *hold_of(const struct pausing *pausing, const struct connection *c);
const struct host_hold *host_hold_of(const struct pausing *pausing, const struct connection *c);
const struct host_hold *overrun_of(const struct pausing *pausing, const struct connection *c);
bool obeyed(const struct hold *hold);
