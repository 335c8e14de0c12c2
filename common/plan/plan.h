/*
 * A trial, compiled: every flow placed on hosts, ports, lanes and NICs, every rate in bit/s. It
 * holds no pointer, so it can lie in shared memory, and it is the same on every host. Times count
 * from the trial's start.
 */
#pragma once

#include "common/config/scenario.h"
#include "common/config/testbed.h"
#include "common/roce/frame.h"
#include "common/util/error.h"

#define PLAN_ALL_GROUPS UINT32_MAX
#define PLAN_NO_HOST UINT8_MAX /* the null testbed's receiver */
#define PLAN_STAMP_BYTES 8U
#define PLAN_PERFTESTS_MAX 64U

enum side {
    SIDE_REQUESTER,
    SIDE_RESPONDER
};

/* What only the host that owns an end knows; hosts exchange these between load and connect. */
struct plan_binding {
    uint64_t vaddr;
    uint32_t qpn;
    uint32_t rkey;
    struct roce_mac mac;
};

struct plan_end {
    struct roce_ip ip;
    struct plan_binding binding;
    bool emulated; /* by tx and rx; otherwise a NIC's QP */
    bool perftest; /* a NIC's QP that stock perftest drives */
    uint8_t host;
    uint8_t device; /* index among the host's ports, or its NICs */
    uint8_t lane;
    uint16_t number; /* the scenario's sender or receiver */
};

struct plan_flow {
    struct plan_end end[2]; /* by enum side */
    uint32_t first_psn;     /* of the requester */
    uint32_t flow_label;    /* the one from which a NIC derives src_port */
    uint16_t src_port;
    uint16_t group;
};

/* Flows lie sender by sender: flow first_flow + s * conf.qps + q is sender s's QP q. */
struct plan_group {
    struct flow_conf conf;
    uint32_t first_flow, flow_count;
    uint32_t message_packets;
    uint32_t first_worker; /* if it has any: they lie sender by sender too */
    uint32_t probe;        /* the group that times its workers' paths; 0: none does */
    uint64_t rate_bps;     /* of all its senders together, until a phase changes it */
    bool sequenced;        /* the plan's steps time its packets, and no rate does */
    bool stamped;          /* the last payload bytes carry the departure time, big-endian */
    /* If conf.spread. Each QP that the scenario names is then ports x peers of conf.qps. */
    struct {
        uint32_t ports, peers;
        uint32_t retries;  /* the scenario's, which bind the flow and none of its QPs */
        uint64_t messages; /* likewise */
    } spread;
};

struct plan_phase {
    uint64_t at_ns;
    uint64_t rate_bps; /* if has_rate */
    uint32_t group;    /* or PLAN_ALL_GROUPS */
    int ecn;           /* -1: unchanged */
    bool has_rate;
};

struct plan_step {
    uint64_t gap_ns;
    uint32_t flow; /* index in the plan */
    uint32_t count;
    uint8_t ecn;
};

/* As struct rule_conf. */
struct plan_rule {
    int action, target, since;
    uint32_t group; /* or PLAN_ALL_GROUPS */
    uint32_t flow, psn, psns, round, every, limit, distance;
    uint64_t from_ns, until_ns, delay_ns, period_ns;
    double probability;
    uint32_t first_time, time_count; /* in plan.times_ns */
};

struct plan {
    uint32_t trial;
    int role;
    uint64_t seed; /* the scenario's, mixed with the trial's number */
    uint64_t duration_ns, linger_ns;
    uint64_t bin_ns; /* of summary mode; 0 keeps a record for each packet */
    uint64_t link_bps;
    uint32_t mtu_bytes;
    uint32_t vlan;
    uint32_t cnp_dscp;
    uint8_t priorities[64]; /* by DSCP */
    uint32_t repeat;
    uint32_t numa_range;
    uint64_t slack_ns; /* how late we may react to what we receive, and change no flow's pace */
    uint32_t group_count, phase_count, rule_count, step_count, time_count, flow_count;
    uint32_t worker_count, perftest_count;
    struct {
        uint32_t request_count; /* 0: the scenario has none */
        uint32_t node_count, largest_bytes;
        uint64_t limit_bps; /* to which each NIC is paced; 0: none */
    } workload;
    struct plan_group groups[SCENARIO_GROUPS_MAX];
    struct plan_phase phases[SCENARIO_PHASES_MAX];
    struct plan_rule rules[SCENARIO_RULES_MAX];
    struct plan_step steps[SCENARIO_STEPS_MAX];
    uint64_t times_ns[SCENARIO_TIMES_MAX];
    struct plan_flow flows[SCENARIO_QPS_MAX];
    struct request_conf requests[WORKLOAD_REQUESTS_MAX]; /* by flow; each of their QPs is one */
};

