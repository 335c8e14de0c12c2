#include "common/plan/place.h"

#include <errno.h>
#include <glib.h>

#include "common/config/nics.h"
#include "common/config/port_kind.h"

static int place_on_nic(const struct testbed *testbed, enum nic_role role, struct plan_end *end,
                        struct error *err)
{
    const char *word = role == NIC_SENDER ? "sender" : "receiver";
    uint32_t found = 0;

    FOR_EACH_NIC (host, nic, testbed) {
        if (!(nic->roles & role) || found++ != end->number)
            continue;
        end->ip = *nic_address(nic, &testbed->link);
        end->host = (uint8_t)(host - testbed->hosts);
        end->device = (uint8_t)(nic - host->nics);
        end->perftest = host->launcher == LAUNCHER_PERFTEST;
        return 0;
    }
    return error_set(err, -EINVAL,
                     "it needs %u NIC(s) with the role \"%s\", and the testbed has %u; lower "
                     "`%ss` or add NICs",
                     end->number + 1U, word, found, word);
}

int place_on_port(const struct testbed *testbed, enum port_role role, uint32_t nth, uint32_t index,
                  struct plan_end *end, struct error *err)
{
    uint32_t found = 0;

    for (size_t h = 0; h < testbed->host_count; h++) {
        for (size_t p = 0; p < testbed->hosts[h].port_count; p++) {
            const struct port_conf *port = &testbed->hosts[h].ports[p];

            if (!(port->roles & role) || found++ != nth)
                continue;
            if (index >= port->addresses)
                return error_set(err, -EINVAL,
                                 "it needs %u emulated hosts on port %s, which has %u addresses; "
                                 "use fewer, or raise the port's `addresses`",
                                 index + 1, port->name, port->addresses);
            end->emulated = true;
            end->host = (uint8_t)h;
            end->device = (uint8_t)p;
            end->lane = (uint8_t)(end->number % testbed->tester.lanes);
            end->ip = roce_ip_add(port_address(port, &testbed->link), index);
            return 0;
        }
    }
    return error_set(
        err, -EINVAL,
        "it needs %u port(s) with the role \"%s\", and the testbed has %u; %s or add ports",
        nth + 1, port_role_name(role), found,
        role == PORT_CP_SENDER || !nth ? "use fewer senders" : "lower flows.port");
}

/* The null testbed drops every frame, so its receiver is only an address. */
static int place_nowhere(const struct testbed *testbed, struct plan_end *end, struct error *err)
{
    int rc = place_on_port(testbed, PORT_NP, 0, 0, end, err);

    end->ip = roce_ip_add(&end->ip, SCENARIO_SENDERS_MAX + end->number);
    end->emulated = false;
    end->host = PLAN_NO_HOST;
    return rc;
}

int place_end(const struct testbed *testbed, enum role role, bool sender, uint32_t number,
              uint32_t port, struct plan_end *end, struct error *err)
{
    *end = (struct plan_end){ .number = (uint16_t)number };
    if (role == ROLE_CP && sender)
        return place_on_port(testbed, PORT_CP_SENDER, number, 0, end, err);
    if (role == ROLE_CP)
        return place_on_port(testbed, PORT_CP_RECEIVER, port, number, end, err);
    if (role == ROLE_NP && sender)
        return place_on_port(testbed, PORT_NP, port, number, end, err);
    if (role == ROLE_NP && testbed->kind == TESTBED_NULL)
        return place_nowhere(testbed, end, err);
    if (role == ROLE_RP && !sender)
        return place_on_port(testbed, PORT_RP, port, number, end, err);
    return place_on_nic(testbed, sender ? NIC_SENDER : NIC_RECEIVER, end, err);
}

static uint32_t addresses_of(const struct flow_conf *conf, enum side side)
{
    return (side == SIDE_REQUESTER) != conf->reverse ? conf->senders : conf->receivers;
}

/* A sequence needs one queue to keep its order, and a pcap port's lanes know only addresses. */
static bool takes_more_lanes(const struct testbed *testbed, const struct plan *plan,
                             const struct plan_flow *flow, enum side side)
{
    const struct plan_group *group = &plan->groups[flow->group];
    const struct plan_end *end = &flow->end[side];

    return end->emulated && !flow->end[side_other(side)].perftest && group->conf.qps > 1 &&
           !group->conf.crowd && !group->sequenced &&
           addresses_of(&group->conf, side) < testbed->tester.lanes &&
           port_kind_of(testbed->hosts[end->host].ports[end->device].device)->target !=
               TARGET_INTERFACE;
}

/* A NIC that cannot steer by QP goes by the UDP source port, so QPs that share one share a lane. */
static void deal_lanes(const struct testbed *testbed, struct plan *plan, enum side side)
{
    uint32_t lanes = testbed->tester.lanes;
    uint8_t *steps = g_new0(uint8_t, UINT16_MAX + 1); /* by source port, from 1 */

    for (uint32_t f = 0; f < plan->flow_count; f++)
        if (!takes_more_lanes(testbed, plan, &plan->flows[f], side))
            steps[plan->flows[f].src_port] = 1;
    for (uint32_t f = 0; f < plan->flow_count; f++) {
        struct plan_flow *flow = &plan->flows[f];
        const struct plan_group *group = &plan->groups[flow->group];
        bool sends = (side == SIDE_REQUESTER) != group->conf.reverse;
        uint32_t turn =
            (f - group->first_flow) % group->conf.qps / (sends ? 1 : group->conf.receivers);
        uint8_t *step = &steps[flow->src_port];

        if (!*step)
            *step = (uint8_t)(1 + turn * addresses_of(&group->conf, side) % lanes);
        flow->end[side].lane = (uint8_t)((flow->end[side].lane + *step - 1U) % lanes);
    }
    g_free(steps);
}

void place_lanes(const struct testbed *testbed, struct plan *plan)
{
    if (testbed->tester.lanes == 1 || plan_spreads(plan) || plan->flow_count > PLACE_RULES_MAX)
        return;
    deal_lanes(testbed, plan, SIDE_REQUESTER);
    deal_lanes(testbed, plan, SIDE_RESPONDER);
}
