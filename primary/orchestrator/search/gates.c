/* The gates: whether a role's path is fit to be measured at all. */
#include <math.h>

#include "common/util/member.h"
#include "primary/orchestrator/search/search.h"

#define LOAD_SHARE 0.05 /* of the link, for all of a gate's flows together */
#define PACKET_BITS (8 * 1106)
#define PACKETS 400
#define DURATION_MIN_NS 1e6
#define DURATION_MAX_NS 1e9
#define PATH_GROUPS 6   /* of gate/path */
#define MTU_NEEDED 1024 /* by the trials that follow */

static const json_t *run_gate(struct search *search, enum role role, const char *scenario,
                              unsigned groups, const char *purpose)
{
    const struct testbed *testbed = search->testbed;
    double rate_bps = LOAD_SHARE * (double)testbed->link.rate_bps;

    if (testbed->limits.rate_bps)
        rate_bps = fmin(rate_bps, (double)testbed->limits.rate_bps);

    double duration_ns = fmin(PACKETS * 1e9 * PACKET_BITS / rate_bps, DURATION_MAX_NS);

    duration_ns = fmax(duration_ns, fmax(DURATION_MIN_NS, (double)testbed->tester.min_duration_ns));
    search_set(search, "role=%s", role_name(role));
    search_set(search, "flows.rate=%.0fbps", floor(rate_bps / groups));
    search_set(search, "duration=%.0fns", fmin(duration_ns, (double)search_longest_ns(testbed)));
    return search_run(search, scenario, "%s: %s", role_name(role), purpose);
}

static bool has_finding(const json_t *result)
{
    return json_array_size(json_object_get(result, "findings")) > 0;
}

bool search_gates(struct search *search, enum role role)
{
    search_set(search, "measures=[\"reach\", \"by_qp\"]");
    const json_t *result = run_gate(search, role, "gate/reach", 1, "does RoCE pass both ways");

    search->round_trip_ns =
        member_number(json_object_get(search_observed(result, "by_qp"), "delay"), "median_ns");
    if (!search_held(result, "device_answered") || has_finding(result))
        return false;
    result = run_gate(search, role, "gate/path", PATH_GROUPS, "MTU, DSCP and ECN of the path");

    const json_t *mtu = search_observed(result, "largest_mtu");

    if (!result || (mtu && json_number_value(mtu) < MTU_NEEDED))
        return false;
    search_set(search, "measures=[\"quiet\", \"tester\"]");
    result = run_gate(search, role, "gate/quiet", 1, "an uncongested run");
    return result && !has_finding(result);
}

bool search_gate_verbs(struct search *search, uint32_t senders)
{
    search_set(search, "flows.senders=%u", senders);
    const json_t *result =
        run_gate(search, ROLE_E2E, "gate/quiet", 1, "do the NICs reach each other");

    return search_held(result, "device_answered") && !has_finding(result);
}
