#include "analyzer/source/load.h"

#include "common/plan/plan.h"

uint32_t load_frame_bytes(const struct plan *plan)
{
    struct roce_path path = plan_path(plan, 0, SIDE_REQUESTER);
    struct roce_header header = { .opcode = ROCE_WRITE_FIRST, .payload_bytes = plan->mtu_bytes };

    return ether_wire_bytes(roce_layout_of(&path, &header).icrc + ROCE_ICRC_BYTES);
}

uint64_t load_frame_ns(const struct plan *plan)
{
    return ps_to_ns(ether_wire_ps(load_frame_bytes(plan), plan->link_bps) + PS_PER_NS - 1);
}

static bool is_probe(const struct plan *plan, uint32_t group)
{
    for (uint32_t i = 0; i < group; i++)
        if (plan->groups[i].probe == group)
            return true;
    return false;
}

double load_requested_bytes(const struct plan *plan, uint32_t group, uint64_t until_ns)
{
    const struct plan_group *flows = &plan->groups[group];

    /* In a READ the data comes from the responder, at its own pace. Probes yield to replies. */
    if (plan->step_count || flows->conf.verb == ROCE_VERB_READ || is_probe(plan, group) ||
        !plan->flows[flows->first_flow].end[SIDE_REQUESTER].emulated)
        return 0;
    return plan_requested_bytes(plan, group, until_ns);
}
