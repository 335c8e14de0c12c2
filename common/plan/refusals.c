#include "common/plan/refusals.h"

#include <errno.h>

#include "common/config/parameters.h"
#include "common/config/port_kind.h"
#include "common/plan/partners.h"
#include "common/plan/perftest.h"

static bool all_ports_can_schedule(const struct testbed *testbed)
{
    for (const struct host_conf *host = testbed->hosts; host < testbed->hosts + testbed->host_count;
         host++)
        for (size_t i = 0; i < host->port_count; i++)
            if (!port_kind_of(host->ports[i].device)->can_schedule)
                return false;
    return true;
}

int refuse_settings(const struct scenario *scenario, const struct testbed *testbed,
                    struct error *err)
{
    const struct tester_conf *tester = &testbed->tester;

    if (tester->pacer == PACER_FILLER && tester->lanes > 1)
        return error_set(err, -EINVAL,
                         "filler frames need a port to themselves; set tester.lanes=1 or choose "
                         "another tester.pacer");
    if (tester->pacer == PACER_TIMESTAMP && !all_ports_can_schedule(testbed))
        return error_set(err, -EINVAL,
                         "its ports cannot send by timestamp; set tester.pacer to \"clock\"");
    if (tester->pacer == PACER_FILLER && testbed->kind == TESTBED_LAB)
        return error_set(err, -EINVAL,
                         "its ports have no wire for filler frames to fill; set tester.pacer to "
                         "\"clock\"");
    if (scenario->role == ROLE_CP && tester->pacer == PACER_FILLER && tester->filler == FILLER_PEER)
        return error_set(err, -EINVAL,
                         "fillers to the peer would load the queue under test; choose "
                         "another tester.filler or tester.pacer");
    if (scenario->fills_buffer && !testbed->limits.fill_buffer)
        return error_set(err, -EINVAL,
                         "it may fill the switch's buffer, at the cost of other traffic; set "
                         "limits.fill_buffer = true to allow that");
    return 0;
}

int refuse_loops(const struct scenario *scenario, const struct testbed *testbed,
                 const struct plan *plan, struct error *err)
{
    for (const struct plan_flow *flow = plan->flows; flow < plan->flows + plan->flow_count;
         flow++) {
        const struct plan_end *end = &flow->end[SIDE_REQUESTER];

        if (!partners_are_one(end, &flow->end[SIDE_RESPONDER]) ||
            partners_may_loop(scenario, testbed))
            continue;

        const struct host_conf *host = &testbed->hosts[end->host];
        const char *noun = end->emulated ? "port" : "NIC";

        return error_set(
            err, -EINVAL,
            "flows \"%s\" would lead from %s %s of host %s to itself, and no other %s is "
            "free to take one end; add a %s, or use fewer senders",
            plan->groups[flow->group].conf.name, noun,
            end->emulated ? host->ports[end->device].name : host->nics[end->device].name,
            host->name, noun, noun);
    }
    return 0;
}

/* Each host runs a model of its own, and nothing joins them. */
static int check_model_hosts(const struct plan *plan, const struct testbed *testbed,
                             struct error *err)
{
    for (uint32_t i = 0; testbed->kind == TESTBED_MODEL && i < plan->flow_count; i++) {
        const struct plan_end *ends = plan->flows[i].end;

        if (ends[0].host != ends[1].host)
            return error_set(err, -EINVAL,
                             "the model carries no frames from host %s to host %s; give one host "
                             "all the ports and NICs",
                             testbed->hosts[ends[0].host].name, testbed->hosts[ends[1].host].name);
    }
    return 0;
}

/* The analyzer numbers the ports of all hosts in turn, in the one byte that a record has. */
static int check_port_numbers(const struct plan *plan, const struct testbed *testbed,
                              struct error *err)
{
    size_t ports_before[TESTBED_HOSTS_MAX] = { 0 };

    for (size_t h = 1; h < testbed->host_count; h++)
        ports_before[h] = ports_before[h - 1] + testbed->hosts[h - 1].port_count;
    for (uint32_t i = 0; i < 2 * plan->flow_count; i++) {
        const struct plan_end *end = &plan->flows[i / 2].end[i % 2];

        if (end->emulated && ports_before[end->host] + end->device > UINT8_MAX)
            return error_set(err, -EINVAL,
                             "it needs port %s of host %s, and a run can use only the testbed's "
                             "first %d ports; leave out the ports that it does not need",
                             testbed->hosts[end->host].ports[end->device].name,
                             testbed->hosts[end->host].name, UINT8_MAX + 1);
    }
    return 0;
}

static int check_limits(const struct plan *plan, const struct testbed *testbed, struct error *err)
{
    const struct limits_conf *limits = &testbed->limits;

    if (plan->mtu_bytes > testbed->link.mtu_bytes)
        return error_set(err, -EINVAL, "mtu is %u, above link.mtu of %u; lower it", plan->mtu_bytes,
                         testbed->link.mtu_bytes);
    if (limits->duration_ns && plan->duration_ns > limits->duration_ns)
        return error_set(err, -EINVAL,
                         "duration is %g s, above limits.duration of %g s; shorten it",
                         (double)plan->duration_ns / 1e9, (double)limits->duration_ns / 1e9);

    uint64_t peak_bps = plan_peak_bps(plan);

    if (testbed->tester.pacer == PACER_FILLER && plan->role != ROLE_E2E)
        peak_bps = plan->link_bps;
    if (limits->rate_bps && peak_bps > limits->rate_bps)
        return error_set(err, -EINVAL,
                         "it peaks at %g Gb/s, fillers included, above limits.rate of %g Gb/s; "
                         "lower the flows' rate",
                         (double)peak_bps / 1e9, (double)limits->rate_bps / 1e9);
    return 0;
}

int refuse_plan(const struct plan *plan, const struct testbed *testbed, struct error *err)
{
    int rc = check_model_hosts(plan, testbed, err);

    if (rc || (rc = check_port_numbers(plan, testbed, err)) ||
        (rc = perftest_check_macs(plan, testbed, err)))
        return rc;
    if (testbed->marking_crosses)
        return error_set(err, -EINVAL,
                         "model.exceptions and model.fault together must leave %s below %s; change "
                         "one of them",
                         parameter_key(CP_KMIN), parameter_key(CP_KMAX));
    return check_limits(plan, testbed, err);
}
