/* The gates: light loads that show whether a role's path is fit to be measured at all. */
#include "primary/orchestrator/search/search.h"

#define LOAD_SHARE 0.05 /* of the link, for all of a gate's flows together */
#define PACKETS 400
#define DURATION_MIN_NS 1e6
#define DURATION_MAX_NS 1e9

static struct scenario *open_gate(struct search *search, enum role role, const char *name)
{
    double rate_bps = fmin(LOAD_SHARE * search->link_bps, search->limit_bps);
    double duration_ns = fmin(PACKETS * 8e9 * SEARCH_FRAME_BYTES / rate_bps, DURATION_MAX_NS);

    duration_ns = fmax(duration_ns, fmax(DURATION_MIN_NS, search->shortest_ns));

    struct scenario *scenario = search_open(search, name, fmin(duration_ns, search->longest_ns));

    scenario->role = (int)role;
    scenario_set_rate(scenario, floor(rate_bps / fmax((double)scenario->flow_count, 1)));
    return scenario;
}

static bool answered_cleanly(const struct search_result *result)
{
    return result->held & INVARIANT_DEVICE_ANSWERED && !result->has_finding;
}

bool search_gates(struct search *search, enum role role)
{
    const struct search_result *result;

    scenario_set_measures(open_gate(search, role, "gate/reach"), "reach by_qp");
    result = search_run(search, "%s: does RoCE pass both ways", role_name(role));
    search->round_trip_ns = fmax(result->observed.round_trip_ns, 0);
    if (!answered_cleanly(result))
        return false;

    open_gate(search, role, "gate/path");
    result = search_run(search, "%s: MTU, DSCP and ECN of the path", role_name(role));
    if (result->observed.largest_mtu_bytes < SEARCH_MTU_BYTES)
        return false;

    scenario_set_measures(open_gate(search, role, "gate/quiet"), "quiet tester");
    return !search_run(search, "%s: an uncongested run", role_name(role))->has_finding;
}

bool search_gate_verbs(struct search *search, uint32_t senders)
{
    open_gate(search, ROLE_E2E, "gate/quiet");
    search_flow(search, NULL)->senders = senders;
    return answered_cleanly(search_run(search, "e2e: do the NICs reach each other"));
}
