/* Questions that stages and the orchestrator ask of a compiled plan. */
#include "common/plan/plan.h"

#include "common/plan/workers.h"

#define HOP_LIMIT 64

/* The end that sends a flow's data. */
static const struct plan_end *data_source(const struct plan *plan, const struct plan_group *group,
                                          uint32_t nth)
{
    const struct plan_flow *flow = &plan->flows[group->first_flow + nth];

    return &flow->end[plan_data_side(group)];
}

/* The crowds that searches and workers add send a few packets on each QP, which are no load. */
static bool is_idle_crowd(const struct plan_group *group)
{
    return group->conf.crowd && group->message_packets == 1 && group->conf.messages &&
           group->conf.messages <= 2 * PLAN_PROBES;
}

static uint64_t rate_at_bps(const struct plan *plan, uint32_t g, uint64_t at_ns)
{
    const struct plan_group *group = &plan->groups[g];
    uint64_t rate = group->rate_bps;

    if (group->sequenced || is_idle_crowd(group) || at_ns < group->conf.start_ns ||
        at_ns >= group->conf.stop_ns)
        return 0;
    for (const struct plan_phase *p = plan->phases;
         p < plan->phases + plan->phase_count && p->at_ns <= at_ns; p++)
        if (p->has_rate && plan_selects_group(plan, p->group, g))
            rate = p->rate_bps;
    return rate;
}

static uint64_t busiest_bps(const struct plan *plan, uint64_t at_ns)
{
    uint64_t load[TESTBED_HOSTS_MAX][HOST_PORTS_MAX + HOST_NICS_MAX] = { { 0 } };
    uint64_t peak_bps = 0;

    for (uint32_t g = 0; g < plan->group_count; g++) {
        const struct plan_group *group = &plan->groups[g];
        uint64_t each_bps = rate_at_bps(plan, g, at_ns) / group->conf.senders;
        /* With several receivers, each QP's data may have another source, as in a READ. */
        uint32_t parts = group->conf.receivers > 1 && !group->conf.spread ? group->conf.qps : 1;

        for (uint32_t nth = 0; nth < group->flow_count; nth += group->conf.qps / parts) {
            const struct plan_end *end = data_source(plan, group, nth);

            if (end->host == PLAN_NO_HOST)
                continue;
            uint64_t *sum = &load[end->host][end->device + (end->emulated ? 0 : HOST_PORTS_MAX)];

            *sum += each_bps / parts + (nth % parts < each_bps % parts);
            peak_bps = max_u64(peak_bps, *sum);
        }
    }
    return peak_bps;
}

/* A sequence at its densest, supposing full packets. Two packets back to back do not count. */
static uint64_t sequence_peak_bps(const struct plan *plan)
{
    uint64_t bits = plan_step_bits(plan->mtu_bytes);
    uint64_t peak_bps = 0;

    for (uint32_t i = 0; i < plan->step_count; i++) {
        const struct plan_step *step = &plan->steps[i];
        const struct plan_step *before = &plan->steps[(i ? i : plan->step_count) - 1];
        uint64_t gap_ns = step->count > 1 ? step->gap_ns : (step->gap_ns + before->gap_ns) / 2;

        if (i || step->count > 1 || plan->repeat != 1)
            peak_bps = max_u64(peak_bps, bits * NS_PER_S / max_u64(gap_ns, 1));
    }
    return peak_bps;
}

uint64_t plan_peak_bps(const struct plan *plan)
{
    uint64_t peak_bps = 0;

    for (uint32_t g = 0; g < plan->group_count; g++)
        peak_bps = max_u64(peak_bps, busiest_bps(plan, plan->groups[g].conf.start_ns));
    for (uint32_t i = 0; i < plan->phase_count; i++)
        peak_bps = max_u64(peak_bps, busiest_bps(plan, plan->phases[i].at_ns));
    return min_u64(peak_bps + sequence_peak_bps(plan), plan->link_bps);
}

