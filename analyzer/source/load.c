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

static double bytes_between(uint64_t rate_bps, uint64_t from_ns, uint64_t until_ns)
{
    return until_ns > from_ns ? (double)rate_bps * (double)(until_ns - from_ns) / 8e9 : 0;
}

double load_requested_bytes(const struct plan *plan, uint32_t group, uint64_t until_ns)
{
    const struct plan_group *flows = &plan->groups[group];
    uint64_t from_ns = flows->conf.start_ns, rate = flows->rate_bps;
    double bytes = 0;

    /* In a READ the data comes from the responder, at its own pace. */
    if (plan->step_count || flows->conf.verb == ROCE_VERB_READ ||
        !plan->flows[flows->first_flow].end[SIDE_REQUESTER].emulated)
        return 0;
    until_ns = min_u64(min_u64(until_ns, plan->duration_ns), flows->conf.stop_ns);
    for (uint32_t i = 0; i < plan->phase_count; i++) {
        const struct plan_phase *phase = &plan->phases[i];

        if (!phase->has_rate || (phase->group != group && phase->group != PLAN_ALL_GROUPS))
            continue;
        bytes += bytes_between(rate, from_ns, min_u64(phase->at_ns, until_ns));
        from_ns = max_u64(from_ns, phase->at_ns);
        rate = phase->rate_bps;
    }
    return bytes + bytes_between(rate, from_ns, until_ns);
}
