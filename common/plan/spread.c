#include "common/plan/spread.h"

#include <errno.h>
#include <math.h>

#include "common/plan/place.h"

#define RETRIES_MAX 7
#define LINGER_TIMEOUTS 4 /* to find a path silent, and send its last messages by another */
#define ADDRESSES_MAX (2 * SCENARIO_SENDERS_MAX)

/* One host's ports with a role, among all the testbed's with that role. */
struct port_run {
    uint32_t first, count;
    uint32_t address; /* the index of the emulated host's on each */
};

/* Emulated hosts take turns among the hosts that have such ports. */
static struct port_run ports_of(const struct testbed *testbed, enum port_role role, uint32_t number)
{
    struct port_run runs[TESTBED_HOSTS_MAX] = { { 0 } };
    uint32_t hosts = 0, first = 0;

    for (size_t h = 0; h < testbed->host_count; h++) {
        uint32_t count = 0;

        for (size_t p = 0; p < testbed->hosts[h].port_count; p++)
            count += (testbed->hosts[h].ports[p].roles & role) != 0;
        if (count)
            runs[hosts++] = (struct port_run){ first, count, 0 };
        first += count;
    }
    /* As for pinned flows, only the senders of cp use more than the first. */
    if (role != PORT_CP_SENDER || !hosts)
        hosts = 1;
    runs[number % hosts].address = number / hosts;
    return runs[number % hosts];
}

static enum port_role sender_role(const struct plan *plan)
{
    return plan->role == ROLE_CP ? PORT_CP_SENDER : PORT_NP;
}

static const char *obstacle(const struct testbed *testbed, const struct plan *plan,
                            const struct flow_conf *conf)
{
    if ((plan->role != ROLE_NP && plan->role != ROLE_CP) || conf->reverse)
        return "only the tester's own senders can choose a port; use role np or cp, without "
               "`reverse`";
    if (testbed->kind == TESTBED_NULL)
        return "nothing acknowledges their messages; use another testbed";
    if (conf->open_loop)
        return "in open loop no lost message is noticed; set flows.open_loop to false";
    if (!conf->ack_timeout)
        return "with no timeout no silent peer is noticed; raise flows.ack_timeout";
    if (conf->port)
        return "`port` pins them; leave it out, and limit the choice with `ports`";
    return conf->same_qpns ? "each path needs QP numbers of its own; leave `same_qpns` out" : NULL;
}

static int count_paths(const struct testbed *testbed, const struct plan *plan,
                       struct plan_group *group, struct error *err)
{
    const struct flow_conf *conf = &group->conf;
    uint32_t ports = HOST_PORTS_MAX;

    for (uint32_t s = 0; s < conf->senders; s++)
        ports = (uint32_t)min_u64(
            ports, ports_of(testbed, sender_role(plan), conf->first_sender + s).count);
    if (ports < max_u64(conf->ports, 1))
        return error_set(err, -EINVAL,
                         "flows \"%s\" need %u port(s) with the role \"%s\" on one host, and a "
                         "sender's host has %u; lower flows.ports or add ports",
                         conf->name, conf->ports ? conf->ports : 1,
                         port_role_name(sender_role(plan)), ports);
    group->spread.ports = conf->ports ? conf->ports : ports;
    group->spread.peers = 1;
    if (plan->role == ROLE_CP)
        group->spread.peers = (uint32_t)max_u64(ports_of(testbed, PORT_CP_RECEIVER, 0).count, 1);
    return 0;
}

static int add_paths(const struct testbed *testbed, struct plan *plan, struct plan_group *group,
                     struct error *err)
{
    struct flow_conf *conf = &group->conf;
    const char *why = obstacle(testbed, plan, conf);

    if (why)
        return error_set(err, -EINVAL, "flows \"%s\" cannot be spread: %s", conf->name, why);

    int rc = count_paths(testbed, plan, group, err);

    if (rc)
        return rc;
    if ((conf->first_sender + conf->senders) * group->spread.ports > ADDRESSES_MAX)
        return error_set(err, -EINVAL,
                         "flows \"%s\" need over %d addresses, one for each sender and port; lower "
                         "senders or flows.ports",
                         conf->name, ADDRESSES_MAX);
    conf->qps *= plan_group_paths(group);
    group->flow_count = conf->senders * conf->qps;
    group->spread.messages = conf->messages;
    group->spread.retries = conf->retries;
    conf->messages = 0;
    conf->retries = RETRIES_MAX;
    return 0;
}

