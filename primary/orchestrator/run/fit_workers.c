#include "primary/orchestrator/run/fit_workers.h"

#include <math.h>

#include "common/roce/frame.h"

#define LAB_SHARE 0.9   /* the rest is for probes of the path */
#define REQUESTS_MIN 12 /* twice what a median with an interval needs */
#define LONGEST_NS (30 * NS_PER_S)

void fit_workers_rate(struct config *config)
{
    uint64_t link_bps = config->testbed.link.rate_bps;

    for (size_t i = 0; config->testbed.kind == TESTBED_LAB && i < config->scenario.flow_count;
         i++) {
        struct flow_conf *flow = &config->scenario.flows[i];

        if (flow->workers && !flow->open_loop &&
            rate_bps(flow->rate, link_bps) / flow->senders >= link_bps)
            flow->rate = (struct rate){ RATE_SHARE, LAB_SHARE * flow->senders };
    }
}

/* By how much the group's time falls short. */
static double stretch_for(const struct config *config, const struct flow_conf *flow)
{
    const struct link_conf *link = &config->testbed.link;
    uint64_t stop_ns = min_u64(flow->stop_ns, config->scenario.duration_ns);
    uint64_t each_bps =
        min_u64(rate_bps(flow->rate, link->rate_bps) / flow->senders, link->rate_bps);
    double packets =
        roce_message_packets(flow->message_bytes, config->scenario.mtu_bytes ?: link->mtu_bytes);
    double bits = 8 * (flow->message_bytes + packets * (ROCE_HEADERS_MAX + ETHER_OVERHEAD_BYTES));

    if (!flow->workers || flow->messages || !each_bps || stop_ns <= flow->start_ns)
        return 0;
    return REQUESTS_MIN * bits * 1e9 / (double)each_bps / (double)(stop_ns - flow->start_ns);
}

uint64_t fit_workers_duration_ns(const struct config *config)
{
    const struct scenario *scenario = &config->scenario;
    uint64_t longest_ns = min_u64(config->testbed.limits.duration_ns ?: LONGEST_NS, LONGEST_NS);
    double stretch = 0;

    for (size_t i = 0; scenario->elastic && i < scenario->flow_count; i++)
        stretch = fmax(stretch, stretch_for(config, &scenario->flows[i]));

    double wanted_ms = ceil(stretch * (double)scenario->duration_ns / 1e6);
    uint64_t wanted_ns = (uint64_t)fmin(wanted_ms * 1e6, (double)longest_ns);

    return stretch > 1 && wanted_ns > scenario->duration_ns ? wanted_ns : 0;
}