/*
 * Fails, naming it, when the scenario asks for what the testbed lacks or its limits forbid. The
 * testbed was not loaded as a fleet, so each of its ports and NICs has an address.
 */
int plan_compile(const struct scenario *scenario, const struct testbed *testbed, uint32_t trial,
                 struct plan *plan, struct error *err);

/* The same for a trial that has run, and so without asking whether the testbed allows it. */
int plan_compile_stored(const struct scenario *scenario, const struct testbed *testbed,
                        uint32_t trial, struct plan *plan, struct error *err);

/* limits.rate takes each packet of a sequence for a full one with the longest headers. */
static inline uint64_t plan_step_bits(uint32_t mtu_bytes)
{
    return 8 * (uint64_t)(mtu_bytes + ROCE_HEADERS_MAX);
}

/* The end of its flows that sends the data. */
static inline enum side plan_data_side(const struct plan_group *group)
{
    return group->conf.verb == ROCE_VERB_READ ? SIDE_RESPONDER : SIDE_REQUESTER;
}

/* The most that any one port or NIC is asked to send. */
uint64_t plan_peak_bps(const struct plan *plan);

/* The wire bytes that a group's rate and phases ask for, from the start until then. */
double plan_requested_bytes(const struct plan *plan, uint32_t group, uint64_t until_ns);

/* The headers below the BTH of what one end of a flow sends, straight to its peer's MAC. */
struct roce_path plan_path(const struct plan *plan, uint32_t flow, enum side from);

/* One end for each address that a lane emulates. A port has at most one for each end's number. */
struct plan_addresses {
    const struct plan_end *ends[HOST_PORTS_MAX * 2 * SCENARIO_SENDERS_MAX];
    uint32_t count;
};

void plan_list_addresses(const struct plan *plan, uint32_t host, uint32_t lane,
                         struct plan_addresses *addresses);

static inline bool plan_end_on_lane(const struct plan_end *end, uint32_t host, uint32_t lane)
{
    return end->emulated && end->host == host && end->lane == lane;
}

static inline bool plan_group_emulates(const struct plan *plan, const struct plan_group *group,
                                       enum side side)
{
    return plan->flows[group->first_flow].end[side].emulated;
}

static inline uint32_t plan_group_paths(const struct plan_group *group)
{
    return group->conf.spread ? group->spread.ports * group->spread.peers : 1;
}

static inline bool plan_spreads(const struct plan *plan)
{
    for (uint32_t g = 0; g < plan->group_count; g++)
        if (plan->groups[g].conf.spread)
            return true;
    return false;
}

/* The room that one message's data takes on the wire; for READ, its responses. */
uint64_t plan_message_wire_bytes(const struct plan *plan, const struct plan_group *group);

/* `selector` is a phase's or a rule's `group`. A crowd is chosen only by name. */
static inline bool plan_selects_group(const struct plan *plan, uint32_t selector, uint32_t group)
{
    return selector == PLAN_ALL_GROUPS ? !plan->groups[group].conf.crowd : selector == group;
}

static inline uint16_t plan_vlan_tci(const struct plan *plan, uint32_t dscp)
{
    return (uint16_t)(plan->vlan ? (uint32_t)plan->priorities[dscp] << 13 | plan->vlan : 0);
}

/* Byte `offset` of every payload that we send. Never 0, so that unwritten memory stands out. */
static inline uint8_t plan_payload_byte(const struct plan *plan, uint32_t offset)
{
    return (uint8_t)((offset * 7 + offset / 255 + plan->seed % 255) % 255 + 1);
}

static inline bool plan_rule_is_timed(const struct plan_rule *rule)
{
    return rule->period_ns || rule->time_count;
}

static inline enum side side_other(enum side side)
{
    return side == SIDE_REQUESTER ? SIDE_RESPONDER : SIDE_REQUESTER;
}
