/* The part of a plan that concerns a scenario's workload. */
#pragma once

#include "common/plan/plan.h"

/* Fills the plan's groups, flows and requests, but for the flows' PSNs and ports. */
int workload_compile(const struct scenario *scenario, const struct testbed *testbed,
                     struct plan *plan, struct error *err);

/* How many nodes the testbed can play. The lab's one NIC plays them all. */
uint32_t workload_room(const struct testbed *testbed);

/* A place in the requests of one flow. */
struct request_cursor {
    const struct request_conf *request; /* NULL after the last */
    uint32_t repeat;
};

/* Sets one for each of the plan's flows. */
void workload_rewind(const struct plan *plan, struct request_cursor *cursors);

static inline void workload_advance(const struct plan *plan, struct request_cursor *cursor)
{
    const struct request_conf *next = cursor->request + 1;

    if (++cursor->repeat < cursor->request->count)
        return;
    cursor->request =
        next < plan->requests + plan->workload.request_count && next->qp == next[-1].qp ? next
                                                                                        : NULL;
    cursor->repeat = 0;
}

/* No less than the wire bytes of a request's data. */
static inline uint64_t workload_wire_bytes(const struct plan *plan, uint32_t bytes)
{
    const uint64_t framing_bytes = 122; /* with a VLAN, IPv6, a RETH and immediate data */

    return bytes + framing_bytes * roce_message_packets(bytes, plan->mtu_bytes);
}
