/* Bursts that show how fast the receiver's host takes data. Each is sized by the one before. */
#include "primary/orchestrator/search/np.h"

#define QPS 2 /* of np/drain-rate */
#define BURSTS_MAX 8
#define FIRST_PACKETS 1024.0
#define PACKETS_MAX 16384.0
#define GROWTH 4
#define BURST_MAX_NS 1e9
#define PAUSE_SHARE 0.5 /* of limits.pause */
#define OVERLOAD 1.3
#define WIDTH_WANTED 0.1

struct burst {
    uint32_t mtu_bytes;
    double bps, packets;
    double least_bps;   /* that the receiver is known to take */
    double unpaused_ns; /* the longest burst that has drawn no pause */
    bool eased;         /* to small packets that each ask for an ACK */
};

/* A burst is paused for as long as the receiver needs beyond the burst's own length. */
static double burst_ns(const struct search *search, const struct burst *burst)
{
    double budget_ns = PAUSE_SHARE * (double)search->testbed.limits.pause_ns;
    double wanted_ns = fmin(search_packets_ns(burst->packets, burst->mtu_bytes, burst->bps),
                            fmin(BURST_MAX_NS, search->longest_ns));

    if (budget_ns > 0 && burst->bps > burst->least_bps)
        return fmin(wanted_ns,
                    burst->unpaused_ns + budget_ns / (burst->bps / burst->least_bps - 1));
    return wanted_ns;
}

static const struct search_result *run_burst(struct search *search, const struct burst *burst,
                                             double for_ns)
{
    double crowd_ns = search_packets_ns(search->scale.qps, SEARCH_MTU_MIN_BYTES,
                                        search->link_bps); /* goes first */
    struct scenario *scenario = search_open(
        search, "np/drain-rate", fmin(crowd_ns + fmax(for_ns, NS_PER_US), search->longest_ns));
    struct flow_conf *flow = search_flow(search, NULL);

    scenario->mtu_bytes = burst->mtu_bytes;
    scenario_set_rate(scenario, burst->bps);
    flow->start_ns = whole_ns(crowd_ns);
    flow->stop_ns = whole_ns(crowd_ns + for_ns);
    /* limits.pause may end it before any packet asks for an ACK, and the NIC would seem dead. */
    if (burst->eased ||
        for_ns < search_packets_ns(QPS * (flow->ack_every + 1.0), burst->mtu_bytes, burst->bps))
        flow->ack_every = 1;
    return search_run(search, "np: how fast its host takes data");
}

void np_find_drain(struct search *search)
{
    struct search_path *path = search->path;
    uint32_t mtu_bytes = search_mtu_bytes(search, path->mtu_bytes, search->link_bps, QPS);
    double top_bps = search_rate_bps(search, mtu_bytes, QPS), last_ns = 0;
    double steady = search_length_ns(search, 0.03) / search_packets_ns(1, mtu_bytes, top_bps);
    struct burst burst = { mtu_bytes, top_bps, fmin(fmax(FIRST_PACKETS, steady), PACKETS_MAX),
                           .least_bps = SEARCH_GATE_SHARE * search->link_bps };

    if (path->drain_bps > 0 && !search_wants(search, NP_DRAIN_RATE))
        return;
    path->drain_bps = INFINITY;
    for (int i = 0; i < BURSTS_MAX; i++) {
        double for_ns = burst_ns(search, &burst);

        if (for_ns == last_ns)
            return;
        search->tags.highest = burst.bps == top_bps && search->limit_bps >= search->link_bps;

        const struct search_result *result = run_burst(search, &burst, last_ns = for_ns);
        struct observed_drain seen = result->observed.drain;

        if (result->ran && isnan(seen.pace_bps) && !burst.eased &&
            for_ns >= search_packets_ns(FIRST_PACKETS / 2, burst.mtu_bytes, burst.bps)) {
            /* So slow a host answers few large packets before the trial ends. */
            burst.eased = true;
            burst.mtu_bytes = SEARCH_MTU_MIN_BYTES;
            burst.bps = floor(fmin(top_bps, SEARCH_GATE_SHARE * search->link_bps) / 2);
            continue;
        }
        if (seen.limited)
            path->drain_bps = seen.pace_bps;
        if (!result->ran || (!seen.limited && seen.least_bps >= 0.85 * top_bps) ||
            search_width(result, NP_DRAIN_RATE) <= WIDTH_WANTED)
            return;
        burst.least_bps = fmax(burst.least_bps, seen.least_bps);
        burst.packets = fmin(GROWTH * burst.packets, PACKETS_MAX);
        if (result->held & INVARIANT_NO_PAUSE)
            burst.unpaused_ns = for_ns;
        /* A receiver that drops shows its pace only until its buffer is full, so go slowly. */
        if (seen.discards || burst.bps < top_bps)
            burst.bps = floor(fmin(top_bps, OVERLOAD * seen.pace_bps));
    }
}
