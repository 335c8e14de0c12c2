/* The gates: light loads that show whether a path is fit to be measured, and how to size trials. */
#include "primary/orchestrator/search/search.h"

#define PACKETS 400
#define SWITCH_PACKETS 8192 /* there is only one switch, so it is searched for rarer losses */
#define LOSS_GROWTH 8
#define SIDE_BY_SIDE_MAX 16U
#define DURATION_MIN_NS 1e6
#define DURATION_MAX_NS 1e9
#define CEILING_SHARE 0.31 /* as in gate/ceiling */

static double gate_ns(const struct search *search, double wanted_ns)
{
    return fmin(fmax(fmin(wanted_ns, DURATION_MAX_NS), fmax(DURATION_MIN_NS, search->shortest_ns)),
                search->longest_ns);
}

/* Every NIC gets the flows that one would. */
static void spread_over(struct scenario *scenario, uint32_t nics)
{
    for (struct flow_conf *flow = scenario->flows; flow < scenario->flows + scenario->flow_count;
         flow++) {
        if (scenario->role == ROLE_RP) {
            flow->senders *= nics;
        } else {
            flow->receivers *= nics;
            flow->qps *= nics;
        }
    }
}

/* Each of the NICs is sent so many packets. Together they take the load that one would. */
static struct scenario *open_gate(struct search *search, enum role role, uint32_t nics,
                                  const char *name, double packets, double least_ns)
{
    double rate_bps = fmin(SEARCH_GATE_SHARE * search->link_bps, search->limit_bps);
    double wanted_ns =
        fmax(search_packets_ns(nics * packets, SEARCH_MTU_BYTES, rate_bps), least_ns);
    struct scenario *scenario = search_open(search, name, gate_ns(search, wanted_ns));

    scenario->role = (int)role;
    spread_over(scenario, nics);
    scenario_set_rate(scenario, floor(rate_bps / fmax((double)scenario->flow_count, 1)));
    return scenario;
}

/* The gate could not tell loss from a backlog, and no later trial could either. */
static bool left_open(const struct search_result *result, enum role role, const char *name)
{
    const struct measurement *m =
        measurement_find(result->measurements, textf("gate.%s.%s", role_name(role), name));

    return m && !m->value.kind && !m->withheld_by;
}

static bool answered_cleanly(const struct search_result *result)
{
    return result->held & INVARIANT_DEVICE_ANSWERED && !result->has_finding;
}

static const struct search_result *run_gate(struct search *search, enum role role, uint32_t nics,
                                            const char *question)
{
    return search_run(search, "%s: %s%s", role_name(role), question,
                      nics > 1 ? textf(", for %u NICs side by side", nics) : "");
}

/* Each of a NIC's 16 QPs sends one packet in a round trip. */
static const struct search_result *run_quiet(struct search *search, struct search_path *path,
                                             uint32_t nics, double packets)
{
    scenario_set_measures(open_gate(search, path->role, nics, "gate/quiet", packets,
                                    packets / 16 * path->round_trip_ns),
                          "quiet round_trip tester");

    const struct search_result *result = run_gate(search, path->role, nics, "an uncongested run");

    if (result->observed.round_trip_ns > 0) {
        path->round_trip_ns = result->observed.round_trip_ns;
        path->noise_ns = result->observed.noise_ns;
    }
    return result;
}

/* Several NICs pass only if nothing at all is amiss, since a finding would not say whose it is. */
static bool passes(struct search *search, struct search_path *path, uint32_t nics)
{
    enum role role = path->role;
    double packets = role == ROLE_CP ? SWITCH_PACKETS : PACKETS;
    const struct search_result *result;

    scenario_set_measures(open_gate(search, role, nics, "gate/reach", PACKETS, 0), "reach by_qp");
    result = run_gate(search, role, nics, "does RoCE pass both ways");
    path->round_trip_ns = fmax(result->observed.round_trip_ns, 0);
    if (!answered_cleanly(result))
        return false;

    open_gate(search, role, nics, "gate/path", PACKETS, 0);
    result = run_gate(search, role, nics, "MTU, DSCP and ECN of the path");
    if (nics > 1 &&
        !(answered_cleanly(result) && result->observed.largest_mtu_bytes == path->mtu_bytes))
        return false;
    if (result->observed.largest_mtu_bytes > 0)
        path->mtu_bytes = (uint32_t)result->observed.largest_mtu_bytes;
    if (path->mtu_bytes < SEARCH_MTU_BYTES || left_open(result, role, "mtu"))
        return false;

    result = run_quiet(search, path, nics, packets);
    /* One loss may be chance. A longer run shows whether the path keeps losing. */
    if (nics == 1 && result->has_finding)
        result = run_quiet(search, path, 1, LOSS_GROWTH * packets);
    return (nics > 1 ? answered_cleanly(result) : !result->has_finding) &&
           !left_open(result, role, "quiet");
}

