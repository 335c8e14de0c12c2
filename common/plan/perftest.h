/* The perftest processes that play a plan's NIC ends: one for each group of flows and NIC. */
#pragma once

#include "common/config/config.h"
#include "common/plan/plan.h"

#define PERFTEST_COMMAND_MAX 512

/* With its rate limiter on, perftest first times the CPU's clock, for no less than this. */
#define PERFTEST_CALIBRATION_NS (219 * NS_PER_MS)

struct perftest {
    uint32_t group;
    uint32_t first_flow; /* the others need not follow it */
    uint32_t qps;
    enum side side; /* its own. A requester is perftest's client, and a responder its server. */
    uint8_t host, device;
};

struct perftests {
    struct perftest all[PLAN_PERFTESTS_MAX];
    uint32_t count;
};

/* How much it is told to send, or a server of SENDs to await. */
struct perftest_load {
    uint64_t per_second; /* messages; 0: no limiter */
    uint64_t iterations; /* for each QP; 0: it goes by the clock, or is passive */
    uint64_t seconds;
};

/* False if they are too many, which plan_compile() refuses. */
bool perftest_list(const struct plan *plan, struct perftests *list);

bool perftest_has_client(const struct plan *plan);

static inline bool perftest_plays(const struct plan *plan, const struct perftest *perftest,
                                  uint32_t flow)
{
    const struct plan_end *end = &plan->flows[flow].end[perftest->side];

    return plan->flows[flow].group == perftest->group && end->perftest &&
           end->host == perftest->host && end->device == perftest->device;
}

static inline const char *perftest_program(const struct flow_conf *conf)
{
    if (conf->verb == ROCE_VERB_READ)
        return "ib_read_bw";
    return conf->verb == ROCE_VERB_SEND ? "ib_send_bw" : "ib_write_bw";
}

/*
 * Gives the flows the settings that perftest has fixed, so that the NIC is judged by those. Refuses
 * what perftest cannot do, or cannot do within the testbed's limits.
 */
int perftest_fit(struct plan *plan, const struct testbed *testbed, struct error *err);

/* Refuses a NIC that is addressed by a MAC which a NIC of another host has too. */
int perftest_check_macs(const struct plan *plan, const struct testbed *testbed, struct error *err);

struct perftest_load perftest_load(const struct plan *plan, const struct testbed *testbed,
                                   const struct perftest *perftest);

/* Of number `index`. No word of it needs quoting. Returns `text`. */
const char *perftest_command(const struct plan *plan, const struct testbed *testbed,
                             const struct perftests *list, uint32_t index,
                             char text[PERFTEST_COMMAND_MAX]);

/* Where it will depart from the scenario, as a clause; "" if nowhere. */
struct error perftest_departures(const struct plan *plan, const struct config *config,
                                 const struct perftest *perftest);

/* Whether the scenario's rules may keep a message from ever completing, so that it cannot end. */
bool perftest_may_starve(const struct plan *plan, const struct perftest *perftest);