static double bytes_between(uint64_t rate_bps, uint64_t from_ns, uint64_t until_ns)
{
    return until_ns > from_ns ? (double)rate_bps * (double)(until_ns - from_ns) / 8e9 : 0;
}

double plan_requested_bytes(const struct plan *plan, uint32_t group, uint64_t until_ns)
{
    const struct plan_group *flows = &plan->groups[group];
    uint64_t from_ns = flows->conf.start_ns, rate = flows->rate_bps;
    double bytes = 0;

    until_ns = min_u64(min_u64(until_ns, plan->duration_ns), flows->conf.stop_ns);
    for (uint32_t i = 0; i < plan->phase_count; i++) {
        const struct plan_phase *phase = &plan->phases[i];

        if (!phase->has_rate || !plan_selects_group(plan, phase->group, group))
            continue;
        bytes += bytes_between(rate, from_ns, min_u64(phase->at_ns, until_ns));
        from_ns = max_u64(from_ns, phase->at_ns);
        rate = phase->rate_bps;
    }
    return bytes + bytes_between(rate, from_ns, until_ns);
}

struct roce_path plan_path(const struct plan *plan, uint32_t flow, enum side from)
{
    const struct plan_flow *f = &plan->flows[flow];
    const struct flow_conf *conf = &plan->groups[f->group].conf;
    const struct plan_end *near = &f->end[from], *far = &f->end[side_other(from)];
    /* The marks are our stimulus: a NIC's replies do not carry them. */
    bool unmarked = from == SIDE_RESPONDER && !near->emulated && conf->ecn == ROCE_CE;

    return (struct roce_path){
        .src_ip = near->ip,
        .dst_ip = far->ip,
        .src_mac = near->binding.mac,
        .dst_mac = far->binding.mac,
        .tagged = plan->vlan != 0,
        .vlan_tci = plan_vlan_tci(plan, conf->dscp),
        .src_port = f->src_port,
        .flow_label = f->flow_label,
        .tos = roce_tos(conf->dscp, unmarked ? ROCE_ECT0 : (uint32_t)conf->ecn),
        .hop_limit = HOP_LIMIT,
    };
}

static bool listed(const struct plan_addresses *addresses, const struct plan_end *end)
{
    for (uint32_t i = addresses->count; i--;)
        if (addresses->ends[i]->device == end->device &&
            roce_ip_equal(&addresses->ends[i]->ip, &end->ip))
            return true;
    return false;
}

void plan_list_addresses(const struct plan *plan, uint32_t host, uint32_t lane,
                         struct plan_addresses *addresses)
{
    addresses->count = 0;
    for (uint32_t f = 0; f < plan->flow_count; f++) {
        for (int side = 0; side < 2; side++) {
            const struct plan_end *end = &plan->flows[f].end[side];

            if (plan_end_on_lane(end, host, lane) && !listed(addresses, end))
                addresses->ends[addresses->count++] = end;
        }
    }
}

static uint32_t packet_wire_bytes(const struct roce_path *path, enum roce_verb verb, bool first,
                                  bool last, uint32_t payload_bytes)
{
    struct roce_header header = {
        .opcode = roce_data_opcode(verb, first, last),
        .payload_bytes = payload_bytes,
    };

    return ether_wire_bytes(roce_layout_of(path, &header).icrc + ROCE_ICRC_BYTES);
}

uint64_t plan_message_wire_bytes(const struct plan *plan, const struct plan_group *group)
{
    struct roce_path path = plan_path(plan, group->first_flow, SIDE_REQUESTER);
    enum roce_verb verb = (enum roce_verb)group->conf.verb;
    uint32_t mtu_bytes = plan->mtu_bytes;
    uint32_t packets = group->message_packets;
    uint32_t last_bytes = group->conf.message_bytes - (packets - 1) * mtu_bytes;
    uint64_t total = packet_wire_bytes(&path, verb, packets == 1, true, last_bytes);

    if (packets > 1)
        total += packet_wire_bytes(&path, verb, true, false, mtu_bytes) +
                 (uint64_t)(packets - 2) * packet_wire_bytes(&path, verb, false, false, mtu_bytes);
    return total;
}