int spread_compile_group(const struct testbed *testbed, struct plan *plan, struct plan_group *group,
                         struct error *err)
{
    int rc = group->conf.spread ? add_paths(testbed, plan, group, err) : 0;

    if (!rc && plan->flow_count + group->flow_count > SCENARIO_QPS_MAX)
        return error_set(err, -EINVAL,
                         "with a QP on each path of its spread flows it has over %d; lower qps, "
                         "senders or flows.ports",
                         SCENARIO_QPS_MAX);
    return rc;
}

static int place_in_run(const struct testbed *testbed, enum port_role role, uint32_t nth,
                        struct plan_end *end, struct error *err)
{
    struct port_run run = ports_of(testbed, role, end->number);
    int rc = place_on_port(testbed, role, run.first + nth, run.address, end, err);

    end->lane = (uint8_t)(run.address % testbed->tester.lanes);
    return rc;
}

int spread_place(const struct testbed *testbed, const struct plan *plan,
                 const struct plan_group *group, uint32_t nth, struct plan_flow *flow,
                 struct error *err)
{
    const struct flow_conf *conf = &group->conf;
    uint32_t paths = plan_group_paths(group), path = nth % paths, peers = group->spread.peers;
    struct plan_end *sender = &flow->end[SIDE_REQUESTER], *receiver = &flow->end[SIDE_RESPONDER];

    sender->number = (uint16_t)(conf->first_sender + nth / conf->qps);
    receiver->number = (uint16_t)(conf->first_receiver + nth % conf->qps / paths % conf->receivers);
    int rc = place_in_run(testbed, sender_role(plan), path / peers, sender, err);

    if (rc)
        return rc;
    if (plan->role == ROLE_CP)
        return place_in_run(testbed, PORT_CP_RECEIVER, path % peers, receiver, err);
    rc = place_end(testbed, ROLE_NP, false, receiver->number, 0, receiver, err);
    if (!rc && receiver->perftest)
        return error_set(err, -EINVAL,
                         "flows \"%s\" cannot be spread: perftest expects a fixed load on each QP; "
                         "use a receiver that Anytest drives",
                         conf->name);
    return rc;
}

/* An address has one lane. Pinned senders of cp use their port's first, which is lane 0's. */
static void share_lanes(struct plan *plan)
{
    for (struct plan_flow *flow = plan->flows; flow < plan->flows + plan->flow_count; flow++) {
        const struct flow_conf *conf = &plan->groups[flow->group].conf;

        if (!conf->spread)
            flow->end[conf->reverse ? SIDE_RESPONDER : SIDE_REQUESTER].lane = 0;
    }
}

/* For the message that each sender has just begun when the trial stops, at the slowest pace. */
static uint64_t finishing_ns(const struct plan *plan, uint32_t g)
{
    const struct plan_group *group = &plan->groups[g];
    uint64_t slowest_bps = min_u64(plan->link_bps, group->rate_bps ? group->rate_bps : UINT64_MAX);
    double bytes = group->conf.message_bytes +
                   (double)group->message_packets * (ROCE_HEADERS_MAX + ETHER_OVERHEAD_BYTES);

    for (const struct plan_phase *p = plan->phases; p < plan->phases + plan->phase_count; p++)
        if (p->has_rate && p->rate_bps && plan_selects_group(plan, p->group, g))
            slowest_bps = min_u64(slowest_bps, p->rate_bps);
    return (uint64_t)fmin(bytes * group->conf.senders * 8e9 / (double)slowest_bps,
                          (double)plan->duration_ns) +
           LINGER_TIMEOUTS * roce_ack_timeout_ns(group->conf.ack_timeout);
}

int spread_finish(const struct testbed *testbed, struct plan *plan, struct error *err)
{
    uint64_t limit_ns = testbed->limits.duration_ns;

    if (!plan_spreads(plan))
        return 0;
    if (plan->role == ROLE_CP)
        share_lanes(plan);
    for (uint32_t g = 0; g < plan->group_count; g++)
        if (plan->groups[g].conf.spread)
            plan->linger_ns = max_u64(plan->linger_ns, finishing_ns(plan, g));
    if (limit_ns && plan->duration_ns <= limit_ns && plan->duration_ns + plan->linger_ns > limit_ns)
        return error_set(err, -EINVAL,
                         "spread flows may finish their messages for %g s after the duration, "
                         "which passes limits.duration of %g s; shorten it, or lower "
                         "flows.ack_timeout or tester.linger",
                         (double)plan->linger_ns / 1e9, (double)limit_ns / 1e9);
    return 0;
}