/* If the device took only the gates' load, all bursts would draw half of limits.pause. */
static uint64_t burst_messages(const struct search *search, const struct flow_conf *flow,
                               double rate_bps)
{
    double packets = (double)flow->message_bytes / SEARCH_MTU_MIN_BYTES * flow->qps;
    double pause_ns =
        search_packets_ns(packets, SEARCH_MTU_MIN_BYTES, SEARCH_GATE_SHARE * search->link_bps) -
        search_packets_ns(packets, SEARCH_MTU_MIN_BYTES, rate_bps);
    double budget_ns =
        (double)search->testbed.limits.pause_ns / (search->testbed.tester.lanes > 1 ? 4 : 2);

    if (flow->reverse || budget_ns <= 0 || pause_ns <= 0)
        return flow->messages;
    return (uint64_t)fmin(fmax(budget_ns / pause_ns, 1), (double)flow->messages);
}

/* The bursts take turns. In cp the tester is at both ends, so one direction shows both ceilings. */
static void find_ceilings(struct search *search)
{
    const struct search_path *path = search->path;
    double rate_bps = floor(fmin(CEILING_SHARE * search->link_bps, search->limit_bps));
    uint32_t lanes = search->testbed.tester.lanes;
    unsigned ways = path->role == ROLE_CP ? 1 : 2, turns = ways * (lanes > 1 ? 2 : 1);
    double turn_ns =
        floor(fmin(gate_ns(search, 3 * search_packets_ns(4096, SEARCH_MTU_MIN_BYTES, rate_bps)),
                   search->longest_ns / turns));
    struct scenario *scenario = search_open(search, "gate/ceiling", turns * turn_ns);
    struct flow_conf flows[4];

    for (unsigned turn = 0; turn < turns; turn++) {
        struct flow_conf *flow = &flows[turn];

        *flow = *search_flow(search, turn % ways ? "back" : "out");
        flow->start_ns = whole_ns(turn * turn_ns);
        flow->stop_ns = whole_ns((turn + 0.75) * turn_ns);
        if (turn >= ways) {
            flow->qps = lanes;
            snprintf(flow->name, sizeof(flow->name), "port-%u", turn);
        }
        flow->messages = burst_messages(search, flow, rate_bps);
    }
    scenario->role = (int)path->role;
    SCENARIO_SET(scenario, flow, flows, turns);
    scenario_set_rate(scenario, rate_bps);

    const struct observed_facts *seen =
        &search_run(search, "%s: the tester's own ceiling", role_name(path->role))->observed;

    search->lane.send_pps = fmin(search->lane.send_pps, seen->lane.send_pps);
    search->lane.receive_pps = fmin(search->lane.receive_pps, seen->lane.receive_pps);
    search->port.send_pps = fmin(lanes * search->lane.send_pps, seen->port.send_pps);
    search->port.receive_pps = fmin(lanes * search->lane.receive_pps, seen->port.receive_pps);
    search->knows_ceilings = true;
}

static struct search_path new_path(const struct search *search, enum role role, uint32_t device)
{
    return (struct search_path){ .role = role,
                                 .device = device,
                                 .mtu_bytes = search->testbed.link.mtu_bytes };
}

void search_gates_side_by_side(struct search *search, enum role role, struct device_range devices)
{
    for (uint32_t first = devices.first; first + 1 < devices.end; first += SIDE_BY_SIDE_MAX) {
        uint32_t nics = (uint32_t)min_u64(devices.end - first, SIDE_BY_SIDE_MAX);
        struct search_path path = new_path(search, role, first);

        search->scale = (struct scale){ .device = first };
        path.passed = passes(search, &path, nics);
        for (; path.passed && path.device < first + nics; path.device++)
            APPEND(search->paths, path);
    }
}

/* No gate judges a crowd, and gate/path tries every MTU, so no scale could change an answer. */
bool search_gates(struct search *search, enum role role)
{
    struct scale scale = search->scale;
    struct search_path *path =
        FIND(known, search->paths, known->role == role && known->device == scale.device);

    search->scale = (struct scale){ .device = scale.device };
    if (!path) {
        path = APPEND(search->paths, new_path(search, role, scale.device));
        path->passed = passes(search, path, 1);
    }
    search->path = path;
    if (path->passed && !search->knows_ceilings)
        find_ceilings(search);
    search->scale = scale;
    search->round_trip_ns = path->round_trip_ns;
    search->noise_ns = path->noise_ns;
    return path->passed && scale.mtu_bytes <= path->mtu_bytes;
}

bool search_gate_verbs(struct search *search, uint32_t senders)
{
    open_gate(search, ROLE_E2E, 1, "gate/quiet", PACKETS, 0);
    scenario_set_measures(&search->scenario, "quiet");
    search_flow(search, NULL)->senders = senders;
    return answered_cleanly(search_run(search, "e2e: do the NICs reach each other"));
}
