/* Changes to a loaded scenario. The lists that these make lie in the arena. */
#pragma once

#include <math.h>

#include "common/config/config.h"
#include "common/util/arena.h"

/* How large a trial is made. 0: as small as the scenario itself is. */
struct scale {
    uint32_t device; /* which sender NIC in rp, which receiver NIC in np */
    uint32_t qps, senders, mtu_bytes;
};

/* Replaces one of a scenario's lists, named as `flow` or `rule`, with a copy of an array. */
#define SCENARIO_SET(scenario, noun, array, count)                                                 \
    ((scenario)->noun##s = arena_copy((array), (count) * sizeof(*(scenario)->noun##s)),            \
     (scenario)->noun##_count = (count))

static inline uint64_t whole_ns(double time_ns)
{
    return (uint64_t)rint(fmax(time_ns, 0));
}

static inline struct rate whole_bps(double bps)
{
    return (struct rate){ RATE_BPS, rint(bps) };
}

/* A copy that outlives config_free(). */
struct scenario scenario_copy(const struct scenario *scenario);

/* A group of flows, or a rule, in which every other key has its default. */
struct flow_conf scenario_new_flow(const char *name, uint32_t dscp);
struct rule_conf scenario_new_rule(enum rule_action action, const char *flows);

/* Of every group of flows. */
void scenario_set_rate(struct scenario *scenario, double bps);

/* `names` has a space between each two. */
void scenario_set_measures(struct scenario *scenario, const char *names);

/*
 * Moves it onto another device, and adds crowds until it has so many QPs and senders. Each QP of a
 * crowd sends one small message at the start, and then stays open. The old flows are not changed.
 */
int scenario_scale(struct scenario *scenario, struct scale scale, struct error *err);

/* Fails where loading a file with the same content would. */
int scenario_recheck(const struct scenario *scenario, struct error *err);
